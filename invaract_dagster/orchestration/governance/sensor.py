"""The sensor that keeps `contract_lint` showing today's finding, and restores erased verdicts."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import dagster as dg

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.garbage_collection import without_full_collections
from invaract_dagster.lint import Level
from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.checks.results import output_check
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.governance import lint_check
from invaract_dagster.orchestration.governance.findings import LINT_CHECK, digest, level_label
from invaract_dagster.orchestration.governance.lint import LocationLint
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence, changes_since
from invaract_dagster.orchestration.governance.shown import (
    WRITE_CHECKS,
    ShownChecks,
    assets_to_show,
    is_red,
    show_standing_results,
)
from invaract_dagster.orchestration.governance.snapshot import LintInputs, read_lint_inputs
from invaract_dagster.orchestration.internals import HAS_PARTITIONED_CHECKS, definitions, storage
from invaract_dagster.text import counted, printable
from invaract_dagster.writes.stored import Stored, UnreadableRecordError

# Dagster ends a tick after 60 seconds, and its daemon stores the results one by one.
_MOST_SECONDS = 35
_MOST_RESULTS = 2_500
_MOST_SECONDS_FOR_WRITE_CHECKS = 10
_MOST_RUNS = 50
_SUCCESS = dg.DagsterEventType.RUN_SUCCESS
_CUT_SHORT = (dg.DagsterEventType.RUN_FAILURE, dg.DagsterEventType.RUN_CANCELED)


class _Cursor(Stored):
    """What lets a tick skip a lint that would find the same. Its size is fixed for any project."""

    fingerprint: str = ""
    checksum: int = 0
    """The `ShownResults.checksum` that the instance has while it shows today's findings."""
    resume_at: int = 0
    """How many assets the ticks so far got through, or 0 once they have been through them all."""
    evidence_position: int | None = None
    """How far the event log is accounted for; None while no guarantee uses evidence."""
    runs_position: int | None = None
    """The end of the last run whose assets' write checks have been seen to."""


@dg.sensor(default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=30)
def contract_lint_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Lints the contracts, and reports on each asset whose check does not show today's finding."""
    if context.repository_def is None:
        raise ConfigurationError(
            "contract_lint_sensor needs the asset graph. "
            "Pass definitions=defs to build_sensor_context."
        )
    return _tick(context, context.repository_def.asset_graph)


@without_full_collections()
def _tick(context: dg.SensorEvaluationContext, graph: dg.AssetGraph) -> dg.SensorResult:
    deadline = time.monotonic() + _MOST_SECONDS
    instance = context.instance
    cursor = _read_cursor(context.cursor)
    inputs = read_lint_inputs(definitions.specs_in_graph(graph))
    lost = lint_check.lost_contracts(instance, inputs, graph.materializable_asset_keys)
    evidence = InstanceEvidence(instance)
    shown = ShownResults(evidence.history, inputs, lost)
    fingerprint = digest([inputs.fingerprint, lost])
    is_up_to_date = not (cursor.resume_at or shown.has_gaps) and shown.checksum == cursor.checksum
    runs_position = cursor.runs_position
    ended = _EndedRuns(evidence.history, runs_position, watches_successes=bool(shown.failed))
    written = graph.materializable_asset_keys
    enforced = {each.key: each for each in inputs.bindings if each.enforced and each.key in written}
    # A run that succeeds may skip checks. That erases the lint, unless it has been put back.
    others = shown.erased | shown.failed if ended.any_succeeded else shown.erased
    in_doubt = ended.assets_in_doubt(enforced, others)
    is_unchanged = is_up_to_date and fingerprint == cursor.fingerprint and not in_doubt
    if is_unchanged and (quiet := _skip_unrelated_events(instance, inputs, cursor)):
        quiet = quiet.model_copy(update={"runs_position": ended.position})
        return dg.SensorResult(skip_reason="Nothing has changed.", cursor=_cursor_text(quiet))

    lint = LocationLint(inputs, evidence)
    lint.add_lost(lost)
    for finding, keys in lint.findings.items():
        if keys.isdisjoint(lint.bindings) and finding.level is not Level.OK:
            context.log.warning(printable(f"[{level_label(finding.level)}] {finding.message}"))
    assets = assets_to_show(lint.bindings, lint.stale_bindings, in_doubt)
    if show_standing_results(instance, assets, time.monotonic() + _MOST_SECONDS_FOR_WRITE_CHECKS):
        runs_position = ended.position
    reports_all = not cursor.fingerprint
    if not (cursor.resume_at and fingerprint == cursor.fingerprint):
        position = evidence.position if lint.uses_evidence else None
        cursor = _Cursor(fingerprint=fingerprint, evidence_position=position)

    remaining = [*lost, *sorted(lint.bindings, key=lint.has_no_problem)][cursor.resume_at :]
    to_report, checksum, done = [], cursor.checksum, 0
    for key in remaining:
        if binding := lint.bindings.get(key):
            result = lint_check.lint_result(binding, lint_check.findings_on(instance, lint, key))
        else:
            result = lint_check.lost_result(key)
        checksum += (own := shown.checksum_of(result))
        if reports_all or not shown.shows(key, own):
            to_report.append(evidence.history.as_latest_evaluation(result))
        done += 1
        if len(to_report) >= _MOST_RESULTS or time.monotonic() > deadline:
            break
    left = len(remaining) - done
    resume_at = cursor.resume_at + done if left else 0
    progress = {"checksum": checksum, "resume_at": resume_at, "runs_position": runs_position}
    rest = f" The next tick goes on with {counted(left, 'asset')}." if left else ""
    return dg.SensorResult(
        asset_events=[*to_report],
        # Dagster calls any tick without a run skipped, and would say that this one was empty.
        skip_reason=f"Linted, with a new result for {counted(len(to_report), 'asset')}.{rest}",
        cursor=_cursor_text(cursor.model_copy(update=progress)),
    )


