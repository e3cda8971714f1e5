"""`ALTER TABLE ... RENAME TO`, through either of Spark's data source APIs."""

from collections.abc import Callable, Iterator

from invaract_dagster.spark.classic import datasets
from invaract_dagster.spark.classic.jvm import Jvm, has_method, optional, schema_columns, texts
from invaract_dagster.spark.classic.session import Session
from invaract_dagster.spark.definitions import view_rename
from invaract_dagster.spark.renaming import Name, completed_name, table_rename
from invaract_dagster.writes.model import ObservedWrite


def _v1_rename(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    old, new = command.oldName(), command.newName()
    table = None if session.catalog.isTempView(old) else session.existing_table(old)
    if table is None:
        return
    new_name = tuple(filter(None, (optional(new.database()), new.table())))
    if table.tableType().name() == "VIEW":
        yield from view_rename(session, completed_name(new_name, session.table_name(old)))
        return
    columns = schema_columns(table.schema())
    yield table_rename(
        session,
        datasets.catalog_table(session, table).model_copy(update={"columns": columns}),
        new_name,
        texts(table.partitionColumnNames()),
        _default_path_if_managed(session, table),
    )


def _v2_rename(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    resolved = command.child()
    if not has_method(resolved, "table") or not (source := datasets.v2_existing(session, resolved)):
        return
    table, registered = resolved.table(), None
    if source.table and source.table[0] == "spark_catalog" and source.format != "iceberg":
        registered = session.existing_table(session.identifier(source.table))
    yield table_rename(
        session,
        source.model_copy(update={"columns": schema_columns(table.schema())}),
        texts(command.newName()),
        datasets.v2_partition_keys(list(table.partitioning())),
        _default_path_if_managed(session, registered),
    )


def _default_path_if_managed(session: Session, table: Jvm | None) -> Callable[[Name], str] | None:
    if table is None or table.tableType().name() != "MANAGED":
        return None
    return lambda name: datasets.default_path(session, session.identifier(name))


RENAME_COMMANDS = {"AlterTableRenameCommand": _v1_rename, "RenameTable": _v2_rename}
