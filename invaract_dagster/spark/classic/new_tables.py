"""Tells the guard which tables start empty, so that it knows all that an append leaves in one."""

from invaract_dagster.guard.watcher import note_new_table
from invaract_dagster.spark.classic.datasets import v2_name
from invaract_dagster.spark.classic.jvm import Jvm, simple_name
from invaract_dagster.spark.classic.session import Session

_V1_TABLE_FIELDS = {
    "CreateDataSourceTableAsSelectCommand": "table",
    "CreateDataSourceTableCommand": "table",
    "CreateDeltaTableCommand": "table",
    "CreateHiveTableAsSelectCommand": "tableDesc",
    "CreateTableCommand": "table",
    "SaveAsV1TableCommand": "tableDesc",
}
_V2_KINDS = ("CreateTable", "CreateTableAsSelect", "ReplaceTable", "ReplaceTableAsSelect")


def note_table_created_by(session: Session, kind: str, command: Jvm) -> None:
    """A table with a location of its own does not count, since files may be there already."""
    if kind in _V1_TABLE_FIELDS:
        table = getattr(command, _V1_TABLE_FIELDS[kind])()
        if table.tableType().name() == "MANAGED":
            _note_if_absent(session, table.identifier())
    elif kind == "CreateTableLikeCommand" and not command.fileFormat().locationUri().isDefined():
        _note_if_absent(session, command.targetTable())
    elif kind in _V2_KINDS and not command.tableSpec().location().isDefined():
        resolved = command.name()
        if simple_name(resolved) == "ResolvedIdentifier":
            catalog, identifier = resolved.catalog(), resolved.identifier()
            if not catalog.tableExists(identifier):
                note_new_table(v2_name(catalog, identifier))


def _note_if_absent(session: Session, identifier: Jvm) -> None:
    if not session.catalog.tableExists(identifier):
        note_new_table(session.table_name(identifier))
