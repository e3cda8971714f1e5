"""Describes the SQL statements that create tables and views, or add partitions and columns."""

from collections.abc import Callable, Iterator
from functools import partial

from invaract_dagster.contract.names import Name
from invaract_dagster.contract.types import DataType
from invaract_dagster.guard.dispatch import is_declared
from invaract_dagster.spark import definitions, places
from invaract_dagster.spark.connect.plans.queries import trace_query
from invaract_dagster.spark.connect.protos import Proto, sql_relation
from invaract_dagster.spark.connect.row_source import folder_rows
from invaract_dagster.spark.connect.server import Server
from invaract_dagster.spark.connect.tables import (
    DescribedTable,
    existing_table,
    full_name,
    new_table,
    note_if_absent,
)
from invaract_dagster.spark.sql import definitions as parsed
from invaract_dagster.spark.writes import renamed, traced_write
from invaract_dagster.writes.model import ObservedWrite

QueryOf = Callable[[str], Proto]
"""Makes a relation of a query's text, with the statement's own parameters."""


def definition_writes(
    server: Server, definition: parsed.Definition, query_of: QueryOf
) -> Iterator[ObservedWrite]:
    match definition:
        case parsed.ViewDefinition():
            yield from _view(server, definition, query_of)
        case parsed.ViewDrop(name):
            yield from definitions.view_drop(server, full_name(server, name))
        case parsed.TableDefinition():
            yield from _table(server, definition)
        case parsed.ManagedTable(name):
            note_if_absent(server, name)
        case parsed.PropertyChange():
            yield from definitions.property_change(server, definition.keys())
        case parsed.NewColumns(name) if table := _declared_table(server, name):
            added = [(path, _data_type(server, text)) for path, text in definition.columns()]
            yield from definitions.new_columns(server, table.dataset, added)
        case parsed.NewPartitions(name) if table := _declared_table(server, name):
            yield from _new_partitions(server, table, definition.locations())


def table_in_folder(
    server: Server, name: Name, provider: str | None, folder: str
) -> Iterator[ObservedWrite]:
    """Describe a table that is created over a folder, with no query."""
    table = new_table(server, name, provider, {"path": folder})
    return definitions.registration(server, table, None, partial(folder_rows, server))


def _view(
    server: Server, definition: parsed.ViewDefinition, query_of: QueryOf
) -> Iterator[ObservedWrite]:
    if is_declared(view := places.view(server, full_name(server, definition.name), None)):
        names, text = definition.columns_and_query()
        if text:
            query = query_of(text)
            columns = renamed(server.columns(query), names)
            yield traced_write(server, view, columns, trace_query(server, query), definition.mode)


def _table(server: Server, definition: parsed.TableDefinition) -> Iterator[ObservedWrite]:
    name = definition.name
    is_created = definition.replaces or existing_table(server, name) is None
    if is_created and is_declared(places.view(server, full_name(server, name), None)):
        storage = definition.storage()
        if folder := storage.options.get("path"):
            yield from table_in_folder(server, name, storage.provider, folder)


def _declared_table(server: Server, name: Name) -> DescribedTable | None:
    table = existing_table(server, name)
    return table if table and is_declared(table.dataset) else None


def _data_type(server: Server, text: str) -> DataType:
    return server.columns(sql_relation(f"SELECT CAST(NULL AS {text})"))[0].type


def _new_partitions(
    server: Server, table: DescribedTable, given: list[str]
) -> Iterator[ObservedWrite]:
    # Spark takes a relative location to lie in the table's folder.
    placed = (path for path in given if path[:1] == "/" or ":" in path or ".." in path.split("/"))
    folders = definitions.folders_outside(table.dataset, map(server.qualified_path, placed))
    target = table.dataset.model_copy(update={"given_folders": folders, "columns": table.columns})
    read = partial(folder_rows, server)
    return definitions.registration(server, target, table.partition_keys, read)
