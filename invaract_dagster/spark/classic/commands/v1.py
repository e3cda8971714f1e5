"""Describes the commands of the V1 data source API: files, JDBC, and session-catalog tables."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from invaract_dagster.plan import replaced_rows
from invaract_dagster.plan.lineage.flow import CONSTANT
from invaract_dagster.spark import overwrites, places
from invaract_dagster.spark.classic.commands.query_writes import (
    Describe,
    append_to_existing,
    delta_write,
    fitting_of_insert,
    query_write,
    save_mode,
)
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, class_name, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.queries import trace_query
from invaract_dagster.spark.classic.row_source import JvmRowSource, database_schema
from invaract_dagster.spark.classic.tables import datasets, partitions
from invaract_dagster.spark.definitions import view_drop
from invaract_dagster.spark.row_checks.conditions import text_literal
from invaract_dagster.spark.row_checks.rows import QueryRows
from invaract_dagster.spark.stand_in_sources import source_in_production
from invaract_dagster.spark.table_schema import note_left_out
from invaract_dagster.spark.writes import removal, renamed, traced_write
from invaract_dagster.writes.model import (
    Column,
    ObservedDataset,
    ObservedWrite,
    Operation,
    SaveMode,
)
from invaract_dagster.writes.selection import Selection


def _insert_into_files(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    options, query = scala.options_of(command.options()), command.query()
    table = scala.optional(command.catalogTable())
    if places.is_database(source_in_production("", options)[0]):
        yield _insert_into_database_stand_in(session, command, table, options)
        return
    if table is not None:
        target = datasets.catalog_table(session, table)
    else:
        path = command.outputPath().toString()
        target = places.files((path,), class_name(command.fileFormat()), options)
    keys = tuple(key.name() for key in scala.items(command.partitionColumns()))
    extent = overwrites.extent_by_options(session, target, options)
    write = query_write(
        session,
        target,
        query,
        save_mode(command.mode()),
        columns=_renamed(query, command.outputColumnNames()),
        options=options,
        partition_keys=keys,
        **fitting_of_insert(session, command),
        **overwrites.extent_by_partitions(
            extent,
            len(keys),
            command.staticPartitions().size(),
            lambda: _rows_of([command.staticPartitions()]),
        ),
    )
    if table is not None and keys:
        write = partitions.with_partition_folders(
            session, write, table, [command.staticPartitions()]
        )
    yield write


def _insert_into_database_stand_in(
    session: Session, command: Jvm, table: Jvm | None, options: Mapping[str, str]
) -> ObservedWrite:
    """Describe an insert into a sandbox's files as the insert that a database would get."""
    if table is None:
        target = places.from_options(session, "jdbc", options)
    else:
        target = datasets.catalog_table(session, table)
    fitting = fitting_of_insert(session, command)
    return query_write(session, target, command.query(), save_mode(command.mode()), **fitting)


def _rows_of(specs: Sequence[Jvm]) -> Selection:
    return replaced_rows.by_partitions(map(scala.text_map, specs))


def _renamed(query: Jvm, names: Jvm) -> list[Column]:
    return renamed(scala.schema_columns(query.schema()), scala.texts(names))


