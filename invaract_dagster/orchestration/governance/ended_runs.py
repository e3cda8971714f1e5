"""Finds the assets whose write checks a run has left wrong, because it could not report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Final

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.governance.shown import WRITE_CHECKS, ShownChecks

_MOST_RUNS = 50
_CUT_SHORT: Final = (dg.DagsterEventType.RUN_FAILURE, dg.DagsterEventType.RUN_CANCELED)


class EndedRuns:
    """The runs that failed or were cancelled after a position in the event log, or else lately."""

    def __init__(self, instance: dg.DagsterInstance, position: int | None) -> None:
        self._instance = instance
        endings = sorted(
            (
                record
                for kind in _CUT_SHORT
                for record in instance.fetch_run_status_changes(
                    dg.RunStatusChangeRecordsFilter(kind, after_storage_id=position),
                    limit=_MOST_RUNS,
                    ascending=position is not None,
                ).records
            ),
            key=lambda record: record.storage_id,
        )
        endings = endings[-_MOST_RUNS:] if position is None else endings[:_MOST_RUNS]
        self.position = endings[-1].storage_id if endings else position or 0
        self._run_ids = [each.run_id for each in endings]

    def assets_in_doubt(
        self,
        history: History,
        bindings: Mapping[dg.AssetKey, Binding],
        others: Collection[dg.AssetKey],
    ) -> dict[dg.AssetKey, set[str]]:
        """Return those of the runs' assets, and of `others`, that need a new look.

        Each comes with the partitions that the runs covered.
        """
        planned = self._planned(bindings)
        keys = sorted({*planned, *(key for key in others if key in bindings)})
        shown = ShownChecks(history, keys, WRITE_CHECKS)
        erased = {check.asset_key for check in shown.executions if shown.is_erased(check)}
        # Later runs of other partitions, or of the same data, may hide what these runs left.
        hidden = [key for key, its in planned.items() if its or history.damage(bindings[key])]
        return {key: planned.get(key, set()) for key in (*sorted(erased), *hidden)}

    def _planned(self, bindings: Mapping[dg.AssetKey, Binding]) -> dict[dg.AssetKey, set[str]]:
        instance, found = self._instance, defaultdict[dg.AssetKey, set[str]](set)
        for run in instance.get_runs(dg.RunsFilter(run_ids=self._run_ids)) if self._run_ids else ():
            for key in internals.planned_assets(instance, run.run_id) & bindings.keys():
                partitions_def = bindings[key].partitions_def
                found[key].update(internals.partitions_of_run(instance, run, partitions_def))
        return dict(found)
