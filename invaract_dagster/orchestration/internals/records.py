"""Builds events, and reads them from an instance's storage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.storage.asset_check_execution_record import (
    COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES,
)

_PAGE_SIZE = 500
_T = TypeVar("_T")


def as_evaluation(
    result: dg.AssetCheckResult,
    materialization: dg.EventLogRecord | None,
    partition: str | None = None,
) -> dg.AssetCheckEvaluation:
    """Return a check result in the form that any step or sensor can log."""
    assert result.asset_key is not None
    assert result.check_name is not None
    where: dict[str, Any] = {"partition": partition} if partition else {}
    return dg.AssetCheckEvaluation(
        asset_key=result.asset_key,
        check_name=result.check_name,
        passed=result.passed,
        severity=result.severity,
        description=result.description,
        metadata=result.metadata,
        target_materialization_data=materialization
        and AssetCheckEvaluationTargetMaterializationData(
            storage_id=materialization.storage_id,
            run_id=materialization.run_id,
            timestamp=materialization.timestamp,
        ),
        **where,
    )


def evaluated_check(event: dg.DagsterEvent) -> dg.AssetCheckKey | None:
    data = event.event_specific_data
    return data.asset_check_key if isinstance(data, dg.AssetCheckEvaluation) else None


def with_metadata(
    materialization: dg.AssetMaterialization, metadata: Mapping[str, Any]
) -> dg.AssetMaterialization:
    return materialization.with_metadata(metadata)


def run_began_at(instance: dg.DagsterInstance, run_id: str) -> float | None:
    first = instance.get_records_for_run(run_id, limit=1).records
    return first[0].timestamp if first else None


def has_partition(
    instance: dg.DagsterInstance, partitions: dg.PartitionsDefinition[str], key: str
) -> bool:
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        return partitions.has_partition_key(key)


def notes_of_run(instance: dg.DagsterInstance, run_id: str, label: str) -> list[tuple[str, object]]:
    """Return the step and the value of each of the run's notes with this label, oldest first."""
    entries = instance.all_logs(run_id, of_type=dg.DagsterEventType.ENGINE_EVENT)
    found = ((it, it.get_dagster_event().engine_event_data.metadata.get(label)) for it in entries)
    return [(entry.step_key, note.value) for entry, note in found if note and entry.step_key]


def last_evaluation(
    instance: dg.DagsterInstance, check: dg.AssetCheckKey
) -> dg.AssetCheckEvaluation | None:
    """Return the check's last result, also if a later run has only planned the check."""
    latest = latest_executions(instance, [check]).get(check.asset_key)
    if latest is None or latest.evaluation:
        return latest.evaluation if latest else None
    summary = instance.event_log_storage.get_asset_check_summary_records([check]).get(check)
    record = summary and summary.last_completed_check_execution_record
    return record.evaluation if record else None


class CheckExecution(NamedTuple):
    """The execution of a check that the UI shows."""

    run_id: str
    evaluation: dg.AssetCheckEvaluation | None
    """The result, or None if its run has not evaluated the check, and may never."""


def latest_executions(
    instance: dg.DagsterInstance, checks: Sequence[dg.AssetCheckKey]
) -> dict[dg.AssetKey, CheckExecution]:
    """Return the latest execution of each check by its asset, so pass one check of each."""
    storage = instance.event_log_storage
    pages = map(storage.get_latest_asset_check_execution_by_key, _pages(checks))
    completed = COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES
    return {
        check.asset_key: CheckExecution(
            it.run_id, it.evaluation if it.status in completed else None
        )
        for page in pages
        for check, it in page.items()
    }


def latest_materializations(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, dg.EventLogRecord | None]:
    """Return an entry for each of these assets that has any event since it was last wiped."""
    entries = (it.asset_entry for page in _pages(keys) for it in instance.get_asset_records(page))
    return {entry.asset_key: entry.last_materialization_record for entry in entries}


def _pages(items: Sequence[_T]) -> Iterator[Sequence[_T]]:
    """Split the items into pages. None is empty, as some storages take no keys for all keys."""
    return (items[start : start + _PAGE_SIZE] for start in range(0, len(items), _PAGE_SIZE))


def newest_events(
    instance: dg.DagsterInstance, kind: dg.DagsterEventType, after: int | None, limit: int
) -> Sequence[dg.EventLogRecord]:
    """Return the newest events of all assets at once, which `fetch_materializations` cannot."""
    wanted = dg.EventRecordsFilter(kind, after_cursor=after)
    return instance.event_log_storage.get_event_records(wanted, limit=limit, ascending=False)
