"""Builds the `ObservedWrite` for a query's rows going to a target. Most commands end up here."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from invaract_dagster.guard.dispatch import is_followed
from invaract_dagster.plan.expressions import ColumnRef, Expression, LiteralValue, columns_in
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.operators import JvmLowering
from invaract_dagster.spark.classic.plans.plan_json import read_expressions
from invaract_dagster.spark.classic.plans.queries import trace_query
from invaract_dagster.spark.classic.row_source import JvmRowSource
from invaract_dagster.spark.classic.tables import datasets
from invaract_dagster.spark.classic.tables.existing import delta_table_at
from invaract_dagster.spark.classic.tables.partitions import with_deleted_folders
from invaract_dagster.spark.overwrites import WHOLE_TABLE, extent_by_options
from invaract_dagster.spark.row_checks.rows import QueryRows
from invaract_dagster.spark.row_checks.storage import SchemaJson
from invaract_dagster.spark.table_schema import (
    TableSchema,
    fit_to_table,
    misplaced_columns,
    note_left_out,
    replaces_schema,
)
from invaract_dagster.spark.writes import traced_write, unnamed_sink, untraced_write
from invaract_dagster.writes.model import Column, ObservedDataset, ObservedWrite, SaveMode

SAVE_MODES: Mapping[str, SaveMode] = {
    "Append": "append",
    "Overwrite": "overwrite",
    "Ignore": "ignore",
    "ErrorIfExists": "error",
}

Describe = Callable[[Session, Jvm], Iterator[ObservedWrite]]
"""Yields the writes that a command would make. Each table of commands maps names to these."""


def save_mode(mode: Jvm) -> SaveMode:
    return SAVE_MODES[mode.toString()]


def query_write(
    session: Session,
    target: ObservedDataset | None,
    query: Jvm,
    mode: SaveMode | None,
    *,
    columns: Sequence[Column] | None = None,
    query_columns: Sequence[Column] | None = None,
    into: TableSchema | None = None,
    left_out: Sequence[str] = (),
    stores_rows: bool = True,
    options: Mapping[str, str] | None = None,
    table_schema: Callable[[], SchemaJson | None] = lambda: None,
    **facts: Any,
) -> ObservedWrite:
    """Describe the rows of a query going to a target.

    They land under the query's own names, unless `columns` gives others. If that changes their
    types, `query_columns` has the query's. `into` is the schema of a table that exists and will fit
    them to itself. `left_out` are the columns that Spark has already filled with nulls. Only a view
    stores no rows. `options` and `table_schema` are as in `QueryRows`.
    """
    if target is None:
        return unnamed_sink(session)
    if not is_followed(target):
        return untraced_write(session, target, mode)
    written = scala.schema_columns(query.schema()) if columns is None else columns
    trace = trace_query(session, query)
    trace.query_columns = query_columns
    names = [column.name for column in columns] if columns else None
    source = JvmRowSource(session, lambda: query)
    rows = QueryRows(source, names, options=options or {}, table_schema=table_schema)
    if into:
        written = fit_to_table(into, written, trace, case_sensitive=session.facts.case_sensitive)
    note_left_out(trace, left_out)
    stored = rows if stores_rows else None
    return traced_write(session, target, written, trace, mode, stored, **facts)


def delta_write(
    session: Session,
    target: ObservedDataset,
    query: Jvm,
    mode: SaveMode,
    options: Mapping[str, str],
    keys: tuple[str, ...],
) -> ObservedWrite:
    """Describe a `DataFrameWriter`'s write to Delta, which keeps a table's columns and keys."""
    old = delta_table_at(session, target)
    kept = old if mode in ("append", "overwrite") and not replaces_schema(mode, options) else None
    return query_write(
        session,
        target,
        query,
        mode,
        into=kept.schema if kept else None,
        partition_keys=keys or (kept.partition_keys if kept else ()),
        target_exists=old is not None,
        options=options,
        **extent_by_options(session, target, options),
    )


def creation_write(
    session: Session,
    table: ObservedDataset,
    query: Jvm,
    mode: SaveMode,
    options: Mapping[str, str],
    keys: tuple[str, ...],
) -> ObservedWrite:
    """Describe a V1 table that is made from a query. An overwrite drops the old table."""
    facts = {"partition_keys": keys, **WHOLE_TABLE}
    write = query_write(session, table, query, mode, options=options, **facts)
    return with_deleted_folders(session, write) if mode == "overwrite" else write


def append_to_existing(session: Session, table: Jvm, query: Jvm) -> ObservedWrite:
    """Describe an appending `saveAsTable`, whose rows take the table's format and types."""
    stored = {column.name.lower(): column.type for column in scala.schema_columns(table.schema())}
    own = scala.schema_columns(query.schema())
    columns = [
        new.model_copy(update={"type": stored.get(new.name.lower(), new.type)}) for new in own
    ]
    target, keys = datasets.catalog_table(session, table), scala.texts(table.partitionColumnNames())
    return query_write(
        session,
        target,
        query,
        "append",
        columns=columns,
        query_columns=own,
        partition_keys=keys,
        options=scala.options_of(table.storage().properties()),
        table_schema=lambda: json.loads(table.schema().json()),
    )


def fitting_of_insert(session: Session, command: Jvm) -> dict[str, Any]:
    """Return the columns that an insert misplaces or leaves out, as arguments of `query_write`.

    Spark has renamed or added them by now, in projections that it put on top of the job's query.
    """
    query, added = command.query(), []
    while _is_added_by_spark(query, command):
        added.append(read_expressions(query.projectList()))
        query = query.child()
    if not added:
        return {}
    lowering, nulls = JvmLowering(), set[int]()
    own_names = {own.id: own.name for own in lowering.columns(read_expressions(query.output()))}
    for projection in reversed(added):
        landed = lowering.named(projection)
        for column, value in landed:
            if name := own_names.get(next((used.id for used in columns_in(value)), -1)):
                own_names[column.id] = name
            elif _is_filled_with_null(value, nulls):
                nulls.add(column.id)
    misplaced = misplaced_columns(
        ((own_names[column.id], column.name) for column, _ in landed if column.id in own_names),
        (column.name for column, _ in landed),
        case_sensitive=session.facts.case_sensitive,
    )
    left_out = [column.name for column, _ in landed if column.id in nulls]
    return {"misplaced_columns": misplaced, "left_out": left_out}


def _is_filled_with_null(value: Expression, earlier: Collection[int]) -> bool:
    """Recognize the NULL that Spark supplies. Unlike the job's own, it has a type with no cast."""
    *_, innermost = value.descendants()
    if isinstance(innermost, ColumnRef):
        return innermost.id in earlier
    return isinstance(value, LiteralValue) and value.text is None and str(value.type) != "void"


def _is_added_by_spark(plan: Jvm, command: Jvm) -> bool:
    """Return whether Spark put this projection on top of the job's query.

    A DataFrame's own plan was analyzed earlier, and a SELECT has its own position in the text.
    """
    if simple_name(plan) != "Project" or plan.analyzed():
        return False
    start, command_start = (scala.optional(node.origin().startIndex()) for node in (plan, command))
    return start in (None, command_start)
