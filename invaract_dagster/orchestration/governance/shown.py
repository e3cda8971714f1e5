"""Makes Dagster show each check's standing result, whatever order runs start and end in.

Dagster shows the execution of a check that was stored last, and only if it is of the latest
materialization. A run's executions are stored at its launch and filled in later, so its results
can be hidden by older news, and a run that dies hides everything with nothing.

So whoever adds to an asset's history, or reports on it, then compares what is shown with the
verdict on the whole history, and reports that verdict outside any run if the two differ. The
sensor does so for runs that could not. A step reads the history again to do that, since another run
may have added to it while the step reported. Nothing is reported from a sandbox, whose runs say
nothing of the real data.
"""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import dagster as dg

from invaract_dagster.guard.environment import environment
from invaract_dagster.lint import LintFinding
from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.checks.evaluation import Evaluator
from invaract_dagster.orchestration.checks.results import check_name
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.governance.findings import LINT_CHECK
from invaract_dagster.orchestration.governance.lint_check import result_checksum
from invaract_dagster.orchestration.internals import HAS_PARTITIONED_CHECKS, Step, storage
from invaract_dagster.orchestration.markdown import check_description
from invaract_dagster.verify.findings import Aspect

WRITE_CHECKS = tuple(map(check_name, Aspect))
_MOST_ROUNDS = 4
_PARTITIONS_AT_ONCE = 50

Result = dg.AssetCheckResult | dg.AssetCheckEvaluation


class ShownChecks:
    """What Dagster's UI shows for some checks of some assets, or of one partition of them."""

    def __init__(
        self,
        history: History,
        keys: Iterable[dg.AssetKey],
        names: Sequence[str],
        partition: str | None = None,
    ) -> None:
        self._history = history
        checks = [dg.AssetCheckKey(key, name) for key in keys for name in names]
        self.executions = storage.executions_by_check(history.instance, checks, partition)
        planned = {each.run_id for each in self.executions.values() if not each.evaluation}
        self._running = storage.unfinished_runs(history.instance, planned)

    def result(self, check: dg.AssetCheckKey) -> dg.AssetCheckEvaluation | None:
        execution = self.executions.get(check)
        if not (execution and execution.evaluation):
            return None
        latest = self._history.latest_materialization(check.asset_key, execution.partition)
        return execution.evaluation if execution.is_of(latest) else None

    def is_in_progress(self, check: dg.AssetCheckKey) -> bool:
        execution = self.executions.get(check)
        return bool(execution and not execution.evaluation and execution.run_id in self._running)

    def is_erased(self, check: dg.AssetCheckKey) -> bool:
        """Return whether a run that never evaluated the check, or a materialization, hides it."""
        return check in self.executions and not (self.is_in_progress(check) or self.result(check))

    def may_report(self, result: Result) -> bool:
        """Return False for anything but an error while a run is yet to evaluate the check.

        If that run were killed, the result would stand for data that the run has since changed.
        """
        return is_red(result) or not self.is_in_progress(check_of(result))


class AssetToShow(NamedTuple):
    """An enforced asset whose write checks may not show their standing results."""

    binding: Binding
    partitions: Collection[str] = ()
    """The partitions whose own results are in doubt too."""
    load_failures: Sequence[LintFinding] = ()


def is_red(result: Result) -> bool:
    return not result.passed and result.severity is dg.AssetCheckSeverity.ERROR


def check_of(result: Result) -> dg.AssetCheckKey:
    assert result.asset_key is not None
    return dg.AssetCheckKey(result.asset_key, str(result.check_name))


def standing_results(history: History, asset: AssetToShow) -> list[dg.AssetCheckResult]:
    """Return the write checks' results. None passes while the contract or policy does not load."""
    results = Evaluator(history, asset.binding).results()
    if not asset.load_failures:
        return results
    warning: dict[str, Any] = {
        "passed": False,
        "severity": dg.AssetCheckSeverity.WARN,
        "description": check_description(f"Not verified. {asset.load_failures[0].message}"),
    }
    return [each._replace(**warning) if each.passed else each for each in results]


