"""Making an `ObservedWrite`, on classic Spark and over Spark Connect alike."""

from collections.abc import Sequence
from posixpath import basename
from typing import Any

from invaract_dagster.contract.locations import is_partition_folder
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.session_facts import AnySession
from invaract_dagster.verify.observed import (
    Column,
    ObservedDataset,
    ObservedWrite,
    Obstacle,
    Operation,
    SaveMode,
)
from invaract_dagster.verify.shape import RowChange

SINKS_WITH_NO_LOCATION = frozenset({"console", "foreach", "memory", "noop"})
_OVERWRITE_FACTS = ("partition_overwrite_mode", "is_selective_overwrite", "target_exists")


def traced_write(
    session: AnySession,
    target: ObservedDataset,
    columns: Sequence[Column],
    trace: Trace,
    mode: SaveMode | None,
    **facts: Any,
) -> ObservedWrite:
    if mode != "overwrite":
        facts = {key: value for key, value in facts.items() if key not in _OVERWRITE_FACTS}
    elif not target.table and any(is_partition_folder(basename(it)) for it in target.paths):
        facts["is_selective_overwrite"] = True
    return ObservedWrite(
        engine=session.facts.engine,
        case_sensitive=session.facts.case_sensitive,
        target=target.model_copy(update={"columns": tuple(columns)}),
        save_mode=mode,
        **trace.as_write_fields(columns),
        **facts,
    )


def removal(
    session: AnySession, operation: Operation, target: ObservedDataset, *, in_part: bool = False
) -> ObservedWrite:
    """`in_part`: only some partitions go."""
    return ObservedWrite(
        engine=session.facts.engine,
        operation=operation,
        target=target,
        row_change=RowChange(has_condition=True) if in_part else None,
    )


def unverifiable(session: AnySession, reason: str, remediation: str) -> ObservedWrite:
    obstacle = Obstacle(reason=reason, remediation=remediation)
    return ObservedWrite(engine=session.facts.engine, operation="unknown", unverifiable=obstacle)


def unknown_command(session: AnySession, kind: str) -> ObservedWrite:
    return unverifiable(
        session,
        f"{kind} may change data, and its effect cannot be read from the plan",
        "Make the change with a DataFrame writer, INSERT or MERGE, or outside the guard.",
    )


def placeless(session: AnySession) -> ObservedWrite:
    return unverifiable(
        session,
        "the write goes to a sink that names no path or table",
        "Write to a location that the contract declares, or move this write out of the guard.",
    )