def _skip_unrelated_events(
    instance: dg.DagsterInstance, inputs: LintInputs, cursor: _Cursor
) -> _Cursor | None:
    """Advance the cursor, or return None if there is new evidence that a guarantee would use."""
    if cursor.evidence_position is None:
        return cursor
    changed, position = changes_since(instance, cursor.evidence_position, set(inputs.asset_keys))
    return None if changed else cursor.model_copy(update={"evidence_position": position})


def _cursor_text(cursor: _Cursor) -> str:
    return json.dumps(cursor.to_json())


def _read_cursor(cursor: str | None) -> _Cursor:
    try:
        return _Cursor.from_json(cursor)
    except UnreadableRecordError:
        return _Cursor()


class ShownResults:
    """The latest execution of each check, as Dagster's UI reads it.

    The UI shows no result where the latest run that planned the check never evaluated it, nor
    where the asset has been materialized since.
    """

    def __init__(self, history: History, inputs: LintInputs, lost: Collection[dg.AssetKey]) -> None:
        self._references = {each.key: each.contract.reference for each in inputs.current.bindings}
        keys = [*self._references, *lost]
        history.preload(keys)
        shown = ShownChecks(history, keys, [LINT_CHECK])
        checks = {check.asset_key: check for check in shown.executions}
        results = {key: shown.result(check) for key, check in checks.items()}
        self._results = {key: result for key, result in results.items() if result}
        self._in_progress = {key for key, check in checks.items() if shown.is_in_progress(check)}
        self.erased = checks.keys() - self._results.keys() - self._in_progress
        """The assets whose lint result was erased, as their other results may have been with it."""
        self.failed = {key for key, result in self._results.items() if not result.passed}
        self.has_gaps = len(self._results) + len(self._in_progress) < len(keys)

    @property
    def checksum(self) -> int:
        """A sum that changes with any result that has a finding or another contract version."""
        return sum(map(self.checksum_of, self._results.values()))

    def checksum_of(self, result: dg.AssetCheckResult | dg.AssetCheckEvaluation) -> int:
        assert result.asset_key is not None
        return lint_check.result_checksum(result, self._references.get(result.asset_key))

    def shows(self, key: dg.AssetKey, checksum: int) -> bool:
        """Return whether the asset's check shows the result that has this checksum.

        A run in progress shows no result, which is acceptable only while there is no finding.
        """
        if key in self._in_progress:
            return checksum == 0
        return key in self._results and self.checksum_of(self._results[key]) == checksum


class _EndedRuns:
    """The runs that failed or were cancelled after a position in the event log, or else lately.

    Such a run could not report, so it may have left its assets' write checks wrong.
    """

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
