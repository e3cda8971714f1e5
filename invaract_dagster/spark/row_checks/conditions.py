"""Spells, in Spark SQL, the condition under which a row breaks a constraint.

Each condition agrees with `Allowed.permits`. It is true for a bad row, and else false or null.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from invaract_dagster.contract.constraints import COMPARISONS, Allowed, FieldConstraint
from invaract_dagster.contract.types import NUMERIC, DataType
from invaract_dagster.contract.values import FLOATING, nearest_floating, typed_value
from invaract_dagster.spark.places import quoted

_SIGNS = {"gte": ">=", "gt": ">", "lte": "<=", "lt": "<"}
_DOUBLE = DataType("double")
_NUMBER_IN_TEXT = "^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)? *$"

Find = Callable[[str], "StoredValue | None"]
"""Returns the column or the struct's field of that name, or None if there is none."""


class _NotApplicableError(Exception):
    """The write has no such field, or has it in a type that the constraint does not suit."""


@dataclass(frozen=True)
class StoredValue:
    """An expression over a query's row, and the type in which the target will hold it."""

    sql: str
    given: DataType
    stored: DataType
    fold: Callable[[str], str]
    by_position: bool = False
    """Whether the target takes a struct's fields by their order, whatever their names."""
    null_when: str | None = None
    """The condition under which a reader of the target gets the value as null."""
    keeps_null_text: bool = False
    """Whether the target then still holds its text, so that other constraints apply to it."""

    @property
    def as_read(self) -> str:
        if self.null_when is None:
            return self.scalar
        return f"if({self.null_when}, NULL, {self.scalar})"

    @property
    def scalar(self) -> str:
        # Casting text drops its collation, under which 'a' may equal 'A'.
        if self.stored.members is not None or self.given == self.stored != DataType("string"):
            return self.sql
        return _cast(self.sql, self.stored)

    def field(self, name: str) -> StoredValue | None:
        given = self.given.members or ()
        for position, stored in enumerate(self.stored.members or ()):
            if self.fold(stored.name) != self.fold(name):
                continue
            named = [it for it in given if self.fold(it.name) == self.fold(name)]
            for source in given[position:][:1] if self.by_position else named:
                sql = self.sql + _field_access(source.name)
                return replace(self, sql=sql, given=source.type, stored=stored.type)
            return replace(self.null(), stored=stored.type)
        return None

    def null(self) -> StoredValue:
        return replace(self, sql="NULL", given=DataType("void"))


def breaking_condition(constraint: FieldConstraint, column: Find) -> str | None:
    """Return the condition, or None if the constraint does not apply to what is written."""
    try:
        return _in_struct(constraint, constraint.path, column, 0)
    except _NotApplicableError:
        return None


def text_literal(text: str) -> str:
    """Spell a text in hexadecimal, which no setting of Spark's parser reads in another way."""
    return f"CAST(X'{text.encode(errors='replace').hex()}' AS string)"


def _field_access(name: str) -> str:
    """Spell `.name`. Spark's parser takes `${...}` for a variable, even within backticks."""
    if "${" not in name:
        return f".{quoted([name])}"
    escaped = (f"\\u{ord(letter):04x}" if letter in "$'\\" else letter for letter in name)
    return f"['{''.join(escaped)}']"


def _in_struct(constraint: FieldConstraint, path: tuple[str, ...], find: Find, depth: int) -> str:
    if (value := find(path[0])) is None:
        raise _NotApplicableError
    if path[1:]:
        return _within(constraint, path[1:], value, depth)
    if constraint.rule is None:
        return f"({value.as_read} IS NULL)"
    if (allowed := constraint.allowed_in(value.stored)) is None:
        raise _NotApplicableError
    kept = [
        *_kept(value, allowed),
        *(_kept_beside(value, find, *it) for it in allowed.field_bounds),
    ]
    present = value.scalar if value.keeps_null_text else value.as_read
    return f"({present} IS NOT NULL AND NOT ({' AND '.join(kept) or 'true'}))"


