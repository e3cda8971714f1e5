"""Finds the assets whose write checks a run has left wrong, because it could not report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import dagster as dg

from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.checks.results import output_check
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.governance.shown import WRITE_CHECKS, ShownChecks, is_red
from invaract_dagster.orchestration.internals import HAS_PARTITIONED_CHECKS, storage

_MOST_RUNS = 50
_SUCCESS = dg.DagsterEventType.RUN_SUCCESS
_CUT_SHORT = (dg.DagsterEventType.RUN_FAILURE, dg.DagsterEventType.RUN_CANCELED)


class EndedRuns:
    """The runs that failed or were cancelled after a position in the event log, or else lately."""

    def __init__(self, history: History, position: int | None, watches_successes: bool) -> None:
        self._history, self._instance, self._start = history, history.instance, position
        # The position moves past this one, so it is read before the others.
        success = self._endings(_SUCCESS, 1, ascending=False) if watches_successes else ()
        self.any_succeeded = bool(success)
        endings = [*success]
        for kind in _CUT_SHORT:
            endings += self._endings(kind, _MOST_RUNS, ascending=position is not None)
        endings.sort(key=lambda record: record.storage_id)
        endings = endings[-_MOST_RUNS:] if position is None else endings[:_MOST_RUNS]
        self.position = endings[-1].storage_id if endings else position or 0
        self._run_ids = [each.run_id for each in endings if each not in success]

    def assets_in_doubt(
        self, bindings: Mapping[dg.AssetKey, Binding], others: Collection[dg.AssetKey]
    ) -> dict[dg.AssetKey, list[str]]:
        """Return those of the runs' assets, and of `others`, whose write checks are wrong.

        Each comes with its partitions whose own results are wrong.
        """
        planned = self._read_plans(bindings)
        keys = planned.keys() | (bindings.keys() & others)
        found: dict[dg.AssetKey, list[str]] = {
            key: [] for key in self._find_wrong([bindings[key] for key in sorted(keys)], None)
        }
        by_partition = defaultdict(list)
        for key, partitions in planned.items():
            for partition in self._attempted_partitions(bindings[key], partitions):
                by_partition[partition].append(bindings[key])
        for partition, of_partition in by_partition.items():
            for key in self._find_wrong(of_partition, partition):
                found.setdefault(key, []).append(partition)
        return found

    def _endings(self, kind: Any, limit: int, ascending: bool) -> Sequence[dg.EventLogRecord]:
        wanted = dg.RunStatusChangeRecordsFilter(kind, after_storage_id=self._start)
        return self._instance.fetch_run_status_changes(wanted, limit, ascending=ascending).records

    def _read_plans(self, bindings: Mapping[dg.AssetKey, Binding]) -> dict[dg.AssetKey, set[str]]:
        instance, found = self._instance, defaultdict[dg.AssetKey, set[str]](set)
        for run in instance.get_runs(dg.RunsFilter(run_ids=self._run_ids)) if self._run_ids else ():
            for key in storage.planned_assets(instance, run.run_id) & bindings.keys():
                partitions_def = bindings[key].partitions_def
                found[key].update(storage.partitions_of_run(instance, run, partitions_def))
        return dict(found)

    def _attempted_partitions(self, binding: Binding, partitions: Collection[str]) -> list[str]:
        """Leave out the partitions with no verdict to put back, as in a cancelled backfill."""
        if not (partitions and HAS_PARTITIONED_CHECKS):
            return []
        history = self._history
        attempted = {
            *history.latest_materializations(binding.key, list(partitions)),
            *(each.partition for each in history.uncleared_attempts(binding)),
            *(key for each in history.damage(binding) for key in each.partitions),
        }
        return sorted(each for each in partitions if each in attempted)

    def _find_wrong(self, bindings: Sequence[Binding], partition: str | None) -> list[dg.AssetKey]:
        """Return the assets with a result that is erased, or that does not tell of damage."""
        shown = ShownChecks(self._history, [each.key for each in bindings], WRITE_CHECKS, partition)
        erased = {check.asset_key for check in shown.executions if shown.is_erased(check)}
        return [
            each.key
            for each in bindings
            if each.key in erased or self._hides_damage(shown, each, partition)
        ]

    def _hides_damage(self, shown: ShownChecks, binding: Binding, partition: str | None) -> bool:
        damage = (each for each in self._history.damage(binding) if each.step_has_ended)
        if not any(partition is None or partition in each.partitions for each in damage):
            return False
        result = shown.result(output_check(binding.key))
        return not (result and is_red(result))
