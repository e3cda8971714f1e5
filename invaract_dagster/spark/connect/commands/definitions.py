"""Describes the SQL statements that create tables and views, or add partitions and columns."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, takewhile

from invaract_dagster.guard.watcher import is_declared
from invaract_dagster.spark import definitions, places
from invaract_dagster.spark.connect.plans.queries import trace_query
from invaract_dagster.spark.connect.protos import Proto, sql_relation
from invaract_dagster.spark.connect.row_source import folder_rows
from invaract_dagster.spark.connect.server import Server
from invaract_dagster.spark.connect.sql.parser import has_query, table_option
from invaract_dagster.spark.connect.sql.tokens import Reader, UnsupportedStatementError, parse_name
from invaract_dagster.spark.connect.tables import (
    DescribedTable,
    existing_table,
    full_name,
    new_table,
)
from invaract_dagster.spark.definitions import completed_name
from invaract_dagster.spark.places import Name
from invaract_dagster.spark.writes import renamed, traced_write
from invaract_dagster.writes.model import ObservedWrite, SaveMode

QueryOf = Callable[[str], Proto]
"""Makes a relation of a query's text, with the statement's own parameters."""

_VIEW_MODES: dict[str, SaveMode | None] = {
    "CREATE VIEW IF NOT EXISTS": None,
    "CREATE VIEW": None,
    "CREATE OR REPLACE VIEW": "overwrite",
    "ALTER VIEW": "overwrite",
}
_TABLE_HEADS = ("CREATE TABLE", "CREATE EXTERNAL TABLE", "CREATE OR REPLACE TABLE", "REPLACE TABLE")
_VARIABLE = re.compile(r"\$\{[\w.:-]+\}")
_AFTER_TYPE = ("NOT", "COMMENT", "DEFAULT", "FIRST", "AFTER", "GENERATED")


def definition_writes(server: Server, sql: str, query_of: QueryOf) -> Iterator[ObservedWrite]:
    reader = Reader(sql)
    heads = (*_VIEW_MODES, *_TABLE_HEADS, "ALTER TABLE", "DROP VIEW")
    if (head := next(filter(reader.take, heads), None)) is None:
        return
    _ = reader.take("IF NOT EXISTS") or reader.take("IF EXISTS")
    try:
        name = _evaluated_name(server, reader, query_of) or reader.name()
    except UnsupportedStatementError:
        # If no variable hides the name, it is one that Spark rejects too.
        if (plain := _with_first_variable_filled(server, sql)) != sql:
            yield from definition_writes(server, plain, query_of)
        return
    if head == "DROP VIEW":
        yield from definitions.view_drop(server, full_name(server, name))
    elif head.startswith("ALTER") and reader.take("RENAME TO"):
        if (old := existing_table(server, name)) and old.is_view and old.dataset.table:
            yield from definitions.view_rename(
                server, completed_name(reader.name(), old.dataset.table)
            )
    elif head in _VIEW_MODES:
        yield from _view(server, name, reader, _VIEW_MODES[head], query_of)
    elif head == "ALTER TABLE":
        yield from _alteration(server, name, reader)
    elif not has_query(reader) and ("REPLACE" in head or existing_table(server, name) is None):
        yield from _creation(server, name, reader)


def _evaluated_name(server: Server, reader: Reader, query_of: QueryOf) -> Name | None:
    """Read an `IDENTIFIER(...)`, and ask the server which name it stands for."""
    start = reader.position + 1
    if [it.keyword for it in reader.tokens[start - 1 : start + 1]] != ["IDENTIFIER", "("]:
        return None
    reader.take("IDENTIFIER")
    reader.items()
    ((text,),) = server.rows_of(query_of(f"SELECT {reader.text_of(start, reader.position)}"))
    return parse_name(str(text))


def _with_first_variable_filled(server: Server, sql: str) -> str:
    """Replace a statement's first `${variable}` with the value that the server gives it."""
    return _VARIABLE.sub(lambda found: server.rows(f"SELECT r'{found[0]}'")[0][0], sql, count=1)


def table_in_folder(
    server: Server, name: Name, provider: str | None, folder: str
) -> Iterator[ObservedWrite]:
    """Describe a table that is created over a folder, with no query."""
    table = new_table(server, name, provider, {"path": folder})
    return definitions.registration(server, table, None, partial(folder_rows, server))


