"""Builds a model from a document, and says plainly where the document does not fit."""

import re
import reprlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar, get_args

import pydantic
from pydantic import AfterValidator, BeforeValidator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, PydanticCustomError, PydanticKnownError
from pydantic_core.core_schema import ErrorType

from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import Problem, Severity, up_to_the_limit
from invaract_dagster.documents.scalars import as_boolean, as_integer, as_text, as_value
from invaract_dagster.documents.source_map import KeyPath
from invaract_dagster.text import choose_from, nearest

FROM_DOCUMENT = object()


def mistake(message: str, remediation: str) -> PydanticCustomError:
    """Return an error for a validator to raise. It becomes a `Problem` with these words."""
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


def _converting_validator(convert: Callable[[object], object], error: ErrorType) -> BeforeValidator:
    def read(value: object) -> object:
        if (converted := convert(value)) is None:
            raise PydanticKnownError(error)
        return converted

    return BeforeValidator(read)


Text = Annotated[str, BeforeValidator(_text)]
Name = Annotated[str, BeforeValidator(_name)]
Boolean = Annotated[bool, _converting_validator(as_boolean, "bool_type")]
Integer = Annotated[int, _converting_validator(as_integer, "int_type")]
Values = Annotated[Mapping[Text, Annotated[Any, AfterValidator(as_value)]], AfterValidator(dict)]


class DocumentModel(pydantic.BaseModel):
    """Frozen, with camelCase keys in files and snake_case names in code. Null means absent."""

    model_config = pydantic.ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True)

    never_null: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def prepare(cls, data: dict[str, Any], *, from_document: bool) -> dict[str, Any]:
        """Return the keys to validate. A subclass overrides this to rearrange them first."""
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
    """Return the keys that a file may give this model, each with its annotation."""
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


M = TypeVar("M", bound=pydantic.BaseModel)

_A_LIST = ("a list", "Write [a, b], or one '- item' a line; [] is an empty list.")
_A_MAPPING = ("a mapping", "Write indented 'key: value' lines, with a space after each colon.")
_EXPECTED = {
    "string_type": ("text", "Write one value, in quotes if it holds ': ' or starts with [ or {."),
    "bool_type": ("true or false", "Write true or false."),
    "int_type": ("a whole number", "Write digits only, with no leading zero."),
    "tuple_type": _A_LIST,
    "list_type": _A_LIST,
    "dict_type": _A_MAPPING,
    "mapping_type": _A_MAPPING,
    "model_type": _A_MAPPING,
}


def build_model(model: type[M], node: Node) -> tuple[M | None, list[Problem]]:
    """Return the model that a node describes, or None and each problem with its shape."""
    try:
        return model.model_validate(node.value, context=FROM_DOCUMENT), []
    except pydantic.ValidationError as error:
        found = (_translate(details, model, node) for details in error.errors(include_url=False))
        return None, list(up_to_the_limit(found))


def misspelled_keys(
    node: Node, model: type[pydantic.BaseModel], *, allowed: Collection[str] = ()
) -> Iterator[Problem]:
    """Yield a problem for each key, other than those `allowed`, that is nearly the model's."""
    known = document_keys(model)
    for key in node.keys:
        if key not in known and key not in allowed and (problem := node.unknown_key(key, known)):
            # A mandatory key that is missing has an error of its own.
            fields = model.model_fields.items()
            mandatory = [field.alias or name for name, field in fields if field.is_required()]
            is_reported = nearest(key, known) in mandatory
            yield replace(problem, severity=Severity.WARNING) if is_reported else problem


def _translate(details: ErrorDetails, model: type[pydantic.BaseModel], root: Node) -> Problem:
    kind, found, context = details["type"], details["input"], details.get("ctx", {})
    key_path = tuple(step for step in details["loc"] if step != "[key]")
    node = Node(found, (*root.key_path, *key_path))
    if kind == "mistake":
        return node.error(context["message"], context["fix"])
    if kind == "missing":
        return node.error("is missing", _missing_key_remediation(root, key_path))
    if kind == "extra_forbidden":
        for step in key_path[:-1]:
            model = next(_models_in(document_keys(model).get(str(step))), model)
        fix = choose_from(str(key_path[-1]), document_keys(model))
        return node.error("is not a known key", fix)
    if kind in ("enum", "literal_error"):
        choices = re.findall(r"'([^']*)'", context["expected"])
        message = f"must be {context['expected']}, not {_describe(found)}"
        return node.error(message, choose_from(as_text(found) or "", choices))
    if kind in _EXPECTED:
        expected, remediation = _EXPECTED[kind]
        return node.error(f"must be {expected}, not {_describe(found)}", remediation)
    return node.error(details["msg"].removeprefix("Value error, "), "Correct the value.")


def _missing_key_remediation(root: Node, key_path: KeyPath) -> str:
    parent, key = root, str(key_path[-1])
    for step in key_path[:-1]:
        items = parent.value if isinstance(parent.value, list | tuple) else None
        parent = Node(items[step]) if items and isinstance(step, int) else parent[str(step)]
    if key in parent.keys:
        return f"Give {key!r} a value. Quote one that is spelled null or starts with '#'."
    if typo := next((given for given in parent.keys if nearest(given, [key])), None):
        return f"Did you mean {key!r} where it says {typo!r}?"
    return f"Add the key {key!r}."


def _models_in(annotation: object) -> Iterator[type[pydantic.BaseModel]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        yield annotation


def _describe(value: object) -> str:
    if value is None:
        return "empty"
    if isinstance(value, Mapping):
        return "a mapping"
    if (text := as_text(value)) is not None:
        return reprlib.repr(text)
    return f"a {type(value).__name__}"
