"""Routes each command of classic Spark to the function that describes its writes.

To support a new command, write a `query_writes.Describe` function, and list it by class name in
the table at the end of `v1.py`, `v2.py`, `delta.py`, `definitions.py` or `procedures.py`. If it
changes no data, add it to `_HARMLESS` instead. Any other command is refused. Spark Connect needs
its own entry: see `connect/commands/dispatch.py`.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

from invaract_dagster.guard.dispatch import (
    note_absent_table_dropped,
    note_driver_reads,
    note_new_table,
)
from invaract_dagster.spark.classic.commands.definitions import DEFINITION_COMMANDS
from invaract_dagster.spark.classic.commands.delta import DELTA_COMMANDS
from invaract_dagster.spark.classic.commands.procedures import PROCEDURE_COMMANDS
from invaract_dagster.spark.classic.commands.v1 import V1_COMMANDS
from invaract_dagster.spark.classic.commands.v2 import V2_COMMANDS
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, has_method, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.queries import trace_query
from invaract_dagster.spark.classic.tables.datasets import v2_name
from invaract_dagster.spark.writes import unknown_command
from invaract_dagster.writes.model import ObservedWrite

_COMMANDS = V1_COMMANDS | V2_COMMANDS | DELTA_COMMANDS | DEFINITION_COMMANDS | PROCEDURE_COMMANDS

_HARMLESS = re.compile(
    r"""
      (Show|Describe|List|Analyze|Refresh|Comment)[A-Z]\w*
    | (Streaming)?Explain | (Cache|Uncache)Table | CacheTableAsSelect | ClearCache | Noop
    | (Add)(Archives|Files|Jars) | Reset | Set | SetPath | SetCatalog(AndNamespace)? | SetNamespace
    | (Create|Drop)Variable | (Declare|Open|Fetch|Close)Cursor
    | (Create|Alter|Drop|Set|Unset)(Temp|Metric|Iceberg)?View\w*
    | (Create|Drop)(SQL|UserDefined)?Function | (Create|Drop)Index
    | Create(Database|Namespace) | AlterDatabaseProperties
    | (Set|Unset)Namespace(Properties|Collation)
    | (AlterTable(Set|Unset)|UnsetTable)Properties | AlterTableChangeColumn(Comments)?
    | AddPartitions | AlterTableClusterBy
    | AlterColumnSyncIdentity | RecoverPartitions | RepairTable
    | (Optimize|Vacuum|DeltaReorg)Table | DeltaGenerate | AlterTableDropFeature
    | (AlterTable)?(Add|Drop)(Check)?Constraint
    | (Add|Drop|Replace)PartitionField | (Set|Drop)IdentifierFields
    | SetWriteDistributionAndOrdering | (CreateOrReplace|Drop)Tag | DropBranch
    | (Create|Drop|Use)Reference
    """,
    re.VERBOSE,
)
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


def changes_in(session: Session, plan: Jvm) -> Iterator[ObservedWrite]:
    """Yield every change to data that executing this plan would make."""
    # Databricks has variants of Delta's commands, such as MergeIntoCommandEdge.
    kind = simple_name(plan).removesuffix("Edge")
    _note_absent_table(session, kind, plan)
    if kind in _COMMANDS:
        yield from _COMMANDS[kind](session, plan)
    elif kind == "Union":
        for insert in scala.items(plan.children()):
            yield from changes_in(session, insert)
    elif kind == "WithCTE":
        # Spark inlines the CTEs that a command uses before it checks it; these are the unused.
        yield from changes_in(session, plan.plan())
    elif kind == "SetVariable":
        # A later query has the variable's value as a literal, as if the driver had fetched it.
        trace = trace_query(session, plan.sourceQuery())
        note_driver_reads(partial(trace.as_driver_reads, returns_values=True, as_rdd=False))
    elif not _is_harmless(kind, plan):
        yield unknown_command(session, kind)


def _is_harmless(kind: str, command: Jvm) -> bool:
    # A column may be altered in any way but its type.
    if kind == "AlterColumn":
        return not command.dataType().isDefined()
    if kind == "AlterColumns":
        return not any(spec.newDataType().isDefined() for spec in scala.items(command.specs()))
    return _HARMLESS.fullmatch(kind.rstrip("$").removesuffix("Command")) is not None


def _note_absent_table(session: Session, kind: str, command: Jvm) -> None:
    """Tell the guard if the command creates or drops a table that does not exist.

    The guard then knows that the table holds only what is later appended. A new table with a
    location of its own does not count, since files may be there already.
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
