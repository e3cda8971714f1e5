"""Intercepts what only Iceberg has: its data source, its procedures and Nessie's SQL."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from invaract_dagster.check.sandbox.iceberg import history
from invaract_dagster.check.sandbox.iceberg.catalogs import stored_catalog
from invaract_dagster.check.sandbox.iceberg_tables import (
    prepare_iceberg_path,
    prepare_iceberg_table,
    stand_in_table,
)
from invaract_dagster.check.sandbox.interceptors.registry import intercepts
from invaract_dagster.check.sandbox.interceptors.sources import writer_access
from invaract_dagster.check.sandbox.stand_ins import Access, StandIns
from invaract_dagster.contract.names import Name, quoted
from invaract_dagster.spark.classic.hooks.statements import verify_statement
from invaract_dagster.spark.classic.jvm.builders import READERS, WRITERS, JvmBuilder
from invaract_dagster.spark.classic.jvm.calls import JvmCall, intercepting
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.described import string
from invaract_dagster.spark.session_facts import format_name
from invaract_dagster.spark.sql.references import SqlName, SqlReferences, TextEdit
from invaract_dagster.spark.writes import unknown_command

_NESSIE_STATEMENT = re.compile(
    r"(CREATE|DROP|ASSIGN) (BRANCH|TAG)|MERGE BRANCH|(USE|SHOW) REFERENCE |LIST REFERENCES|SHOW LOG"
)
_NESSIE_PUBLISHING_COMMANDS = {"ASSIGN": "AssignReferenceCommand", "MERGE": "MergeBranchCommand"}
_NESSIE_HASH = "'" + "0" * 64 + "'"
_NESSIE_RESULTS = {
    "DROP": "'OK' AS status",
    "MERGE": f"'main' AS name, {_NESSIE_HASH} AS hash",
    "LOG": f"""'' AS author, '' AS committer, {_NESSIE_HASH} AS hash, '' AS message,
        '' AS signedOffBy, now() AS authorTime, now() AS committerTime, map() AS properties""",
}
_NESSIE_REFERENCE = f"'Branch' AS refType, 'main' AS name, {_NESSIE_HASH} AS hash"


@intercepts("load", *READERS)
@intercepts("save start", *WRITERS)
def _prepare_data_source(call: JvmCall, stand_ins: StandIns) -> None:
    """Prepare the table that `format("iceberg")` is given in the place of a path."""
    builder, session = JvmBuilder(call.receiver), stand_ins.catalog.session
    if format_name(builder.source or session.facts.default_format) != "iceberg":
        return
    options = builder.options
    if (given := next(iter(call.text_arguments), options.get("path"))) is None:
        return
    access = Access("read") if call.method == "load" else writer_access(call, stand_ins, "iceberg")
    access = replace(access, format="iceberg", options=options)
    if "/" in given:
        table = prepare_iceberg_path(stand_ins, given, access)
    else:
        parts = session.parse_name(given)
        stored = prepare_iceberg_table(stand_ins, parts, access)
        stored = stored or stand_ins.catalog.full_stored_name(parts)
        table = stand_in_table(stand_ins, stored)
        if call.text_arguments:
            call.arguments[0] = quoted(stored)
        else:
            call.receiver.option("path", quoted(stored))
    if table:
        follow_options(call.receiver, table)


@intercepts("newSession", "SparkSession")
@intercepts("sparkSession", "Dataset")
def _share_catalogs(call: JvmCall, stand_ins: StandIns) -> None:
    if stand_ins.catalog.iceberg.is_loaded:
        call.afterwards += (stand_ins.catalog.iceberg.share_with,)


def follow_options(reader_or_writer: Jvm, table: Jvm) -> None:
    """Give a stand-in what the options ask of it, and point them at versions that it has."""
    options = JvmBuilder(reader_or_writer).options
    history.enable_requested_features(table, options, {})
    for key, version in history.existing_version_options(table, options).items():
        reader_or_writer.option(key, version)


def version_edits(
    statement: SqlReferences, name: SqlName, stored: Name, stand_ins: StandIns
) -> Iterator[TextEdit]:
    """Yield the edit that points a name's VERSION AS OF at a version that its stand-in has."""
    if (token := statement.version_after(name)) and (table := stand_in_table(stand_ins, stored)):
        asked = token.text.strip("'\"")
        if (version := history.existing_version(table, asked)) != asked:
            yield TextEdit(token.start, token.end, version)


def procedure_edits(statement: SqlReferences, stand_ins: StandIns) -> Iterator[TextEdit]:
    """Prepare the table of each CALL, and yield the edits that give it its name in the sandbox."""
    catalog = stand_ins.catalog
    for procedure, argument in statement.procedure_calls():
        if procedure.parts[-2:-1] != ("system",):
            continue
        stand_ins.require_format("iceberg", f"the procedure {procedure.parts[-1]}")
        own_catalog = procedure.parts[0] if len(procedure.parts) > 2 else catalog.current_catalog()
        if argument:
            parts = argument.parts
            if own_catalog not in (parts[0], catalog.current_catalog()):
                parts = (own_catalog, *parts)
            if stored := prepare_iceberg_table(stand_ins, parts, Access("read", "iceberg")):
                yield TextEdit(argument.start, argument.end, string(quoted(stored)))
        catalog.iceberg.open(own_catalog)
        stored = (stored_catalog(own_catalog), *procedure.parts[-2:])
        yield TextEdit(procedure.start, procedure.end, quoted(stored))


def open_catalog_of_function(parts: Name, stand_ins: StandIns) -> None:
    """Make a function such as `lake.system.bucket` resolve, before any table of `lake` is named."""
    iceberg = stand_ins.catalog.iceberg
    if parts[1:-1] == ("system",) and iceberg.is_configured_for_iceberg_only(parts[0]):
        stand_ins.require_format("iceberg")
        iceberg.open(parts[0])


def is_nessie_statement(statement: SqlReferences) -> bool:
    return bool(_NESSIE_STATEMENT.match(" ".join(statement.keywords[:2]) + " "))


def answer_nessie_statement(call: JvmCall, statement: SqlReferences) -> None:
    """Answer as a server whose references all hold the same tables.

    The guard is told of a statement that publishes a branch, as it would be in production.
    """
    verb, subject = statement.keywords[:2]
    columns = _NESSIE_RESULTS.get(verb) or _NESSIE_RESULTS.get(subject, _NESSIE_REFERENCE)
    result, session = call.receiver.sql(f"SELECT {columns}"), Session(call.receiver)

    def answer() -> Jvm:
        if command := _NESSIE_PUBLISHING_COMMANDS.get(verb):
            with intercepting(call):
                verify_statement(session, lambda: [unknown_command(session, command)])
        return result

    call.answer = answer
