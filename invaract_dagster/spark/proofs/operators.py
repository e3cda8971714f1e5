"""Works out the facts of a plan's columns, through each of its operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction

from invaract_dagster.contract.constraints import FieldConstraint, constraints_of
from invaract_dagster.contract.types import DataType
from invaract_dagster.spark.lineage.operators import SHAPES_ROWS_ONLY
from invaract_dagster.spark.lineage.trace import Trace, TracedPlan
from invaract_dagster.spark.lineage.tree import PlanNode, Walk, run
from invaract_dagster.spark.proofs.expressions import RowFacts
from invaract_dagster.spark.proofs.facts import Facts, compared_with_itself, either, of_type, opaque
from invaract_dagster.spark.schema import data_type as type_of
from invaract_dagster.writes.model import Assumption, DeclaredInput, ObservedDataset

Columns = list[tuple[int, Facts]]

_KEEPS_ITS_COLUMNS = SHAPES_ROWS_ONLY | frozenset(
    {
        "Deduplicate",
        "DeduplicateWithinWatermark",
        "Distinct",
        "Except",
        "Intersect",
        "SubqueryAlias",
    }
)


def facts_of(plan: TracedPlan, input_of: DeclaredInput, fold: Callable[[str], str]) -> list[Facts]:
    """Return the facts of each column, assuming the constraints of the inputs that it is given."""
    return [facts for _, facts in run(_PlanFacts(plan, input_of, fold).visit(plan.root))]


class _PlanFacts:
    def __init__(
        self, plan: TracedPlan, input_of: DeclaredInput, fold: Callable[[str], str]
    ) -> None:
        self._plan, self._input_of, self._fold = plan, input_of, fold
        self._cte_plans: dict[int, PlanNode] = {}
        self._cte_columns: dict[int, Columns] = {}

    def visit(self, node: PlanNode) -> Walk[Columns]:
        if node.kind == "WithCTE":
            self._cte_plans |= {it.fields["id"]: it for it in node.children[:-1]}
            return (yield from self.visit(node.children[-1]))
        if node.kind == "CTERelationRef":
            return (yield from self._cte_reference(node))
        if node in self._plan.leaves:
            return (yield from self._leaf(node, *self._plan.leaves[node]))
        if node.kind not in _OPERATORS and node.kind not in _KEEPS_ITS_COLUMNS:
            return [(column, opaque()) for column in self._plan.source.output_ids(node)]
        inputs: list[Columns] = []
        for child in node.children:
            inputs.append((yield self.visit(child)))
        if node.kind not in _OPERATORS:
            return inputs[0]
        row = RowFacts({column: it for each in inputs for column, it in each}, self._fold)
        return _OPERATORS[node.kind](self, node, inputs, row)

    def _cte_reference(self, node: PlanNode) -> Walk[Columns]:
        if (cte := node.fields["cteId"]) not in self._cte_columns:
            self._cte_columns[cte] = yield self.visit(self._cte_plans[cte])
        return _with_ids(node["output"], _as_new_rows([it for _, it in self._cte_columns[cte]]))

    def _leaf(self, node: PlanNode, ids: list[int], leaf: Trace) -> Walk[Columns]:
        if leaf.plan:
            columns = yield _PlanFacts(leaf.plan, self._input_of, self._fold).visit(leaf.plan.root)
            return list(zip(ids, (it for _, it in columns), strict=True))
        if node.kind == "Range" and None not in (
            ends := [node.fields.get(it) for it in ("start", "end", "step")]
        ):
            start, end, step = map(Fraction, ends)  # type: ignore[arg-type]
            low, high = (start, end - 1) if step > 0 else (end + 1, start)
            return [(ids[0], Facts(DataType("long"), False, low=low, high=high).but())]
        if len(leaf.reads) != 1 or leaf.opaque_sources or leaf.untraced:
            return list(zip(ids, _unseen(node, len(ids)), strict=True))
        dataset = next(iter(leaf.reads)).dataset
        stored = {
            it.name: of_type(it.type, may_be_null=it.nullable) for it in dataset.columns or ()
        }
        stored = self._assuming(stored, dataset)
        names = [next(iter(flow.proven)).path[0] if flow.proven else "" for flow in leaf.flows]
        return [
            (column, stored.get(name) or opaque()) for column, name in zip(ids, names, strict=True)
        ]

    def _assuming(self, columns: dict[str, Facts], dataset: ObservedDataset) -> dict[str, Facts]:
        """Narrow a dataset's columns by the constraints of the input that it is, if it is one."""
        row = Facts(DataType("struct"), members=columns)
        if declared := self._input_of(dataset):
            for each in constraints_of(declared):
                assumption = Assumption(input=declared.name, field=each.field, constraint=each.text)
                row = self._assumed(row, each.path, each, assumption)
        return dict(row.members or {})

    def _assumed(
        self,
        holder: Facts,
        path: Sequence[str],
        constraint: FieldConstraint,
        assumption: Assumption,
    ) -> Facts:
        members = dict(holder.members or {})
        if holder.kind != "struct":
            for name in list(members)[-1:]:
                members[name] = self._assumed(members[name], path, constraint, assumption)
            return replace(holder, members=members or None)
        for name in [it for it in members if self._fold(it) == self._fold(path[0])][:1]:
            facts = members[name]
            if len(path) > 1:
                members[name] = self._assumed(facts, path[1:], constraint, assumption)
            elif facts.type and (allowed := constraint.allowed_in(facts.type)):
                others = ((key, holder.member(it, self._fold)) for key, it in allowed.field_bounds)
                members[name] = facts.within(allowed).but(
                    may_be_null=facts.may_be_null and constraint.rule is not None,
                    order=facts.order | {(key, it.identity) for key, it in others if it},
                    assumptions=facts.assumptions | {assumption},
                )
        return replace(holder, members=members or None)

    def _view(self, node: PlanNode, inputs: list[Columns], _: RowFacts) -> Columns:
        view = self._plan.source.view(node)
        if view is None or len(view.columns or ()) != len(inputs[0]):
            return inputs[0]
        named = {
            column.name: facts if facts.type else facts.but(type=column.type)
            for column, (_, facts) in zip(view.columns or (), inputs[0], strict=True)
        }
        assumed = self._assuming(named, view).values()
        return list(zip((column for column, _ in inputs[0]), assumed, strict=True))

    def _project(self, node: PlanNode, _: list[Columns], row: RowFacts) -> Columns:
        return _evaluated(node["projectList"], row)

    def _filter(self, node: PlanNode, inputs: list[Columns], row: RowFacts) -> Columns:
        return _current(inputs[0], row.given(node["condition"]))

    def _aggregate(self, node: PlanNode, _: list[Columns], row: RowFacts) -> Columns:
        grouped = replace(row, groups_have_rows=bool(node["groupingExpressions"]))
        return _evaluated(node["aggregateExpressions"], grouped)

    def _window(self, node: PlanNode, inputs: list[Columns], row: RowFacts) -> Columns:
        return inputs[0] + _evaluated(node["windowExpressions"], row)

    def _expand(self, node: PlanNode, _: list[Columns], row: RowFacts) -> Columns:
        rows = [list(map(row.of, projection)) for projection in node["projections"]]
        return _with_ids(node["output"], _stacked(rows))

    def _union(self, _: PlanNode, inputs: list[Columns], __: RowFacts) -> Columns:
        stacked = _stacked([[facts for _, facts in each] for each in inputs])
        return (
            list(zip((column for column, _ in inputs[0]), stacked, strict=True)) if inputs else []
        )

    def _generate(self, node: PlanNode, inputs: list[Columns], row: RowFacts) -> Columns:
        generator, produced = node["generator"], node["generatorOutput"]
        made = [opaque() for _ in produced]
        if generator.kind == "Explode" and len(produced) == 1:
            array = row.of(generator.children[0])
            if array.kind == "array" and (element := array.member("element")):
                may_be_null = element.may_be_null or node.fields.get("outer") is not False
                made = [element.of_another_row().but(may_be_null=may_be_null).resting_on([array])]
        return inputs[0] + _with_ids(produced, made)

    def _join(self, node: PlanNode, inputs: list[Columns], row: RowFacts) -> Columns:
        (left, right), condition, kind = inputs, node.fields.get("condition"), node["joinType"]
        matched = row.given(condition) if condition else row
        if kind in ("LeftSemi", "LeftAnti"):
            return _current(left, matched) if kind == "LeftSemi" else left
        if kind in ("Inner", "Cross"):
            return _current(left + right, matched)
        if kind == "LeftOuter":
            return left + _null_filled(_current(right, matched))
        if kind == "RightOuter":
            return _null_filled(_current(left, matched)) + right
        return _null_filled(left + right)


