"""Judges each constraint by the facts of its column."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

from invaract_dagster.contract.constraints import COMPARISONS, Allowed, FieldConstraint
from invaract_dagster.contract.types import DataType, Member
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.proofs.expressions import MIRRORED, NEGATED
from invaract_dagster.spark.proofs.facts import Facts, compared_with_itself, listed_values, opaque
from invaract_dagster.spark.proofs.numbers import ANY_DECIMAL, WHOLE, cast
from invaract_dagster.spark.proofs.operators import facts_of
from invaract_dagster.writes.model import Column, ConstraintResult, DeclaredInput, ProofVerdict

Fold = Callable[[str], str]
_MAX_ENUMERATED = 1000


@dataclass(frozen=True)
class WrittenColumn:
    """A column of the target, with its position and its type in the plan, if the plan has it."""

    column: Column
    position: int | None
    query_type: DataType | None


def prove(
    trace: Trace,
    written: Sequence[WrittenColumn],
    constraints: Sequence[FieldConstraint],
    input_of: DeclaredInput,
    fold: Fold,
) -> list[ConstraintResult]:
    """Judge each constraint by the plan alone, and failing that with the inputs' constraints."""

    @cache
    def row(with_assumptions: bool) -> Facts:
        inputs = input_of if with_assumptions else lambda _: None
        facts = facts_of(trace.plan, inputs, fold) if trace.plan and not trace.untraced else []
        members = {it.column.name: _as_written(it, facts) for it in written}
        return Facts(DataType("struct"), False, members=members)

    types = DataType(
        "struct",
        members=tuple(Member(it.column.name, it.column.type, it.column.nullable) for it in written),
    )
    results = []
    for each in constraints:
        result = ConstraintResult(field=each.field, constraint=each.text, verdict="Guaranteed")
        for with_assumptions in () if trace.is_empty else (False, True):
            verdict, used = _judged(each, row(with_assumptions), types, fold)
            is_decided = verdict in ("Guaranteed", "Violated")
            assumed = sorted(used.assumptions, key=str) if is_decided else []
            result = result.model_copy(update={"verdict": verdict, "assumptions": tuple(assumed)})
            if is_decided:
                break
        results.append(result)
    return results


def _as_written(written: WrittenColumn, facts: Sequence[Facts]) -> Facts:
    column, position = written.column, written.position
    value = facts[position] if position is not None and position < len(facts) else opaque()
    if column.type.members is None and (value.type or written.query_type) != column.type:
        # Only the type that Spark gives says how many places a rounded decimal has.
        is_same = value.type == ANY_DECIMAL and written.query_type == column.type
        value = value if is_same else cast(value, column.type, None).resting_on([value])
    return value.but(may_be_null=value.may_be_null and column.nullable)


def _judged(
    constraint: FieldConstraint, row: Facts, types: DataType, fold: Fold
) -> tuple[ProofVerdict, Facts]:
    """Return a constraint's verdict, and the facts that it rests on."""
    holder, facts, member, is_always_there = row, row, Member("", types), True
    trail = []
    for name in constraint.path:
        while member.type.name != "struct" and member.type.members:
            trail.append(facts)
            member, is_always_there = member.type.members[-1], False
            facts = facts.member(member.name) or opaque()
        named = [it for it in member.type.members or () if fold(it.name) == fold(name)]
        if len(named) != 1:
            return "NotStaticallyVerifiable", Facts()
        trail.append(holder := facts)
        is_always_there = is_always_there and not holder.may_be_null
        member, facts = named[0], holder.member(name, fold) or opaque()
    if (allowed := constraint.allowed_in(member.type)) is None:
        return "NotStaticallyVerifiable", Facts()
    if facts.type is None:
        facts = facts.but(type=member.type)
    others = [(key, holder.member(name, fold) or opaque()) for key, name in allowed.field_bounds]
    used = facts.resting_on(
        [*(it for _, it in others), *(replace(it, is_opaque=False) for it in trail)]
    )
    if constraint.rule is None:
        keeps, breaks = not (facts.may_be_null and member.nullable), facts.has_no_value
    elif facts.kind != member.type.name or (
        member.type.name != "decimal" and facts.type != member.type
    ):
        keeps = breaks = False
    else:
        keeps = facts.has_no_value or (
            _keeps(facts, allowed) and all(_is_ordered(facts, *it) for it in others)
        )
        breaks = not facts.may_be_null and (
            _breaks(facts, allowed)
            or any(
                not it.may_be_null and _is_ordered(facts, NEGATED[key], it) for key, it in others
            )
        )
    if keeps or any(it.has_no_value for it in trail):
        return "Guaranteed", used
    if breaks and is_always_there:
        return "Violated", used
    return ("NotStaticallyVerifiable" if used.is_opaque else "NotGuaranteed"), used


def _keeps(facts: Facts, allowed: Allowed) -> bool:
    if (values := _enumerated(facts)) is not None:
        return all(_permitted(values, facts, allowed))
    if allowed.values is not None or (allowed.bounds and (facts.may_be_nan or not facts.is_number)):
        return False
    ends = (
        (key, facts.low if key.startswith("g") else facts.high, bound)
        for key, bound in allowed.bounds
    )
    is_short_enough = allowed.max_length is None or facts.longest <= allowed.max_length
    is_within = all(COMPARISONS[key](end, bound) for key, end, bound in ends)
    return is_within and is_short_enough and facts.shortest >= allowed.min_length


def _breaks(facts: Facts, allowed: Allowed) -> bool:
    """Return whether no value is allowed. A NaN breaks every constraint."""
    if (values := _enumerated(facts)) is not None:
        return not any(_permitted(values, facts, allowed))
    left = facts.within(allowed)
    return left.has_no_value or left.shortest > left.longest


def _enumerated(facts: Facts) -> frozenset[object] | None:
    """Return every value, if they are listed or are a short run of whole numbers."""
    if facts.values is None and facts.kind in WHOLE and facts.high - facts.low < _MAX_ENUMERATED:
        return frozenset(map(Fraction, range(int(facts.low), int(facts.high) + 1)))
    return facts.values


def _permitted(values: frozenset[object], facts: Facts, allowed: Allowed) -> Iterator[bool]:
    listed = None if allowed.values is None else listed_values(allowed, facts)
    others = replace(allowed, values=None)
    return ((listed is None or it in listed) and others.permits(it) for it in values)


def _is_ordered(facts: Facts, key: str, other: Facts) -> bool:
    """Return whether a value compares so with another, in each row where neither is null."""
    if other.has_no_value:
        return True
    if not other.is_number or facts.may_be_nan or other.may_be_nan:
        return False
    # Spark compares a floating-point number with another kind only after rounding that one.
    if facts.is_floating != other.is_floating:
        return False
    ends = (facts.low, other.high) if key.startswith("g") else (facts.high, other.low)
    return (
        COMPARISONS[key](*ends)
        or (key, other.identity) in compared_with_itself(facts)
        or (MIRRORED[key], facts.identity) in compared_with_itself(other)
    )
