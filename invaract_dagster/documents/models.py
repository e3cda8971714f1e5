"""The base of models that are read from YAML, and the types of their keys."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar

import pydantic
from pydantic import AfterValidator, BeforeValidator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError, PydanticKnownError

from invaract_dagster.documents.scalars import as_boolean, as_integer, as_text, as_value

FROM_DOCUMENT = object()


def mistake(message: str, remediation: str) -> PydanticCustomError:
    """For a validator to raise: it becomes a `Problem` with these words."""
    return PydanticCustomError("mistake", "{message}", {"message": message, "fix": remediation})


def _text(value: object) -> str:
    if type(value) is str:
        return value
    if (text := as_text(value)) is None:
        raise PydanticKnownError("string_type")
    return text


def _name(value: object) -> str:
    if not (text := _text(value)).strip():
        raise mistake("must not be blank", "Give it a value.")
    return text


def _boolean(value: object) -> bool:
    if (boolean := as_boolean(value)) is None:
        raise PydanticKnownError("bool_type")
    return boolean


def _integer(value: object) -> int:
    if (integer := as_integer(value)) is None:
        raise PydanticKnownError("int_type")
    return integer


Text = Annotated[str, BeforeValidator(_text)]
Name = Annotated[str, BeforeValidator(_name)]
Boolean = Annotated[bool, BeforeValidator(_boolean)]
Integer = Annotated[int, BeforeValidator(_integer)]
Values = Annotated[Mapping[Text, Annotated[Any, AfterValidator(as_value)]], AfterValidator(dict)]


class DocumentModel(pydantic.BaseModel):
    """Frozen, with camelCase keys in files and snake_case names in code. Null means absent."""

    model_config = pydantic.ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True)

    never_null: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def prepare(cls, data: dict[str, Any], *, from_document: bool) -> dict[str, Any]:
        """A subclass's chance to rearrange its keys before they are validated."""
        return data

    @pydantic.model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: object, info: pydantic.ValidationInfo) -> object:
        if not isinstance(data, dict | Mapping):
            return data
        from_document = info.context is FROM_DOCUMENT
        known = document_keys(cls)
        given = {
            key: value
            for key, value in data.items()
            if value is not None or key not in known or key in cls.never_null
        }
        given = cls.prepare(given, from_document=from_document)
        if from_document and cls.model_config.get("extra", "ignore") == "ignore":
            # The names used in code are not keys of the file format.
            return {key: value for key, value in given.items() if key in known}
        return given


@cache
def document_keys(model: type[pydantic.BaseModel]) -> dict[str, Any]:
    """The keys that a file may give this model, each with its annotation."""
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}
