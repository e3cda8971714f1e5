"""Rows on their way into a table that exists: they land under its names and in its types."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql.connect import proto

from invaract_dagster.spark.connect.plans.queries import trace_query
from invaract_dagster.spark.connect.protos import Proto, table_relation
from invaract_dagster.spark.connect.server import Server
from invaract_dagster.spark.connect.sql.tokens import UnsupportedStatementError
from invaract_dagster.spark.connect.tables import (
    DescribedTable,
    existing_table,
    with_partition_folders,
)
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.places import Name, quoted
from invaract_dagster.spark.table_schema import (
    TABLE_FORMATS,
    TableSchema,
    allows_type_widening,
    defaulted_columns,
    fit_to_table,
    merges_schema,
    misplaced_columns,
    replaces_schema,
)
from invaract_dagster.spark.writes import traced_write
from invaract_dagster.writes.model import Column, ObservedDataset, ObservedWrite, SaveMode


def target_table(server: Server, name: Name) -> DescribedTable:
    table = existing_table(server, name)
    if table is None:
        server.columns(table_relation(quoted(name)))  # raises Spark's own error
    if table is None or table.is_view:
        raise UnsupportedStatementError("a write through a view is not verified")
    return table


def delta_table_at(server: Server, target: ObservedDataset | None) -> DescribedTable | None:
    """Return the Delta table in the target's folder, or None if there is none yet."""
    if target is None or target.format != "delta" or not target.paths:
        return None
    table = existing_table(server, ("delta", target.paths[0]))
    return table if table and table.columns else None


def insertion(
    server: Server,
    table: DescribedTable,
    query: Proto,
    mode: SaveMode,
    names: Sequence[str] | None,
    *,
    options: Mapping[str, str] | None = None,
    constants: Collection[str] = (),
    partition_values: Sequence[str] = (),
    casts: bool = True,
    **facts: Any,
) -> ObservedWrite:
    """Describe a query's rows going into a table that exists.

    `names` says which column of the table each of the query's goes to; None for its own name.
    `constants` are the columns that a PARTITION clause gives a value, and `partition_values` the
    text of those of its items whose value is a literal.
    """
    given: Sequence[Column] = server.columns(query)
    trace, is_exact = trace_query(server, query), server.facts.case_sensitive
    if names is not None:
        if len(names) != len(given):
            raise UnsupportedStatementError(
                f"the query has {len(given)} columns, and the insert takes {len(names)}"
            )
        moves = zip((it.name for it in given), names, strict=True)
        stored = (it.name for it in table.columns)
        facts["misplaced_columns"] = misplaced_columns(moves, stored, case_sensitive=is_exact)
        given = _by_position(table, names, given, trace)
    if not (table.dataset.format == "delta" and replaces_schema(mode, options or {})):
        schema = _schema(server, table, given, options or {}, constants)
        given = fit_to_table(replace(schema, casts=casts), given, trace, case_sensitive=is_exact)
    facts.setdefault("partition_keys", table.partition_keys)
    if table.dataset.format in TABLE_FORMATS:
        facts["target_exists"] = True
    write = traced_write(server, table.dataset, given, trace, mode, **facts)
    return with_partition_folders(server, write, table, partition_values)


def _by_position(
    table: DescribedTable, names: Sequence[str], given: Sequence[Column], trace: Trace
) -> list[Column]:
    """Rename the query's columns. A struct's fields go by position too, whatever their names."""
    nested = {it.name.lower(): it.type for it in table.columns if it.type.members}
    columns = []
    for position, (name, column) in enumerate(zip(names, given, strict=True)):
        data_type = nested.get(name.lower(), column.type)
        if trace.flows and data_type != column.type:
            trace.flows[position] = replace(trace.flows[position], members=None)
        columns.append(Column(name=name, type=data_type, nullable=column.nullable))
    return columns


def _schema(
    server: Server,
    table: DescribedTable,
    given: Sequence[Column],
    options: Mapping[str, str],
    constants: Collection[str],
) -> TableSchema:
    """Ask the server about defaults and table features, where the query makes them matter."""
    types = {it.name.lower(): it.type for it in given}
    fixed = set(map(str.lower, constants))
    filled = {it.name: () for it in table.columns if it.name.lower() in fixed}
    others = (it for it in table.columns if it.name not in filled)
    if all(types.get(it.name.lower()) == it.type for it in others):
        return TableSchema(table.columns, filled)
    is_delta = table.dataset.format == "delta"
    name = quoted(table.dataset.table or ("delta", table.dataset.paths[0]))
    schema = server.client.schema(proto.Plan(root=table_relation(name))).jsonValue()
    properties = dict(server.rows(f"SHOW TBLPROPERTIES {name}")) if is_delta else {}
    return TableSchema(
        table.columns,
        {**defaulted_columns(schema), **filled},
        may_generate=_may_generate(properties),
        widens=allows_type_widening(properties) and merges_schema(server.facts.settings, options),
    )


def _may_generate(properties: Mapping[str, str]) -> bool:
    """Delta shows a client only whether the table's protocol allows generated columns."""
    features = {"delta.feature.generatedColumns", "delta.feature.identityColumns"}
    version = properties.get("delta.minWriterVersion")
    return version in ("4", "5", "6") or not features.isdisjoint(properties)
