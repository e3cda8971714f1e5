"""A write less the values that engines let slip into names and paths, fit to be stored."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from invaract_dagster.contract.locations import canonical_location, is_partition_folder
from invaract_dagster.contract.model import Contract, Field
from invaract_dagster.contract.types import DataType, TypeSyntaxError
from invaract_dagster.verify.observed import (
    Column,
    ColumnLineage,
    ObservedDataset,
    ObservedWrite,
    SourceColumn,
    ViewColumn,
)
from invaract_dagster.verify.shape import Join, MergeClause, PlanShape, RowChange
from invaract_dagster.verify.stored import Value

_V = TypeVar("_V", bound=Value)

# An engine names a column with no alias after its expression, and a pivot's after a value.
_EXPRESSION_OR_VALUE = re.compile(
    r"^[(\[{]|\w[(\[]|['\"@=]|^(CASE|INTERVAL) |^[-+]?\d[\d\s.:,/+ETZ-]*($|_)"
)
UNNAMED = "<unnamed "
"""How the placeholder of a name starts."""
_QUOTED = re.compile(r"(?<!\w)'.*'", re.DOTALL)
_COLUMN_NAMES: dict[type[Value], tuple[str, ...]] = {
    ObservedWrite: ("partition_keys", "misplaced_columns"),
    Column: ("name",),
    ColumnLineage: ("name",),
    SourceColumn: ("path",),
    ViewColumn: ("path",),
    Join: ("equal_columns",),
    PlanShape: ("groupings", "filtered_columns"),
    MergeClause: ("assigned_columns", "null_columns"),
    RowChange: ("matched_on", "assigned_columns"),
}


def redacted(write: ObservedWrite, contract: Contract) -> ObservedWrite:
    """What the contract itself spells out stays, so the write gets the same verdict from it."""
    untraced = write.untraced and _QUOTED.sub("'...'", write.untraced)
    return _Redactor(contract).value(write).model_copy(update={"untraced": untraced})


def may_hold_a_value(column_name: str) -> bool:
    return _EXPRESSION_OR_VALUE.search(column_name) is not None


def has_unnamed_columns(write: ObservedWrite) -> bool:
    return UNNAMED in write.model_dump_json()


class _Redactor:
    def __init__(self, contract: Contract) -> None:
        datasets = (*contract.inputs, *contract.outputs)
        self._folders = {it for each in datasets for it in _segments(each.path)}
        self._declared = {name.lower() for name in _declared_names(contract)}
        self._placeholders: dict[str, str] = {}

    def value(self, value: _V) -> _V:
        names = _COLUMN_NAMES.get(type(value), ())
        update = {key: self._part(part, key in names) for key, part in value}
        if isinstance(value, ObservedDataset):
            update["paths"] = tuple(dict.fromkeys(map(self._path, value.paths)))
        return value.model_copy(update=update)

    def _part(self, part: Any, holds_names: bool) -> Any:
        if isinstance(part, str):
            return self._name(part) if holds_names else part
        if isinstance(part, tuple):
            return tuple(self._part(each, holds_names) for each in part)
        if isinstance(part, DataType):
            return self._type(part)
        return self.value(part) if isinstance(part, Value) else part

    def _type(self, tree: DataType) -> DataType:
        if not tree.members:
            return tree
        members = (
            replace(each, name=self._name(each.name), type=self._type(each.type))
            for each in tree.members
        )
        return replace(tree, members=tuple(members))

    def _name(self, name: str) -> str:
        """Numbered rather than hashed, since a short value is easily found from its hash."""
        if not may_hold_a_value(name) or name.lower() in self._declared:
            return name
        return self._placeholders.setdefault(name, f"{UNNAMED}{len(self._placeholders) + 1}>")

    def _path(self, path: str) -> str:
        if path.lower().startswith("jdbc:"):
            return path  # `;database=sales` is no partition.
        return "/".join(map(self._folder, path.split("/")))

    def _folder(self, segment: str) -> str:
        if segment in self._folders or not is_partition_folder(segment):
            return segment
        return f"{segment.partition('=')[0]}=*"


def _segments(location: str) -> list[str]:
    return canonical_location(location).split("/")


def _declared_names(contract: Contract) -> Iterator[str]:
    for dataset in (*contract.inputs, *contract.outputs):
        yield from _field_names(dataset.fields)
    for rule in contract.rules:
        for value in rule.properties.values():
            yield from map(str, value if isinstance(value, list | tuple) else [value])


def _field_names(fields: Iterable[Field]) -> Iterator[str]:
    for field in fields:
        yield field.name
        yield from _field_names(field.properties)
        with suppress(TypeSyntaxError):
            yield from _member_names(field.data_type)


def _member_names(tree: DataType) -> Iterator[str]:
    for member in tree.members or ():
        yield member.name
        yield from _member_names(member.type)
