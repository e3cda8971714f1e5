"""Chooses how the table that a statement removes is backed up, and makes that backup."""

from collections.abc import Callable
from functools import partial

from invaract_dagster.guard.backups import Backup, NoBackupError
from invaract_dagster.guard.changes import Rename
from invaract_dagster.spark.backups.catalog import OwnCatalog
from invaract_dagster.spark.backups.dropped import DroppedTable, RenamedTable, rename_statement
from invaract_dagster.spark.backups.emptied import CopiedRows, MovedFiles, UnlistedPartitions
from invaract_dagster.spark.backups.versions import DeltaVersion, IcebergSnapshot
from invaract_dagster.spark.places import FORMATS_WITH_NO_FOLDER, Name, quoted
from invaract_dagster.spark.table_schema import TABLE_FORMATS
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite


def back_up(
    catalog: OwnCatalog, write: ObservedWrite, run_again: Callable[[str], None]
) -> Backup | None:
    """Back up what a statement removes, or return None if it loses no rows.

    `run_again` submits the statement once more, and runs the SQL that it is given in its place.
    """
    try:
        backup, statement = _backup_and_statement(catalog, write)
    except NoBackupError:
        raise
    except Exception as error:
        # The error's text may quote the values of partitions.
        raise NoBackupError(f"Spark failed to keep them ({type(error).__name__})") from error
    if backup and statement:
        backup.repeat = partial(run_again, statement)
    return backup


def _backup_and_statement(
    catalog: OwnCatalog, write: ObservedWrite
) -> tuple[Backup | None, str | None]:
    """Return the backup, and SQL that does what the job's statement does, if there is such."""
    table = write.target
    if isinstance(write, Rename) and write.source.table and table.table:
        names = write.source.table, table.table
        renamed = RenamedTable(catalog, *names)
        if write.source.paths == table.paths and table.format != "iceberg":
            renamed.unprotected_folders = table.paths
        return renamed, rename_statement(*names)
    if (name := _name_in_sql(table)) is None or table.branch:
        return None, None
    if name[0] == "spark_catalog" and table.format in FORMATS_WITH_NO_FOLDER:
        return None, None  # The catalog only points at rows that another system keeps.
    if write.operation == "drop":
        if not (table.table and catalog.exists(name)):
            return None, None
        dropped = DroppedTable(catalog, table)
        has_log = table.format == "delta" and dropped.is_external
        dropped.set_aside(DeltaVersion(catalog, ("delta", dropped.folder)) if has_log else None)
        return dropped, dropped.drop_statement
    if table.format in TABLE_FORMATS:
        kind = DeltaVersion if table.format == "delta" else IcebergSnapshot
        return kind(catalog, name), f"DELETE FROM {quoted(name)}"
    partitions = catalog.clauses().partitions
    return _emptied(catalog, name), None if partitions else f"TRUNCATE TABLE {quoted(name)}"


def _emptied(catalog: OwnCatalog, name: Name) -> Backup | None:
    partitions, details = catalog.clauses().partitions, catalog.details(name)
    is_in_files = name[0] == "spark_catalog" and details.get("Provider") != "hudi"
    if is_in_files and details.get("Type") == "EXTERNAL":
        if not partitions:
            return None  # Spark does not truncate an external table.
        backup: UnlistedPartitions | MovedFiles | CopiedRows
        backup = UnlistedPartitions(catalog, name, partitions)
    else:
        kind = MovedFiles if is_in_files and catalog.folders else CopiedRows
        backup = kind(catalog, name, partitions)
    backup.set_aside()
    return backup


def _name_in_sql(table: ObservedDataset) -> Name | None:
    if table.table:
        return table.table
    return ("delta", table.paths[0]) if table.format == "delta" and table.paths else None
