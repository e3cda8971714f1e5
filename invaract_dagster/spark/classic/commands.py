"""Sorting Spark's commands into writes, harmless ones, and all the rest, which are refused."""

import re
from collections.abc import Iterator
from functools import partial

from invaract_dagster.guard import note_driver_reads
from invaract_dagster.spark.classic.definitions import DEFINITION_COMMANDS
from invaract_dagster.spark.classic.delta_commands import DELTA_COMMANDS
from invaract_dagster.spark.classic.jvm import Jvm, items, simple_name, texts
from invaract_dagster.spark.classic.new_tables import note_absent_table
from invaract_dagster.spark.classic.procedures import BRANCH_COMMANDS
from invaract_dagster.spark.classic.queries import trace_query
from invaract_dagster.spark.classic.renames import RENAME_COMMANDS
from invaract_dagster.spark.classic.session import Session
from invaract_dagster.spark.classic.v1_commands import V1_COMMANDS
from invaract_dagster.spark.classic.v2_commands import V2_COMMANDS
from invaract_dagster.spark.writes import removal, unknown_command
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite

_WRITES = {
    **V1_COMMANDS,
    **DEFINITION_COMMANDS,
    **V2_COMMANDS,
    **DELTA_COMMANDS,
    **RENAME_COMMANDS,
    **BRANCH_COMMANDS,
}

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
    """,
    re.VERBOSE,
)


def changes_in(session: Session, plan: Jvm) -> Iterator[ObservedWrite]:
    """Every change to data that executing this plan would make."""
    # Databricks has variants of Delta's commands, such as MergeIntoCommandEdge.
    kind = simple_name(plan).removesuffix("Edge")
    note_absent_table(session, kind, plan)
    if kind in _WRITES:
        yield from _WRITES[kind](session, plan)
    elif kind == "Union":
        for insert in items(plan.children()):
            yield from changes_in(session, insert)
    elif kind == "WithCTE":
        # Spark inlines the CTEs that a command uses before it checks it; these are the unused.
        yield from changes_in(session, plan.plan())
    elif kind == "SetVariable":
        # A later query has the variable's value as a literal, as if the driver had fetched it.
        trace = trace_query(session, plan.sourceQuery())
        note_driver_reads(partial(trace.as_driver_reads, returns_values=True, as_rdd=False))
    elif kind == "DropNamespace" and plan.cascade():
        resolved = plan.namespace()
        name = (resolved.catalog().name(), *texts(resolved.namespace()))
        yield removal(session, "drop", ObservedDataset(table=name))
    elif kind == "DropDatabaseCommand" and plan.cascade():
        name = ("spark_catalog", plan.databaseName())
        yield removal(session, "drop", ObservedDataset(table=name))
    elif not _is_harmless(kind, plan):
        yield unknown_command(session, kind)


def _is_harmless(kind: str, command: Jvm) -> bool:
    if kind in ("DropNamespace", "DropDatabaseCommand"):
        return not command.cascade()
    if kind in ("AlterColumn", "AlterColumns"):
        return not _changes_a_type(kind, command)
    return _HARMLESS.fullmatch(kind.rstrip("$").removesuffix("Command")) is not None


def _changes_a_type(kind: str, command: Jvm) -> bool:
    if kind == "AlterColumn":
        return bool(command.dataType().isDefined())
    return any(spec.newDataType().isDefined() for spec in items(command.specs()))
