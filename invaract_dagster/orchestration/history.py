"""Finding an asset's attempts in the event log."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.attempts import Attempt, Outcome, read_attempt
from invaract_dagster.orchestration.binding import Binding

# Most look-ups stop at the first record, and each record holds whole writes.
_FIRST_PAGE, _LARGEST_PAGE = 2, 500
_MOST_BAD_ATTEMPTS = 20


def attempts_in_run(instance: dg.DagsterInstance, key: dg.AssetKey, run_id: str) -> list[Attempt]:
    """The last word of this run on each partition."""
    latest: dict[str | None, Attempt] = {}
    for attempt in _attempts(instance, _during(instance, key, run_id), run_id):
        latest.setdefault(attempt.partition, attempt)
    return list(latest.values())


def materialization_in_run(
    instance: dg.DagsterInstance, key: dg.AssetKey, run_id: str
) -> dg.EventLogRecord | None:
    records = _newest_first(instance.fetch_materializations, _during(instance, key, run_id))
    return next((record for record in records if record.run_id == run_id), None)


def as_latest_evaluations(
    instance: dg.DagsterInstance, results: Sequence[dg.AssetCheckResult]
) -> Iterator[dg.AssetCheckEvaluation]:
    """Each result, tied to its asset's latest materialization so that Dagster holds it current."""
    for start in range(0, len(results), _LARGEST_PAGE):
        page = results[start : start + _LARGEST_PAGE]
        keys = list({each.asset_key for each in page if each.asset_key})
        latest = internals.latest_materializations(instance, keys)
        for result in page:
            target = latest.get(result.asset_key) if result.asset_key else None
            yield internals.as_evaluation(result, target)


def latest_attempts(
    instance: dg.DagsterInstance, binding: Binding, partition: str | None = None
) -> list[Attempt]:
    """The latest attempt and, if it had nothing to write, the one that left today's data."""
    partitions = [partition] if partition else None
    attempts = _attempts(instance, dg.AssetRecordsFilter(binding.key, asset_partitions=partitions))
    latest = list(islice(attempts, 1))
    if not latest or not latest[0].is_idle(binding):
        return latest
    with_data = (it for it in attempts if it.writes is None or it.unreadable or it.wrote(binding))
    return [*latest, *islice(with_data, 1)]


def attempts_newest_first(instance: dg.DagsterInstance, key: dg.AssetKey) -> Iterator[Attempt]:
    return _attempts(instance, dg.AssetRecordsFilter(key))


def unmended_attempts(instance: dg.DagsterInstance, binding: Binding) -> list[Attempt]:
    """For each partition, the last bad attempt, unless a good write has followed it."""
    bad: dict[str | None, Attempt] = {}
    for record in _newest_first(instance.fetch_observations, dg.AssetRecordsFilter(binding.key)):
        found = None if record.partition_key in bad else read_attempt(record)
        # A missing write is no longer a fault once the contract makes the output optional.
        if found and found.is_bad and not found.is_idle(binding):
            bad[record.partition_key] = found
    bad = {key: each for key, each in bad.items() if _still_exists(instance, binding, key)}
    if not bad:
        return []
    since = dg.AssetRecordsFilter(
        binding.key,
        asset_partitions=[key for key in bad if key is not None] or None,
        after_storage_id=min(each.record.storage_id for each in bad.values()),
    )
    for later in _attempts(instance, since):
        if later.partition in bad and _mends(later, bad[later.partition], binding):
            del bad[later.partition]
        if not bad:
            break
    return list(bad.values())


def bad_attempts_before(
    instance: dg.DagsterInstance, binding: Binding, attempt: Attempt
) -> list[Attempt]:
    """Return the last few bad attempts on the same partition, back to a write that landed."""
    wanted = dg.AssetRecordsFilter(
        binding.key,
        asset_partitions=[attempt.partition] if attempt.partition else None,
        before_storage_id=attempt.record.storage_id,
    )
    found = []
    for earlier in islice(_attempts(instance, wanted), _MOST_BAD_ATTEMPTS):
        if earlier.is_bad and not earlier.is_idle(binding):
            found.append(earlier)
        if earlier.writes is None or earlier.wrote(binding):
            break
    return found


def _mends(later: Attempt, bad: Attempt, binding: Binding) -> bool:
    """A run with nothing to write does not make up for a write that was refused or wrong."""
    if later.record.storage_id <= bad.record.storage_id:
        return False
    return later.wrote(binding) or (bad.outcome is Outcome.NO_WRITE and later.is_idle(binding))


def _still_exists(instance: dg.DagsterInstance, binding: Binding, partition: str | None) -> bool:
    if binding.partitions_def is None or partition is None:
        return binding.partitions_def is None and partition is None
    return internals.has_partition(instance, binding.partitions_def, partition)


def _during(instance: dg.DagsterInstance, key: dg.AssetKey, run_id: str) -> dg.AssetRecordsFilter:
    began = internals.run_began_at(instance, run_id)
    # The margin allows for the clock of a worker that is behind the launcher's.
    return dg.AssetRecordsFilter(key, after_timestamp=began and began - 600)


def _attempts(
    instance: dg.DagsterInstance, wanted: dg.AssetRecordsFilter, run_id: str | None = None
) -> Iterator[Attempt]:
    streams = (
        _newest_first(instance.fetch_materializations, wanted),
        _newest_first(instance.fetch_observations, wanted),
    )
    for record in heapq.merge(*streams, key=lambda record: -record.storage_id):
        if run_id in (None, record.run_id) and (attempt := read_attempt(record)):
            yield attempt


def _newest_first(
    fetch: Callable[..., dg.EventRecordsResult], wanted: dg.AssetRecordsFilter
) -> Iterator[dg.EventLogRecord]:
    cursor, size = None, _FIRST_PAGE
    while True:
        page = fetch(wanted, limit=size, cursor=cursor)
        yield from page.records
        if not page.has_more:
            return
        cursor, size = page.cursor, min(size * 10, _LARGEST_PAGE)
