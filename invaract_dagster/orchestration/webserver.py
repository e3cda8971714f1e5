"""Sends a GraphQL query to a Dagster webserver."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

import dagster as dg

from invaract_dagster.contract.locations import without_credentials
from invaract_dagster.errors import ConfigurationError, InvaractError

_TIMEOUT_SECONDS = 15
_HTTP_URL = re.compile(r"https?://[^\s/@?#]+(/[^\s?#]*)?", re.IGNORECASE)


class WebserverError(InvaractError):
    """The webserver gave no usable answer. The message never holds a header's value."""


@dataclass(frozen=True)
class Webserver:
    url: str
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.url, dg.EnvVar) or not _HTTP_URL.fullmatch(str(self.url)):
            raise ConfigurationError(
                "webserver_url is not a plain http(s) address, such as http://dagster:3000. "
                "Give a token or a password in webserver_headers."
            )

    def __str__(self) -> str:
        return without_credentials(self.url)

    def query(self, text: str) -> Mapping[str, Any]:
        try:
            with urlopen(self._request(text), timeout=_TIMEOUT_SECONDS) as response:
                body = response.read()
        except HTTPError as error:
            error.close()
            raise WebserverError(f"it answered with HTTP status {error.code}") from None
        except (OSError, HTTPException, ValueError) as error:
            reason = error.reason if isinstance(error, URLError) else error
            raise WebserverError(str(reason) or type(error).__name__) from None
        return _data_in(body)

    def _request(self, text: str) -> Request:
        request = Request(
            self.url.rstrip("/").removesuffix("/graphql") + "/graphql",
            json.dumps({"query": text}).encode(),
            {"Content-Type": "application/json"},
        )
        for name, value in self.headers.items():
            # A redirect may lead to another host, which must not get the token.
            request.add_unredirected_header(name, _header_value(name, value))
        return request


def _header_value(name: str, value: str) -> str:
    if isinstance(value, dg.EnvVar):
        if not (found := value.get_value()):
            raise WebserverError(f"the environment variable {value.env_var_name} is not set")
        value = found
    if not (value := value.strip()).isascii() or not value.isprintable():
        raise WebserverError(f"the value of the header {name} is not one line of ASCII")
    return value


def _data_in(body: bytes) -> Mapping[str, Any]:
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        raise WebserverError("its answer is not JSON") from None
    if not isinstance(answer, dict) or not isinstance(data := answer.get("data"), dict):
        raise WebserverError("its answer holds no GraphQL data")
    return data
