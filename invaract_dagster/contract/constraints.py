"""What a field's constraints allow, as typed values and bounds."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeVar

from invaract_dagster.contract.model import BOUNDS, Dataset, Rule, walk_fields
from invaract_dagster.contract.types import CONTAINERS, NUMERIC, DataType
from invaract_dagster.contract.values import FLOATING, exact_number, number_grid, typed_value
from invaract_dagster.documents.scalars import as_text
from invaract_dagster.documents.source_map import KeyPath

_T = TypeVar("_T")

NOT_NULL = "NOT NULL"
_KNOWN_TYPES = ("equals", "oneOf", "range", "length", "fieldRange")
_SIGNS = {"exact": "=", "gte": ">=", "min": ">=", "gt": ">", "lte": "<=", "max": "<=", "lt": "<"}

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "gte": operator.ge,
    "gt": operator.gt,
    "lte": operator.le,
    "lt": operator.lt,
}
"""For each key of a range, whether a value (first) keeps that bound (second)."""
MIRRORED = {"gte": "lte", "gt": "lt", "lte": "gte", "lt": "gt"}
"""For each key of a range, the key that says the same with the two sides swapped."""
_MAX_LISTED = 1000


@dataclass(frozen=True)
class Allowed:
    """The values that some constraints allow together. Null is a matter for `nullable`."""

    values: tuple[Any, ...] | None = None
    """The only values, in the type of the field, or None where no constraint lists any."""
    bounds: tuple[tuple[str, Fraction], ...] = ()
    """Each key of a `range`, with its number."""
    field_bounds: tuple[tuple[str, str], ...] = ()
    """Each key of a `fieldRange`, with the name of the other field."""
    min_length: int = 0
    max_length: int | None = None

    def permits(self, value: Any) -> bool:
        """Return whether a typed value keeps every constraint that names no other field."""
        if self.values is not None and value not in self.values:
            return False
        if isinstance(value, str):
            is_long = self.max_length is not None and len(value) > self.max_length
            if is_long or len(value) < self.min_length:
                return False
        try:
            # Python compares a float with a fraction exactly. NaN keeps no bound.
            number = value if isinstance(value, float) or not self.bounds else comparable(value)
            return all(COMPARISONS[key](number, bound) for key, bound in self.bounds)
        except ValueError:
            return False

    def is_within(self, other: Allowed, data_type: DataType) -> bool:
        """Return whether each value of that type which this permits, the other permits too."""
        values = (
            (True, False) if self.values is None and data_type.name == "boolean" else self.values
        )
        if values is not None:
            return all(map(other.permits, filter(self.permits, values)))
        if data_type.name in NUMERIC and (self.bounds or data_type.name not in FLOATING):
            low, high, step = self.number_grid(data_type)
            if (count := (high - low) // step + 1) <= _MAX_LISTED:
                numbers = (low + step * index for index in range(count))
                return all(other.permits(typed_value(it, data_type)) for it in numbers)
            infinities = (-math.inf, math.inf) if data_type.name in FLOATING else ()
            ends = (low, high, *filter(self.permits, infinities))
            return other.values is None and all(map(other.permits, ends))
        longest = math.inf if self.max_length is None else self.max_length
        return (
            other.values is None
            and {*other.bounds} <= {*self.bounds}
            and other.min_length <= self.min_length
            and (other.max_length is None or longest <= other.max_length)
        )

    def number_grid(self, data_type: DataType) -> tuple[Fraction, Fraction, Fraction]:
        """Return the least and greatest number of the type within `bounds`, and the type's step."""
        low, high, step = number_grid(data_type)
        for key, bound in self.bounds:
            nearest = nearest_within(key, bound, step)
            low, high = (max(low, nearest), high) if key[0] == "g" else (low, min(high, nearest))
        return low, high, step


