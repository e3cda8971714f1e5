"""The built-in sinks. A sink is any callable that takes an event.

It gets the types of event that its `event_types` attribute names, or else `CONTRACT_VALIDATION`.
"""

import json
import logging
import os
import re
import sys
import time
import urllib.request
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.events.openlineage.sink import OpenLineageSink
from invaract_dagster.text import nearest, quoted_list
from invaract_dagster.verify.report import CONTRACT_VALIDATION, WRITE

EVENT_TYPES = (CONTRACT_VALIDATION, WRITE)
DEFAULT_EVENT_TYPES = (CONTRACT_VALIDATION,)
SINK_NAMES = ("log", "openlineage")
"""The texts that name a sink, and so are no file's path."""
_BROKEN_URL = re.compile(r"https?(:|//)|[\w.-]+:\d+(/|$)", re.IGNORECASE)
_FOLDER_OR_EXTENSION = re.compile(r"[/\\.]")

_LONGEST_BACKOFF_SECONDS = 5.0
_WORTH_RETRYING = frozenset({408, 429, *range(500, 600)})


Sink = Callable[[dict[str, Any]], object]
SinkSources = Sink | str | os.PathLike[str] | Iterable[Sink | str | os.PathLike[str]] | None


def event_types_of(sink: object) -> tuple[str, ...]:
    """Return the event types that the sink names in `event_types`, or the default ones."""
    # Some callables, such as mocks, make up any attribute that they are asked for.
    return as_event_types(sink.event_types if "event_types" in dir(sink) else None)  # type: ignore[attr-defined]


def as_event_types(given: object) -> tuple[str, ...]:
    """Check one event type, or a list of them. None stands for the default."""
    if given is None:
        return DEFAULT_EVENT_TYPES
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    wrong = [each for each in names if each not in EVENT_TYPES]
    if wrong or not names:
        asked = f"the unknown event type {wrong[0]!r}" if wrong else "no event type"
        guess = nearest(str(wrong[0]), EVENT_TYPES) if wrong else None
        choices = f"name one or more of {quoted_list(EVENT_TYPES)}"
        fix = f"did you mean {guess!r}?" if guess else choices
        raise ConfigurationError(f"a sink asks for {asked}; {fix}")
    return tuple(each for each in EVENT_TYPES if each in names)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects, since urllib would drop the event and give the new host the token."""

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


@dataclass(frozen=True)
class LogSink:
    """Logs each event as one line of JSON: a failure as a warning, any other as information."""

    logger: str = "invaract_dagster.events"
    event_types: Sequence[str] = DEFAULT_EVENT_TYPES

    def __post_init__(self) -> None:
        object.__setattr__(self, "event_types", as_event_types(self.event_types))

    def __call__(self, event: dict[str, Any]) -> None:
        level = logging.WARNING if event.get("status") == "FAILED" else logging.INFO
        logger, line = logging.getLogger(self.logger), json.dumps(event)
        # Python's defaults would drop every pass, although this sink was asked for.
        if logger.level == logging.NOTSET:
            logger.setLevel(logging.INFO)
        if logger.hasHandlers():
            logger.log(level, "%s", line)
        elif logger.isEnabledFor(level):
            sys.stderr.write(f"{line}\n")


@dataclass(frozen=True)
class FileSink:
    """Appends each event to a JSON-lines file."""

    path: str | os.PathLike[str]
    event_types: Sequence[str] = DEFAULT_EVENT_TYPES

    def __post_init__(self) -> None:
        object.__setattr__(self, "event_types", as_event_types(self.event_types))

    def __call__(self, event: dict[str, Any]) -> None:
        path = Path(self.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        # One unbuffered append, so that lines from parallel steps do not interleave.
        with path.open("ab", buffering=0) as file:
            file.write(f"{json.dumps(event)}\n".encode())


_SINK_CLASSES = (LogSink, FileSink, HttpSink, OpenLineageSink)


def as_sinks(sources: SinkSources, event_types: Sequence[str] | None = None) -> tuple[Sink, ...]:
    """Return the sinks that a `sinks` argument stands for. A callable names its own event types."""
    wanted = as_event_types(event_types)
    if sources is None:
        return ()
    if isinstance(sources, Iterable) and not isinstance(sources, str) and not callable(sources):
        return tuple(_as_sink(each, wanted) for each in sources)
    return (_as_sink(sources, wanted),)


def is_sink_file(text: str) -> bool:
    """Return whether the text is a file's path, and neither a URL nor a name, however misspelt."""
    if "://" in text or _BROKEN_URL.match(text):
        return False
    return bool(_FOLDER_OR_EXTENSION.search(text))


def _unknown_sink(text: str) -> str:
    if _BROKEN_URL.match(text):  # It is not quoted, as the path of a webhook is often its secret.
        return "a sink looks like a URL, but does not start with http:// or https://"
    guess = nearest(text, SINK_NAMES)
    fix = f"Did you mean {guess!r}?" if guess else f"Use {quoted_list(SINK_NAMES)} or a URL."
    return f"the sink {text!r} is unknown. {fix} For a file of that name, write {f'./{text}'!r}."


def _as_sink(source: object, event_types: Sequence[str]) -> Sink:
    if isinstance(source, type) and issubclass(source, _SINK_CLASSES):
        raise ConfigurationError(f"{source.__name__} is a class; give {source.__name__}(...)")
    if callable(source):
        event_types_of(source)  # raises now, and not at the first write
        return source
    if source == "log":
        return LogSink(event_types=event_types)
    if source == "openlineage":
        return OpenLineageSink()
    if isinstance(source, str) and "://" in source:
        return HttpSink(source, event_types=event_types)
    if isinstance(source, str) and not is_sink_file(source):
        raise ConfigurationError(_unknown_sink(source))
    if isinstance(source, str | os.PathLike):
        return FileSink(source, event_types)
    raise ConfigurationError(
        f'a sink cannot be a {type(source).__name__}; give a callable, "log", "openlineage", '
        "a URL or a file path"
    )
