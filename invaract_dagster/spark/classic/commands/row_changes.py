"""Describes MERGE, UPDATE and DELETE from their clauses, whichever table format planned them."""

from collections.abc import Callable, Sequence
from functools import partial

from invaract_dagster.plan.clauses import RowOperation
from invaract_dagster.plan.expressions import boolean
from invaract_dagster.plan.replaced_rows import by_condition
from invaract_dagster.plan.row_changes import row_change_of, trace_clauses
from invaract_dagster.spark.classic.commands.changed_row_source import ChangedRowSource
from invaract_dagster.spark.classic.commands.clauses import JvmClauses
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.operators import JvmLowering
from invaract_dagster.spark.classic.plans.queries import trace_leaves
from invaract_dagster.spark.row_checks.rows import QueryRows
from invaract_dagster.spark.writes import traced_write
from invaract_dagster.writes.model import Column, ObservedDataset, ObservedWrite, RowChange


def row_change_write(
    session: Session,
    operation: RowOperation,
    target: ObservedDataset,
    columns: Sequence[Column],
    *,
    partition_keys: tuple[str, ...],
    command: Jvm,
    read_clauses: Callable[[Jvm], JvmClauses],
    plans: list[Jvm],
) -> ObservedWrite:
    """Describe the statement. If its clauses cannot be read, list what `plans` read, and why."""
    change, selection = RowChange(only_inserts=False), None
    names = [column.name for column in columns]
    try:
        clauses = read_clauses(command).lower(JvmLowering(session))
        selection = partial(by_condition, clauses.condition or boolean(True))
        change = row_change_of(operation, clauses)
        trace, flows = trace_clauses(clauses, names)
        change = row_change_of(operation, clauses, flows)
    except Exception as error:
        trace = trace_leaves(session, plans, error)
    return traced_write(
        session,
        target,
        columns,
        trace,
        None,
        QueryRows(ChangedRowSource(session, command, read_clauses, names)),
        selection,
        operation=operation,
        row_change=change,
        partition_keys=partition_keys,
    )
