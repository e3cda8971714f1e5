"""The conditions on one value in which every kind of constraint is stated. They know no engine.

An engine that checks rows spells each of them, and raises an error for one that it cannot spell.
"""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from invaract_dagster.contract.constraints.known_values import (
    COMPARISONS,
    LOWER_BOUNDS,
    Known,
    KnownValues,
    comparable,
)
from invaract_dagster.contract.values import number_grid


class ValueCondition(ABC):
    """A test of a value that is not null."""

    @abstractmethod
    def holds_for(self, value: Any) -> bool:
        """Return whether a value of the column's type passes."""

    @abstractmethod
    def follows_from(self, known: KnownValues, promised: Sequence[ValueCondition]) -> bool:
        """Return whether every value passes, of a column that also passes the promised tests.

        It is asked only where the values are not listed. False is always a safe answer.
        """

    @abstractmethod
    def narrow(self, known: Known) -> Known:
        """Return what is known of the values that pass. `known` itself is always a safe answer."""


@dataclass(frozen=True)
class ValueIn(ValueCondition):
    """The value is one of these, which have the column's type. None of them is NaN."""

    values: tuple[Any, ...]

    def holds_for(self, value: Any) -> bool:
        return value in self.values

    def follows_from(self, known: KnownValues, promised: Sequence[ValueCondition]) -> bool:
        if not (known.type and known.is_finite):
            return False
        step = number_grid(known.type)[2]
        count = int((known.high - known.low) / step) + 1
        return count <= len(self.values) and len(self.narrow(known).values or ()) == count

    def narrow(self, known: Known) -> Known:
        return known.among(self.values)


@dataclass(frozen=True)
class ValueBound(ValueCondition):
    """The value compares with a bound as `key` says: `gte`, `gt`, `lte` or `lt`.

    A `Fraction` bounds a number, or a text that spells one, and NaN keeps no such bound. Any other
    bound has the column's own type, such as a date.
    """

    key: str
    bound: Any

    def holds_for(self, value: Any) -> bool:
        # Python compares a float with a fraction exactly.
        is_converted = isinstance(self.bound, Fraction) and not isinstance(value, float)
        try:
            return COMPARISONS[self.key](comparable(value) if is_converted else value, self.bound)
        except ValueError:
            return False

    def follows_from(self, known: KnownValues, promised: Sequence[ValueCondition]) -> bool:
        if known.is_number:
            return not known.may_be_nan and self.holds_for(known.end(self.key))
        return any(
            self.holds_for(other.bound) or other == self
            for other in promised
            if isinstance(other, ValueBound)
            and (other.key in LOWER_BOUNDS) == (self.key in LOWER_BOUNDS)
        )

    def narrow(self, known: Known) -> Known:
        if not known.is_number:
            return known
        return known.bounded(self.key, self.bound).but(may_be_nan=False)


@dataclass(frozen=True)
class LengthBetween(ValueCondition):
    """The text has so many code points, with both ends included."""

    shortest: int = 0
    longest: float = math.inf

    def holds_for(self, value: Any) -> bool:
        return self.shortest <= len(value) <= self.longest

    def follows_from(self, known: KnownValues, promised: Sequence[ValueCondition]) -> bool:
        return self.shortest <= known.shortest and known.longest <= self.longest

    def narrow(self, known: Known) -> Known:
        shortest, longest = max(known.shortest, self.shortest), min(known.longest, self.longest)
        return known.but(shortest=shortest, longest=longest)


@dataclass(frozen=True)
class MatchesRegex(ValueCondition):
    """Some part of the text matches an expression, which Python and the engine must read alike."""

    regex: str

    def holds_for(self, value: Any) -> bool:
        return re.search(self.regex, value, re.ASCII) is not None

    def follows_from(self, known: KnownValues, promised: Sequence[ValueCondition]) -> bool:
        return self in promised

    def narrow(self, known: Known) -> Known:
        return known


@dataclass(frozen=True)
class Allowed:
    """The values that some constraints allow together. Null is a matter for `nullable`."""

    conditions: tuple[ValueCondition, ...] = ()
    field_bounds: tuple[tuple[str, str], ...] = ()
    """Each key of a range, with the name of the numeric field beside this one that is its bound.

    The methods below see one column, so they leave these to their callers.
    """

    def permits(self, value: Any) -> bool:
        """Return whether a value of the column's type passes every condition."""
        return all(condition.holds_for(value) for condition in self.conditions)

    def narrow(self, known: Known) -> Known:
        """Return what is known of the values that it permits."""
        for condition in self.conditions:
            known = condition.narrow(known)
        return known

    def follows_from(self, known: KnownValues, promised: Allowed | None = None) -> bool:
        """Return whether it permits every value of a column, given what is promised of that."""
        promised = promised or Allowed()
        known = promised.narrow(known)
        if known.values is not None:
            return all(map(self.permits, filter(promised.permits, known.values)))
        return all(each.follows_from(known, promised.conditions) for each in self.conditions)

    def rules_out(self, known: KnownValues) -> bool:
        """Return whether it permits no value of a column."""
        if known.values is not None:
            return not any(map(self.permits, known.values))
        left = self.narrow(known)
        return left.has_no_value or left.shortest > left.longest
