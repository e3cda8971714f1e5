"""Hashes the columns and the row selection of a plan, through each of its operators."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from invaract_dagster.spark.fingerprints.expressions import Coverage, ExpressionHasher, parameters
from invaract_dagster.spark.fingerprints.printed import with_printed_expressions
from invaract_dagster.spark.lineage.operators import SHAPES_ROWS_ONLY
from invaract_dagster.spark.lineage.trace import Trace, TracedPlan
from invaract_dagster.spark.lineage.tree import PlanNode, Walk, run
from invaract_dagster.writes.fingerprints import ReadIdentity, hash_of, hash_of_any
from invaract_dagster.writes.model import IdentifyRead

_SELECTS_ROWS = frozenset({"GlobalLimit", "LocalLimit", "Offset", "Sample", "Tail"})
_CHANGES_NOTHING = (SHAPES_ROWS_ONLY | {"SubqueryAlias"}) - _SELECTS_ROWS - {"Sort"}

Columns = list[tuple[int, str]]


@dataclass(frozen=True)
class HashedPlan:
    """The hash of each column of a plan, by its id, and what is known of the plan's rows."""

    columns: Columns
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

    @property
    def hashes(self) -> list[str]:
        return [hashed for _, hashed in self.columns]


@dataclass
class _Shared:
    """What the plan and the plans of its checkpoints have in common."""

    identify: IdentifyRead
    coverage: Coverage
    visited: dict[PlanNode, HashedPlan] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    read_columns: dict[str, str] = field(default_factory=dict)
    """The name of each column that is read as it is, by its hash."""
    undeclared: set[str] = field(default_factory=set)
    """Those of them that the contract leaves out, and that a stand-in therefore lacks."""


def hash_plan(plan: TracedPlan, identify: IdentifyRead, coverage: Coverage) -> HashedPlan:
    return run(_PlanHasher(plan, _Shared(identify, coverage)).visit(plan.root, None))


