"""Frozen values, and the versioned JSON that they are stored as.

A field that changes a verdict is marked `AddedIn(version)`. A value is stored in the oldest format
that holds every field that it sets, so an older release either reads it whole or asks for an
upgrade. A field that changes no verdict needs no new format: readers skip keys they do not know.
"""

import json
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, reduce
from operator import getitem
from typing import Any, TypeVar

import pydantic
from pydantic.alias_generators import to_camel

from invaract_dagster.errors import InvaractError

FORMAT_VERSION = 3
"""The newest format that this release reads."""

_S = TypeVar("_S", bound="Stored")


class UnreadableRecordError(InvaractError):
    """A stored record that is damaged, or newer than this release."""


@dataclass(frozen=True)
class AddedIn:
    """Marks a field, in `Annotated`, with the first format that has it."""

    version: int


class Value(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        frozen=True, alias_generator=to_camel, populate_by_name=True, extra="forbid"
    )


class Stored(Value):
    """A value that outlives the process, and so is stored with its format version."""

    def to_json(self) -> dict[str, Any]:
        body = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        return {"formatVersion": _oldest_format(self), **body}

    @classmethod
    def from_json(cls: type[_S], stored: object) -> _S:
        """Read what `to_json` gave, as a mapping or as JSON text."""
        body = _as_mapping(stored)
        version = body.pop("formatVersion", None)
        if type(version) is not int or version < 1:
            raise UnreadableRecordError("the record is damaged: it has no valid formatVersion")
        if version > FORMAT_VERSION:
            raise UnreadableRecordError(
                f"the record is in format {version} and this release reads up to "
                f"{FORMAT_VERSION}; upgrade invaract-dagster"
            )
        try:
            return _skipping_unknown_keys(cls, body)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise UnreadableRecordError(f"the record is damaged: {place}: {first['msg']}") from None


def _oldest_format(value: object) -> int:
    """Return the oldest format version that has every field which the value sets."""
    if isinstance(value, tuple):
        return max(map(_oldest_format, value), default=1)
    if not isinstance(value, Value):
        return 1
    added = _added_fields(type(value))
    own = (version for name, default, version in added if getattr(value, name) != default)
    return max((1, *own, *map(_oldest_format, vars(value).values())))


@cache
def _added_fields(model: type[Value]) -> list[tuple[str, object, int]]:
    """List the name, default and format version of each field that is marked `AddedIn`."""
    return [
        (name, field.get_default(call_default_factory=True), mark.version)
        for name, field in model.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, AddedIn)
    ]


def _skipping_unknown_keys(model: type[_S], body: dict[str, Any]) -> _S:
    """Validate stored JSON. The models themselves forbid unknown keys, to catch typos in code."""
    try:
        return model.model_validate(body)
    except pydantic.ValidationError as error:
        unknown = [each["loc"] for each in error.errors() if each["type"] == "extra_forbidden"]
    known: Any = deepcopy(body)
    for *parents, key in unknown:
        del reduce(getitem, parents, known)[key]
    return model.model_validate(known)


def _as_mapping(stored: object) -> dict[str, Any]:
    if isinstance(stored, str | bytes):
        try:
            stored = json.loads(stored)
        except (ValueError, RecursionError) as error:
            raise UnreadableRecordError(f"the record is damaged: not JSON ({error})") from None
    if not isinstance(stored, dict):
        raise UnreadableRecordError("the record is damaged: it is not a JSON object")
    return dict(stored)
