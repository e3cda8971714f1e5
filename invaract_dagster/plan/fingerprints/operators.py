"""Hashes the columns and the row selection of a plan, through each of its operators."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from typing_extensions import assert_never

from invaract_dagster.plan import operators as nodes
from invaract_dagster.plan.expressions import Subquery
from invaract_dagster.plan.fingerprints.expressions import Coverage, ExpressionHasher
from invaract_dagster.plan.operators import Operator
from invaract_dagster.plan.walks import Walk, results_of, run
from invaract_dagster.writes.fingerprints import ReadIdentity, hash_of, hash_of_any
from invaract_dagster.writes.model import IdentifyRead


@dataclass(frozen=True)
class HashedPlan:
    """The hash of each column of a plan, and what is known of the plan's rows."""

    columns: list[str]
    unfiltered: str
    conditions: frozenset[str] = frozenset()
    """The filters since `unfiltered`. Their order, and how they are split, does not matter."""
    order: str = ""
    """The last sort. It counts only once an operator, such as a limit, depends on it."""
    reads: Counter[str] = field(default_factory=Counter)
    """How often each dataset is read."""

    @cached_property
    def rows(self) -> str:
        if not self.conditions:
            return self.unfiltered
        return hash_of(self.unfiltered, sorted(self.conditions))


def hash_plan(plan: Operator, identify: IdentifyRead, coverage: Coverage) -> HashedPlan:
    return run(_PlanHasher(identify, coverage).visit(plan, None))


