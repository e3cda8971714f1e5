"""What a field's constraints allow, as typed values and bounds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeVar

from invaract_dagster.contract.model import BOUNDS, Rule
from invaract_dagster.contract.types import NUMERIC, DataType
from invaract_dagster.contract.values import FLOATING, exact_number, typed_value

_T = TypeVar("_T")

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "gte": operator.ge,
    "gt": operator.gt,
    "lte": operator.le,
    "lt": operator.lt,
}
"""For each key of a range, whether a value (first) keeps that bound (second)."""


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
            return all(COMPARISONS[key](comparable(value), bound) for key, bound in self.bounds)
        except ValueError:
            return False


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
        return comparable(typed_value(value, data_type) if data_type.name in FLOATING else value)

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
