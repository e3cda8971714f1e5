"""Defines `Facts`, which says what values a column can hold, and the ways to combine facts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

from invaract_dagster.contract.constraints import Allowed, comparable, nearest_within
from invaract_dagster.contract.types import NUMERIC, DataType
from invaract_dagster.contract.values import FLOATING, number_grid
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.writes.model import UNKNOWN_TYPE, Assumption

_T = TypeVar("_T")
Fold = Callable[[str], str]

Number = Fraction | float
"""An exact number. It is a float only if it is infinite."""

NEGATED = {"gte": "lt", "gt": "lte", "lte": "gt", "lt": "gte"}
WHOLE = ("byte", "short", "integer", "long")

ANY_DECIMAL = DataType("decimal", ("76", "38"))
"""A decimal whose precision and scale are not known. It can hold what any of Spark's can."""

_MAX_VALUES = 1000
_MAX_LENGTH = 2**31 - 1
_COMPARED_EXACTLY = frozenset({*NUMERIC, "string", "boolean", "date"})


class Narrowing(IntEnum):
    """What a test that a column has passed says of it, from the least to the most."""

    NONE = 0
    """Nothing. It may have another value each time that Spark computes it."""
    NOT_NULL = 1
    """Only that it is not null. A database may have compared it, by rules of its own."""
    AS_STORED = 2
    """All of it. It is an exact number of a database, which compares it as Spark does.

    What a database computes from it, such as a cast that rounds, need not be what Spark computes.
    """
    FULL = 3


