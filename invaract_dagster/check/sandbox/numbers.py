"""Picks the numbers of one stand-in row, within their own constraints and each other's bounds."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction

from invaract_dagster.contract.constraints import MIRRORED, Allowed, comparable, nearest_within
from invaract_dagster.contract.types import DataType
from invaract_dagster.contract.values import FLOATING, number_grid

_FLOAT_BITS = 20
_MAX_ROUNDS = 200

Comparison = tuple[str, str, str]
"""A column's name, a key of `fieldRange`, and the other column's name."""


@dataclass(frozen=True)
class NumberChoices:
    """The numbers left for a column: `values`, or else each `step` from `low` to `high`."""

    low: Fraction
    high: Fraction
    step: Fraction
    values: tuple[Fraction, ...] | None = None
    is_floating: bool = False

    @classmethod
    def of(cls, data_type: DataType, allowed: Allowed) -> NumberChoices:
        """Return what the column allows, less any bound that would leave nothing."""
        choices = cls(*number_grid(data_type), is_floating=data_type.name in FLOATING)
        with suppress(ValueError):
            if allowed.values:
                choices = choices.among([comparable(it) for it in allowed.values])
        for key, bound in allowed.bounds:
            choices = choices.within(key, bound) or choices
        return choices

    def among(self, values: Collection[Fraction]) -> NumberChoices:
        return replace(self, low=min(values), high=max(values), values=tuple(values))

    def within(self, key: str, bound: Fraction) -> NumberChoices | None:
        """Return the choices that keep one more bound, or None if there are none."""
        if self.values is not None:
            kept = [it for it in self.values if Allowed(bounds=((key, bound),)).permits(it)]
            return self.among(kept) if kept else None
        low, high, nearest = self.low, self.high, nearest_within(key, bound, self.step)
        low, high = (max(low, nearest), high) if key[0] == "g" else (low, min(high, nearest))
        return replace(self, low=low, high=high) if low <= high else None

    def pick(self, usual: int, used: Collection[Fraction], row_count: int) -> Fraction:
        """Return the row's usual number, or else a round one near it that no other row has."""
        if self.values is not None:
            unused = [it for it in self.values if it not in used]
            return unused[0] if unused else self.values[(usual - 1) % len(self.values)]
        fallback = None
        for number in self._near(usual, 2 * row_count + 2):
            is_anothers = number != usual and number.denominator == 1 and 0 < number <= row_count
            if number and number not in used and not is_anothers:
                return number
            if not fallback or (number and fallback in used):
                fallback = number
        return self.low if fallback is None else fallback

    def _near(self, usual: int, reach: int) -> Iterator[Fraction]:
        """Yield choices outwards from a number: whole ones, and then ever finer fractions."""
        near = min(max(Fraction(usual), self.low), self.high)
        # A large floating-point number has no neighbour as close as 1.
        coarse = max(0, int(near).bit_length() - _FLOAT_BITS) if self.is_floating else 0
        step = Fraction(2**coarse)
        while step >= self.step:
            middle = round(near / step)
            for distance in range(reach):
                numbers = ((middle + distance) * step, (middle - distance) * step)
                inside = [it for it in numbers if self.low <= it <= self.high]
                if distance and not inside:
                    break
                yield from inside
            if self.low == self.high:
                return
            step /= 2 if self.is_floating else 10


def narrowed(
    choices: Mapping[str, NumberChoices], comparisons: Collection[Comparison]
) -> dict[str, NumberChoices] | None:
    """Drop from each column's ends what the comparisons rule out. None means that they clash."""
    result = dict(choices)
    both_ways = [*comparisons, *((other, MIRRORED[key], own) for own, key, other in comparisons)]
    for _ in range(_MAX_ROUNDS + len(comparisons)):
        before = dict(result)
        for own, key, other in both_ways:
            bound = result[other].low if key in ("gte", "gt") else result[other].high
            if (left := result[own].within(key, bound)) is None:
                return None
            result[own] = left
        if result == before:
            return result
    return None
