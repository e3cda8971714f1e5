"""SQL statements, as the writes that they would make."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from invaract_dagster.spark import places
from invaract_dagster.spark.connect.driver_reads import note_taken
from invaract_dagster.spark.connect.landing import insertion, target_table
from invaract_dagster.spark.connect.protos import Proto
from invaract_dagster.spark.connect.server import Server
from invaract_dagster.spark.connect.sql_statement import (
    Assignment,
    Change,
    Creation,
    Insert,
    Removal,
    UnsupportedStatementError,
    changes_in,
)
from invaract_dagster.spark.connect.tables import existing_table, full_name
from invaract_dagster.spark.connect.writers import creation, query_write
from invaract_dagster.spark.overwrites import (
    extent_by_condition,
    extent_by_options,
    extent_by_partitions,
)
from invaract_dagster.spark.writes import removal, unknown_command
from invaract_dagster.verify.observed import ObservedDataset, ObservedWrite

WithText = Callable[[str], Proto]
"""The statement's own relation, with its parameters and DataFrames, but with another text."""


def sql_writes(server: Server, sql: str, with_text: WithText) -> Iterator[ObservedWrite]:
    def query_of(text: str) -> Proto:
        # Analyzing a command can execute it.
        if changes_in(text):
            raise UnsupportedStatementError("the statement has another one inside it")
        return with_text(text)

    for change in changes_in(sql):
        yield from _writes(server, change, query_of)


def _writes(server: Server, change: Change, query_of: WithText) -> Iterator[ObservedWrite]:
    if isinstance(change, Insert):
        yield _insert(server, change, query_of(change.query))
    elif isinstance(change, Creation):
        yield _creation(server, change, query_of(change.query))
    elif isinstance(change, Removal):
        yield from removals(server, change)
    elif isinstance(change, Assignment):
        note_taken(server.client, query_of(change.query))
    else:
        yield unknown_command(server, change.kind)


def _insert(server: Server, insert: Insert, query: Proto) -> ObservedWrite:
    table = target_table(server, insert.table)
    fixed = {name.lower() for name, has_value in insert.partition.items() if has_value}
    open_columns = [column.name for column in table.columns if column.name.lower() not in fixed]
    if insert.replaces:
        extent = extent_by_condition(insert.replaces)
    else:
        extent = extent_by_options(server, table.dataset, {})
    return insertion(
        server,
        table,
        query,
        insert.mode,
        None if insert.by_name else insert.columns or open_columns,
        constants=fixed,
        **extent_by_partitions(extent, len(table.partition_keys), len(fixed)),
    )


def _creation(server: Server, it: Creation, query: Proto) -> ObservedWrite:
    if it.table:
        return creation(
            server, it.table, query, it.mode, it.provider, it.options, it.partition_keys
        )
    target = places.from_options(server, it.provider or "text", it.options)
    return query_write(server, target, query, it.mode, partition_keys=())


def removals(server: Server, change: Removal) -> Iterator[ObservedWrite]:
    if change.is_namespace:
        namespace = full_name(server, (*change.name, "_"))[:-1]
        yield removal(server, change.operation, ObservedDataset(table=namespace))
    elif (table := existing_table(server, change.name)) and not table.is_view:
        yield removal(server, change.operation, table.dataset, in_part=change.in_part)
