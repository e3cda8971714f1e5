"""Judges each constraint by the facts of its column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

from invaract_dagster.contract.constraints import COMPARISONS, MIRRORED, Allowed, FieldConstraint
from invaract_dagster.contract.types import DataType, Member
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.proofs.assumptions import Inputs
from invaract_dagster.spark.proofs.facts import (
    ANY_DECIMAL,
    NEGATED,
    WHOLE,
    Facts,
    Fold,
    by_unique_name,
    compared_with_itself,
    listed_values,
    opaque,
)
from invaract_dagster.spark.proofs.literals import typed
from invaract_dagster.spark.proofs.numbers import cast
from invaract_dagster.spark.proofs.operators import Output, output_of_plan
from invaract_dagster.writes.model import Column, ConstraintResult, DeclaredInput, ProofVerdict

_MAX_ENUMERATED = 1000


@dataclass(frozen=True)
class WrittenColumn:
    """A column of the target, with its position and its type in the plan, if the plan has it."""

    column: Column
    position: int | None
    query_type: DataType | None


class _IndexedField:
    """A written field, or the whole row, which finds its own fields by their names."""

    def __init__(self, member: Member, fold: Fold) -> None:
        self.name, self.type, self.nullable = member.name, member.type, member.nullable
        self.members = [_IndexedField(each, fold) for each in member.type.members or ()]
        self.by_name = by_unique_name(((each.name, each) for each in self.members), fold)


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
        output = Output([], frozenset() if trace.is_empty else None)
        if trace.plan and not (trace.untraced or trace.is_empty):
            inputs = Inputs(input_of if with_assumptions else lambda _: None, fold)
            output = output_of_plan(trace.plan, inputs)
        facts = output.facts
        members = {it.column.name: _as_written(it, facts, fold) for it in written}
        whole = Facts(DataType("struct"), False, members=members)
        return whole if output.empty_given is None else whole.in_no_row(output.empty_given)

    columns = (Member(it.column.name, it.column.type, it.column.nullable) for it in written)
    fields = _IndexedField(Member("", DataType("struct", members=tuple(columns))), fold)
    results = []
    for each in constraints:
        verdict, used = _judged(each, row(False), fields, fold)
        if verdict != "Guaranteed":
            # Even a violation gives way, if the assumptions show that no row is written.
            assuming = _judged(each, row(True), fields, fold)
            if verdict != "Violated" or assuming[0] == "Guaranteed":
                verdict, used = assuming
        assumed = sorted(used.assumptions, key=str) if verdict in ("Guaranteed", "Violated") else []
        results.append(
            ConstraintResult(
                field=each.field, constraint=each.text, verdict=verdict, assumptions=tuple(assumed)
            )
        )
    return results


def _as_written(written: WrittenColumn, facts: Sequence[Facts], fold: Fold) -> Facts:
    position, column = written.position, written.column
    value = facts[position] if position is not None and position < len(facts) else opaque()
    stored = _as_stored(value, written.query_type, column.type, fold)
    return stored.but(may_be_null=stored.may_be_null and column.nullable)


def _as_stored(value: Facts, own: DataType | None, stored: DataType, fold: Fold) -> Facts:
    """Return the facts of a value of the query's type, once the target has it in its own."""
    value = typed(value, own)
    if stored.members is None:
        # Only the type that Spark gives says how many places a rounded decimal has.
        if value.type == ANY_DECIMAL and own and own.name == "decimal":
            value = value.but(type=own)
        return cast(value, stored, None).resting_on([value])
    types = {fold(it.name): it.type for it in (own and own.members) or ()}
    # Where the names differ, the target takes the fields by position.
    known = value if list(map(fold, value.members or ())) == list(types) else Facts()
    members = {
        it.name: _as_stored(
            known.member(it.name, fold) or opaque(), types.get(fold(it.name)), it.type, fold
        )
        for it in stored.members
    }
    return replace(value, type=stored, members=members)


def _judged(
    constraint: FieldConstraint, row: Facts, fields: _IndexedField, fold: Fold
) -> tuple[ProofVerdict, Facts]:
    """Return a constraint's verdict, and the facts that it rests on."""
    facts, member, is_always_there = row, fields, True
    holders = []
    for name in constraint.path:
        while member.type.name != "struct" and member.type.members:
            holders.append(facts)
            member, is_always_there = member.members[-1], False
            facts = facts.member(member.name) or opaque()
        if (named := member.by_name.get(fold(name))) is None:
            return "NotStaticallyVerifiable", Facts()
        holders.append(facts)
        is_always_there = is_always_there and not facts.may_be_null
        member, facts = named, facts.member(name, fold) or opaque()
    if absent := next((it for it in holders if it.has_no_value), None):
        return "Guaranteed", absent
    if (allowed := constraint.allowed_in(member.type)) is None:
        return "NotStaticallyVerifiable", Facts()
    others = [(key, holders[-1].member(it, fold) or opaque()) for key, it in allowed.field_bounds]
    used = facts.resting_on(
        [*(it for _, it in others), *(replace(it, is_opaque=False) for it in holders)]
    )
    if constraint.rule is None:
        keeps, breaks = not (facts.may_be_null and member.nullable), facts.has_no_value
    else:
        keeps = facts.has_no_value or (
            _keeps(facts, allowed) and all(_is_ordered(facts, *it) for it in others)
        )
        is_out_of_order = any(
            not it.may_be_null and _is_ordered(facts, NEGATED[key], it) for key, it in others
        )
        breaks = not facts.may_be_null and (is_out_of_order or _breaks(facts, allowed))
    if keeps:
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
