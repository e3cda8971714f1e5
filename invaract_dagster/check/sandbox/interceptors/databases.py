"""Turns the calls that would reach a database by JDBC into calls on its stand-ins."""

from __future__ import annotations

from invaract_dagster.check.sandbox.database_reads import folder_for_reader
from invaract_dagster.check.sandbox.databases import (
    JDBC_PACKAGE,
    JdbcSource,
    StandInDatabases,
    scala_options,
    table_folder,
)
from invaract_dagster.check.sandbox.interceptors.registry import rewrites
from invaract_dagster.check.sandbox.stand_ins import Access, StandIns
from invaract_dagster.check.sandbox.table_definitions import storage_definition
from invaract_dagster.contract.names import quoted
from invaract_dagster.spark.classic.commands.query_writes import save_mode
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.builders import JvmBuilder, JvmWriter
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import java_class, private_value
from invaract_dagster.spark.places import is_database
from invaract_dagster.spark.stand_in_sources import PARQUET_CLASS
from invaract_dagster.writes.model import ObservedDataset

_SAVE_COMMAND = "org.apache.spark.sql.execution.datasources.SaveIntoDataSourceCommand"
_PARTITIONING = ("partitioncolumn", "lowerbound", "upperbound", "numpartitions")


@rewrites("jdbc load", "DataFrameReader")
def _read(call: JvmCall, stand_ins: StandIns) -> None:
    if (source := _source_of(call)) is None:
        return
    predicates = list(call.arguments[2]) if len(call.arguments) == 4 else []
    options = source.stand_in_options(folder_for_reader(stand_ins, source, predicates))
    reader = private_value(call.receiver, "sparkSession").read()
    dataset = reader.format(PARQUET_CLASS).options(options).load()
    StandInDatabases(stand_ins).follow_writes(dataset)
    call.answer = lambda: dataset


@rewrites("jdbc save", "DataFrameWriter")
def _write(call: JvmCall, stand_ins: StandIns) -> None:
    """Have Spark only analyze the command that production would run, and then store its rows.

    The guard decides during that analysis, so it sees the very write of a real run.
    """
    if (source := _source_of(call)) is None:
        return
    writer, table = JvmWriter(call.receiver), _written_table(source, stand_ins)
    options = {**source.options, **source.stand_in_options(table_folder(table))}
    command = java_class(_SAVE_COMMAND, writer.jvm)(
        writer.query,
        java_class(f"{JDBC_PACKAGE}.JdbcRelationProvider", writer.jvm)(),
        scala_options(options, writer.jvm),
        writer.mode,
    )
    databases, mode = StandInDatabases(stand_ins), save_mode(writer.mode)
    call.target, call.arguments = writer.session.state.analyzer().checkAnalysis, [command]
    # A check of the rows may have put others into the writer by then.
    call.afterwards += (
        lambda _: databases.write(source, table, JvmWriter(writer.jvm).dataset, mode),
    )


@rewrites("saveAsTable", "DataFrameWriter")
def _write_registered_table(call: JvmCall, stand_ins: StandIns) -> None:
    if source := _source_of(call):
        folder = table_folder(_written_table(source, stand_ins))
        call.receiver.format("parquet").options(source.stand_in_options(folder))


@rewrites("sql", "SparkSession")
def _register_table(call: JvmCall, stand_ins: StandIns) -> None:
    """Make a view or a table that is created with `USING jdbc` one over the stand-in."""
    clauses = storage_definition(call)
    if not (clauses and clauses.name and clauses.provider and is_database(clauses.provider)):
        return
    source = JdbcSource.of(clauses.provider, clauses.options)
    if clauses.has_query:
        folder = table_folder(_written_table(source, stand_ins))
    else:
        _prepare_own_output(source, stand_ins)
        folder = folder_for_reader(stand_ins, source, ())
    call.arguments[0] = clauses.stored_as("parquet", source.stand_in_options(folder))
    if clauses.kind == "VIEW":
        databases, view = StandInDatabases(stand_ins), quoted(clauses.name)
        call.afterwards += (lambda _: databases.follow_writes(call.receiver.table(view)),)


def _prepare_own_output(source: JdbcSource, stand_ins: StandIns) -> None:
    """Build an output as a write would, since a job registers one in order to insert into it."""
    declared = stand_ins.declarations_at(table) if (table := source.table) else None
    if table and declared and declared.is_own_output:
        StandInDatabases(stand_ins).prepare_table(table, Access("change"))


def _source_of(call: JvmCall) -> JdbcSource | None:
    """Return what a reader's or a writer's last call asks of a database, if it uses one."""
    builder = JvmBuilder(call.receiver)
    if call.method != "jdbc":
        provider = builder.source or ""
        is_jdbc = is_database(provider)
        return JdbcSource.of(provider, builder.options) if is_jdbc else None
    url, table, *more, properties = call.arguments
    given = {"url": url, "dbtable": table}
    if len(more) == len(_PARTITIONING):
        given |= dict(zip(_PARTITIONING, more, strict=True))
    stated = {key: str(value) for key, value in given.items() if value is not None}
    return JdbcSource("jdbc", builder.options | scala.java_options(properties) | stated)


def _written_table(source: JdbcSource, stand_ins: StandIns) -> ObservedDataset:
    source.require_valid_options(stand_ins.catalog.session.jvm, for_write=True)
    if (table := source.table) is None:
        stand_ins.job.stop(
            "the job writes by JDBC to a `dbtable` that is not the name of a table",
            "Give the table's name, with its schema if it needs one.",
        )
    return table
