"""Checks the rows of a MERGE or an UPDATE, once its source and its clock have been fixed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from invaract_dagster.plan.lineage.trace import Trace
from invaract_dagster.plan.repeatability import unrepeatable_part
from invaract_dagster.spark.classic.commands.changed_rows import changed_rows
from invaract_dagster.spark.classic.commands.clauses import JvmClauses
from invaract_dagster.spark.classic.jvm import calls, scala
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import (
    Jvm,
    has_method,
    java_class,
    scala_object,
    simple_name,
)
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.pinning import as_dataset, checkpointed, steps_of
from invaract_dagster.spark.classic.plans.plan_json import JvmNode
from invaract_dagster.spark.classic.plans.queries import trace_query
from invaract_dagster.spark.classic.row_source import (
    JvmRowSource,
    is_one_statement,
    repeats_random_cte,
    run_instead,
)

_CHANGING_METHODS = frozenset({"execute", "merge", "update", "updateExpr"})
_CHANGING_CLASSES = frozenset({"DeltaMergeBuilder", "DeltaTable", "MergeIntoWriter"})
_READS_CLOCK = "org.apache.spark.sql.catalyst.optimizer.ComputeCurrentTime"


class ChangedRowSource(JvmRowSource):
    """The rows that a command's clauses write to the columns with these names."""

    def __init__(
        self,
        session: Session,
        command: Jvm,
        read_clauses: Callable[[Jvm], JvmClauses],
        names: Sequence[str],
    ) -> None:
        super().__init__(session, lambda: self._changed_rows(names))
        self._command, self._read_clauses, self._names = command, read_clauses, names
        self._checked_names = names

    def steps(self) -> set[str]:
        """Name only what the checked columns depend on, since the others may well differ."""
        return steps_of(self._changed_rows(self._checked_names))

    def pin(self, checked_columns: Collection[str]) -> bool:
        self._checked_names = [name for name in self._names if name in checked_columns]
        call = calls.intercepted_call()
        if call is None or not self._is_all_of(call):
            return False
        source = self._read_clauses(self._command).source
        if source and repeats_random_cte(source.jvm):
            return False
        command = self._with_pinned(source, call) if source else self._command
        command = scala_object(_READS_CLOCK, command).apply(command)
        if not command.equals(self._command):
            self._command = command
            run_instead(self._session, call, command)
            self._counted = as_dataset(self._session, self._changed_rows(self._names))
        return source is not None and not unrepeatable_part(self.steps(), self._subquery_reads())

    def _subquery_reads(self) -> Trace:
        """Trace the subqueries of the clauses, which run again though the source is kept."""
        trace = Trace()
        for subquery in scala.items(self._changed_rows(self._checked_names).subqueriesAll()):
            trace.include(trace_query(self._session, subquery))
        return trace

    def _changed_rows(self, names: Sequence[str]) -> Jvm:
        clauses = self._read_clauses(self._command)
        given = [name for name in names if name not in clauses.generated_columns]
        return changed_rows(self._session, clauses, given)

    def _is_all_of(self, call: JvmCall) -> bool:
        """Return whether the job's call does nothing but run this command."""
        if call.method in _CHANGING_METHODS:
            return simple_name(call.receiver) in _CHANGING_CLASSES
        return is_one_statement(call)

    def _with_pinned(self, source: JvmNode, call: JvmCall) -> Jvm:
        # Spark marks each row of the source in a projection of its own.
        if source.kind == "Project" and "__row_from_source" in source.jvm.schema().fieldNames():
            source = source.children[0]
        plan = rows = checkpointed(as_dataset(self._session, source.jvm), call)
        while source.parent is not None:
            plan, source = scala.copy_with(source.parent.jvm, source.jvm, plan), source.parent
        return _with_group_filter_on(scala.copy_with(self._command, source.jvm, plan), rows)


def _with_group_filter_on(command: Jvm, rows: Jvm) -> Jvm:
    """Have the subquery that picks the files to rewrite read these rows as the source, too."""
    if not has_method(command, "groupFilterCondition"):
        return command
    condition = command.groupFilterCondition()
    exists = scala.optional(condition)
    if exists is None or simple_name(exists) != "Exists":
        return command
    matching = exists.plan()
    source = scala.copy_with(rows, rows.output(), matching.child().output())
    exists = exists.withNewPlan(scala.copy_with(matching, matching.child(), source))
    return scala.copy_with(command, condition, java_class("scala.Some", exists)(exists))