class _PlanHasher:
    def __init__(self, plan: TracedPlan, shared: _Shared) -> None:
        self._plan, self._shared, self._names = plan, shared, shared.names
        self._ctes: dict[int, PlanNode] = {}

    def visit(self, node: PlanNode, outer: ExpressionHasher | None) -> Walk[HashedPlan]:
        if node not in self._shared.visited:
            self._shared.visited[node] = yield from self._hash(node, outer)
        return self._shared.visited[node]

    def _hash(self, node: PlanNode, outer: ExpressionHasher | None) -> Walk[HashedPlan]:
        if node.kind == "WithCTE":
            self._ctes |= {it.fields["id"]: it for it in node.children[:-1]}
            return (yield from self.visit(node.children[-1], outer))
        self._note_names(node)
        if node.kind == "CTERelationRef":
            cte: HashedPlan = yield self.visit(self._ctes[node.fields["cteId"]], outer)
            return replace(cte, columns=_with_ids(node["output"], cte.hashes))
        if node in self._plan.leaves:
            return (yield from self._leaf(node, *self._plan.leaves[node]))
        if node.kind == "View" and (declared := (yield from self._declared_view(node))):
            return declared
        inputs: list[HashedPlan] = []
        for child in node.children:
            inputs.append((yield self.visit(child, outer)))
        if node.kind in _CHANGES_NOTHING:
            return inputs[0]
        if node.kind in ("AsOfJoin", "Join", "NearestByJoin"):
            inputs[1] = _told_apart(inputs[1], inputs[0])
        rule = _OPERATORS.get(node.kind, _PlanHasher._opaque)
        return (yield from rule(self, self._readable(node), inputs, self._hasher(inputs, outer)))

    def _readable(self, node: PlanNode) -> PlanNode:
        return with_printed_expressions(node, self._names) if "line" in node.fields else node

    def _hasher(self, inputs: list[HashedPlan], outer: ExpressionHasher | None) -> ExpressionHasher:
        columns = dict(column for each in inputs for column in each.columns)
        coverage, commands = self._shared.coverage, self._plan.udf_commands
        return ExpressionHasher(columns, outer, self._subquery, coverage, commands)

    def _note_names(self, node: PlanNode) -> None:
        for each in (*node.expressions(), *(node.fields.get("output") or ())):
            if each.kind in ("Alias", "AttributeReference"):
                self._names[each.id] = each.fields.get("name", "")

    def _subquery(self, expression: PlanNode, outer: ExpressionHasher) -> Walk[str]:
        plan: HashedPlan = yield self.visit(expression["plan"], outer)
        return hash_of(
            expression.kind, plan.rows, [] if expression.kind == "Exists" else plan.hashes
        )

    def _leaf(self, node: PlanNode, ids: list[int], leaf: Trace) -> Walk[HashedPlan]:
        if leaf.plan:  # a checkpoint
            earlier: HashedPlan = yield _PlanHasher(leaf.plan, self._shared).visit(
                leaf.plan.root, None
            )
            return replace(earlier, columns=list(zip(ids, earlier.hashes, strict=True)))
        unseen = [*leaf.opaque_sources, *(["what precedes a checkpoint"] if leaf.untraced else [])]
        self._shared.coverage.not_covered |= dict.fromkeys(unseen)
        if leaf.has_reader_options:
            self._shared.coverage.not_covered["the options and the schema given to a reader"] = None
        if len(leaf.reads) == 1 and not unseen:
            return self._read(self._shared.identify(next(iter(leaf.reads)).dataset), ids)
        made_from: list[object] = [*unseen]
        if node.kind == "Range":
            made_from += [node.fields.get(it) for it in ("start", "end", "step")]
            made_from += yield from self._arguments(self._readable(node), self._hasher([], None))
        return self._read(ReadIdentity(hash_of(*made_from)), ids)

    def _declared_view(self, node: PlanNode) -> Walk[HashedPlan | None]:
        """Hash a view that is a declared input as a read, since its definition is not the job's."""
        view = self._plan.source.view(node)
        if view is None or not (identity := self._shared.identify(view)).is_declared:
            return None
        unused = replace(self._shared, coverage=Coverage(), visited={})
        inner = yield _PlanHasher(self._plan, unused).visit(node.children[0], None)
        return self._read(identity, [column for column, _ in inner.columns])

    def _read(self, identity: ReadIdentity, ids: Iterable[int]) -> HashedPlan:
        earlier, shared = identity.written_by, self._shared
        written, columns = earlier.by_column if earlier else {}, []
        for column in ids:
            name = self._names.get(column, "").lower()
            hashed = written.get(name) or hash_of("read", identity.name, name)
            columns.append((column, hashed))
            if name not in written:
                shared.read_columns[hashed] = name
                if identity.declared_columns and name not in identity.declared_columns:
                    shared.undeclared.add(hashed)
        if earlier:
            shared.coverage.has_python |= earlier.python is not None
            shared.coverage.not_covered |= dict.fromkeys(earlier.not_covered)
        rows = earlier.rows if earlier else hash_of("read", identity.name)
        return HashedPlan(columns, rows, reads=Counter([identity.name]))

    def _arguments(self, node: PlanNode, values: ExpressionHasher) -> Walk[list[object]]:
        """List all that an operator is given beside its children."""
        found = parameters({key: it for key, it in node.fields.items() if key != "line"})
        for name, value in node.fields.items():
            trees = list(PlanNode("", {name: value}).expressions())
            if name == "functionExpr":  # its arguments are all the columns that there are
                found += map(values.function, trees)
            elif name != "output" and trees:
                found.append((name, (yield from values.each(trees))))
        return found

    def _project(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        return replace(inputs[0], columns=(yield from _named(node["projectList"], values)))

    def _filter(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        conditions = yield from values.conditions(node["condition"])
        return replace(inputs[0], conditions=inputs[0].conditions | conditions)

    def _sort(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        return replace(inputs[0], order=hash_of((yield from self._arguments(node, values))))

    def _limit(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        arguments = yield from self._arguments(node, values)
        return _new_rows(node, inputs, inputs[0].columns, arguments)

    def _distinct(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        has_keys = "keys" in node.fields
        keys = (yield from values.each(node["keys"])) if has_keys else inputs[0].hashes
        if set(keys) == set(inputs[0].hashes):
            keys = [it for it in keys if it not in self._shared.undeclared]
        return _new_rows(PlanNode("Distinct"), inputs, inputs[0].columns, sorted(set(keys)))

    def _aggregate(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        keys = yield from values.each(node["groupingExpressions"])
        columns = yield from _named(node["aggregateExpressions"], values)
        return _new_rows(node, inputs, columns, sorted(set(keys)))

    def _window(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        """Hash window functions with the rows that they see, so a filter cannot move past one."""
        added = yield from _named(node["windowExpressions"], values)
        columns = [(column, hash_of(hashed, inputs[0].rows)) for column, hashed in added]
        return replace(inputs[0], columns=inputs[0].columns + columns)

    def _expand(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        rows = []
        for projection in node["projections"]:
            rows.append((yield from values.each(projection)))
        columns = list(zip(*rows, strict=True))
        varying = sorted(hash_of_any(it) for it in columns if len(set(it)) > 1)
        return _new_rows(
            node, inputs, _with_ids(node["output"], map(hash_of_any, columns)), varying
        )

    def _generate(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        generator, made = (yield from values.each([node["generator"]])), node["generatorOutput"]
        columns = _with_ids(made, (hash_of(generator, at) for at in range(len(made))))
        return _new_rows(node, inputs, inputs[0].columns + columns, generator, node["outer"])

    def _union(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        stacked = map(hash_of_any, zip(*(each.hashes for each in inputs), strict=True))
        ids = [column for each in inputs[:1] for column, _ in each.columns]
        clauses = []
        for action, rows in node.fields.get("clauses", ()):
            clauses.append((action, (yield self.visit(rows, values.outer)).rows))
        return _new_rows(node, inputs, list(zip(ids, stacked, strict=True)), clauses)

    def _compared(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        """Hash EXCEPT and INTERSECT, which compare whole rows."""
        pairs = zip(inputs[0].hashes, inputs[1].hashes, strict=True)
        compared = sorted(it for it in pairs if not self._shared.undeclared.issuperset(it))
        arguments = yield from self._arguments(node, values)
        return _new_rows(node, inputs, inputs[0].columns, arguments, compared)

    def _join(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        if node.kind == "LateralJoin":
            right = yield self.visit(node["right"]["plan"], values)
            inputs = [inputs[0], _told_apart(right, inputs[0])]
            values = self._hasher(inputs, values.outer)
        arguments: Sequence[object]
        if node.kind in ("Join", "LateralJoin"):
            arguments = sorted((yield from values.conditions(node.fields.get("condition"))))
        else:
            arguments = yield from self._arguments(node, values)
        kept = inputs[:1] if node["joinType"] in ("LeftSemi", "LeftAnti") else inputs
        columns = [column for each in kept for column in each.columns]
        return _new_rows(node, inputs, columns, node["joinType"], arguments)

    def _opaque(
        self, node: PlanNode, inputs: list[HashedPlan], values: ExpressionHasher
    ) -> Walk[HashedPlan]:
        """Hash Python code, or an operator with no rule: any input may reach any output."""
        if "func" in node.fields:
            self._shared.coverage.unseen_function(node.kind)
        arguments = yield from self._arguments(node, values)
        computed = [sorted(self._computed(each.columns)) for each in inputs]
        plan = _new_rows(node, inputs, [], arguments, computed)
        ids = self._plan.source.output_ids(node)
        own = (values.columns.get(it) or self._names.get(it, "").lower() for it in ids)
        return replace(
            plan, columns=list(zip(ids, (hash_of(plan.rows, it) for it in own), strict=True))
        )

    def _computed(self, columns: Columns) -> Iterator[tuple[str, str]]:
        """Yield the name and hash of each column but those that are as they were read."""
        for column, hashed in columns:
            name = self._names.get(column, "").lower()
            if self._shared.read_columns.get(hashed) != name:
                yield name, hashed


_Rule = Callable[[_PlanHasher, PlanNode, list[HashedPlan], ExpressionHasher], Walk[HashedPlan]]
_OPERATORS: dict[str, _Rule] = {
    **dict.fromkeys(_SELECTS_ROWS, _PlanHasher._limit),
    **dict.fromkeys(
        ["Deduplicate", "DeduplicateWithinWatermark", "Distinct"], _PlanHasher._distinct
    ),
    **dict.fromkeys(["AsOfJoin", "Join", "LateralJoin", "NearestByJoin"], _PlanHasher._join),
    **dict.fromkeys(["Except", "Intersect"], _PlanHasher._compared),
    **dict.fromkeys(["SequentialStreamingUnion", "Union"], _PlanHasher._union),
    "Aggregate": _PlanHasher._aggregate,
    "Expand": _PlanHasher._expand,
    "Filter": _PlanHasher._filter,
    "Generate": _PlanHasher._generate,
    "Project": _PlanHasher._project,
    "Sort": _PlanHasher._sort,
    "Window": _PlanHasher._window,
}


def _new_rows(
    node: PlanNode, inputs: Sequence[HashedPlan], columns: Columns, *arguments: object
) -> HashedPlan:
    rows = hash_of(node.kind, [(each.rows, each.order) for each in inputs], *arguments)
    return HashedPlan(columns, rows, reads=sum((each.reads for each in inputs), Counter[str]()))


def _told_apart(right: HashedPlan, left: HashedPlan) -> HashedPlan:
    """Mark the right side of a self-join, whose columns would have the hashes of the left's."""
    if not (earlier := sum(left.reads[name] for name in right.reads)):
        return right
    marked = [(it, hash_of("joined again", earlier, hashed)) for it, hashed in right.columns]
    return replace(right, columns=marked)


def _named(expressions: list[PlanNode], values: ExpressionHasher) -> Walk[Columns]:
    return _with_ids(expressions, (yield from values.each(expressions)))


def _with_ids(expressions: Iterable[PlanNode], hashes: Iterable[str]) -> Columns:
    ids = ((it["e"] if it.kind == "OuterReference" else it).id for it in expressions)
    return list(zip(ids, hashes, strict=True))