@dataclass(frozen=True)
class FieldConstraint:
    """One thing that a dataset promises of a field's values: a constraint, or not-null."""

    path: tuple[str, ...]
    """The field's name, after those of the structs that hold it."""
    rule: Rule | None
    """None stands for `nullable: false`."""
    key_path: KeyPath

    @property
    def field(self) -> str:
        return ".".join(self.path)

    @property
    def text(self) -> str:
        """How events and messages spell it, such as `NOT NULL` or `>= 0 and < 9`."""
        if self.rule is None:
            return NOT_NULL
        keys = {key: it for key, it in self.rule.properties.items() if it is not None}
        if self.rule.type == "equals":
            return f"= {as_text(keys.get('value'))}"
        if self.rule.type == "oneOf":
            return f"IN ({', '.join(str(as_text(it)) for it in keys.get('values', ()))})"
        start = "LENGTH " if self.rule.type == "length" else ""
        signs = (f"{sign} {as_text(keys[key])}" for key, sign in _SIGNS.items() if key in keys)
        return start + " and ".join(signs)

    def allowed_in(self, data_type: DataType) -> Allowed | None:
        """Return what it allows in a column of that type, or None if it does not suit the type."""
        if self.rule is None:
            return Allowed()
        is_listable = data_type.name not in CONTAINERS
        allowed = allowed_by([self.rule], data_type)
        is_limit = allowed != Allowed() or (self.rule.type, data_type.name) == ("length", "string")
        return allowed if is_listable and is_limit else None


def constraints_of(dataset: Dataset) -> list[FieldConstraint]:
    """List what a dataset promises of its values, at every depth. Unknown types are left out."""
    found = []
    for path, field, keys in walk_fields(dataset.fields):
        if not field.nullable:
            found.append(FieldConstraint(path, None, keys))
        for index, rule in enumerate(field.constraints):
            if rule.type in _KNOWN_TYPES:
                found.append(FieldConstraint(path, rule, (*keys, "constraints", index)))
    return found


def nearest_within(key: str, bound: Fraction, step: Fraction) -> Fraction:
    """Return the multiple of `step` that is nearest to a bound of a `range`, and keeps it."""
    if key in ("lte", "lt"):
        return -nearest_within(MIRRORED[key], -bound, step)
    return (math.ceil(bound / step) if key == "gte" else math.floor(bound / step) + 1) * step


def comparable(value: object) -> Fraction:
    """Return the exact number that a typed value holds. Raise ValueError if it holds none."""
    number = exact_number(value)
    return Fraction(value) if isinstance(value, float) else number


def allowed_by(constraints: Iterable[Rule], data_type: DataType) -> Allowed:
    """Return what the constraints allow in a column of that type.

    A constraint that does not apply to the type limits nothing, and nor does an unknown one.
    A listed value that the type cannot hold is left out.
    """
    values: list[Any] | None = None
    bounds: list[tuple[str, Fraction]] = []
    field_bounds: list[tuple[str, str]] = []
    shortest, longest = [0], list[int]()

    def bound(value: object) -> Fraction:
        # An engine compares a floating-point column with the nearest floating-point number.
        is_floating = data_type.name in FLOATING
        return comparable(typed_value(value, data_type)) if is_floating else exact_number(value)

    for rule in constraints:
        keys = rule.properties
        if rule.type in ("equals", "oneOf"):
            given = keys.get("values") if rule.type == "oneOf" else [keys.get("value")]
            listed = list(_readable(given or (), lambda it: typed_value(it, data_type)))
            values = listed if values is None else [it for it in values if it in listed]
        elif rule.type == "range" and data_type.name in (*NUMERIC, "string"):
            bounds += [(key, it) for key in BOUNDS for it in _readable([keys.get(key)], bound)]
        elif rule.type == "fieldRange" and data_type.name in NUMERIC:
            field_bounds += [(key, str(keys[key])) for key in BOUNDS if keys.get(key)]
        elif rule.type == "length" and data_type.name == "string":
            shortest += _readable([keys.get("exact"), keys.get("min")], int)
            longest += _readable([keys.get("exact"), keys.get("max")], int)
    return Allowed(
        None if values is None else tuple(dict.fromkeys(values)),
        tuple(bounds),
        tuple(field_bounds),
        max(shortest),
        min(longest, default=None),
    )


def _readable(values: Iterable[Any], read: Callable[[Any], _T]) -> Iterator[_T]:
    for value in values:
        if value is not None:
            with suppress(ValueError):
                yield read(value)
