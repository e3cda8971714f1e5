"""Tells, on a materialization, which of its logic changed since an earlier one."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import dagster as dg

from invaract_dagster.orchestration.binding.model import Binding, plain_value
from invaract_dagster.orchestration.event_log.attempts import STAND_INS_KEY
from invaract_dagster.orchestration.markdown import LINKED_LENGTH
from invaract_dagster.text import printable
from invaract_dagster.verify import Report
from invaract_dagster.writes.fingerprints import Fingerprints, compare, hash_of, merged
from invaract_dagster.writes.run_values import without_run_values
from invaract_dagster.writes.stored import Stored, UnreadableRecordError

FINGERPRINTS_KEY = "invaract/fingerprints"
LOGIC_KEY = "invaract/logic"
CHANGED_COLUMNS_KEY = "invaract/logic_changed_columns"
ROWS_CHANGED_KEY = "invaract/row_selection_changed"
# Enough to pass over runs that had nothing to write, or that were for other partitions.
_SEARCHED, _SEARCHED_AMONG_PARTITIONS = 5, 25


class _StoredLogic(Stored):
    fingerprints: Fingerprints
    partitions: str
    """A hash of the run's partition keys less their dates, since a job's logic may name its key."""
    padding: str = ""
    """Spaces that make the JSON so long that Dagster shows a link, and not lines of hashes."""

    def pad(self) -> _StoredLogic:
        missing = LINKED_LENGTH - len(json.dumps(self.to_json()))
        return self.model_copy(update={"padding": " " * missing})


class LogicTracker:
    """Compares one step's writes to an asset with the last ones. It asks the event log once."""

    def __init__(
        self, instance: dg.DagsterInstance, binding: Binding, partitions: Sequence[str | None]
    ) -> None:
        self._instance, self._binding = instance, binding
        self._keys = [key for key in partitions if key is not None]

    def metadata(self, reports: Sequence[Report]) -> dict[str, Any]:
        own = self._binding.landed_writes(reports)
        current = merged(report.write.fingerprints for report in own if report.write.lands_rows)
        if current is None:
            return {}
        stored = _StoredLogic(fingerprints=current, partitions=self._partitions).pad()
        summary, details = self._comparison(current)
        if current.not_covered:
            summary += f" Not covered: {'; '.join(current.not_covered)}."
        return {
            LOGIC_KEY: dg.MetadataValue.text(printable(summary)),
            **details,
            FINGERPRINTS_KEY: dg.MetadataValue.json(stored.to_json()),
        }

    def _comparison(self, current: Fingerprints) -> tuple[str, dict[str, Any]]:
        if not self._earlier_logic:
            return "No recent materialization has fingerprints to compare with.", {}
        alike = (pair for pair in self._earlier_logic if pair[1].partitions == self._partitions)
        partition, earlier = next(alike, self._earlier_logic[0])
        change = compare(earlier.fingerprints, current)
        if change.not_compared:
            return f"Not compared: {change.not_compared}.", {}
        since = "since the last materialization"
        if earlier.partitions != self._partitions and partition:
            since += f", which was of the partition '{partition}'"
        summary = f"Changed {since}: {change}." if change.is_change else f"Unchanged {since}."
        columns = dg.MetadataValue.json([*change.changed, *change.added, *change.removed])
        return summary, {CHANGED_COLUMNS_KEY: columns, ROWS_CHANGED_KEY: change.rows_changed}

    @cached_property
    def _partitions(self) -> str:
        if isinstance(self._binding.partitions_def, dg.TimeWindowPartitionsDefinition):
            return ""
        keys = sorted(set(map(without_run_values, self._keys)))
        return hash_of(keys)[:16] if keys else ""

    @cached_property
    def _earlier_logic(self) -> list[tuple[str | None, _StoredLogic]]:
        """The partition and the logic of the latest materializations, newest first."""
        is_static = isinstance(self._binding.partitions_def, dg.StaticPartitionsDefinition)
        by_key = is_static and all(without_run_values(key) == key for key in self._keys)
        wanted = dg.AssetRecordsFilter(
            self._binding.key, asset_partitions=self._keys if by_key and self._keys else None
        )
        limit = _SEARCHED_AMONG_PARTITIONS if self._partitions and not by_key else _SEARCHED
        records = self._instance.fetch_materializations(wanted, limit=limit).records
        return [(record.partition_key, logic) for record in records if (logic := _logic_in(record))]


def _logic_in(record: dg.EventLogRecord) -> _StoredLogic | None:
    metadata = record.asset_materialization.metadata if record.asset_materialization else {}
    if FINGERPRINTS_KEY not in metadata or STAND_INS_KEY in metadata:
        return None
    try:
        return _StoredLogic.from_json(plain_value(metadata[FINGERPRINTS_KEY]))
    except UnreadableRecordError:
        return None
