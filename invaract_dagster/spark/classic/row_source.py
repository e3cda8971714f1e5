"""Runs a check of rows on a plan in the JVM: as a query of its own, or as a part of the write."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from invaract_dagster.spark.classic.jvm import calls, scala
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import (
    Jvm,
    class_name,
    has_method,
    is_jvm_object,
    java_class,
    private_field,
    private_value,
    scala_object,
    simple_name,
)
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.abridged import abridged
from invaract_dagster.spark.classic.plans.plan_json import json_of
from invaract_dagster.spark.classic.tables.existing import delta_table_at
from invaract_dagster.spark.places import quoted
from invaract_dagster.spark.row_checks.commits import is_atomic_file_write, is_atomic_table_write
from invaract_dagster.spark.row_checks.repeatability import NONDETERMINISTIC
from invaract_dagster.spark.row_checks.rows import WriteEnded
from invaract_dagster.writes.model import Column, ObservedWrite
from invaract_dagster.writes.rows import UncheckableRowsError

_CLASS_IN_JSON = re.compile(r'"class":"(?:[\w.$]*\.)?(\w+)"')
# Not a script, an EXPLAIN or an EXECUTE, of which the write is only a part.
_ONE_WRITE = re.compile(
    r"(?:\s|--[^\n]*\n|/\*(?:[^*/]|\*(?!/)|/(?!\*))*\*/)*(?:CREATE|FROM|INSERT|REPLACE|WITH)\s+[^:\s]",
    re.IGNORECASE,
)


class JvmRowSource:
    """The `RowSource` of classic Spark. `get_query` returns the analyzed plan of the rows."""

    def __init__(self, session: Session, get_query: Callable[[], Jvm]) -> None:
        self._session, self._get_query = session, get_query

    @cached_property
    def _query(self) -> Jvm:
        query = self._get_query()
        if query.isStreaming():
            raise UncheckableRowsError(
                "a stream's rows are not there when it starts",
                "Write each batch in foreachBatch, where it is checked like any other write.",
            )
        return query

    @cached_property
    def columns(self) -> Sequence[Column]:
        return scala.schema_columns(self._query.schema())

    def steps(self) -> Iterator[str]:
        yield from _CLASS_IN_JSON.findall(json_of(abridged(self._query)))
        if not self._query.deterministic():
            yield NONDETERMINISTIC

    def aggregate(self, names: Sequence[str], expression: str) -> Callable[[], str]:
        rows = self._dataset.toDF(scala.java_array("java.lang.String", names))
        counts = rows.selectExpr(scala.java_array("java.lang.String", [expression]))
        return lambda: str(counts.collectAsList().get(0).getString(0))

    def replace_column(
        self, write: ObservedWrite, name: str, expression: str, ended: WriteEnded
    ) -> bool:
        call = calls.intercepted_call()
        if call is None or call.check_ended or write.changes_rows_in_place:
            return False
        rewrite = self._of_statement if call.method == "sql" else self._of_writer
        if not ((send := rewrite(call)) and self._is_atomic(write, call)):
            return False
        functions = java_class("org.apache.spark.sql.functions", self._query)
        metadata = self._query.schema().apply(name).metadata()
        # Not `withMetadata`, which reads a dot in the name as the way into a struct.
        column = getattr(functions.expr(expression), "as")(name, metadata)
        checked = self._dataset.withColumn(name, column)
        call.replacement, call.check_ended = partial(send, checked), ended
        return True

    @cached_property
    def _writer_field(self) -> tuple[Jvm, Jvm] | None:
        """The writer that the job is calling, if it is calling one, and its DataFrame."""
        call = calls.intercepted_call()
        writer = call.receiver if call else None
        if is_jvm_object(writer) and simple_name(writer).startswith("DataFrameWriter"):
            return writer, private_value(writer, "df", "logicalPlan")
        return None

    @cached_property
    def _own_plan(self) -> Jvm | None:
        """The plan of the writer's DataFrame, before Spark fitted it to a table."""
        if self._writer_field is None:
            return None
        held = self._writer_field[1]
        return held.queryExecution().analyzed() if has_method(held, "queryExecution") else held

    @cached_property
    def _is_as_written(self) -> bool:
        own = self._own_plan
        return bool(own and own.resolved() and own.output().equals(self._query.output()))

    @cached_property
    def _dataset(self) -> Jvm:
        """The rows. The job's own plan comes first, since only that one may be cached."""
        return _as_dataset(self._session, self._own_plan if self._is_as_written else self._query)

    def _of_writer(self, call: JvmCall) -> Callable[..., Any] | None:
        if (own := self._own_plan) is None:
            return None
        may_have_cte = not self._is_as_written and "CTERelationDef" in json_of(abridged(own))
        return partial(_write_instead, call.receiver) if self._is_faithful(may_have_cte) else None

    def _of_statement(self, call: JvmCall) -> Callable[..., Any] | None:
        text, command = str(call.arguments[0]), call.command
        if not (command and _ONE_WRITE.match(text) and has_method(command, "query")):
            return None
        if not command.query().equals(self._query):
            return None
        if not self._is_faithful("with" in text.lower() or "View" in set(self.steps())):
            return None

        def run(checked: Jvm, _: Callable[[], Any]) -> Jvm:
            query = checked.queryExecution().analyzed()
            return _as_dataset(self._session, scala.copy_with(command, command.query(), query))

        return run

    def _is_faithful(self, may_have_cte: bool) -> bool:
        """Spark shows a check rule each use of a CTE as a copy, which may give rows of its own."""
        return not may_have_cte or bool(self._query.deterministic())

    def _is_atomic(self, write: ObservedWrite, call: JvmCall) -> bool:
        """The target must exist, since a failed write leaves a new folder or table behind."""
        session, target = self._session, write.target
        if target.format == "delta":
            return bool(delta_table_at(session, target)) and is_atomic_table_write(
                session.facts, write
            )
        if target.format == "iceberg":
            exists = target.table and target.catalog and session.exists(target)
            return bool(exists) and is_atomic_table_write(session.facts, write)
        if not call.command or (options := _file_options(session, call.command)) is None:
            return False
        folder = target.model_copy(update={"table": None})
        is_atomic = is_atomic_file_write(write, session.state.newHadoopConfWithOptions(options).get)
        return is_atomic and bool(session.exists(folder))


