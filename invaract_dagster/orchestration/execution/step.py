"""Runs a step under its guard, and records what became of each of its assets."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any

import dagster as dg

from invaract_dagster.errors import is_interrupt
from invaract_dagster.guard.watcher import refresh_outcomes
from invaract_dagster.orchestration.checks.evaluation import Evaluator
from invaract_dagster.orchestration.checks.results import output_check
from invaract_dagster.orchestration.event_log import attempts
from invaract_dagster.orchestration.event_log.attempts import Outcome, RangeWriter
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.event_log.logic_changes import LogicTracker
from invaract_dagster.orchestration.event_log.materializations import materialization_metadata
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.orchestration.execution.damage_tracker import DamageTracker
from invaract_dagster.orchestration.execution.frames import StepFrames
from invaract_dagster.orchestration.execution.guarding import GuardingSupervisor
from invaract_dagster.orchestration.execution.pipes import RemoteJob, as_sentences, remote_job
from invaract_dagster.orchestration.execution.step_writes import StepWrites
from invaract_dagster.orchestration.governance.findings import LINT_CHECK
from invaract_dagster.orchestration.governance.lint_check import lint_in_run
from invaract_dagster.orchestration.governance.shown import is_red, show_after_step, show_lint
from invaract_dagster.orchestration.internals import Events, Step
from invaract_dagster.orchestration.markdown import reason_in
from invaract_dagster.text import printable_lines
from invaract_dagster.verify import Report
from invaract_dagster.verify.refusal import changes_made

_HANDOVER_KEY = "invaract/writes_by_asset"
_UNVERIFIED_HANDOVER_KEY = "invaract/unverified_by_asset"
_MOST_WRITES_ON_EACH_PARTITION = 3


class GuardedStep(GuardingSupervisor):
    """The `Supervisor` of a step that materializes at least one enforced asset."""

    def __init__(
        self, step: Step, assets: Sequence[AssetWrites], has_uncontracted_assets: bool
    ) -> None:
        self._assets = {asset.binding.key: asset for asset in assets}
        self._evaluated: set[dg.AssetCheckKey] = set()
        self._has_recorded_outcomes = False
        self.writes = StepWrites(assets, has_uncontracted_assets, step.identity)
        self._guard = self.writes.guard
        super().__init__(step, [self._guard])
        self._frames = StepFrames(step, assets, self._guard)
        self._damage = {key: DamageTracker(step, asset) for key, asset in self._assets.items()}
        self._guard.on_verified += [tracker.before_write for tracker in self._damage.values()]
        self._guard.on_ended = self._after_write
        self._frames.on_storing = lambda key, report: self._damage[key].before_write(report)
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
            events = self._frames.note_inputs(events)
            yield from super().run(map(self._note_evaluated_check, events))
        except (Exception, SystemExit) as error:
            if not is_interrupt(error):
                self._fail_if_misconfigured(error)
            raise

    def store_output(self, key: dg.AssetKey | None, events: Events) -> Events:
        self._fail_unless_verified()
        self.writes.key_being_stored = key
        yield from self._frames.store_output(key, events)
        self.writes.key_being_stored = None
        if key and key in self._assets:
            self._damage[key].after_materialization()

    def materialize(self, materialization: dg.AssetMaterialization) -> dg.AssetMaterialization:
        self._fail_unless_verified()
        if not (asset := self._assets.get(materialization.asset_key)):
            return materialization
        self._frames.before_materialization(asset.binding.key)
        refresh_outcomes()
        self._fail_if_write_failed(asset)
        reports, given = asset.reports, materialization.metadata
        self._guard.backups.note_published([each.outcome for each in asset.changes])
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
        return materialization.with_metadata(metadata)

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
                    tracker.before_change("write of a Pipes job")
        return job

    def _open_guards(self, stack: ExitStack) -> None:
        stack.enter_context(self._run_log.listening())
        stack.enter_context(self._guard).check_policy()

    def _note_evaluated_check(self, event: dg.DagsterEvent) -> dg.DagsterEvent:
        if isinstance(data := event.event_specific_data, dg.AssetCheckEvaluation):
            self._evaluated.add(data.asset_check_key)
        return event

    def _after_write(self, _: Report) -> None:
        for tracker in self._damage.values():
            tracker.after_write()

    def _writes_metadata(self, asset: AssetWrites) -> dict[str, Any]:
        reports = asset.reports
        if len(asset.partitions) > 1 and len(reports) > _MOST_WRITES_ON_EACH_PARTITION:
            stored = self._range_writers[asset.binding.key].log_writes(reports)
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
        if asset.failed_writes and asset.binding.settings.mode != "warn":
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
        inherited = (each.changes[: each.inherited] for each in self._assets.values())
        changes = chain(*inherited, self._guard.let_through)
        return sorted(changes, key=lambda each: not (first and first.binding.owns(each)))

    def _record_incomplete_jobs(self, is_last_chance: bool = False) -> None:
        """Mark the assets unverified if a Pipes job's messages are incomplete.

        It is not called for a step that is already failing, so that Dagster can retry that step.
        """
        for job in self._remote_jobs:
            if job in self._recorded_jobs or not (job.is_closed or is_last_chance):
                continue
            self._recorded_jobs.add(job)
            incompleteness = None if self._guard.refusals else job.incompleteness
            if incompleteness and self.writes.record_unseen(incompleteness):
                self._unseen.append(as_sentences(incompleteness))

    def _fail_if_misconfigured(self, raised: BaseException) -> None:
        """Fail with a Pipes job's own reason, where its client would tell only the exit status."""
        for job in self._remote_jobs:
            if job.fault and not self._guard.refusals:
                raise dg.Failure(as_sentences(job.fault), allow_retries=False) from raised

    def _record_outcomes(self, failed: bool) -> list[str]:
        """Record what no materialization holds. Return the errors that no checks step will see."""
        if self._has_recorded_outcomes:
            return []
        self._has_recorded_outcomes = True
        errors: list[str] = []
        unrecorded = (each for each in self._remote_jobs if each not in self._recorded_jobs)
        is_blind = not self._guard.refusals and any(each.has_lost_messages for each in unrecorded)
        for key, asset in self._assets.items():
            is_concerned = self._is_concerned(asset, failed)
            observed = is_concerned and self._log_observations(asset, failed)
            self._damage[key].close(failed, may_have_unseen_writes=is_blind)
            if not is_concerned:
                continue
            step, check = self._step, output_check(key)
            if observed or (asset.is_materialized and (failed or step.skips(check))):
                errors += self._log_checks(asset, failed)
            if failed or errors or not step.is_checked_elsewhere(check):
                show_after_step(step, asset.binding, asset.partition_keys)
        return errors

    def _is_concerned(self, asset: AssetWrites, failed: bool) -> bool:
        """Return False if another op of the graph has recorded the asset's attempt, or will."""
        if asset.recorded_by_earlier_op and len(asset.changes) == asset.inherited:
            return False
        return failed or asset.is_materialized or asset.binding.key in self._step.produced_keys

    def _log_observations(self, asset: AssetWrites, failed: bool) -> bool:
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
                metadata[attempts.REASON_KEY] = self._refusal_sentence()
            if asset.is_left_incomplete(failed):
                metadata[attempts.INCOMPLETE_KEY] = True
            if outcome is Outcome.UNVERIFIED_LATE and asset.is_idle(partition):
                metadata[attempts.NOTHING_TO_WRITE_KEY] = True
            self._log_observation(asset, partition, metadata)
            observed = True
        return observed

    def _refusal_sentence(self) -> str:
        """Return a sentence that says which write of the step was refused, and for what."""
        report = self._guard.refusals[0].report
        violation = report.main_violations[0]
        refused = f"The {report.write.summary}"
        if report.write.operation == "start":
            refused = f"Contract {report.contract.reference}"
        return f"{refused} was refused. {violation.type}: {violation.message}"

    def _log_checks(self, asset: AssetWrites, failed: bool) -> list[str]:
        """Log the asset's check results, unless their own step will, and return their errors."""
        step, key = self._step, asset.binding.key
        check = output_check(key)
        if not failed and asset.is_materialized and step.is_checked_elsewhere(check):
            return []
        if check in self._evaluated and not asset.has_unrecorded_writes:
            return []
        history, partitions = History(step.instance), asset.partition_keys
        logged = list(Evaluator(history, asset.binding, step.run_id).evaluations(partitions))
        # Each check's last result is of the whole run.
        results = {each.check_name: each for each in logged}.values()
        self._unsent += map(step.log_check, logged)
        if dg.AssetCheckKey(key, LINT_CHECK) not in self._evaluated:
            # Left to its skipped step, the check would lose the sensor's last result.
            lint = lint_in_run(step.instance, step.run_id, step.repository, asset.binding)
            self._unsent.append(step.log_check(history.as_latest_evaluation(lint)))
            show_lint(step.instance, lint)
        reasons = (reason_in(each.description) for each in filter(is_red, results))
        return list(dict.fromkeys(f"{key.to_user_string()}: {reason}" for reason in reasons))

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
        step, history = self._step, History(self._step.instance)
        writes, unverified = map(step.notes_by_asset, (_HANDOVER_KEY, _UNVERIFIED_HANDOVER_KEY))
        for key, asset in self._assets.items():
            stored = attempts.read_writes(writes[key.to_string()])
            asset.changes += map(asset.binding.verify_again, stored)
            asset.unverified += dict.fromkeys(unverified[key.to_string()])
            asset.inherited = len(asset.changes)
            if key not in step.produced_keys and history.is_materialized_in_run(key, step.run_id):
                asset.mark_as_recorded()
                asset.recorded_by_earlier_op = True