@dataclass(frozen=True)
class Facts:
    """What is true of a value in every row. The defaults say nothing.

    All but `may_be_null` speak only of the rows in which the value is not null.
    """

    type: DataType | None = None
    may_be_null: bool = True
    values: frozenset[Any] | None = None
    """The only values, if they are few. It is empty for a value that is always null."""
    low: Number = -math.inf
    high: Number = math.inf
    """The least and the greatest number, both included. They say nothing of NaN."""
    may_be_nan: bool = True
    shortest: int = 0
    longest: Number = math.inf
    """The least and the greatest length of a text, in code points."""
    members: Mapping[str, Facts] | None = None
    """A struct's fields in order, an array's `element`, or a map's `key` and `value`."""
    identity: object = field(default_factory=object)
    """Two values of one row that share it are the same, and are null in the same rows."""
    order: frozenset[tuple[str, object]] = frozenset()
    """How it compares with other values of its row: a key of `fieldRange`, and their identity."""
    is_opaque: bool = False
    """Whether something that the plan does not show lies on its way."""
    assumptions: frozenset[Assumption] = frozenset()
    narrowing: Narrowing = Narrowing.NONE
    """What a test says of it. Only a column has this, from the operator that produces it."""

    @property
    def kind(self) -> str:
        return self.type.name if self.type else ""

    @property
    def is_number(self) -> bool:
        return self.kind in NUMERIC

    @property
    def is_floating(self) -> bool:
        return self.kind in FLOATING

    @property
    def is_compared_exactly(self) -> bool:
        """Whether Spark calls two values equal only if they are."""
        return self.kind in _COMPARED_EXACTLY

    @property
    def is_finite(self) -> bool:
        """Whether it is a number that is never NaN and never infinite."""
        is_bounded = not (isinstance(self.low, float) or isinstance(self.high, float))
        return self.is_number and is_bounded and not self.may_be_nan

    @property
    def has_no_value(self) -> bool:
        return self.values is not None and not self.values

    @property
    def is_impossible(self) -> bool:
        """Whether it can be neither a value nor null."""
        return self.has_no_value and not self.may_be_null

    @property
    def constant(self) -> Any:
        """The one value that it has in every row, or None."""
        is_one = self.values is not None and len(self.values) == 1 and not self.may_be_null
        return next(iter(self.values or ())) if is_one else None

    def but(self, **changes: Any) -> Facts:
        """Return the facts of the same value with these changes, and all that follows from them."""
        return _settled(replace(self, **changes))

    def of_another_row(self) -> Facts:
        """Return the same facts, less what ties the value to the other columns of its row."""
        members = self.members and {name: it.of_another_row() for name, it in self.members.items()}
        return replace(self, identity=object(), order=frozenset(), members=members)

    def computed_again(self) -> Facts:
        """Return the facts of a second computation, whose value need not be that of the first."""
        members = self.members and {name: it.computed_again() for name, it in self.members.items()}
        return replace(self, identity=object(), members=members)

    def or_null(self) -> Facts:
        """Return the facts of a value that is this one in some rows, and null in the others."""
        return self.but(may_be_null=True, identity=object(), order=compared_with_itself(self))

    def in_no_row(self, assumptions: frozenset[Assumption]) -> Facts:
        """Return the facts of this value at a place that, by the assumptions, no row reaches."""
        nothing = Facts(self.type, False, frozenset())
        return nothing.but(assumptions=assumptions, narrowing=self.narrowing)

    def resting_on(self, others: Iterable[Facts]) -> Facts:
        """Return these facts, marked as worked out from the others."""
        parts = [self, *others]
        return replace(
            self,
            is_opaque=any(it.is_opaque for it in parts),
            assumptions=frozenset().union(*(it.assumptions for it in parts)),
        )

    def bounded(self, key: str, bound: Number) -> Facts:
        """Return the facts of the numbers that keep a bound, given as a key of `range`."""
        if self.type and not isinstance(bound, float):
            # A floating-point type's step is finer than its values, which errs on the safe side.
            bound = nearest_within(key, bound, number_grid(self.type)[2])
        if key in ("gte", "gt"):
            return self.but(low=max(self.low, bound))
        return self.but(high=min(self.high, bound))

    def ordered(self, key: str, other: Facts) -> Facts:
        """Return the facts of the numbers that compare so with another. Spark puts NaN last."""
        own = replace(self, order=self.order | {(key, other.identity)})
        if key in ("gte", "gt"):
            return own.bounded(key, other.low)
        return own if other.may_be_nan else own.bounded(key, other.high).but(may_be_nan=False)

    def within(self, allowed: Allowed) -> Facts:
        """Return the facts of the values that a constraint allows."""
        facts = self
        if allowed.values is not None and self.is_compared_exactly:
            listed = listed_values(allowed, self)
            facts = facts.but(values=listed if self.values is None else listed & self.values)
        for key, bound in allowed.bounds if self.is_number else ():
            facts = facts.bounded(key, bound).but(may_be_nan=False)
        longest = math.inf if allowed.max_length is None else allowed.max_length
        return facts.but(
            shortest=max(self.shortest, facts.shortest, allowed.min_length),
            longest=min(facts.longest, longest),
        )

    def member(self, name: str, fold: Fold = str) -> Facts | None:
        if fold not in self._members_by_fold:
            self._members_by_fold[fold] = by_unique_name((self.members or {}).items(), fold)
        return self._members_by_fold[fold].get(fold(name))

    @cached_property
    def _members_by_fold(self) -> dict[Fold, dict[str, Facts]]:
        return {}


def by_unique_name(named: Iterable[tuple[str, _T]], fold: Fold) -> dict[str, _T]:
    """Return the values by their folded names, less those whose names cannot be told apart."""
    groups: dict[str, list[_T]] = {}
    for name, value in named:
        groups.setdefault(fold(name), []).append(value)
    return {name: values[0] for name, values in groups.items() if len(values) == 1}


Rule = Callable[[PlanNode, Sequence[Facts]], Facts]
"""Gives the facts of a call from those of its arguments."""


def of_type(data_type: DataType | None, *, may_be_null: bool = True) -> Facts:
    """Return what its type alone says of a value."""
    if data_type is None or data_type == UNKNOWN_TYPE:
        return Facts(may_be_null=may_be_null, is_opaque=True)
    parts = data_type.members or ()
    members = {it.name: of_type(it.type, may_be_null=it.nullable) for it in parts}
    are_told_apart = members and len(members) == len(parts)
    return Facts(data_type, may_be_null).but(members=members if are_told_apart else None)


def opaque(*sources: Facts) -> Facts:
    return Facts(is_opaque=True).resting_on(sources)