def show_after_step(step: Step, binding: Binding, partitions: Sequence[str]) -> None:
    """Correct an asset's write checks once a step has reported all that it is going to."""
    history = History(step.instance)
    contested = history.contested_partitions(binding.key, partitions, step.run_id)
    show_standing_results(step.instance, [AssetToShow(binding, contested)])


def show_standing_results(
    instance: dg.DagsterInstance, assets: Iterable[AssetToShow], deadline: float | None = None
) -> bool:
    """Correct these assets' write checks. Return False if the deadline left some as they were."""
    for asset in () if environment().has_stand_ins else assets:
        if deadline and time.monotonic() > deadline:
            return False
        # A report may cover a newer one from another process, so look again after each.
        for _ in range(_MOST_ROUNDS):
            history = History(instance)
            if not any([_correct_partitions(history, asset), _correct_whole(history, asset)]):
                break
    return True


def _correct_whole(history: History, asset: AssetToShow) -> bool:
    shown = ShownChecks(history, [asset.binding.key], WRITE_CHECKS)
    results = list(filter(shown.may_report, standing_results(history, asset)))
    if history.is_being_replaced(asset.binding) and not any(map(is_red, results)):
        return False
    if all(_says_the_same(shown.result(check_of(each)), each) for each in results):
        return False
    for result in results:
        history.instance.report_runless_asset_event(history.as_latest_evaluation(result))
    return True


def _says_the_same(shown: Result | None, standing: Result) -> bool:
    if shown is None or shown.passed or standing.passed:
        return shown is not None and shown.passed == standing.passed
    return (shown.severity, shown.description) == (standing.severity, standing.description)


def _correct_partitions(history: History, asset: AssetToShow) -> bool:
    """Correct each partition's result in the run that holds it.

    Dagster can store only one result of a partition outside runs, and fails on the second.
    """
    if not (asset.partitions and HAS_PARTITIONED_CHECKS):
        return False
    key, has_reported = asset.binding.key, False
    shown = {each: ShownChecks(history, [key], WRITE_CHECKS, each) for each in asset.partitions}
    for result in Evaluator(history, asset.binding).evaluations_by_partition(list(shown)):
        check, checks = result.asset_check_key, shown[str(result.partition)]
        current, execution = checks.result(check), checks.executions.get(check)
        is_right = current is not None and current.passed == result.passed
        if is_right or not execution or checks.is_in_progress(check):
            continue
        if not (result.passed and asset.load_failures):
            has_reported |= storage.report_in_run(history.instance, execution.run_id, result)
    return has_reported


def keep_failed_lint(instance: dg.DagsterInstance, key: dg.AssetKey) -> None:
    """Report the lint's last result again, if it failed and a launch or a write has hidden it."""
    check = dg.AssetCheckKey(key, LINT_CHECK)
    if (last := storage.last_evaluation(instance, check)) and not last.passed:
        show_lint(instance, last)


def show_lint(instance: dg.DagsterInstance, result: Result) -> None:
    """Report a result of the lint, unless it is shown, or is a pass that a run will repeat."""
    if environment().has_stand_ins:
        return
    check, history = check_of(result), History(instance)
    checks = ShownChecks(history, [check.asset_key], [LINT_CHECK])
    shown = checks.result(check)
    if shown and result_checksum(shown, None) == result_checksum(result, None):
        return
    if not (result.passed and checks.is_in_progress(check)):
        instance.report_runless_asset_event(history.as_latest_evaluation(result))


def assets_to_show(
    bindings: Mapping[dg.AssetKey, Binding],
    load_failures: Mapping[dg.AssetKey, Sequence[LintFinding]],
    partitions: Mapping[dg.AssetKey, Sequence[str]],
) -> list[AssetToShow]:
    """Return each asset that `partitions` names, with the contract that the lint has read.

    One with many partitions comes several times, so that a deadline can fall between.
    """
    return [
        AssetToShow(bindings[key], keys[at : at + _PARTITIONS_AT_ONCE], load_failures.get(key, ()))
        for key, keys in partitions.items()
        for at in range(0, len(keys) or 1, _PARTITIONS_AT_ONCE)
    ]
