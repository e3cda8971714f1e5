"""Works out the facts of an expression, at any depth, from those of the row's columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from invaract_dagster.spark.lineage.tree import PlanNode, Walk, run
from invaract_dagster.spark.proofs.aggregates import aggregated, windowed
from invaract_dagster.spark.proofs.conditions import given
from invaract_dagster.spark.proofs.facts import Facts, either
from invaract_dagster.spark.proofs.functions import of_call
from invaract_dagster.spark.proofs.literals import alike, of_literal
from invaract_dagster.spark.proofs.narrowing import narrowing_of
from invaract_dagster.spark.proofs.rows import RowFacts


def evaluate(expressions: Sequence[PlanNode], row: RowFacts) -> list[Facts]:
    """Return the facts of the columns that these expressions make."""
    pairs = zip(expressions, run(_of_each(expressions, row)), strict=True)
    return [
        facts
        if each.kind == "AttributeReference"
        else replace(facts, narrowing=narrowing_of(each, row))
        for each, facts in pairs
    ]


def where(condition: PlanNode, row: RowFacts) -> RowFacts:
    """Return the facts of the rows in which the condition is true."""
    return run(_where(condition, row))


def _where(condition: PlanNode, row: RowFacts) -> Walk[RowFacts]:
    yield _of(condition, row)
    return (yield from given(condition, row))


def _of_each(expressions: Sequence[PlanNode], row: RowFacts) -> Walk[list[Facts]]:
    facts = []
    for each in expressions:
        is_column = each.kind == "AttributeReference"  # most are, and need no walk
        facts.append(row.column(each.id) if is_column else (yield _of(each, row)))
    return facts


def _of(expression: PlanNode, row: RowFacts) -> Walk[Facts]:
    node = row.unwrapped(expression)
    if node.kind == "AttributeReference" or node in row.evaluated:
        return row.known(node)
    if node.kind == "Literal":
        facts = of_literal(node)
    elif rule := _CHOOSES_ITS_ROWS.get(node.kind):
        facts = yield from rule(node, row)
    else:
        facts = of_call(node, (yield from _of_each(node.children, row)))
    row.evaluated[node] = facts
    return facts


def _case(call: PlanNode, row: RowFacts) -> Walk[Facts]:
    """Evaluate IF or CASE. Each branch sees only the rows that reach it."""
    options, tests = [], []
    for condition, value in zip(call.children[::2], call.children[1::2], strict=False):
        options.append((yield from _branch(value, (yield from _where(condition, row)))))
        tests.append(row.known(condition))
        row = yield from given(condition, row, truth=False, or_null=True)
    has_else = len(call.children) % 2
    last = call.children[-1] if has_else else PlanNode("Literal")
    options.append((yield from _branch(last, row)))
    assumed = frozenset().union(*(it.assumptions for it in (*options, *tests)))
    return replace(either(alike(options)), assumptions=assumed)


def _null_if(call: PlanNode, row: RowFacts) -> Walk[Facts]:
    test, value = call.children
    return _case(PlanNode("If", children=[test, PlanNode("Literal"), value]), row)


def _branch(value: PlanNode, row: RowFacts) -> Walk[Facts]:
    facts: Facts = yield _of(value, row)
    return facts if row.empty_given is None else facts.in_no_row(row.empty_given)


def _coalesce(call: PlanNode, row: RowFacts) -> Walk[Facts]:
    options = alike((yield from _of_each(call.children, row)))
    last = next((at for at, it in enumerate(options) if not it.may_be_null), len(options) - 1)
    reached = either(options[: last + 1])
    return reached.but(may_be_null=options[last].may_be_null, identity=object())


def _with(call: PlanNode, row: RowFacts) -> Walk[Facts]:
    yield from _of_each([it.children[0] for it in call.children[1:]], row)
    return (yield from _of_each([row.enter(call)], row))[0]


def _aggregate(call: PlanNode, row: RowFacts) -> Walk[Facts]:
    function, *kept = call.children
    has_rows = row.groups_have_rows and not kept
    row = (yield from _where(kept[0], row)) if kept else row
    function = row.unwrapped(function)
    arguments = yield from _of_each(function.children, row)
    return aggregated(function, arguments, has_rows=has_rows).resting_on(arguments)


def _window(call: PlanNode, row: RowFacts) -> Walk[Facts]:
    function = call.children[0]
    if function.kind == "AggregateExpression":
        return (yield from _aggregate(function, replace(row, groups_have_rows=False)))
    arguments = yield from _of_each(function.children, row)
    return windowed(function, arguments).resting_on(arguments)


_CHOOSES_ITS_ROWS: dict[str, Callable[[PlanNode, RowFacts], Walk[Facts]]] = {
    "AggregateExpression": _aggregate,
    "CaseWhen": _case,
    "Coalesce": _coalesce,
    "If": _case,
    "NullIfResult": _null_if,
    "WindowExpression": _window,
    "With": _with,
}
"""The expressions that do not evaluate each of their children once, in the same row."""