class _PlanHasher:
    def __init__(self, identify: IdentifyRead, coverage: Coverage) -> None:
        self._identify, self._coverage = identify, coverage
        self._visited: dict[Operator, HashedPlan] = {}
        self._read_columns: dict[str, str] = {}
        """The name of each column that is read as it is, by its hash."""
        self._undeclared: set[str] = set()
        """Those of them that the contract leaves out, and that a stand-in therefore lacks."""

    def visit(self, node: Operator, outer: ExpressionHasher | None) -> Walk[HashedPlan]:
        if node not in self._visited:
            self._visited[node] = yield from self._hash(node, outer)
        return self._visited[node]

    def _hash(self, node: Operator, outer: ExpressionHasher | None) -> Walk[HashedPlan]:  # noqa: C901
        if isinstance(node, nodes.Leaf):
            return (yield from self._leaf(node))
        if isinstance(node, nodes.JoinNode):
            return (yield from self._join(node, outer))
        # The definition of a view that is a declared input is not the job's.
        if isinstance(node, nodes.ViewNode) and (view := self._identify(node.dataset)).is_declared:
            return self._read(view, node)
        inputs = yield from results_of(self.visit(below, outer) for below in node.inputs)
        values = self._hasher(node.inputs, inputs, outer)
        match node:
            case nodes.CteNode() | nodes.ViewNode() | nodes.ArrangeNode(effect="none"):
                return inputs[0]
            case nodes.ProjectNode():
                return (yield from _project(node, inputs[0], values))
            case nodes.FilterNode():
                conditions = yield from values.conditions(node.condition)
                return replace(inputs[0], conditions=inputs[0].conditions | conditions)
            case nodes.ArrangeNode():
                (arguments,) = yield from values.hashes([node.arguments])
                if node.effect == "sort":
                    return replace(inputs[0], order=arguments)
                return _new_rows(inputs, inputs[0].columns, node.effect, arguments)
            case nodes.DistinctNode():
                keys = set((yield from values.hashes(node.keys)))
                keys -= self._undeclared if keys == set(inputs[0].columns) else set()
                return _new_rows(inputs, inputs[0].columns, "distinct", sorted(keys))
            case nodes.ExpandNode():
                rows = yield from results_of(map(values.hashes, node.rows))
                options = list(zip(*rows, strict=True))
                varying = sorted(hash_of_any(column) for column in options if len(set(column)) > 1)
                return _new_rows(inputs, list(map(hash_of_any, options)), "expand", varying)
            case nodes.GenerateNode():
                (generator,) = yield from values.hashes([node.generator])
                made = [hash_of(generator, at) for at in range(len(node.columns))]
                return _new_rows(inputs, inputs[0].columns + made, generator, node.is_outer)
            case nodes.UnionNode():
                clauses = []
                for action, selected in (
                    node.selections if isinstance(node, nodes.MergeNode) else ()
                ):
                    clauses.append((action, (yield self.visit(selected, outer)).rows))
                stacked = zip(*(branch.columns for branch in inputs), strict=True)
                return _new_rows(inputs, list(map(hash_of_any, stacked)), "union", clauses)
            case nodes.SetOperationNode():
                pairs = zip(inputs[0].columns, inputs[1].columns, strict=True)
                compared = sorted(pair for pair in pairs if not self._undeclared.issuperset(pair))
                arguments = hash_of(node.kind, node.keeps_duplicates, compared)
                return _new_rows(inputs, inputs[0].columns, arguments)
            case nodes.OpaqueNode():
                return (yield from self._opaque(node, inputs, values))
        assert_never(node)

    def _hasher(
        self, inputs: Sequence[Operator], plans: list[HashedPlan], outer: ExpressionHasher | None
    ) -> ExpressionHasher:
        columns = nodes.by_column_id(inputs, (plan.columns for plan in plans))
        return ExpressionHasher(columns, outer, self._subquery, self._coverage)

    def _subquery(self, subquery: Subquery, outer: ExpressionHasher) -> Walk[str]:
        plan: HashedPlan = yield self.visit(subquery.plan, outer)
        columns = [] if subquery.function == "exists" else plan.columns
        return hash_of(subquery.function, plan.rows, columns)

    def _leaf(self, node: nodes.Leaf) -> Walk[HashedPlan]:
        match node:
            case nodes.ScanNode():
                if node.has_reader_options:
                    self._coverage.add(["the options and the schema given to a reader"])
                return self._read(self._identify(node.dataset), node)
            case nodes.RangeNode():
                return self._read(ReadIdentity(hash_of(node.start, node.end, node.step)), node)
            case nodes.CheckpointNode() if node.earlier.plan:
                return (yield from self.visit(node.earlier.plan, None))
        origin = node.origin if isinstance(node, nodes.RowsNode) else "what precedes a checkpoint"
        self._coverage.add([origin] if origin else [])
        return self._read(ReadIdentity(hash_of(origin)), node)

    def _read(self, identity: ReadIdentity, node: Operator) -> HashedPlan:
        earlier = identity.written_by
        written, columns = earlier.by_column if earlier else {}, []
        for name in (column.name.lower() for column in node.output):
            columns.append(written.get(name) or hash_of("read", identity.name, name))
            if name not in written:
                self._read_columns[columns[-1]] = name
                if identity.declared_columns and name not in identity.declared_columns:
                    self._undeclared.add(columns[-1])
        if earlier:
            self._coverage.add(earlier.not_covered, has_python=earlier.python is not None)
        rows = earlier.rows if earlier else hash_of("read", identity.name)
        return HashedPlan(columns, rows, reads=Counter([identity.name]))

    def _join(self, node: nodes.JoinNode, outer: ExpressionHasher | None) -> Walk[HashedPlan]:
        left: HashedPlan = yield self.visit(node.inputs[0], outer)
        around_right = self._hasher(node.inputs[:1], [left], outer) if node.is_lateral else outer
        right: HashedPlan = yield self.visit(node.inputs[1], around_right)
        # The right side of a self-join is marked, or its columns would have the left's hashes.
        if earlier := sum(left.reads[name] for name in right.reads):
            marked = [hash_of("joined again", earlier, hashed) for hashed in right.columns]
            right = replace(right, columns=marked)
        values = self._hasher(node.inputs, [left, right], outer)
        conditions = sorted((yield from values.conditions(node.condition)))
        ranking = yield from values.hashes([node.ranking] if node.ranking else [])
        columns = (left.columns + right.columns)[: len(node.output)]
        return _new_rows([left, right], columns, node.kind, node.is_lateral, conditions, ranking)

    def _opaque(
        self, node: nodes.OpaqueNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        """Hash the job's code, or an operator with no rule: any input may reach any output."""
        arguments = yield from values.hashes([node.arguments])
        computed = list(map(sorted, map(self._computed_columns, node.inputs, inputs)))
        plan = _new_rows(inputs, [], arguments, computed)
        own = (values.columns.get(column.id) or column.name.lower() for column in node.output)
        return replace(plan, columns=[hash_of(plan.rows, identity) for identity in own])

    def _computed_columns(self, node: Operator, plan: HashedPlan) -> Iterator[tuple[str, str]]:
        """Yield the name and hash of each column but those that are as they were read."""
        for column, hashed in zip(node.output, plan.columns, strict=True):
            if self._read_columns.get(hashed) != column.name.lower():
                yield column.name.lower(), hashed


def _project(
    node: nodes.ProjectNode, given: HashedPlan, values: ExpressionHasher
) -> Walk[HashedPlan]:
    columns = yield from values.hashes(value for _, value in node.values)
    if isinstance(node, nodes.AggregateNode):
        keys = yield from values.hashes(node.keys)
        return _new_rows([given], columns, "aggregate", sorted(set(keys)))
    if isinstance(node, nodes.WindowNode):
        # A window function is hashed with the rows that it sees, so no filter can move past one.
        columns = given.columns + [hash_of(hashed, given.rows) for hashed in columns]
    return replace(given, columns=columns)


def _new_rows(inputs: Sequence[HashedPlan], columns: list[str], *arguments: object) -> HashedPlan:
    rows = hash_of([(plan.rows, plan.order) for plan in inputs], *arguments)
    return HashedPlan(columns, rows, reads=sum((plan.reads for plan in inputs), Counter[str]()))
