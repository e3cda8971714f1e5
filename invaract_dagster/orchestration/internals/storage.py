"""Builds events, and reads them from an instance's storage."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import dagster as dg
from dagster._core import event_api
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.storage.asset_check_execution_record import (
    COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES,
)

_PAGE_SIZE = 500
_T = TypeVar("_T")
_PLANNED = {
    dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED,
    dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED,
}


def as_evaluation(
    result: dg.AssetCheckResult | dg.AssetCheckEvaluation,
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


def run_began_at(instance: dg.DagsterInstance, run_id: str) -> float | None:
    first = instance.get_records_for_run(run_id, limit=1).records
    return first[0].timestamp if first else None


def unfinished_runs(instance: dg.DagsterInstance, run_ids: Collection[str]) -> set[str]:
    runs = instance.get_runs(dg.RunsFilter(run_ids=list(run_ids))) if run_ids else ()
    return {run.run_id for run in runs if not run.is_finished}


def planned_assets(instance: dg.DagsterInstance, run_id: str) -> set[dg.AssetKey]:
    """Return the assets that a run was launched to materialize or to check."""
    events = (each.get_dagster_event() for each in instance.all_logs(run_id, of_type=_PLANNED))
    return {each.asset_key or each.asset_check_planned_data.asset_key for each in events}


def partitions_of_run(
    instance: dg.DagsterInstance,
    run: dg.DagsterRun,
    partitions: dg.PartitionsDefinition[str] | None,
) -> Sequence[str]:
    """Return the partitions that a run covers, or none if they no longer exist."""
    only = run.tags.get("dagster/partition")
    first, last = (
        run.tags.get(f"dagster/asset_partition_range_{end}", only) for end in ("start", "end")
    )
    if not (partitions and first and last):
        return ()
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        if not all(map(partitions.has_partition_key, {first, last})):
            return ()
        return partitions.get_partition_keys_in_range(dg.PartitionKeyRange(first, last))


def report_in_run(
    instance: dg.DagsterInstance, run_id: str, evaluation: dg.AssetCheckEvaluation
) -> bool:
    """Log a result in a run, in place of the run's own. Return False if the run is gone."""
    if not (run := instance.get_run_by_id(run_id)):
        return False
    event = dg.DagsterEvent(
        dg.DagsterEventType.ASSET_CHECK_EVALUATION.value,
        run.job_name,
        event_specific_data=evaluation,
        message=f"Check '{evaluation.check_name}' now shows the partition's standing result.",
    )
    instance.report_dagster_event(event, run_id)
    return True


def has_partition(
    instance: dg.DagsterInstance, partitions: dg.PartitionsDefinition[str], key: str
) -> bool:
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        return partitions.has_partition_key(key)


def notes_of_run(instance: dg.DagsterInstance, run_id: str, label: str) -> list[tuple[str, object]]:
    """Return the step and the value of each of the run's notes with this label, oldest first."""
    entries = instance.all_logs(run_id, of_type=dg.DagsterEventType.ENGINE_EVENT)
    notes = (each.get_dagster_event().engine_event_data.metadata.get(label) for each in entries)
    found = zip((each.step_key for each in entries), notes, strict=True)
    return [(step_key, note.value) for step_key, note in found if note and step_key]


def last_evaluation(
    instance: dg.DagsterInstance, check: dg.AssetCheckKey
) -> dg.AssetCheckEvaluation | None:
    """Return the check's last result, also if a later run has only planned the check."""
    latest = executions_by_check(instance, [check]).get(check)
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
    partition: str | None
    timestamp: float
    """When it was first stored, which for a run's check is at the run's launch."""

    def is_of(self, latest: dg.EventLogRecord | None) -> bool:
        """Return whether the UI takes the result to be about this materialization."""
        if latest is None or (self.run_id and self.run_id == latest.run_id):
            return True
        target = self.evaluation.target_materialization_data if self.evaluation else None
        if target is None:
            return latest.timestamp < self.timestamp
        return target.storage_id == latest.storage_id


def executions_by_check(
    instance: dg.DagsterInstance, checks: Sequence[dg.AssetCheckKey], partition: str | None = None
) -> dict[dg.AssetCheckKey, CheckExecution]:
    """Return the latest execution of each check, of this partition or else of any."""
    fetch = instance.event_log_storage.get_latest_asset_check_execution_by_key
    only = [event_api.PartitionKeyFilter(key=partition)] if partition else []
    completed = COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES
    return {
        check: CheckExecution(
            record.run_id,
            record.evaluation if record.status in completed else None,
            getattr(record, "partition", None),
            record.create_timestamp,
        )
        for page in _pages(checks)
        for check, record in fetch(page, *only).items()
    }


def latest_materializations(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, dg.EventLogRecord | None]:
    """Return an entry for each of these assets that has any event since it was last wiped."""
    entries = _asset_entries(instance, keys)
    return {entry.asset_key: entry.last_materialization_record for entry in entries}


def wipe_times(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]
) -> dict[dg.AssetKey, float]:
    """Return when each asset was last wiped, or 0. One with no event since then is left out."""
    entries = _asset_entries(instance, keys)
    return {
        entry.asset_key: (entry.asset_details and entry.asset_details.last_wipe_timestamp) or 0
        for entry in entries
    }


def _asset_entries(instance: dg.DagsterInstance, keys: Sequence[dg.AssetKey]) -> Iterator[Any]:
    return (each.asset_entry for page in _pages(keys) for each in instance.get_asset_records(page))


def _pages(items: Sequence[_T]) -> Iterator[Sequence[_T]]:
    """Split the items into pages. None is empty, as some storages take no keys for all keys."""
    return (items[start : start + _PAGE_SIZE] for start in range(0, len(items), _PAGE_SIZE))


def newest_events(
    instance: dg.DagsterInstance, kind: dg.DagsterEventType, after: int | None, limit: int
) -> Sequence[dg.EventLogRecord]:
    """Return the newest events of all assets at once, which `fetch_materializations` cannot."""
    wanted = dg.EventRecordsFilter(kind, after_cursor=after)
    return instance.event_log_storage.get_event_records(wanted, limit=limit, ascending=False)
