"""Works out the facts of a plan's columns, through each of its operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from invaract_dagster.contract.types import DataType
from invaract_dagster.spark.lineage.conditions import yields_no_rows
from invaract_dagster.spark.lineage.operators import SHAPES_ROWS_ONLY
from invaract_dagster.spark.lineage.trace import Trace, TracedPlan
from invaract_dagster.spark.lineage.tree import PlanNode, Walk, run
from invaract_dagster.spark.proofs.assumptions import Inputs
from invaract_dagster.spark.proofs.expressions import evaluate, where
from invaract_dagster.spark.proofs.facts import (
    Facts,
    Narrowing,
    compared_with_itself,
    either,
    of_type,
    opaque,
)
from invaract_dagster.spark.proofs.literals import alike, typed
from invaract_dagster.spark.proofs.narrowing import RDD_SCANS, narrowing_of, narrowing_of_scanned
from invaract_dagster.spark.proofs.rows import RowFacts
from invaract_dagster.spark.schema import data_type as type_of
from invaract_dagster.writes.model import Assumption

Columns = list[tuple[int, Facts]]


class Output(NamedTuple):
    """What is known of the rows that an operator produces."""

    columns: Columns
    empty_given: frozenset[Assumption] | None = None
    """If it can have no row, the assumptions that show it."""

    @property
    def facts(self) -> list[Facts]:
        return [it for _, it in self.columns]


_KEEPS_ITS_COLUMNS = SHAPES_ROWS_ONLY | {
    *("Deduplicate", "DeduplicateWithinWatermark", "Distinct", "Except", "Intersect"),
    "SubqueryAlias",
}


def output_of_plan(plan: TracedPlan, inputs: Inputs) -> Output:
    return run(_PlanFacts(plan, inputs, {}).visit(plan.root))


class _PlanFacts:
    def __init__(self, plan: TracedPlan, inputs: Inputs, reused: dict[PlanNode, Output]) -> None:
        self._plan, self._inputs = plan, inputs
        self._ctes: dict[int, PlanNode] = {}
        self._reused = reused
        """The output of each CTE and checkpoint, which many places of a plan may scan."""

    def visit(self, node: PlanNode) -> Walk[Output]:
        if node.kind == "WithCTE":
            self._ctes |= {it.fields["id"]: it for it in node.children[:-1]}
            output: Output = yield self.visit(node.children[-1])
        elif node.kind == "CTERelationRef":
            ids = [it.id for it in node["output"]]
            output = yield from self._scan_again(self, self._ctes[node.fields["cteId"]], ids)
        elif node in self._plan.leaves:
            output = yield from self._leaf(node, *self._plan.leaves[node])
        elif node.kind in _OPERATORS or node.kind in _KEEPS_ITS_COLUMNS:
            inputs = []
            for child in node.children:
                inputs.append((yield self.visit(child)))
            output = self._operator(node, inputs)
        else:
            output = Output([(it, opaque()) for it in self._plan.source.output_ids(node)])
        if (assumed := output.empty_given) is None:
            return output
        return Output([(column, it.in_no_row(assumed)) for column, it in output.columns], assumed)

    def _operator(self, node: PlanNode, inputs: list[Output]) -> Output:
        if node.kind == "View":
            output = self._view(node, inputs[0].columns)
        elif rule := _OPERATORS.get(node.kind):
            row = RowFacts({column: it for each in inputs for column, it in each.columns})
            output = rule(self._plan.source.with_values(node), [it.columns for it in inputs], row)
        else:
            output = Output(inputs[0].columns)
        are_empty = [it.empty_given is not None for it in inputs]
        only_shapes_rows = node.kind in SHAPES_ROWS_ONLY
        if not yields_no_rows(node, are_empty, only_shapes_rows=only_shapes_rows):
            return output
        return Output(output.columns, frozenset().union(*(it.empty_given or () for it in inputs)))

    def _scan_again(self, walker: _PlanFacts, root: PlanNode, ids: list[int]) -> Walk[Output]:
        """Scan a CTE or a checkpoint. A join may pair a row of one scan with any of another."""
        if root not in self._reused:
            self._reused[root] = yield walker.visit(root)
        output = self._reused[root]
        facts = _renamed(output.facts, [object() for _ in output.columns])
        return Output(list(zip(ids, facts, strict=True)), output.empty_given)

    def _leaf(self, node: PlanNode, ids: list[int], leaf: Trace) -> Walk[Output]:
        if leaf.plan:
            walker = _PlanFacts(leaf.plan, self._inputs, self._reused)
            output = yield from self._scan_again(walker, leaf.plan.root, ids)
            # No filter is moved into a checkpoint, so each sees the very values that are written.
            stored = (replace(it, narrowing=Narrowing.FULL) for it in output.facts)
            return Output(list(zip(ids, stored, strict=True)), output.empty_given)
        if node.kind == "Range":
            return _range(self._plan.source.with_values(node), ids[0])
        is_scan = node.kind not in RDD_SCANS and len(leaf.reads) == 1
        facts = self._scanned(leaf) if is_scan else _unseen(node, len(ids))
        facts = [replace(it, narrowing=narrowing_of_scanned(it, node, leaf)) for it in facts]
        return Output(list(zip(ids, facts, strict=True)), frozenset() if leaf.is_empty else None)

    def _scanned(self, leaf: Trace) -> list[Facts]:
        dataset = next(iter(leaf.reads)).dataset
        columns = dataset.columns or ()
        stored = {it.name: of_type(it.type, may_be_null=it.nullable) for it in columns}
        stored = self._inputs.assuming(stored, dataset)
        names = (next(iter(flow.proven)).path[0] if flow.proven else "" for flow in leaf.flows)
        return [stored.get(name) or opaque() for name in names]

    def _view(self, node: PlanNode, columns: Columns) -> Output:
        view = self._plan.source.view(node)
        if view is None or len(view.columns or ()) != len(columns):
            return Output(columns)
        pairs = zip(view.columns or (), columns, strict=True)
        named = {column.name: typed(facts, column.type) for column, (_, facts) in pairs}
        assumed = self._inputs.assuming(named, view).values()
        return Output(list(zip((column for column, _ in columns), assumed, strict=True)))


def _range(node: PlanNode, column: int) -> Output:
    start, end, step = (Fraction(node[it]) for it in ("start", "end", "step"))
    low, high = (start, end - 1) if step > 0 else (end + 1, start)
    facts = Facts(DataType("long"), False, low=low, high=high).but(narrowing=Narrowing.FULL)
    return Output([(column, facts)], frozenset() if facts.is_impossible else None)


def _project(node: PlanNode, _: list[Columns], row: RowFacts) -> Output:
    return Output(_evaluated(node["projectList"], row))


def _filter(node: PlanNode, inputs: list[Columns], row: RowFacts) -> Output:
    return _kept(inputs[0], where(node["condition"], row))


def _aggregate(node: PlanNode, _: list[Columns], row: RowFacts) -> Output:
    grouped = replace(row, groups_have_rows=bool(node["groupingExpressions"]))
    return Output(_evaluated(node["aggregateExpressions"], grouped))


def _window(node: PlanNode, inputs: list[Columns], row: RowFacts) -> Output:
    return Output(inputs[0] + _evaluated(node["windowExpressions"], row))


def _expand(node: PlanNode, _: list[Columns], row: RowFacts) -> Output:
    rows = [evaluate(projection, row) for projection in node["projections"]]
    return Output(_with_ids(node["output"], _stacked(rows)))


def _union(_: PlanNode, inputs: list[Columns], __: RowFacts) -> Output:
    if not inputs:  # a MERGE that only deletes
        return Output([], frozenset())
    stacked = _stacked([[facts for _, facts in each] for each in inputs])
    return Output(list(zip((column for column, _ in inputs[0]), stacked, strict=True)))


def _generate(node: PlanNode, inputs: list[Columns], row: RowFacts) -> Output:
    generator, produced = node["generator"], node["generatorOutput"]
    made = [opaque() for _ in produced]
    if generator.kind == "Explode" and len(produced) == 1:
        (array,) = evaluate(generator.children, row)
        if array.kind == "array" and (element := array.member("element")):
            may_be_null = element.may_be_null or node.fields.get("outer") is not False
            made = [element.of_another_row().but(may_be_null=may_be_null).resting_on([array])]
    narrowing = narrowing_of(generator, row)
    return Output(
        inputs[0] + _with_ids(produced, (replace(it, narrowing=narrowing) for it in made))
    )


def _join(node: PlanNode, inputs: list[Columns], row: RowFacts) -> Output:
    (left, right), condition, kind = inputs, node.fields.get("condition"), node["joinType"]
    matched = where(condition, row) if condition else row
    if kind in ("LeftSemi", "LeftAnti"):
        return _kept(left, matched) if kind == "LeftSemi" else Output(left)
    if kind in ("Inner", "Cross"):
        return _kept(left + right, matched)
    if kind == "LeftOuter":
        return Output(left + _null_filled(_kept(right, matched).columns))
    if kind == "RightOuter":
        return Output(_null_filled(_kept(left, matched).columns) + right)
    return Output(_null_filled(left + right))


_OPERATORS: dict[str, Callable[[PlanNode, list[Columns], RowFacts], Output]] = {
    "Aggregate": _aggregate,
    "Expand": _expand,
    "Filter": _filter,
    "Generate": _generate,
    "Join": _join,
    "Project": _project,
    "Union": _union,
    "Window": _window,
}


def _unseen(leaf: PlanNode, width: int) -> list[Facts]:
    """Return the facts of rows that the plan does not show. Their types are still known."""
    output = leaf.fields.get("output")
    attributes = list(output) if output is not None else []
    if len(attributes) != width or not all("dataType" in it.fields for it in attributes):
        return [opaque() for _ in range(width)]
    return [
        replace(
            of_type(type_of(it["dataType"]), may_be_null=it.fields.get("nullable", True)),
            is_opaque=True,
        )
        for it in attributes
    ]


def _evaluated(expressions: Sequence[PlanNode], row: RowFacts) -> Columns:
    return _with_ids(expressions, evaluate(expressions, row))


def _with_ids(expressions: Sequence[PlanNode], facts: Iterable[Facts]) -> Columns:
    return list(zip((it.id for it in expressions), facts, strict=True))


def _kept(columns: Columns, row: RowFacts) -> Output:
    return Output([(column, row.column(column)) for column, _ in columns], row.empty_given)


def _null_filled(columns: Columns) -> Columns:
    return [(column, facts.but(may_be_null=True)) for column, facts in columns]


def _stacked(rows: Sequence[Sequence[Facts]]) -> list[Facts]:
    """Combine the branches of a union. Two columns keep an order that they have in every branch."""
    identities = [object() for _ in rows[0]]
    renamed = [_renamed(row, identities) for row in rows]
    return [
        replace(either(alike(column)), narrowing=min(it.narrowing for it in column))
        for column in zip(*renamed, strict=True)
    ]


def _renamed(row: Sequence[Facts], identities: Sequence[object]) -> list[Facts]:
    """Give each column a new identity, and keep how the columns compare with each other."""
    new: dict[object, list[object]] = {}
    for facts, identity in zip(row, identities, strict=True):
        new.setdefault(facts.identity, []).append(identity)
    return [
        replace(
            facts.of_another_row(),
            identity=identity,
            order=frozenset(
                (key, it) for key, other in compared_with_itself(facts) for it in new.get(other, ())
            ),
        )
        for facts, identity in zip(row, identities, strict=True)
    ]
