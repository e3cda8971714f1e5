"""Frozen values, and the versioned JSON that they are stored as.

A field's default is what a record from before that field says. A reader skips keys that it does not
know, and asks for an upgrade if the format is newer than its own.
"""

import json
from typing import Any

import pydantic
from pydantic.alias_generators import to_camel
from typing_extensions import Self

from invaract_dagster.errors import InvaractError

FORMAT_VERSION = 3
"""The format that is written. Raise it when the last release would misread what is stored."""
FROM_JSON = object()
"""The context of a validation that reads JSON, and not the arguments of a constructor."""


class UnreadableRecordError(InvaractError):
    """A stored record that is damaged, or newer than this release."""


class Value(pydantic.BaseModel):
    """A frozen value that can be turned into JSON and back."""

    model_config = pydantic.ConfigDict(
        frozen=True, alias_generator=to_camel, populate_by_name=True, extra="ignore"
    )

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    @classmethod
    def from_json(cls, stored: object) -> Self:
        """Read what `to_json` gave, as a mapping or as JSON text."""
        try:
            return cls.model_validate(_as_mapping(stored), context=FROM_JSON)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise UnreadableRecordError(f"the record is damaged: {place}: {first['msg']}") from None


class Stored(Value):
    """A value that outlives the process, and so is stored with its format version."""

    def to_json(self) -> dict[str, Any]:
        return {"formatVersion": FORMAT_VERSION, **super().to_json()}

    @classmethod
    def from_json(cls, stored: object) -> Self:
        body = _as_mapping(stored)
        version = body.get("formatVersion")
        if type(version) is not int or version < 1:
            raise UnreadableRecordError("the record is damaged: it has no valid formatVersion")
        if version > FORMAT_VERSION:
            raise UnreadableRecordError(
                f"the record is in format {version} and this release reads up to "
                f"{FORMAT_VERSION}; upgrade invaract-dagster"
            )
        return super().from_json(body)


def _as_mapping(stored: object) -> dict[str, Any]:
    if isinstance(stored, str | bytes):
        try:
            stored = json.loads(stored)
        except (ValueError, RecursionError) as error:
            raise UnreadableRecordError(f"the record is damaged: not JSON ({error})") from None
    if not isinstance(stored, dict):
        raise UnreadableRecordError("the record is damaged: it is not a JSON object")
    return stored
