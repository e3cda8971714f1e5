"""Finds an asset's attempts in the event log."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import dagster as dg

from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.event_log.attempts import (
    Attempt,
    Outcome,
    RangeReader,
    read_attempt,
)
from invaract_dagster.orchestration.event_log.damage import Damage, DamageList
from invaract_dagster.orchestration.internals import storage

# Most look-ups stop at the first record, and each record holds whole writes.
_FIRST_PAGE, _LARGEST_PAGE = 2, 500
_MOST_BAD_ATTEMPTS = 20
_FEWEST_OBSERVATIONS_SEARCHED = 200


class History:
    """Looks attempts up in an instance. It keeps what it reads: a new one sees later events.

    It passes over attempts on stand-ins, which neither prove nor spoil anything of real data.
    """

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self.instance = instance
        self._ranges = RangeReader(instance)
        self._damage_list = DamageList(instance)
        self._preloaded: set[dg.AssetKey] = set()
        self._materializations: dict[dg.AssetKey, dg.EventLogRecord | None] = {}
        self._observed: tuple[dict[dg.AssetKey | None, int], int] | None = None
        self._newest: dict[dg.AssetKey, Attempt | None] = {}
        self._first_pages: dict[object, dg.EventRecordsResult] = {}

    def preload(self, keys: Iterable[dg.AssetKey]) -> None:
        """Fetch the latest materialization of many assets at once.

        For most assets that is all that is ever asked, which spares two queries for each.
        """
        if new := [key for key in keys if key not in self._preloaded]:
            self._materializations |= storage.latest_materializations(self.instance, new)
            self._preloaded.update(new)
            self._observed = None

    def latest_materialization(
        self, key: dg.AssetKey, partition: str | None = None
    ) -> dg.EventLogRecord | None:
        if key in self._preloaded and not partition:
            return self._materializations.get(key)
        return self.latest_materializations(key, [partition] if partition else ()).get(None)

    def as_latest_evaluation(
        self, result: dg.AssetCheckResult | dg.AssetCheckEvaluation
    ) -> dg.AssetCheckEvaluation:
        """Return the result, tied to its asset's latest materialization."""
        assert result.asset_key is not None
        return storage.as_evaluation(result, self.latest_materialization(result.asset_key))

    def damage(self, binding: Binding) -> list[Damage]:
        """Return the writes that may have left the asset incomplete, and are not yet mended.

        A write that is still running is among them only if it removes old rows.
        """
        found = []
        for each in self._damage.get(binding.key, ()):
            partitions = each.partitions if each.step_has_ended or each.lost else ()
            if existing := tuple(key for key in partitions if self._still_exists(binding, key)):
                found.append(each.model_copy(update={"partitions": existing}))
        return found

    @property
    def is_damage_unknown(self) -> bool:
        """Whether `damage` found none only because the instance failed to give the list."""
        return not self._damage and self._damage_list.could_not_be_read

    def is_being_replaced(self, binding: Binding) -> bool:
        return any(not each.step_has_ended for each in self.damage(binding))

    @cached_property
    def _damage(self) -> dict[dg.AssetKey, list[Damage]]:
        listed = self._damage_list.by_asset()
        entries = (each for of_asset in listed.values() for each in of_asset.values())
        open_runs = {each.run_id for each in entries if not each.step_has_ended}
        running = storage.unfinished_runs(self.instance, open_runs)
        return {
            key: [
                entry if entry.run_id in running else entry.as_ended()
                for entry in listed[key].values()
                if entry.timestamp > wiped_at
            ]
            for key, wiped_at in storage.wipe_times(self.instance, list(listed)).items()
        }

    def contested_partitions(
        self, key: dg.AssetKey, partitions: Sequence[str], run_id: str
    ) -> list[str]:
        """Return those of a run's partitions that another run has attempted since its launch."""
        if not partitions:
            return []
        began = storage.run_began_at(self.instance, run_id)
        wanted = dg.AssetRecordsFilter(key, asset_partitions=partitions, after_timestamp=began)
        fetches = (self.instance.fetch_materializations, self.instance.fetch_observations)
        records = (each for fetch in fetches for each in self._records(fetch, wanted))
        return sorted({str(each.partition_key) for each in records if each.run_id != run_id})

    def all_attempts(self, key: dg.AssetKey) -> Iterator[Attempt]:
        """Yield the asset's attempts, newest first."""
        if not self._knows_newest(key):
            yield from self._attempts(dg.AssetRecordsFilter(key))
        elif newest := self._newest[key]:
            yield newest
            earlier = dg.AssetRecordsFilter(key, before_storage_id=newest.record.storage_id)
            yield from self._attempts(earlier)

    def attempts_in_run(self, key: dg.AssetKey, run_id: str) -> list[Attempt]:
        """Return this run's last attempt on each partition.

        Attempts on stand-ins count only where the instance is thrown away, as a test's is.
        """
        latest: dict[str | None, Attempt] = {}
        for attempt in self._attempts(self._run_filter(key, run_id), run_id):
            latest.setdefault(attempt.partition, attempt)
        return list(latest.values())

    def is_materialized_in_run(self, key: dg.AssetKey, run_id: str) -> bool:
        records = self._records(self.instance.fetch_materializations, self._run_filter(key, run_id))
        return any(record.run_id == run_id for record in records)

    def latest_materializations(
        self, key: dg.AssetKey, partitions: Sequence[str]
    ) -> dict[str | None, dg.EventLogRecord]:
        """Return the latest of each of these partitions and, under None, the latest of them all."""
        found: dict[str | None, dg.EventLogRecord] = {}
        wanted = dg.AssetRecordsFilter(key, asset_partitions=partitions or None)
        for record in self._records(self.instance.fetch_materializations, wanted):
            found.setdefault(None, record)
            found.setdefault(record.partition_key, record)
            if len(found) > len(partitions):
                break
        return found

    def latest_attempts(self, binding: Binding, partition: str | None = None) -> list[Attempt]:
        """Return the latest attempt and, if it left the data alone, the one that wrote it."""
        attempts = (
            self._attempts(dg.AssetRecordsFilter(binding.key, asset_partitions=[partition]))
            if partition
            else self.all_attempts(binding.key)
        )
        latest = list(islice(attempts, 1))
        if not latest or not (
            latest[0].is_idle(binding) or latest[0].outcome is Outcome.NOT_WRITTEN
        ):
            return latest
        with_data = (
            old for old in attempts if old.writes is None or old.unreadable or old.wrote(binding)
        )
        return [*latest, *islice(with_data, 1)]

    def uncleared_attempts(self, binding: Binding) -> list[Attempt]:
        """Return the last bad attempt of each partition, unless a good write has followed it."""
        if self._is_known_to_be_sound(binding):
            return []
        bad: dict[str | None, Attempt] = {}
        not_written: dict[str | None, Attempt] = {}
        everything = dg.AssetRecordsFilter(binding.key)
        for record in self._records(self.instance.fetch_observations, everything):
            found = None if record.partition_key in bad else self._read_attempt(record)
            # A missing write is no longer a fault once the contract makes the output optional.
            if found and found.is_bad and not found.is_idle(binding):
                bad[record.partition_key] = found
            elif found and found.outcome is Outcome.NOT_WRITTEN:
                not_written.setdefault(record.partition_key, found)
        # That a sibling's refusal kept the asset from being written hides no fault of its own.
        standing = self._drop_cleared(binding, not_written) | self._drop_cleared(binding, bad)
        return list(standing.values())

    def _drop_cleared(
        self, binding: Binding, bad: dict[str | None, Attempt]
    ) -> dict[str | None, Attempt]:
        """Return those of these attempts, by partition, that no later one has cleared."""
        bad = {key: each for key, each in bad.items() if self._still_exists(binding, key)}
        if not bad:
            return {}
        since = dg.AssetRecordsFilter(
            binding.key,
            asset_partitions=[key for key in bad if key is not None] or None,
            after_storage_id=min(each.record.storage_id for each in bad.values()),
        )
        for later in self._attempts(since):
            if later.partition in bad and _clears(later, bad[later.partition], binding):
                del bad[later.partition]
            if not bad:
                break
        return bad

    def earlier_failures(self, binding: Binding, attempt: Attempt) -> list[Attempt]:
        """Return the last few bad attempts on the same partition, back to a write that landed."""
        wanted = dg.AssetRecordsFilter(
            binding.key,
            asset_partitions=[attempt.partition] if attempt.partition else None,
            before_storage_id=attempt.record.storage_id,
        )
        found = []
        for earlier in islice(self._attempts(wanted), _MOST_BAD_ATTEMPTS):
            if earlier.is_bad and not earlier.is_idle(binding):
                found.append(earlier)
            if earlier.writes is None or earlier.wrote(binding):
                break
        return found

    def _knows_newest(self, key: dg.AssetKey) -> bool:
        """Return whether the asset was preloaded, and has had no observation since that record."""
        if key in self._preloaded and key not in self._newest:
            observed, searched_after = self._newest_observations()
            record = self._materializations.get(key)
            if record and record.storage_id > observed.get(key, searched_after):
                if newest := self._read_attempt(record):
                    self._newest[key] = newest
            elif not (
                record or key in observed or (searched_after and key in self._materializations)
            ):
                self._newest[key] = None
        return key in self._newest

    def _newest_observations(self) -> tuple[dict[dg.AssetKey | None, int], int]:
        """Return the id of each asset's last observation after some id, and that id."""
        if self._observed is None:
            limit = max(len(self._preloaded), _FEWEST_OBSERVATIONS_SEARCHED)
            kind = dg.DagsterEventType.ASSET_OBSERVATION
            found = storage.newest_events(self.instance, kind, None, limit)
            searched_after = found[-1].storage_id if len(found) == limit else 0
            last_ids = {record.asset_key: record.storage_id for record in reversed(found)}
            self._observed = last_ids, searched_after
        return self._observed

    def _is_known_to_be_sound(self, binding: Binding) -> bool:
        """Return whether what was preloaded already rules out an unmended attempt."""
        if not self._knows_newest(binding.key):
            return False
        observed, searched_after = self._newest_observations()
        newest = self._newest[binding.key]
        if newest is None or not (searched_after or binding.key in observed):
            return True
        return not (binding.partitions_def or newest.partition) and newest.wrote(binding)

    def _still_exists(self, binding: Binding, partition: str | None) -> bool:
        if binding.partitions_def is None or partition is None:
            return binding.partitions_def is None and partition is None
        return storage.has_partition(self.instance, binding.partitions_def, partition)

    def _run_filter(self, key: dg.AssetKey, run_id: str) -> dg.AssetRecordsFilter:
        began = storage.run_began_at(self.instance, run_id)
        # The margin allows for the clock of a worker that is behind the launcher's.
        return dg.AssetRecordsFilter(key, after_timestamp=began and began - 600)

    def _attempts(
        self, wanted: dg.AssetRecordsFilter, run_id: str | None = None
    ) -> Iterator[Attempt]:
        streams = (
            self._records(self.instance.fetch_materializations, wanted),
            self._records(self.instance.fetch_observations, wanted),
        )
        is_test = run_id is not None and self.instance.is_ephemeral
        for record in heapq.merge(*streams, key=lambda record: -record.storage_id):
            if run_id in (None, record.run_id) and (attempt := self._read_attempt(record, is_test)):
                yield attempt

    def _records(
        self, fetch: Callable[..., dg.EventRecordsResult], wanted: dg.AssetRecordsFilter
    ) -> Iterator[dg.EventLogRecord]:
        """Yield the records, newest first. Many look-ups share a first page, so that is kept."""
        query, size = (fetch, repr(wanted)), _FIRST_PAGE
        if query not in self._first_pages:
            self._first_pages[query] = fetch(wanted, limit=size)
        page = self._first_pages[query]
        yield from page.records
        while page.has_more:
            size = min(size * 10, _LARGEST_PAGE)
            page = fetch(wanted, limit=size, cursor=page.cursor)
            yield from page.records

    def _read_attempt(
        self, record: dg.EventLogRecord, allows_stand_ins: bool = False
    ) -> Attempt | None:
        attempt = read_attempt(record, self._ranges)
        return None if attempt and attempt.on_stand_ins and not allows_stand_ins else attempt


def _clears(later: Attempt, bad: Attempt, binding: Binding) -> bool:
    """Return whether a later attempt clears a bad one.

    A run with nothing to write does not make up for a write that was refused or wrong.
    """
    if later.record.storage_id <= bad.record.storage_id:
        return False
    has_no_write = bad.outcome in (Outcome.NO_WRITE, Outcome.NOT_WRITTEN)
    return later.wrote(binding) or (has_no_write and later.is_idle(binding))