def _save_into_source(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    options = scala.options_of(command.options())
    target = places.from_options(session, datasets.provider_name(command.dataSource()), options)
    query, mode = command.query(), save_mode(command.mode())
    keys = tuple(json.loads(options.get("__partition_columns", "[]")))
    if target and target.format == "delta":
        yield delta_write(session, target, query, mode, options, keys)
    else:
        extent = overwrites.extent_of_save(session, target, options)
        is_jdbc = target is not None and target.format == "jdbc"
        yield query_write(
            session,
            target,
            query,
            mode,
            options=options,
            table_schema=partial(database_schema, session, command.options())
            if is_jdbc
            else lambda: None,
            partition_keys=keys or None,
            **extent,
        )


def _insert_into_source(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    relation = command.logicalRelation()
    target = datasets.v1_relation(
        session, relation.relation(), scala.optional(relation.catalogTable())
    )
    fitting = fitting_of_insert(session, command)
    yield query_write(session, target, command.query(), _insert_mode(command), **fitting)


def _insert_mode(command: Jvm) -> SaveMode:
    return "overwrite" if command.overwrite() else "append"


def _insert_into_directory(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    storage = command.storage()
    options = {
        **scala.options_of(storage.properties()),
        "path": scala.path_text(storage.locationUri().get()),
    }
    is_hive = simple_name(command) == "InsertIntoHiveDirCommand"
    provider = (scala.optional(storage.outputFormat()) or "hive") if is_hive else command.provider()
    target = places.from_options(session, provider, options)
    yield query_write(
        session, target, command.query(), "overwrite", options=options, partition_keys=()
    )


def _insert_into_hive(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    """Describe a Hive insert, whose query lacks the partition columns that are given a value."""
    table, query = command.table(), command.query()
    keys = scala.texts(table.partitionColumnNames())
    fixed = {key for key in keys if command.partition().apply(key).isDefined()} if keys else set()
    trace = trace_query(session, query)
    columns = _renamed(query, command.outputColumnNames())
    values = {key: command.partition().apply(key).get() for key in fixed}
    constants = {
        key: "NULL" if text is None else text_literal(text) for key, text in values.items()
    }
    rows = QueryRows(JvmRowSource(session, lambda: query), [own.name for own in columns], constants)
    columns += [column for column in scala.schema_columns(table.schema()) if column.name in fixed]
    trace.flows += [CONSTANT] * len(fixed)
    fitting = fitting_of_insert(session, command)
    note_left_out(trace, fitting.pop("left_out", ()))
    write = traced_write(
        session,
        datasets.catalog_table(session, table),
        columns,
        trace,
        _insert_mode(command),
        rows,
        partition_keys=keys,
        **fitting,
        **overwrites.extent_by_partitions(
            overwrites.WRITTEN_PARTITIONS if keys else {},
            len(keys),
            len(fixed),
            partial(replaced_rows.by_partitions, [values]),
        ),
    )
    spec = partitions.no_values(command)
    for key, value in values.items():
        spec = spec.updated(key, value)
    yield partitions.with_partition_folders(session, write, table, [spec])


def _create_as_select(table_field: str) -> Describe:
    def describe(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
        table, query = getattr(command, table_field)(), command.query()
        mode = save_mode(command.mode())
        if mode == "append" and (old := session.existing_table(table.identifier())) is not None:
            yield append_to_existing(session, old, query)
            return
        write = query_write(
            session,
            datasets.new_catalog_table(session, table),
            query,
            mode,
            options=scala.options_of(table.storage().properties()),
            partition_keys=scala.texts(table.partitionColumnNames()),
            partition_overwrite_mode="static",
        )
        yield partitions.with_deleted_folders(session, write) if mode == "overwrite" else write

    return describe


def _removal(operation: Operation) -> Describe:
    def describe(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
        identifier = command.tableName()
        table = (
            None if session.catalog.isTempView(identifier) else session.existing_table(identifier)
        )
        if table is None:
            return
        if table.tableType().name() == "VIEW":
            yield from view_drop(session, session.table_name(identifier))
            return
        specs, target = partitions.named_partitions(command), datasets.catalog_table(session, table)
        change = removal(session, operation, target, in_part=bool(specs))
        change = change.with_selection(partial(_rows_of, specs))
        yield partitions.with_deleted_folders(session, change, specs)

    return describe


def _drop_database(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    if command.cascade():
        name = ("spark_catalog", command.databaseName())
        yield removal(session, "drop", ObservedDataset(table=name))


V1_COMMANDS: dict[str, Describe] = {
    "AlterTableDropPartitionCommand": _removal("truncate"),
    "CreateDataSourceTableAsSelectCommand": _create_as_select("table"),
    "CreateHiveTableAsSelectCommand": _create_as_select("tableDesc"),
    "DropDatabaseCommand": _drop_database,
    "DropTableCommand": _removal("drop"),
    "InsertIntoDataSourceCommand": _insert_into_source,
    "InsertIntoDataSourceDirCommand": _insert_into_directory,
    "InsertIntoHadoopFsRelationCommand": _insert_into_files,
    "InsertIntoHiveDirCommand": _insert_into_directory,
    "InsertIntoHiveTable": _insert_into_hive,
    "SaveAsV1TableCommand": _create_as_select("tableDesc"),
    "SaveIntoDataSourceCommand": _save_into_source,
    "TruncateTableCommand": _removal("truncate"),
}
