"""Holds the clauses of a MERGE, an UPDATE or a DELETE in the JVM, and queries their rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from invaract_dagster.plan.clauses import Clause, Clauses
from invaract_dagster.plan.expressions import Expression
from invaract_dagster.spark.catalyst import WRAPPER, function_name
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, java_class, scala_object, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.operators import JvmLowering
from invaract_dagster.spark.classic.plans.plan_json import JvmNode

_CATALYST = "org.apache.spark.sql.catalyst"


@dataclass(frozen=True)
class JvmClauses:
    """A statement's `Clauses` before they are lowered, from which a query can be built again."""

    target: JvmNode
    target_columns: Sequence[JvmNode]
    condition: JvmNode | None
    actions: Sequence[Clause[JvmNode]] = ()
    source: JvmNode | None = None
    generated_columns: frozenset[str] = frozenset()

    @property
    def target_filter(self) -> JvmNode | None:
        """The filter on a MERGE's target, if Spark has moved a part of ON into one."""
        parent = self.target.parent
        return parent if self.source and parent and parent.kind == "Filter" else None

    def lower(self, lowering: JvmLowering) -> Clauses:
        def condition(tree: JvmNode | None) -> Expression | None:
            return None if tree is None else lowering.expression(tree)

        def action(clause: Clause[JvmNode]) -> Clause[Expression]:
            row = {name: lowering.expression(tree) for name, tree in (clause.row or {}).items()}
            written = None if clause.row is None else row
            return Clause(written, clause.match, condition(clause.condition))

        return Clauses(
            lowering.lower(self.target),
            lowering.columns(self.target_columns),
            condition(self.condition),
            list(map(action, self.actions)),
            None if self.source is None else lowering.lower(self.source),
            condition(self.target_filter and self.target_filter["condition"]),
            self.generated_columns,
        )


ReadClauses = Callable[[Jvm, Sequence[str]], JvmClauses]
"""Reads the clauses of a command, given the names of its table's columns."""


def changed_rows(session: Session, clauses: JvmClauses, names: Sequence[str]) -> Jvm:
    """Return the union of each clause's rows, with these columns."""
    queries = list(_ClauseQueries(session, clauses).queries(names))
    unions = scala_object(f"{_CATALYST}.plans.logical.Union", session.jvm)
    return reduce(unions.apply, queries)


class _ClauseQueries:
    def __init__(self, session: Session, clauses: JvmClauses) -> None:
        self._beside, self._clauses = session.jvm, clauses
        self._true = session.state.sqlParser().parseExpression("true")
        self._target = _as_plain_read((clauses.target_filter or clauses.target).jvm)

    def queries(self, names: Sequence[str]) -> Iterator[Jvm]:
        actions = self._clauses.actions
        # Spark adds clauses that only copy the rows which the statement leaves alone.
        lowered = self._clauses.lower(JvmLowering())
        writing = [
            at for at, clause in enumerate(lowered.actions) if any(lowered.assignments(clause))
        ]
        for at in writing:
            clause = actions[at]
            # A row takes the first clause that it meets.
            earlier = (other for other in actions[:at] if other.match == clause.match)
            condition = self._condition(clause.condition)
            for other in earlier:
                is_met = self._new("EqualNullSafe", self._condition(other.condition), self._true)
                condition = self._new("And", condition, self._new("Not", is_met))
            rows = self._operator("Filter", condition, self._rows(clause))
            yield self._project(clause, names, rows)
        if not writing:
            none = self._operator("Filter", self._new("Not", self._true), self._target)
            yield self._project(Clause({}), names, none)

    def _rows(self, clause: Clause[JvmNode]) -> Jvm:
        clauses, on = self._clauses, self._condition(self._clauses.condition)
        if clauses.source is None:
            return self._operator("Filter", on, self._target)
        sides = [self._target, clauses.source.jvm]
        kind = "Inner" if clause.match == "matched" else "LeftAnti"
        return self._operator(
            "Join",
            *(sides[::-1] if clause.match == "notMatched" else sides),
            scala_object(f"{_CATALYST}.plans.{kind}", on),
            java_class("scala.Some", on)(on),
            scala_object(f"{_CATALYST}.plans.logical.JoinHint", on).NONE(),
        )

    def _project(self, clause: Clause[JvmNode], names: Sequence[str], rows: Jvm) -> Jvm:
        own = {column["name"]: column for column in self._clauses.target_columns}
        values = {**own, **(clause.row or {})}
        aliases = scala_object(f"{_CATALYST}.expressions.Alias", rows)
        no_alias = [getattr(aliases, f"apply$default${at}") for at in range(3, 7)]
        columns = []
        for name in names:
            value = _unchecked(values[name]).jvm
            defaults = (default(value, name) for default in no_alias)
            columns.append(aliases.apply(value, name, *defaults))
        return self._operator("Project", scala.sequence(columns, rows), rows)

    def _condition(self, condition: JvmNode | None) -> Jvm:
        return self._true if condition is None else condition.jvm

    def _new(self, expression: str, *arguments: Jvm) -> Jvm:
        return java_class(f"{_CATALYST}.expressions.{expression}", self._beside)(*arguments)

    def _operator(self, name: str, *arguments: Jvm) -> Jvm:
        return java_class(f"{_CATALYST}.plans.logical.{name}", self._beside)(*arguments)


def _unchecked(value: JvmNode) -> JvmNode:
    """Return a value without the checks that Spark put around it, so that our own sees it."""
    while function_name(value.kind) in (WRAPPER, "assert_not_null"):
        value = value.children[0]
    return value


def _as_plain_read(target: Jvm) -> Jvm:
    """Read the table itself. The statement's own scan remembers which files it is to replace."""
    if simple_name(target) == "Filter":
        return scala.copy_with(target, target.child(), _as_plain_read(target.child()))
    table = target.table() if simple_name(target) == "DataSourceV2Relation" else None
    if table is not None and simple_name(table) == "RowLevelOperationTable":
        return scala.copy_with(target, table, table.table())
    return target