def _view(
    server: Server, name: Name, reader: Reader, mode: SaveMode | None, query_of: QueryOf
) -> Iterator[ObservedWrite]:
    if not is_declared(view := places.view(server, full_name(server, name), None)):
        return
    names = [item.identifier() for item in reader.items()] if reader.peek() == "(" else []
    for clause in _clauses(reader, "AS"):
        query = query_of(clause.query())
        columns = renamed(server.columns(query), names)
        yield traced_write(server, view, columns, trace_query(server, query), mode)
        return


def _creation(server: Server, name: Name, reader: Reader) -> Iterator[ObservedWrite]:
    if not is_declared(places.view(server, full_name(server, name), None)):
        return
    options = dict(table_option(it) for each in _clauses(reader, "OPTIONS") for it in each.items())
    folders = [each.string() for each in _clauses(reader, "LOCATION")]
    provider = next((".".join(each.name()) for each in _clauses(reader, "USING")), None)
    if folder := next(iter(folders), options.get("path")):
        yield from table_in_folder(server, name, provider, folder)


def _alteration(server: Server, name: Name, reader: Reader) -> Iterator[ObservedWrite]:
    if reader.take("SET TBLPROPERTIES"):
        keys = (it.tokens[0].text.strip("'\"`") for it in reader.items() if it.tokens)
        yield from definitions.property_change(server, keys)
        return
    adds_columns = reader.take("ADD COLUMNS") or reader.take("ADD COLUMN")
    if not (adds_columns or next(_clauses(reader, "LOCATION"), None)):
        return
    if (table := existing_table(server, name)) is None or not is_declared(table.dataset):
        return
    if adds_columns:
        added = [_new_column(server, item) for item in _column_items(reader)]
        yield from definitions.new_columns(server, table.dataset, added)
    elif reader.take("ADD"):
        yield from _new_partitions(server, table, reader)


def _new_partitions(
    server: Server, table: DescribedTable, reader: Reader
) -> Iterator[ObservedWrite]:
    given = (each.string() for each in _clauses(reader, "LOCATION"))
    # Spark takes a relative location to lie in the table's folder.
    placed = (it for it in given if it.startswith("/") or ":" in it or ".." in it.split("/"))
    folders = definitions.folders_outside(table.dataset, map(server.qualified_path, placed))
    target = table.dataset.model_copy(update={"given_folders": folders, "columns": table.columns})
    read = partial(folder_rows, server)
    return definitions.registration(server, target, table.partition_keys, read)


def _column_items(reader: Reader) -> Iterator[Reader]:
    """Split a list of columns at its commas, but not at those within a type such as a map."""
    tokens = reader.tokens[reader.position :]
    tokens = tokens[1:-1] if reader.peek() == "(" else tokens
    ends, nesting = [-1], 0
    for at, token in enumerate(tokens):
        nesting += {"<": 1, ">": -1}.get(token.keyword, 0)
        if token.keyword == "," and token.depth == tokens[0].depth and nesting <= 0:
            ends.append(at)
    for start, end in pairwise([*ends, len(tokens)]):
        yield Reader(reader.sql, tokens[start + 1 : end])


def _new_column(server: Server, item: Reader) -> definitions.NewColumn:
    path, start = item.name(), item.position
    is_nested = [it.keyword for it in item.tokens[start + 1 : start + 2]] == ["<"]
    closing = max((at for at, it in enumerate(item.tokens) if it.keyword == ">"), default=start)
    after = closing if is_nested else start
    end = after + len(
        list(takewhile(lambda it: it.keyword not in _AFTER_TYPE, item.tokens[after:]))
    )
    (column,) = server.columns(sql_relation(f"SELECT CAST(NULL AS {item.text_of(start, end)})"))
    return path, column.type


def _clauses(reader: Reader, keyword: str) -> Iterator[Reader]:
    """Yield what follows this keyword, each time that it stands outside any parentheses."""
    for at in range(reader.position, len(reader.tokens)):
        if reader.tokens[at].keyword == keyword and not reader.tokens[at].depth:
            yield Reader(reader.sql, reader.tokens[at + 1 :])