def table_rows(session: Session, name: Sequence[str]) -> JvmRowSource:
    return JvmRowSource(
        session, lambda: session.jvm.table(quoted(name)).queryExecution().analyzed()
    )


def _file_options(session: Session, command: Jvm) -> Jvm | None:
    """Return the options that Spark's own file writer will run with, if it is the one to write."""
    kind = simple_name(command)
    if kind == "InsertIntoHadoopFsRelationCommand":
        return command.options()
    if kind in ("CreateDataSourceTableAsSelectCommand", "SaveAsV1TableCommand"):
        given = command.table() if kind.startswith("Create") else command.tableDesc()
        if (table := session.existing_table(given.identifier())) is not None:
            own = table.storage().properties()
            return getattr(own, "$plus$plus")(given.storage().properties())
    return None


def _as_dataset(session: Session, plan: Jvm) -> Jvm:
    datasets = scala_object(class_name(session.jvm.emptyDataFrame()), plan)
    return datasets.ofRows(session.jvm, plan)


def _write_instead(writer: Jvm, checked: Jvm, send: Callable[[], Any]) -> Any:
    """Make the job's own call with other rows in its writer: Delta looks at who is calling."""
    is_v2 = "V2" in simple_name(writer)
    field = private_field(writer, "logicalPlan" if is_v2 else "df")
    before = field.get(writer)
    field.set(writer, checked.queryExecution().analyzed() if is_v2 else checked)
    try:
        return send()
    finally:
        field.set(writer, before)
