"""Traces columns through each operator of a plan. A new operator's rule goes in `_OPERATORS`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from invaract_dagster.spark.lineage import leaves
from invaract_dagster.spark.lineage.conditions import (
    column_names,
    required_equalities,
    yields_no_rows,
)
from invaract_dagster.spark.lineage.expressions import Resolver
from invaract_dagster.spark.lineage.flow import (
    CONSTANT,
    ColumnOrigin,
    Flow,
    Read,
    Scope,
    also_from,
    computed_from,
    one_of,
    scanned,
    struct_of,
)
from invaract_dagster.spark.lineage.functions import generated_columns
from invaract_dagster.spark.lineage.trace import PlanSource, Trace, TracedPlan
from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError, Walk, run
from invaract_dagster.writes.model import Join, PlanShape

SHAPES_ROWS_ONLY = frozenset(
    [
        "CollectMetrics",
        "CTERelationDef",
        "EventTimeWatermark",
        "GlobalLimit",
        "LimitAll",
        "LocalLimit",
        "Offset",
        "PipeOperator",
        "RebalancePartitions",
        "Repartition",
        "RepartitionByExpression",
        "ResolvedHint",
        "ReturnAnswer",
        "Sample",
        "Sort",
        "SQLFunctionNode",
        "SQLTableFunction",
        "Tail",
        "UpdateEventTimeWatermarkColumn",
        "View",
        "WithWindowDefinition",
    ]
)

# What Spark calls the table that it hands to a Python table function.
_TABLE_ARGUMENT = "__auto_generated_subquery_name_"


def trace_plan(plan: PlanNode, source: PlanSource) -> Trace:
    tracer = _PlanTracer(source)
    return tracer.finish(plan, run(tracer.visit(plan, None)))


class _PlanTracer:
    def __init__(self, source: PlanSource) -> None:
        self._source = source
        self._trace = Trace()
        self._leaves: dict[PlanNode, Scope] = {}
        self._leaf_traces: dict[PlanNode, tuple[list[int], Trace]] = {}
        self._empty: set[PlanNode] = set()
        self._open_views = 0
        self._view_reads: dict[PlanNode, Read] = {}
        self._cte_plans: dict[int, PlanNode] = {}
        self._cte_scopes: dict[int, Scope] = {}
        self._cte_conditions: dict[int, Flow] = {}
        self._loops: dict[int, list[Flow]] = {}
        self._conditions: list[Flow] = []
        self._joins: list[Join] = []
        self._groupings: list[tuple[str, ...]] = []
        self._filtered: list[str] = []

    def finish(self, plan: PlanNode, output: Scope) -> Trace:
        self._trace.is_empty = plan in self._empty
        self._trace.flows = output.flows
        self._trace.plan = TracedPlan(plan, self._source, self._leaf_traces)
        self._trace.shape += PlanShape(
            joins=tuple(self._joins),
            groupings=tuple(self._groupings),
            filtered_columns=tuple(self._filtered),
        )
        return self._trace

    def visit(self, node: PlanNode, outer: Resolver | None) -> Walk[Scope]:
        if control := _CONTROLS_ITS_CHILDREN.get(node.kind):
            return (yield from control(self, node, outer))
        if not node.children:
            return self._leaf(node)
        inputs = []
        for child in node.children:
            inputs.append((yield self.visit(child, outer)))
        empty_inputs = [child in self._empty for child in node.children]
        if yields_no_rows(node, empty_inputs, only_shapes_rows=node.kind in SHAPES_ROWS_ONLY):
            self._empty.add(node)
        rule = _OPERATORS.get(node.kind, _PlanTracer._unknown)
        visible = inputs[0] if len(inputs) == 1 else Scope(c for it in inputs for c in it.columns)
        values = Resolver(visible, outer, self._subquery, partial(self._file_fact, node))
        return (yield from rule(self, node, inputs, values))

    def _file_fact(self, operator: PlanNode, field: str) -> Flow:
        """Trace `input_file_name()` or its like, which has no argument, to each scan below it.

        The sources are only possible, since it tells of the file that the task is reading, if any.
        """
        below, pending, seen = Trace(), [operator], set()
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            if node in self._leaf_traces:
                below.include(self._leaf_traces[node][1])
            elif node in self._view_reads:
                below.reads[self._view_reads[node]] = None
            elif node.kind == "CTERelationRef":
                pending.append(self._cte_plans[node.fields["cteId"]])
            pending += node.children[-1:] if node.kind == "WithCTE" else node.children
        return Flow(
            possible=frozenset(ColumnOrigin(read, ("_metadata", field)) for read in below.reads),
            opaque=frozenset(below.opaque_sources) - {leaves.LOCAL_ROWS},
        )

    def _leaf(self, node: PlanNode) -> Scope:
        if node not in self._leaves:
            leaf = self._source.leaf(node)
            if leaf.is_empty:
                self._empty.add(node)
            if self._open_views and leaves.LOCAL_ROWS in leaf.opaque_sources:
                # They are the VALUES in the view's definition, and not rows from the job.
                leaf = leaves.generated(len(leaf.flows))
            self._trace.include(leaf)
            self._leaf_traces[node] = ids, _ = self._source.output_ids(node), leaf
            self._leaves[node] = _by_position(ids, leaf.flows)
        return self._leaves[node]

    def _view(self, node: PlanNode, outer: Resolver | None) -> Walk[Scope]:
        """Trace a view. A permanent one's columns are sources too, since a contract may name it."""
        # A recursive CTE comes here once in each round.
        if node in self._leaves:
            return self._leaves[node]
        view, earlier_reads = self._source.view(node), len(self._trace.reads)
        self._open_views += view is not None
        scope: Scope = yield self.visit(node.children[0], outer)
        self._open_views -= view is not None
        self._inherit_emptiness(node, node.children[0])
        if view is None:
            return scope
        read = self._view_reads[node] = self._trace.mark_through_view(view, earlier_reads)
        own = (scanned(read, (column.name,), column.type) for column in view.columns or ())
        self._leaves[node] = _by_position(scope.ids, list(map(also_from, scope.flows, own)))
        return self._leaves[node]

    def _inherit_emptiness(self, node: PlanNode, same_rows: PlanNode) -> None:
        if same_rows in self._empty:
            self._empty.add(node)

    def _subquery(self, expression: PlanNode, outer: Resolver) -> Walk[Flow]:
        first_condition = len(self._conditions)
        scope: Scope = yield self.visit(expression["plan"], outer)
        if expression.kind == "Exists":
            # No value comes out of EXISTS, yet a written answer tells of what it tested.
            return computed_from([*scope.flows, *self._conditions[first_condition:]]).unproven()
        if len(scope.columns) == 1:
            return scope.flows[0]
        return struct_of((str(position), flow) for position, flow in enumerate(scope.flows))

    def _visit_conditions(self, expressions: Iterable[PlanNode], values: Resolver) -> Walk[None]:
        """Walk expressions that only shape rows, since their subqueries are still reads."""
        self._conditions += yield from values.flows(list(expressions))

    def _same_columns(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        yield from self._visit_conditions(filter(_has_subquery, node.expressions()), values)
        return inputs[0]

    def _alias(self, node: PlanNode, inputs: list[Scope], _: Resolver) -> Walk[Scope]:
        yield from ()
        if (node.fields.get("identifier") or {}).get("name", "").startswith(_TABLE_ARGUMENT):
            return Scope((column, flow.unproven()) for column, flow in inputs[0].columns)
        return inputs[0]

    def _numbered(self, node: PlanNode, inputs: list[Scope], _: Resolver) -> Walk[Scope]:
        yield from ()
        return Scope([(node["sequenceAttr"].id, CONSTANT)]) + inputs[0]

    def _filter(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        self._filtered += column_names([node["condition"]])
        yield from self._visit_conditions([node["condition"]], values)
        return inputs[0]

    def _distinct(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        keys = column_names(node["keys"]) if "keys" in node.fields else _output_names(node)
        self._groupings.append(keys)
        return (yield from self._same_columns(node, inputs, values))

    def _project(self, node: PlanNode, _: list[Scope], values: Resolver) -> Walk[Scope]:
        return (yield from _named(node["projectList"], values))

    def _aggregate(self, node: PlanNode, _: list[Scope], values: Resolver) -> Walk[Scope]:
        self._groupings.append(column_names(node["groupingExpressions"]))
        yield from self._visit_conditions(node["groupingExpressions"], values)
        return (yield from _named(node["aggregateExpressions"], values))

    def _window(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        return inputs[0] + (yield from _named(node["windowExpressions"], values))

    def _expand(self, node: PlanNode, _: list[Scope], values: Resolver) -> Walk[Scope]:
        rows = []
        for projection in node["projections"]:
            rows.append((yield from values.flows(projection)))
        return _by_position(_ids(node["output"]), _stacked(rows))

    def _merge_rows(self, node: PlanNode, _: list[Scope], values: Resolver) -> Walk[Scope]:
        """Trace a MERGE, each of whose instructions is a condition and then whole rows to write."""
        produced, rows = _ids(node["output"]), []
        for clause in ("matched", "notMatched", "notMatchedBySource"):
            for instruction in node[f"{clause}Instructions"]:
                yield from self._visit_conditions(instruction.children[:1], values)
                flows = yield from values.flows(instruction.children[1:])
                width = len(produced)
                rows += [flows[start : start + width] for start in range(0, len(flows), width)]
        return _by_position(produced, _stacked(rows or [[CONSTANT] * len(produced)]))

    def _generate(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        generator, produced = node["generator"], _ids(node["generatorOutput"])
        arguments = yield from values.flows(generator.children)
        flows = generated_columns(generator, arguments, len(produced))
        return inputs[0] + _by_position(produced, flows)

    def _bin_by(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        """Trace BIN BY, which splits each row and its amounts over the bins in its range."""
        span = computed_from((yield from values.flows([node["rangeStart"], node["rangeEnd"]])))
        amounts = yield from values.flows(node["distributeColumns"])
        shares = [computed_from([amount, span]) for amount in amounts]
        known = (inputs[0] + _by_position(_ids(node["scaledDistributeColumns"]), shares)).by_id
        return Scope((it, known.get(it, span)) for it in self._source.output_ids(node))

    def _union(self, node: PlanNode, inputs: list[Scope], _: Resolver) -> Walk[Scope]:
        yield from ()
        return _by_position(inputs[0].ids, _stacked([scope.flows for scope in inputs]))

    def _join(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        condition, join_type = node.fields.get("condition"), node["joinType"]
        yield from self._visit_conditions([condition] if condition else [], values)
        names: list[str] = []
        for pair in required_equalities(condition):
            sides = [inputs[0].by_id.get(column.id) for column in pair]
            if sides.count(None) == 1:
                names += column_names(pair)
                self._note_join_key((yield from values.flows(pair)))
        if node.kind == "Join" or condition:
            is_cross = node.kind == "Join" and (condition is None or join_type == "Cross")
            self._joins.append(Join(equal_columns=tuple(dict.fromkeys(names)), is_cross=is_cross))
        return inputs[0] if join_type in ("LeftSemi", "LeftAnti") else values.scope

    def _ranked_join(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        """Trace as-of and nearest-by joins, which choose rows by more than their condition."""
        condition = node.fields.get("condition")
        yield from self._visit_conditions(
            (it for it in node.expressions() if it is not condition), values
        )
        return (yield from self._join(node, inputs, values))

    def _note_join_key(self, sides: list[Flow]) -> None:
        for pair in product(*map(_sole_origins, sides)):
            self._trace.join_keys[pair[0], pair[1]] = None

    def _lateral_join(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        right: Scope = yield self.visit(node["right"]["plan"], values)
        both = replace(values, scope=inputs[0] + right)
        return (yield from self._join(node, [inputs[0], right], both))

    def _unknown(self, node: PlanNode, inputs: list[Scope], values: Resolver) -> Walk[Scope]:
        """Trace Python code, or an operator with no rule: any input may reach any output."""
        subqueries = yield from values.flows(list(filter(_has_subquery, node.expressions())))
        anything = computed_from([*values.scope.flows, *subqueries]).unproven()
        kept = values.scope.by_id
        return Scope(
            (column, computed_from([kept[column], anything]) if column in kept else anything)
            for column in self._source.output_ids(node)
        )

    def _with_ctes(self, node: PlanNode, outer: Resolver | None) -> Walk[Scope]:
        *definitions, query = node.children
        for definition in definitions:
            self._cte_plans[definition.fields["id"]] = definition
            self._cte_scopes.pop(definition.fields["id"], None)
        scope: Scope = yield self.visit(query, outer)
        self._inherit_emptiness(node, query)
        return scope

    def _cte_reference(self, node: PlanNode, outer: Resolver | None) -> Walk[Scope]:
        # Visited on first use, so that a CTE which nothing selects from reads nothing.
        cte = node.fields["cteId"]
        if cte not in self._cte_plans:
            raise UntraceablePlanError("a common table expression is defined outside the query")
        if cte not in self._cte_scopes:
            first_condition = len(self._conditions)
            self._cte_scopes[cte] = yield self.visit(self._cte_plans[cte], outer)
            self._cte_conditions[cte] = computed_from(self._conditions[first_condition:])
            del self._conditions[first_condition:]
        self._conditions.append(self._cte_conditions[cte])
        self._inherit_emptiness(node, self._cte_plans[cte])
        return _by_position(_ids(node["output"]), self._cte_scopes[cte].flows)

    def _loop(self, node: PlanNode, outer: Resolver | None) -> Walk[Scope]:
        """Trace a recursive CTE, repeating until a further round brings no new source."""
        anchor: Scope = yield self.visit(node.children[0], outer)
        loop, flows = node.fields["id"], anchor.flows
        while self._loops.get(loop) != flows:
            self._loops[loop] = flows
            step: Scope = yield self.visit(node.children[1], outer)
            flows = _stacked([flows, step.flows])
        del self._loops[loop]
        ids = [column["id"] for column in node.fields.get("outputAttrIds") or ()]
        return _by_position(ids or self._source.output_ids(node), flows)

    def _loop_reference(self, node: PlanNode, _: Resolver | None) -> Walk[Scope]:
        yield from ()
        return _by_position(_ids(node["output"]), self._loops[node.fields["loopId"]])


_OPERATORS: dict[str, Callable[[_PlanTracer, PlanNode, list[Scope], Resolver], Walk[Scope]]] = {
    **dict.fromkeys([*SHAPES_ROWS_ONLY, "Except", "Intersect"], _PlanTracer._same_columns),
    **dict.fromkeys(
        ["Deduplicate", "DeduplicateWithinWatermark", "Distinct"], _PlanTracer._distinct
    ),
    "Aggregate": _PlanTracer._aggregate,
    "AsOfJoin": _PlanTracer._ranked_join,
    "AttachDistributedSequence": _PlanTracer._numbered,
    "BinBy": _PlanTracer._bin_by,
    "Expand": _PlanTracer._expand,
    "Filter": _PlanTracer._filter,
    "Generate": _PlanTracer._generate,
    "Join": _PlanTracer._join,
    "LateralJoin": _PlanTracer._lateral_join,
    "MergeRows": _PlanTracer._merge_rows,
    "NearestByJoin": _PlanTracer._ranked_join,
    "Project": _PlanTracer._project,
    "SequentialStreamingUnion": _PlanTracer._union,
    "SubqueryAlias": _PlanTracer._alias,
    "Union": _PlanTracer._union,
    "Window": _PlanTracer._window,
}
_CONTROLS_ITS_CHILDREN: dict[
    str, Callable[[_PlanTracer, PlanNode, Resolver | None], Walk[Scope]]
] = {
    "CTERelationRef": _PlanTracer._cte_reference,
    "UnionLoop": _PlanTracer._loop,
    "UnionLoopRef": _PlanTracer._loop_reference,
    "View": _PlanTracer._view,
    "WithCTE": _PlanTracer._with_ctes,
}


def _sole_origins(key: Flow) -> list[ColumnOrigin]:
    """Return the stored column behind a join key, and each view's, where there is only one."""
    groups: dict[tuple[str, ...] | None, list[ColumnOrigin]] = {}
    for origin in key.proven:
        view = origin.read.dataset.table if origin.read.is_passed_through else None
        groups.setdefault(view, []).append(origin)
    return [groups[view][0] for view in sorted(groups, key=str) if len(groups[view]) == 1]


def _named(expressions: list[PlanNode], values: Resolver) -> Walk[Scope]:
    return _by_position(_ids(expressions), (yield from values.flows(expressions)))


def _ids(expressions: list[PlanNode]) -> list[int]:
    return [(it["e"] if it.kind == "OuterReference" else it).id for it in expressions]


def _by_position(ids: Sequence[int], flows: Sequence[Flow]) -> Scope:
    if len(ids) != len(flows):
        raise UntraceablePlanError(f"{len(flows)} columns were traced where Spark has {len(ids)}")
    return Scope(zip(ids, flows, strict=True))


def _stacked(rows: Sequence[Sequence[Flow]]) -> list[Flow]:
    return [one_of(column) for column in zip(*rows, strict=True)]


def _has_subquery(expression: PlanNode) -> bool:
    return any("plan" in node.fields for node in expression.descendants())


def _output_names(node: PlanNode) -> tuple[str, ...]:
    """Return the names that a `SELECT DISTINCT` selects."""
    for below in node.descendants():
        for field in ("projectList", "aggregateExpressions", "output"):
            if field in below.fields:
                return tuple(column.fields.get("name", "") for column in below[field])
    return ()
