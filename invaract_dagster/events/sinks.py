"""Places that events go. A sink is any callable that takes an event.

It gets the types of event that its `event_types` attribute names, or else `CONTRACT_VALIDATION`.
"""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.events.event_types import DEFAULT_EVENT_TYPES, as_event_types, event_types_of
from invaract_dagster.events.http import HttpSink

Sink = Callable[[dict[str, Any]], object]
SinkSources = Sink | str | os.PathLike[str] | Iterable[Sink | str | os.PathLike[str]] | None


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


def as_sinks(sources: SinkSources, event_types: Sequence[str] | None = None) -> tuple[Sink, ...]:
    """Sinks from callables, `"log"`, URLs and file paths, given alone or as a list.

    `event_types` is for those that are not callables. A callable names its own.
    """
    wanted = as_event_types(event_types)
    if sources is None:
        return ()
    if isinstance(sources, Iterable) and not isinstance(sources, str) and not callable(sources):
        return tuple(_as_sink(each, wanted) for each in sources)
    return (_as_sink(sources, wanted),)


def _as_sink(source: object, event_types: Sequence[str]) -> Sink:
    if callable(source):
        event_types_of(source)  # raises now, and not at the first write
        return source
    if source == "log":
        return LogSink(event_types=event_types)
    if isinstance(source, str) and "://" in source:
        return HttpSink(source, event_types=event_types)
    if isinstance(source, str | os.PathLike):
        return FileSink(source, event_types)
    raise ConfigurationError(
        f'a sink cannot be a {type(source).__name__}; give a callable, "log", a URL or a file path'
    )