def _within(
    constraint: FieldConstraint, path: tuple[str, ...], holder: StoredValue, depth: int
) -> str:
    """Follow the path into a struct, or into each of an array's elements or of a map's values."""
    if holder.given.name == "void":
        return "false"
    if holder.given.name != holder.stored.name or not (
        holder.given.members and holder.stored.members
    ):
        raise _NotApplicableError
    if holder.stored.name == "struct":
        return f"({holder.sql} IS NOT NULL AND {_in_struct(constraint, path, holder.field, depth)})"
    items = holder.sql if holder.stored.name == "array" else f"map_values({holder.sql})"
    given, stored = holder.given.members[-1].type, holder.stored.members[-1].type
    item = replace(holder, sql=f"invaract_item_{depth}", given=given, stored=stored)
    return f"exists({items}, {item.sql} -> {_within(constraint, path, item, depth + 1)})"


def _kept(value: StoredValue, allowed: Allowed) -> Iterator[str]:
    sql, kind = value.scalar, value.stored
    if allowed.values is not None:
        listed = ", ".join(_literal(it, kind) for it in _as_spark_lists(allowed.values))
        yield f"{sql} IN ({listed})" if listed else "false"
    if allowed.min_length:
        yield f"length({sql}) >= {allowed.min_length}"
    if allowed.max_length is not None:
        yield f"length({sql}) <= {allowed.max_length}"
    if not allowed.bounds:
        return
    if kind.name == "string":
        yield f"{sql} RLIKE {text_literal(_NUMBER_IN_TEXT)}"
        yield _is_finite(f"try_cast({sql} AS double)")
        yield from (_kept_by_text(sql, *it) for it in allowed.bounds)
    elif kind.name in FLOATING:
        yield f"NOT isnan({sql})"
        for key, bound in allowed.bounds:
            yield f"{sql} {_SIGNS[key]} {_literal(float(bound), kind)}"
    else:
        yield _kept_by_exact_number(sql, kind, allowed)


def _kept_by_exact_number(sql: str, kind: DataType, allowed: Allowed) -> str:
    """Compare with the nearest values of the column's own type, so that Spark rounds nothing."""
    low, high, _ = allowed.number_grid(kind)
    if low > high:
        return "false"
    least, greatest = (_literal(typed_value(it, kind), kind) for it in (low, high))
    return f"{sql} >= {least} AND {sql} <= {greatest}"


def _as_spark_lists(values: Iterable[Any]) -> Iterator[Any]:
    """Leave out NaN, which Spark alone finds equal to itself. A long IN tells 0.0 from -0.0."""
    for value in values:
        if not isinstance(value, float):
            yield value
        elif not math.isnan(value):
            yield from (0.0, -0.0) if value == 0 else (value,)


def _is_finite(sql: str) -> str:
    """Spark puts NaN above every number, so this leaves it out too."""
    return f"abs({sql}) <= {_literal(sys.float_info.max, _DOUBLE)}"


def _kept_by_text(sql: str, key: str, bound: Fraction) -> str:
    """Compare as doubles and, where those are too coarse to tell, as decimals."""
    rough, near = f"try_cast({sql} AS double)", _literal(nearest_floating(bound, _DOUBLE), _DOUBLE)
    exact = f"try_cast('{bound * 10**18 // 1}E-18' AS decimal(38,18))"
    finely = f"try_cast({sql} AS decimal(38,18)) {_SIGNS[key]} {exact}"
    if (bound * 10**18).denominator != 1:
        finely = "NULL"
    tied = f"coalesce({finely}, {COMPARISONS[key](0, 0)})"
    return f"if({rough} = {near}, {tied}, {rough} {_SIGNS[key]} {near})"


def _kept_beside(value: StoredValue, find: Find, key: str, name: str) -> str:
    if (other := find(name)) is None or other.stored.name not in NUMERIC:
        raise _NotApplicableError
    numbers = [f"NOT isnan({it.scalar})" for it in (value, other) if it.stored.name in FLOATING]
    ordered = " AND ".join([f"{value.scalar} {_SIGNS[key]} {other.scalar}", *numbers])
    return f"({other.scalar} IS NULL OR ({ordered}))"


def _literal(value: Any, kind: DataType) -> str:
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        return text_literal(value)
    return _cast(f"'{value:f}'" if isinstance(value, Decimal) else f"'{value}'", kind)


def _cast(sql: str, kind: DataType) -> str:
    return f"CAST({sql} AS {'string' if kind.name == 'string' else kind})"
