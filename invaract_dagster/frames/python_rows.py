"""Tests a frame's values in Python, for the types and conditions that its library cannot test."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cached_property, partial
from typing import Any
from uuid import UUID

from invaract_dagster.contract.constraints.conditions import Allowed, ValueBound, ValueIn
from invaract_dagster.contract.constraints.known_values import COMPARISONS
from invaract_dagster.contract.types import DataType, name_fold
from invaract_dagster.frames.python_values import is_null

_STRUCT = DataType("struct")
IsNull = Callable[[Any], bool]


@dataclass(frozen=True)
class FieldTest:
    """One constraint on one field, at any depth."""

    path: tuple[str, ...]
    holders: tuple[DataType, ...]
    """The declared type of each field that the path goes through."""
    type: DataType
    allowed: Allowed | None
    """None stands for `nullable: false`."""
    case_sensitive: bool

    def count_bad_rows(self, columns: Mapping[str, Sequence[Any]], *, nan_is_null: bool) -> int:
        """Count the rows that break it. The first column is the one that has the field."""
        missing = partial(is_null, nan_is_null=nan_is_null)
        rows: Any = ((row, 1) for row in zip(*columns.values(), strict=True))
        if len(columns) == 1 and not self.holders:
            with suppress(TypeError):  # Lists and dicts cannot be counted by value.
                counts = Counter(*columns.values())
                rows = (((value,), count) for value, count in counts.items())
        structs = ((dict(zip(columns, row, strict=True)), count) for row, count in rows)
        return sum(count for struct, count in structs if self._breaks(struct, 0, missing))

    def _breaks(self, struct: Mapping[Any, Any], depth: int, missing: IsNull) -> bool:
        value = self._member(struct, self.path[depth])
        if depth < len(self.holders):
            inner = _structs_in(value, self.holders[depth], missing)
            return any(self._breaks(each, depth + 1, missing) for each in inner)
        if self._comparable_allowed is None or missing(value):
            return self.allowed is None and missing(value)
        bounds = (
            (key, self._member(struct, name)) for key, name in self._comparable_allowed.field_bounds
        )
        try:
            return not self._comparable_allowed.permits(self._comparable(value)) or not all(
                missing(bound) or COMPARISONS[key](value, bound) for key, bound in bounds
            )
        except (TypeError, ArithmeticError):  # It is of another type than its column, or is NaN.
            return True

    def _member(self, struct: Mapping[Any, Any], name: str) -> Any:
        if name in struct:
            return struct[name]
        fold = name_fold(self.case_sensitive)
        return next((struct[key] for key in struct if fold(str(key)) == fold(name)), None)

    @cached_property
    def _comparable_allowed(self) -> Allowed | None:
        """What is allowed, with its values in the form that `_comparable` gives."""
        if self.allowed is None:
            return None
        conditions = list(self.allowed.conditions)
        for at, condition in enumerate(conditions):
            if isinstance(condition, ValueIn):
                conditions[at] = ValueIn(tuple(map(self._comparable, condition.values)))
            elif isinstance(condition, ValueBound):
                conditions[at] = ValueBound(condition.key, self._comparable(condition.bound))
        return replace(self.allowed, conditions=tuple(conditions))

    def _comparable(self, value: Any) -> Any:
        """Return the value as its column's type has it. A time with no zone counts as UTC."""
        if isinstance(value, datetime):
            utc = value.astimezone(timezone.utc).replace(tzinfo=None) if value.tzinfo else value
            return utc.date() if self.type.name == "date" else utc
        if type(value).__module__ == "numpy":
            return value.item()
        return str(value) if isinstance(value, UUID) else value


def _structs_in(value: Any, declared: DataType, missing: IsNull) -> Iterator[Mapping[Any, Any]]:
    """Yield the value if it is a struct, or the structs among its elements or its map's values."""
    if missing(value) or isinstance(value, str):
        return
    if declared.name not in ("array", "map"):
        yield from [value] if isinstance(value, Mapping) else ()
        return
    inner = declared.members[-1].type if declared.members else _STRUCT
    for item in dict(value).values() if declared.name == "map" else value:
        yield from _structs_in(item, inner, missing)
