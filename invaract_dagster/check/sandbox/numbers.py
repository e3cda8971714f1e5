"""Picks the numbers of one stand-in row, within their own constraints and each other's bounds."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from invaract_dagster.contract.constraints import MIRRORED
from invaract_dagster.contract.constraints.conditions import Allowed
from invaract_dagster.contract.constraints.known_values import KnownValues
from invaract_dagster.contract.types import DataType
from invaract_dagster.contract.values import number_grid

_FLOAT_BITS = 20
_MAX_ROUNDS = 200

Comparison = tuple[str, str, str]
"""A column's name, a key of `fieldRange`, and the other column's name."""


def number_choices(data_type: DataType, allowed: Allowed, listed: Sequence[Any]) -> KnownValues:
    """Return the finite numbers that a column allows, less any condition that would leave none."""
    low, high, _ = number_grid(data_type)
    choices = KnownValues(data_type, low=low, high=high, may_be_nan=False)
    if any(map(math.isfinite, listed)):
        choices = choices.among(listed)
    for condition in allowed.conditions:
        if not (left := condition.narrow(choices)).has_no_value:
            choices = left
    return choices


def only_number(choices: KnownValues, number: Fraction) -> KnownValues:
    """Return the choices of a column that has this number, whether or not it is allowed."""
    return KnownValues(choices.type, values=frozenset([number]), low=number, high=number)


def pick_number(
    choices: KnownValues,
    listed: Sequence[Any],
    usual: int,
    used: Collection[Fraction],
    row_count: int,
) -> Fraction:
    """Return the row's usual number, or else a round one near it that no other row has.

    Listed numbers are taken in their order.
    """
    if choices.values is not None:
        values = [Fraction(each) for each in listed if each in choices.values] or [*choices.values]
        unused = (number for number in values if number not in used)
        return next(unused, values[(usual - 1) % len(values)])
    fallback = None
    for number in _numbers_near(choices, usual, 2 * row_count + 2):
        is_anothers = number != usual and number.denominator == 1 and 0 < number <= row_count
        if number and number not in used and not is_anothers:
            return number
        if not fallback or (number and fallback in used):
            fallback = number
    return Fraction(choices.low) if fallback is None else fallback


def _numbers_near(choices: KnownValues, usual: int, reach: int) -> Iterator[Fraction]:
    """Yield choices outwards from a number: whole ones, and then ever finer fractions."""
    near = min(max(Fraction(usual), choices.low), choices.high)
    # A large floating-point number has no neighbour as close as 1.
    coarse = max(0, int(near).bit_length() - _FLOAT_BITS) if choices.is_floating else 0
    step, finest = Fraction(2**coarse), number_grid(choices.type)[2] if choices.type else 1
    while step >= finest:
        middle = round(near / step)
        for distance in range(reach):
            numbers = ((middle + distance) * step, (middle - distance) * step)
            inside = [number for number in numbers if choices.low <= number <= choices.high]
            if distance and not inside:
                break
            yield from inside
        step /= 2 if choices.is_floating else 10


def narrow_choices(
    choices: Mapping[str, KnownValues], comparisons: Collection[Comparison]
) -> dict[str, KnownValues] | None:
    """Drop from each column's ends what the comparisons rule out. None means that they clash."""
    result = dict(choices)
    both_ways = [*comparisons, *((other, MIRRORED[key], own) for own, key, other in comparisons)]
    for _ in range(_MAX_ROUNDS + len(comparisons)):
        before = dict(result)
        for own, key, other in both_ways:
            result[own] = result[own].bounded(key, result[other].end(key))
            if result[own].has_no_value:
                return None
        if result == before:
            return result
    return None
