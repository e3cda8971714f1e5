"""Reads each asset's latest recorded writes from a Dagster instance, with no code location."""

from collections.abc import Collection, Iterable, Iterator

import dagster as dg

from invaract_dagster.evidence import Evidence, Skipped
from invaract_dagster.evidence.retention import current
from invaract_dagster.evidence.runs import RunRecords
from invaract_dagster.orchestration.event_log.attempts import Attempt, Outcome
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.internals import storage
from invaract_dagster.verify import RecordedWrite

_MOST_EVENTS_SEARCHED = 200
_CUT_SHORT = (Outcome.BLOCKED, Outcome.FAILED, Outcome.UNFINISHED)


class InstanceEvidence:
    """Each asset's evidence, read once. `position` is where the event log ended beforehand."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self.history = History(instance)
        self._known: dict[dg.AssetKey, Evidence] = {}
        _, self.position = changes_since(instance, None, (), limit=1)

    def of(self, key: dg.AssetKey) -> Evidence:
        if key not in self._known:
            self._known[key] = _evidence_of(self.history, key)
        return self._known[key]

    def of_all(self, keys: Iterable[dg.AssetKey]) -> Evidence:
        distinct = dict.fromkeys(keys)
        self.history.preload(key for key in distinct if key not in self._known)
        found = list(map(self.of, distinct))
        return Evidence(
            current(record for each in found for record in each.records),
            tuple(skipped for each in found for skipped in each.skipped),
        )

    def refresh(self) -> bool:
        """Drop the cached evidence of assets with new events, and return whether there were any."""
        changed, self.position = changes_since(self.history.instance, self.position, self._known)
        self.history = History(self.history.instance)
        for key in changed:
            del self._known[key]
        return bool(changed)


def instance_evidence(instance: dg.DagsterInstance) -> Evidence:
    return InstanceEvidence(instance).of_all(instance.get_asset_keys())


def changes_since(
    instance: dg.DagsterInstance,
    position: int | None,
    keys: Collection[dg.AssetKey],
    limit: int = _MOST_EVENTS_SEARCHED,
) -> tuple[set[dg.AssetKey], int]:
    """Return the assets that may have new evidence, and the new position, in two queries."""
    events: list[dg.EventLogRecord] = []
    for kind in (dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.ASSET_OBSERVATION):
        events += storage.newest_events(instance, kind, position, limit)
    latest = max((each.storage_id for each in events), default=position or 0)
    if len(events) >= limit:
        return set(keys), latest
    return {each.asset_key for each in events if each.asset_key and each.asset_key in keys}, latest


def job_name(key: dg.AssetKey) -> str:
    return f"asset {key.to_user_string()}"


def _evidence_of(history: History, key: dg.AssetKey) -> Evidence:
    name = job_name(key)
    records: list[RecordedWrite] = []
    skipped = []
    for attempt, finished in _latest_runs(history, key):
        if attempt.unreadable:
            skipped.append(Skipped(f"the record of {name}", attempt.unreadable))
        run = RunRecords(attempt.record.run_id, name)
        for record in _writes_of(attempt):
            run.add(record)
        records += run.records(finished=finished)
    return Evidence(current(records), tuple(skipped))


def _latest_runs(history: History, key: dg.AssetKey) -> Iterator[tuple[Attempt, bool]]:
    """Yield the last attempt that landed a write and the latest since, and if each ended."""
    since: Attempt | None = None
    for searched, attempt in enumerate(history.all_attempts(key)):
        if attempt.writes is not None and not (_writes_of(attempt) or attempt.unreadable):
            continue
        # On an empty day the step may write only a sibling, which says nothing new of this asset.
        if attempt.nothing_to_write and attempt.writes is not None and not attempt.is_bad:
            continue
        if attempt.outcome is not None:
            since = since or attempt
            continue
        if _is_unconfirmed(attempt):
            since = since or attempt
            # The asset of a stream that never ends has no write that landed, however far back.
            if searched < _MOST_EVENTS_SEARCHED:
                continue
            break
        # An observation after its own run's materialization tells the same writes, and more.
        if since and since.record.run_id == attempt.record.run_id:
            yield since, since.outcome not in _CUT_SHORT
            return
        yield attempt, True
        break
    if since:
        yield since, since.outcome is None


def _is_unconfirmed(attempt: Attempt) -> bool:
    writes = [each for each in _writes_of(attempt) if each.write.lands_rows]
    return bool(writes) and all(each.is_unconfirmed for each in writes)


def _writes_of(attempt: Attempt) -> list[RecordedWrite]:
    return [each for each in attempt.writes or () if each.write.operation != "start"]