def listed_values(allowed: Allowed, facts: Facts) -> frozenset[Any]:
    """Return a constraint's values as `Facts.values` holds them."""
    values = allowed.values or ()
    if not facts.is_number:
        return frozenset(values)
    return frozenset(it if abs(it) == math.inf else comparable(it) for it in values if it == it)


def either(options: Sequence[Facts]) -> Facts:
    """Return the facts of a value that is any one of these, as in a union or a CASE."""
    may_be_null = any(it.may_be_null for it in options)
    valued = [it for it in options if not it.has_no_value]
    is_same = all(it.identity is options[0].identity for it in options)
    identity = options[0].identity if is_same else object()
    if not valued:
        return replace(options[0], may_be_null=may_be_null, identity=identity).resting_on(options)
    first = valued[0]
    data_type, kinds = first.type, {it.kind for it in valued}
    if any(it.type != data_type for it in valued):
        if len(kinds) > 1:
            return Facts(may_be_null=may_be_null).resting_on(options)
        data_type = ANY_DECIMAL if first.kind == "decimal" else data_type
    is_listed = all(it.values is not None for it in valued)
    return (
        Facts(
            data_type,
            may_be_null,
            frozenset().union(*(it.values or () for it in valued)) if is_listed else None,
            min(it.low for it in valued),
            max(it.high for it in valued),
            any(it.may_be_nan for it in valued),
            min(it.shortest for it in valued),
            max(it.longest for it in valued),
            _either_members(valued),
            identity,
            _shared_order(valued),
        )
        .resting_on(options)
        .but()
    )


def compared_with_itself(facts: Facts) -> frozenset[tuple[str, object]]:
    """Return all that is known of a value's order, with what a strict bound implies."""
    weaker = {(f"{key}e", other) for key, other in facts.order if key in ("gt", "lt")}
    return facts.order | weaker | {("gte", facts.identity), ("lte", facts.identity)}


def _shared_order(options: Sequence[Facts]) -> frozenset[tuple[str, object]]:
    first, *rest = map(compared_with_itself, options)
    return first.intersection(*rest)


def _either_members(options: Sequence[Facts]) -> dict[str, Facts] | None:
    """Combine the members by position, as Spark does, under the names of the first."""
    each = [list((it.members or {}).values()) for it in options]
    if not options[0].members or any(len(it) != len(each[0]) for it in each):
        return None
    return dict(zip(options[0].members, map(either, zip(*each, strict=True)), strict=True))


def _settled(facts: Facts) -> Facts:
    """Make the list of values, the bounds and the type agree with each other."""
    low, high, values = facts.low, facts.high, facts.values
    shortest = min(facts.shortest, _MAX_LENGTH)
    longest = facts.longest if facts.longest < _MAX_LENGTH else math.inf
    # The values of no type are literals as Spark prints them, and one of those may be `NaN`.
    can_be_nan = facts.is_floating and values is None if facts.type else not facts.has_no_value
    may_be_nan = facts.may_be_nan and can_be_nan
    if facts.type and facts.is_number:
        if not facts.is_floating:
            least, greatest, step = number_grid(facts.type)
            low, high = max(low, least), min(high, greatest)
            if low <= high:
                low, high = nearest_within("gte", low, step), nearest_within("lte", high, step)  # type: ignore[arg-type]
            values = values and frozenset(it for it in values if not it % step)
        if values is not None:
            values = frozenset(it for it in values if low <= it <= high)
            low, high = min(values, default=math.inf), max(values, default=-math.inf)
        elif low >= high and not may_be_nan and not (low == high and isinstance(low, float)):
            values = frozenset([low] if low == high else [])
            low, high = (low, high) if values else (math.inf, -math.inf)
    elif facts.kind == "string" and values is not None:
        values = frozenset(it for it in values if shortest <= len(it) <= longest)
        shortest, longest = min(map(len, values), default=0), max(map(len, values), default=0)
    elif facts.kind == "boolean" and values is None:
        values = frozenset([True, False])
    return replace(
        facts,
        low=low,
        high=high,
        values=None if values and len(values) > _MAX_VALUES else values,
        may_be_nan=may_be_nan,
        shortest=shortest,
        longest=longest,
    )
