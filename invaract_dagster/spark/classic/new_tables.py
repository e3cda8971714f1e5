"""Tells the guard which tables start empty, so that it knows all that an append leaves in one."""

from collections.abc import Callable

from invaract_dagster.guard.watcher import note_absent_table_dropped, note_new_table
from invaract_dagster.spark.classic.datasets import v2_name
from invaract_dagster.spark.classic.jvm import Jvm, has_method, simple_name
from invaract_dagster.spark.classic.session import Session

_Note = Callable[[tuple[str, ...]], None]

_V1_TABLE_FIELDS = {
    "CreateDataSourceTableAsSelectCommand": "table",
    "CreateDataSourceTableCommand": "table",
    "CreateDeltaTableCommand": "table",
    "CreateHiveTableAsSelectCommand": "tableDesc",
    "CreateTableCommand": "table",
    "SaveAsV1TableCommand": "tableDesc",
}
_V2_KINDS = ("CreateTable", "CreateTableAsSelect", "ReplaceTable", "ReplaceTableAsSelect")


def note_absent_table(session: Session, kind: str, command: Jvm) -> None:
    """Tell the guard if the command creates or drops a table that is not there.

    A new table with a location of its own does not count, since files may be there already.
    """
    if kind in _V1_TABLE_FIELDS:
        table = getattr(command, _V1_TABLE_FIELDS[kind])()
        if table.tableType().name() == "MANAGED":
            _note_if_absent(session, table.identifier())
    elif kind == "CreateTableLikeCommand" and not command.fileFormat().locationUri().isDefined():
        _note_if_absent(session, command.targetTable())
    elif (kind == "CreateTableLike" and not command.location().isDefined()) or (
        kind in _V2_KINDS and not command.tableSpec().location().isDefined()
    ):
        _note_if_absent_in_v2(command.name(), note_new_table)
    elif kind == "DropTable":
        _note_if_absent_in_v2(command.child(), note_absent_table_dropped)
    elif kind == "DropTableCommand" and not command.isView():
        _note_if_absent(session, command.tableName(), note_absent_table_dropped)


def _note_if_absent(session: Session, identifier: Jvm, note: _Note = note_new_table) -> None:
    if not session.catalog.tableExists(identifier):
        note(session.table_name(identifier))


def _note_if_absent_in_v2(resolved: Jvm, note: _Note) -> None:
    if simple_name(resolved) == "ResolvedIdentifier":
        catalog, identifier = resolved.catalog(), resolved.identifier()
        if has_method(catalog, "tableExists") and not catalog.tableExists(identifier):
            note(v2_name(catalog, identifier))