_OPERATORS: dict[str, Callable[[_PlanFacts, PlanNode, list[Columns], RowFacts], Columns]] = {
    "Aggregate": _PlanFacts._aggregate,
    "Expand": _PlanFacts._expand,
    "Filter": _PlanFacts._filter,
    "Generate": _PlanFacts._generate,
    "Join": _PlanFacts._join,
    "Project": _PlanFacts._project,
    "Union": _PlanFacts._union,
    "View": _PlanFacts._view,
    "Window": _PlanFacts._window,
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
    return _with_ids(expressions, map(row.of, expressions))


def _with_ids(expressions: Sequence[PlanNode], facts: Iterable[Facts]) -> Columns:
    return list(zip((it.id for it in expressions), facts, strict=True))


def _current(columns: Columns, row: RowFacts) -> Columns:
    return [(column, row.columns[column]) for column, _ in columns]


def _null_filled(columns: Columns) -> Columns:
    return [(column, facts.but(may_be_null=True)) for column, facts in columns]


def _stacked(rows: Sequence[Sequence[Facts]]) -> list[Facts]:
    """Combine the branches of a union. Two columns keep an order that they have in every branch."""
    if not rows:
        return []
    identities = [object() for _ in rows[0]]
    renamed = [_renamed(row, identities) for row in rows]
    return [either(column) for column in zip(*renamed, strict=True)]


def _as_new_rows(row: Sequence[Facts]) -> list[Facts]:
    """Return the facts of another scan of the same rows, which a join may pair with any of them."""
    return _renamed(row, [object() for _ in row])


def _renamed(row: Sequence[Facts], identities: Sequence[object]) -> list[Facts]:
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
