"""Posting events over HTTP."""

from __future__ import annotations

import json
import os
import time
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.events.event_types import DEFAULT_EVENT_TYPES, as_event_types

_LONGEST_BACKOFF_SECONDS = 5.0
_WORTH_RETRYING = frozenset({408, 429, *range(500, 600)})


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would repeat the POST as a GET with no event, and hand the token to the new host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


@dataclass(frozen=True, repr=False)
class HttpSink:
    """POSTs each event as JSON, and tries again after a network error, 408, 429 or 5xx.

    It waits as long as a `Retry-After` header asks, up to five seconds.
    `token_env` names the environment variable that holds a bearer token.
    """

    url: str
    token_env: str | None = None
    timeout_seconds: float = 5.0
    attempts: int = 3
    backoff_seconds: float = 0.2
    event_types: Sequence[str] = DEFAULT_EVENT_TYPES

    def __post_init__(self) -> None:
        object.__setattr__(self, "event_types", as_event_types(self.event_types))
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise ConfigurationError(
                "an HTTP sink needs a URL such as https://host/path, with no password in it; "
                "pass a token through token_env"
            )
        if self.attempts < 1 or self.timeout_seconds <= 0:
            raise ConfigurationError("an HTTP sink's attempts and timeout_seconds must be above 0")

    def __repr__(self) -> str:
        # The path of a webhook is often its secret.
        return f"HttpSink({urlsplit(self.url).netloc})"

    def __call__(self, event: dict[str, Any]) -> None:
        request = urllib.request.Request(self.url, json.dumps(event).encode(), self._headers())
        opener = urllib.request.build_opener(_NoRedirects)
        for attempt in range(1, self.attempts + 1):
            try:
                opener.open(request, timeout=self.timeout_seconds).close()
                return
            except (OSError, HTTPException) as error:
                is_final = isinstance(error, HTTPError) and error.code not in _WORTH_RETRYING
                if is_final or attempt == self.attempts:
                    raise
                pause = max(self.backoff_seconds * 2 ** (attempt - 1), _retry_after(error))
            time.sleep(min(pause, _LONGEST_BACKOFF_SECONDS))

    def _headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json"}
        if self.token_env is None:
            return headers
        token = os.environ.get(self.token_env, "").strip()
        if not token or not token.isprintable():
            raise ConfigurationError(f"set the environment variable {self.token_env} to the token")
        return {**headers, "Authorization": f"Bearer {token}"}


def _retry_after(error: Exception) -> float:
    """Return the seconds that the answer asks us to wait, which it gives as a number or a date."""
    value = error.headers.get("Retry-After", "").strip() if isinstance(error, HTTPError) else ""
    try:
        date = parsedate_tz(value)
        return mktime_tz(date) - time.time() if date else float(value)
    except (ValueError, OverflowError):
        return 0.0
