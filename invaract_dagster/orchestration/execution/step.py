"""Runs a step under its guard, and records what became of each of its assets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from invaract_dagster.errors import is_interrupt
from invaract_dagster.guard.running import refresh_outcomes
from invaract_dagster.guard.sandboxed import active_sandbox
from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.checks.evaluation import Evaluator
from invaract_dagster.orchestration.checks.results import changes_lead, check_name
from invaract_dagster.orchestration.event_log import attempts
from invaract_dagster.orchestration.event_log.attempts import Outcome
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.event_log.logic_changes import LogicTracker
from invaract_dagster.orchestration.event_log.materializations import materialization_metadata
from invaract_dagster.orchestration.event_log.range_writes import RangeWriter
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.orchestration.execution.damage_tracker import DamageTracker
from invaract_dagster.orchestration.execution.observations import readable_observation
from invaract_dagster.orchestration.execution.pipes import RemoteJob, as_sentences, remote_job
from invaract_dagster.orchestration.execution.run_log import RunLog
from invaract_dagster.orchestration.execution.step_writes import StepWrites
from invaract_dagster.orchestration.governance.findings import LINT_CHECK
from invaract_dagster.orchestration.governance.lint_check import lint_in_run
from invaract_dagster.orchestration.governance.shown import is_red, show_after_step, show_lint
from invaract_dagster.orchestration.internals import Events, Step
from invaract_dagster.orchestration.markdown import reason_in
from invaract_dagster.text import printable, printable_lines
from invaract_dagster.verify import Report
from invaract_dagster.verify.findings import Aspect
from invaract_dagster.verify.refusal import ContractViolationError, changes_made

_HANDOVER_KEY = "invaract/writes_by_asset"
_UNVERIFIED_HANDOVER_KEY = "invaract/unverified_by_asset"
_MOST_WRITES_ON_EACH_PARTITION = 3
_CHANGES_IN_LEAD = 2


class ContractFailure(ContractViolationError, dg.Failure):
    """A violation, in the form that fails a step whatever its retry policy."""

    _is_fix_first = True

    def __init__(self, reports: Sequence[Report], earlier: Sequence[Report] = ()) -> None:
        super().__init__(reports, earlier)
        self.allow_retries = False

    def _lead(self) -> str:
        """Return what the step changed, since a run's page shows only the start of an error."""
        lead = changes_lead(changes_made(self.earlier), _CHANGES_IN_LEAD)
        return printable(lead) or "Nothing was written. "

    def __reduce__(self) -> tuple[object, ...]:
        return ContractViolationError, (self.reports, self.earlier)


# Dagster shows the name of an error's class, which should be the one that users import and catch.
ContractFailure.__name__ = ContractFailure.__qualname__ = ContractViolationError.__name__
ContractFailure.__module__ = "invaract_dagster"


