"""Which events a sink asks for."""

from __future__ import annotations

from collections.abc import Iterable

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.event import CONTRACT_VALIDATION, WRITE

EVENT_TYPES = (CONTRACT_VALIDATION, WRITE)
DEFAULT_EVENT_TYPES = (CONTRACT_VALIDATION,)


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
        raise ConfigurationError(
            f"a sink asks for {asked}; name one or more of {quoted_list(EVENT_TYPES)}"
        )
    return tuple(each for each in EVENT_TYPES if each in names)
