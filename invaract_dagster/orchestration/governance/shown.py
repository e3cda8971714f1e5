"""What the instance shows now for each asset's `contract_lint` check."""

from __future__ import annotations

from collections.abc import Collection

import dagster as dg

from invaract_dagster.evidence.age import without_ages
from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.governance.findings import LINT_CHECK
from invaract_dagster.orchestration.governance.lint_check import clean_description
from invaract_dagster.orchestration.governance.survey import Survey, digest
from invaract_dagster.orchestration.history import History

_Result = dg.AssetCheckResult | dg.AssetCheckEvaluation


class ShownResults:
    """The latest execution of each check, as Dagster's UI reads it.

    The UI shows no result where the latest run that planned the check never evaluated it, nor
    where the asset has been materialized since.
    """

    def __init__(self, history: History, survey: Survey, lost: Collection[dg.AssetKey]) -> None:
        self._references = {it.key: it.terms.contract.reference for it in survey.shelf.bindings}
        keys = [*self._references, *lost]
        history.preload(keys)
        checks = [dg.AssetCheckKey(key, LINT_CHECK) for key in keys]
        executions = internals.latest_executions(history.instance, checks)
        self._results = {
            key: each.evaluation
            for key, each in executions.items()
            if each.evaluation and _is_of(history.preloaded_materialization(key), each)
        }
        planned = {key: each.run_id for key, each in executions.items() if not each.evaluation}
        running = _unfinished(history.instance, set(planned.values()))
        self._in_progress = {key for key, run_id in planned.items() if run_id in running}
        self.has_gaps = len(self._results) + len(self._in_progress) < len(keys)

    @property
    def checksum(self) -> int:
        """It changes with any result that has a finding, or is of another contract version."""
        return sum(map(self.weight_in_checksum, self._results.values()))

    def weight_in_checksum(self, result: _Result) -> int:
        reference = self._references.get(result.asset_key) if result.asset_key else None
        if reference and result.description == clean_description(reference):
            return 0
        table = result.metadata.get("findings")
        rows = table.records if isinstance(table, dg.TableMetadataValue) else ()
        texts = [
            result.description,
            *(cell for row in rows for _, cell in sorted(row.data.items())),
        ]
        ageless = [without_ages(str(each)) for each in texts]
        return int(digest([result.asset_key, result.passed, result.severity.value, ageless]), 16)

    def shows(self, result: dg.AssetCheckResult) -> bool:
        """Return whether the check shows this result. A run in progress may hide no finding."""
        if result.asset_key in self._in_progress:
            return self.weight_in_checksum(result) == 0
        shown = self._results.get(result.asset_key) if result.asset_key else None
        return shown is not None and self.weight_in_checksum(shown) == self.weight_in_checksum(
            result
        )


def _is_of(latest: dg.EventLogRecord | None, execution: internals.CheckExecution) -> bool:
    if latest is None or (execution.run_id and execution.run_id == latest.run_id):
        return True
    target = execution.evaluation.target_materialization_data if execution.evaluation else None
    return target is not None and target.storage_id == latest.storage_id


def _unfinished(instance: dg.DagsterInstance, run_ids: Collection[str]) -> set[str]:
    runs = instance.get_runs(dg.RunsFilter(run_ids=list(run_ids))) if run_ids else ()
    return {run.run_id for run in runs if not run.is_finished}