class GuardedStep:
    """The `Supervisor` of a step that materializes at least one enforced asset."""

    def __init__(
        self, step: Step, assets: Sequence[AssetWrites], has_uncontracted_assets: bool
    ) -> None:
        self._step = step
        self._assets = {asset.binding.key: asset for asset in assets}
        self._evaluated: set[dg.AssetCheckKey | None] = set()
        self._unsent: list[dg.DagsterEvent] = []
        self._has_recorded_outcomes = False
        self.writes = StepWrites(assets, has_uncontracted_assets, step.identity)
        self._guard = self.writes.guard
        self._damage = {key: DamageTracker(step, asset) for key, asset in self._assets.items()}
        self._guard.on_verified += [tracker.before_write for tracker in self._damage.values()]
        self._guard.on_ended = self._after_write
        self._run_log = RunLog(step)
        self._remote_jobs: list[RemoteJob] = []
        self._recorded_jobs: set[RemoteJob] = set()
        self._unseen: list[str] = []
        self._range_writers = {key: RangeWriter(self._log_note) for key in self._assets}
        self._logic = {
            key: LogicTracker(step.instance, asset.binding, asset.partitions)
            for key, asset in self._assets.items()
        }

    def run(self, events: Events) -> Events:
        if self._step.is_in_graph:
            self._read_earlier_ops()
        for tracker in self._damage.values():
            tracker.open()
        try:
            with self._run_log.listening(), self._guard:
                self._guard.check_policy()
                for event in events:
                    self._evaluated.add(internals.evaluated_check(event))
                    yield from self._drain()
                    yield event
        except GeneratorExit:
            raise
        except BaseException as error:
            if not self._has_recorded_outcomes:
                self._record_outcomes(failed=True)
            yield from self._drain()
            if not is_interrupt(error):
                self._fail_if_refused(error)
                self._fail_if_misconfigured(error)
            raise

    def store_output(self, key: dg.AssetKey | None, events: Events) -> Events:
        self._fail_unless_verified()
        self.writes.key_being_stored = key
        yield from events
        self.writes.key_being_stored = None
        if key and key in self._assets:
            self._damage[key].after_materialization()

    def materialize(self, materialization: dg.AssetMaterialization) -> dg.AssetMaterialization:
        self._fail_unless_verified()
        if not (asset := self._assets.get(materialization.asset_key)):
            return materialization
        refresh_outcomes()
        self._fail_if_write_failed(asset)
        reports, given = asset.reports, materialization.metadata
        self.writes.guard.backups.note_published([each.outcome for each in asset.changes])
        asset.mark_as_recorded()
        asset.unverified_recorded = len(asset.unverified)
        if attempts.has_nothing_to_write(given):
            asset.idle_partitions.add(materialization.partition)
        elif asset.skipped_optional_output:
            given = {**given, attempts.NOTHING_TO_WRITE_KEY: dg.MetadataValue.bool(True)}
        is_range = len(asset.partitions) > 1
        logic = self._logic[asset.binding.key].metadata(reports)
        metadata = materialization_metadata(asset.binding, reports, given, logic, is_range)
        metadata |= self._writes_metadata(asset)
        if asset.changes and not reports:
            metadata |= attempts.changes_metadata(asset.changes)
        return internals.with_metadata(materialization, metadata)

    def succeed(self) -> None:
        self._record_incomplete_jobs(is_last_chance=True)
        self._guard.close()
        self._run_log.pass_on()
        self._fail_unless_verified()
        if errors := self._record_outcomes(failed=False):
            may_pass_later = any(each.failed_writes for each in self._assets.values())
            raise dg.Failure("\n".join(errors), allow_retries=may_pass_later)
        if self._step.is_in_graph:
            self._log_for_later_ops()

    def pipes_listener(self, extras: Mapping[str, Any]) -> RemoteJob | None:
        guard, uncontracted = self._guard, self.writes.allows_uncontracted_writes()
        on_statement = self.writes.record_remote
        job = remote_job(extras, on_statement, guard.settings, guard.contracts, uncontracted)
        if job:
            job.on_undone = guard.withdraw
            self._remote_jobs.append(job)
            # The job's messages may arrive long after its writes have begun.
            for key, tracker in self._damage.items():
                if not self._assets[key].is_materialized:
                    tracker.before("write of a Pipes job")
        return job

    def _after_write(self, _: Report) -> None:
        for tracker in self._damage.values():
            tracker.after_write()

    def _writes_metadata(self, asset: AssetWrites) -> dict[str, Any]:
        reports = asset.reports
        if len(asset.partitions) > 1 and len(reports) > _MOST_WRITES_ON_EACH_PARTITION:
            stored = self._range_writers[asset.binding.key].stored(reports)
        else:
            stored = attempts.stored_writes(reports)
        unverified = attempts.unverified_metadata(asset.unverified)
        return {attempts.WRITES_KEY: dg.MetadataValue.json(stored), **unverified}

    def _log_note(self, message: str, metadata: Mapping[str, Any]) -> None:
        self._unsent.append(self._step.log_note(message, metadata))

    def _fail_unless_verified(self) -> None:
        self._fail_if_refused()
        self._record_incomplete_jobs()
        if self._unseen:
            raise dg.Failure("\n".join(self._unseen))

    def _fail_if_write_failed(self, asset: AssetWrites) -> None:
        """Keep an asset that caught the engine's error from being materialized."""
        if asset.failed_writes and asset.binding.config.settings.mode != "warn":
            changes = "".join(f"\n  - {each}" for each in changes_made(self._changes(asset)))
            raise dg.Failure(
                printable_lines(
                    f"The step made these changes:{changes}\n"
                    f"Asset '{asset.binding.key.to_user_string()}' is not materialized, because "
                    "its write failed and the asset's code caught the error. Let the error fail "
                    "the step, or write the output again."
                )
            )

    def _changes(self, first: AssetWrites | None = None) -> list[Report]:
        """Return all that this step and the earlier ops of its graph were allowed to do."""
        inherited = (it for each in self._assets.values() for it in each.changes[: each.inherited])
        changes = [*inherited, *self._guard.let_through]
        return sorted(changes, key=lambda each: not (first and first.binding.owns(each)))

    def _record_incomplete_jobs(self, is_last_chance: bool = False) -> None:
        """Mark the assets unverified if a Pipes job's messages are incomplete.

        It is not called for a step that is already failing, so that Dagster can retry that step.
        """
        for job in self._remote_jobs:
            if job in self._recorded_jobs or not (job.is_closed or is_last_chance):
                continue
            self._recorded_jobs.add(job)
            if (
                (incompleteness := job.incompleteness)
                and not self._guard.refusals
                and self.writes.record_unseen(incompleteness)
            ):
                self._unseen.append(as_sentences(incompleteness))

    def _fail_if_misconfigured(self, raised: BaseException) -> None:
        """Fail with a Pipes job's own reason, where its client would tell only the exit status."""
        for job in self._remote_jobs:
            if job.fault and not self._guard.refusals:
                raise dg.Failure(as_sentences(job.fault), allow_retries=False) from raised

    def _fail_if_refused(self, raised: BaseException | None = None) -> None:
        """Fail the step with the first refusal, whatever the asset's code did with the error."""
        if not self._guard.refusals or isinstance(raised, ContractFailure):
            return
        first = self._guard.refusals[0]
        failure = ContractFailure(first.reports, self._changes())
        raise failure.with_traceback(first.__traceback__) from None

    def _record_outcomes(self, failed: bool) -> list[str]:
        """Record what no materialization holds. Return the errors that no checks step will see."""
        self._has_recorded_outcomes = True
        if self._guard.refusals:
            self._step.forbid_run_retry()
        errors: list[str] = []
        unrecorded = (each for each in self._remote_jobs if each not in self._recorded_jobs)
        is_blind = not self._guard.refusals and any(each.has_lost_messages for each in unrecorded)
        for key, asset in self._assets.items():
            is_concerned = self._is_concerned(asset, failed)
            observed = is_concerned and self._observe(asset, failed)
            self._damage[key].close(failed, may_have_unseen_writes=is_blind)
            if not is_concerned:
                continue
            step, check = self._step, dg.AssetCheckKey(key, check_name(Aspect.OUTPUT))
            if observed or (asset.is_materialized and (failed or step.skips(check))):
                errors += self._check(asset, failed)
            if (failed or errors or not step.is_checked_elsewhere(check)) and not active_sandbox():
                show_after_step(step, asset.binding, [each for each in asset.partitions if each])
        return errors

    def _is_concerned(self, asset: AssetWrites, failed: bool) -> bool:
        """Return False if another op of the graph has recorded the asset's attempt, or will."""
        if asset.recorded_by_earlier_op and len(asset.changes) == asset.inherited:
            return False
        return failed or asset.is_materialized or asset.binding.key in self._step.produced_keys

    def _observe(self, asset: AssetWrites, failed: bool) -> bool:
        """Log an observation for each partition that needs one, and return whether any did."""
        observed, crashed = False, failed and not self._guard.refusals
        is_stopped = self._guard.refusals and asset.binding.key in self._step.produced_keys
        for partition in asset.partitions:
            outcome = asset.outcome(partition, failed)
            if outcome is None and is_stopped and not asset.is_materialized:
                outcome = Outcome.NOT_WRITTEN
            # The writes of a step that crashed may be only some of those that the asset needs.
            if crashed and outcome is Outcome.NOT_MATERIALIZED and asset.has_landed_write:
                outcome = Outcome.UNFINISHED
            if outcome is None or (crashed and not outcome.is_bad):
                continue
            metadata = attempts.observation_metadata(outcome, asset.reports, self._changes(asset))
            metadata |= self._writes_metadata(asset)
            if outcome is Outcome.NOT_WRITTEN:
                metadata[attempts.REASON_KEY] = self._first_refusal()
            if asset.is_left_incomplete(failed):
                metadata[attempts.INCOMPLETE_KEY] = True
            if outcome is Outcome.UNVERIFIED_LATE and asset.is_idle(partition):
                metadata[attempts.NOTHING_TO_WRITE_KEY] = True
            observation = readable_observation(asset.binding, partition, asset.reports, metadata)
            self._unsent.append(self._step.log_observation(observation))
            observed = True
        return observed

    def _first_refusal(self) -> str:
        """Return a sentence that says which write of the step was refused, and for what."""
        report = self._guard.refusals[0].report
        violation = report.main_violations[0]
        is_start = report.write.operation == "start"
        refused = (
            f"Contract {report.contract.reference}" if is_start else f"The {report.write.summary}"
        )
        return f"{refused} was refused. {violation.type}: {violation.message}"

    def _check(self, asset: AssetWrites, failed: bool) -> list[str]:
        """Log the asset's check results, unless their own step will, and return their errors."""
        step, key = self._step, asset.binding.key
        check = dg.AssetCheckKey(key, check_name(Aspect.OUTPUT))
        if not failed and asset.is_materialized and step.is_checked_elsewhere(check):
            return []
        if check in self._evaluated and not asset.has_unrecorded_writes:
            return []
        history, partitions = History(step.instance), [each for each in asset.partitions if each]
        logged = list(Evaluator(history, asset.binding, step.run_id).evaluations(partitions))
        # Each check's last result is of the whole run.
        results = {each.check_name: each for each in logged}.values()
        self._unsent += map(step.log_check, logged)
        if dg.AssetCheckKey(key, LINT_CHECK) not in self._evaluated:
            # Left to its skipped step, the check would lose the sensor's last result.
            lint = lint_in_run(step.instance, step.run_id, step.repository, asset.binding)
            target = history.latest_materialization(key)
            self._unsent.append(step.log_check(internals.as_evaluation(lint, target)))
            if not active_sandbox():
                show_lint(step.instance, lint)
        reasons = (reason_in(each.description) for each in filter(is_red, results))
        return list(dict.fromkeys(f"{key.to_user_string()}: {reason}" for reason in reasons))

    def _drain(self) -> Events:
        self._run_log.pass_on()
        while self._unsent:
            yield self._unsent.pop(0)

    def _log_for_later_ops(self) -> None:
        """Put this op's writes in the run's log, since a graph's ops may run in other processes."""
        writes = {
            key.to_string(): attempts.stored_writes(asset.changes[asset.inherited :])
            for key, asset in self._assets.items()
        }
        note = {_HANDOVER_KEY: dg.MetadataValue.json(writes)}
        unverified = {key.to_string(): each.unverified for key, each in self._assets.items()}
        if any(unverified.values()):
            note[_UNVERIFIED_HANDOVER_KEY] = dg.MetadataValue.json(unverified)
        self._log_note("Recorded the writes of this op.", note)

    def _read_earlier_ops(self) -> None:
        step = self._step
        writes, unverified = map(step.handed_over, (_HANDOVER_KEY, _UNVERIFIED_HANDOVER_KEY))
        for key, asset in self._assets.items():
            stored = attempts.read_writes(writes[key.to_string()])
            asset.changes += map(asset.binding.verify_again, stored)
            asset.unverified += dict.fromkeys(unverified[key.to_string()])
            asset.inherited = len(asset.changes)
            if key not in step.produced_keys and History(step.instance).is_materialized_in_run(
                key, step.run_id
            ):
                asset.mark_as_recorded()
                asset.recorded_by_earlier_op = True
