"""The guard, which verifies a job's writes against contracts and refuses the bad ones."""

import atexit
import logging
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import replace
from functools import partial

from invaract_dagster.contract import Contract, Dataset, load_contract
from invaract_dagster.contract.locations import segments_below
from invaract_dagster.contract.references import with_locations
from invaract_dagster.errors import is_interrupt
from invaract_dagster.events.delivery import Publisher
from invaract_dagster.guard.backup_keeper import BackupKeeper, mark_backup_impossible
from invaract_dagster.guard.backups import NoBackupError
from invaract_dagster.guard.changes import Rename
from invaract_dagster.guard.environment import environment
from invaract_dagster.guard.faults import mark_fault
from invaract_dagster.guard.orchestrator import Orchestrator
from invaract_dagster.guard.proofs import add_proofs
from invaract_dagster.guard.row_checks import RowChecker
from invaract_dagster.guard.scratch.swaps import drop_by
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.statement import EngineSettings, Statement
from invaract_dagster.guard.watcher import EngineHooks, Watcher, current_watchers
from invaract_dagster.text import printable
from invaract_dagster.verify import ObservedWrite, Report
from invaract_dagster.verify.refusal import ContractViolationError, explain
from invaract_dagster.verify.report import CONTRACT_VALIDATION, WRITE, outputs_reached, write_event
from invaract_dagster.writes.matching import (
    holds_same_rows,
    is_same_place,
    is_write_to,
    matching_output,
)
from invaract_dagster.writes.model import Engine, ObservedDataset
from invaract_dagster.writes.outcome import WriteOutcome, WriteStatistics
from invaract_dagster.writes.own_partitions import compare_with_run
from invaract_dagster.writes.unknowns import UnknownFact

_log = logging.getLogger("invaract_dagster")
ContractSource = Contract | str | os.PathLike[str]


class Guard(Watcher):
    """Verifies each write of a job against its contracts, and refuses the bad ones.

    `reports` gains one report for each write, passed or not.
    """

    def __init__(
        self,
        contracts: Sequence[Contract],
        settings: GuardSettings | None = None,
        *,
        engines: Sequence[EngineHooks] = (),
        orchestrator: Orchestrator | None = None,
    ) -> None:
        super().__init__(engines, settings)
        self.contracts = tuple(contracts)
        self.reports: list[Report] = []
        self.refusals: list[ContractViolationError] = []
        self.let_through: list[Report] = []
        """Every change that was allowed, with drops and truncates, however it then ended."""
        self.on_verified: list[Callable[[Report], None]] = []
        """Each gets every report in turn, those of drops and truncates too."""
        self.on_ended: Callable[[Report], None] | None = None
        """It is called with each of those reports again, once the write has landed or failed."""
        self.was_interrupted = False
        """Whether the job is being stopped. Closing then does not wait for a slow sink."""
        self._orchestrator = orchestrator or Orchestrator()
        self._publisher = Publisher(self.settings.sinks)
        self._writes_by_location: Counter[str] = Counter()
        self._lock = threading.RLock()
        self.backups = BackupKeeper(self._note_put_back, self._was_copied)

    def check_policy(self) -> None:
        """Stop the job now, before it does any work, if a contract breaks an enforced policy."""
        if self.settings.policy is None:
            return
        start = ObservedWrite(engine=Engine(name="python"), operation="start")
        reports = [self.settings.verify(contract, start) for contract in self.contracts]
        for warning in (warning for report in reports for warning in report.warnings):
            _log.warning("%s", printable(f"warning[{warning.type}]: {warning.message}"))
        failed = [report for report in reports if not report.passed]
        self.record(failed, bool(self.settings.blocking(failed)), None)

    def receive(self, statement: Statement, settings: GuardSettings) -> None:
        statement = replace(statement, writes=list(map(self.backups.prepare_for, statement.writes)))
        super().receive(statement, settings)
        if self._may_refuse(settings):
            for write in statement.writes:
                self._back_up(write, statement, settings)

    def _may_refuse(self, settings: GuardSettings) -> bool:
        if self.is_dry_run or not environment().refuses_writes:
            return False
        return settings.mode == "enforce" or settings.policy is not None

    def _back_up(self, write: ObservedWrite, statement: Statement, settings: GuardSettings) -> None:
        """Keep the rows that an allowed statement removes, or refuse it if they cannot be kept."""
        is_output = self.declares(drop_by(write) if isinstance(write, Rename) else write)
        try:
            self.backups.note(write, statement, is_output)
        except NoBackupError as error:
            unprotected = mark_backup_impossible(write, error)
            _log.debug("could not back up a table", exc_info=True)
            if statement.outcome and settings.mode == "enforce":
                statement.outcome.fail(WriteStatistics(file_count=0))
                self.withdraw([statement.outcome])
                self._redact_and_judge([unprotected], statement, settings)
        if not self.backups.is_empty:
            # A guard may stay open until its process ends.
            atexit.unregister(self.settle_backups)
            atexit.register(self.settle_backups)

    def _was_copied(self, table: ObservedDataset) -> bool:
        """Return whether a write to another place has read the table, and has landed."""
        landed = [report.write for report in list(self.let_through) if report.counts_as_landed]
        elsewhere = [write for write in landed if not holds_same_rows(table, write.target)]
        return any(holds_same_rows(table, read) for write in elsewhere for read in write.reads)

    def settle_backups(self) -> None:
        """Delete the backups or, after a failure, put back the tables that were not refilled."""
        atexit.unregister(self.settle_backups)
        self.backups.settle()

    def _note_put_back(self, table: ObservedDataset, undone: Sequence[WriteOutcome]) -> None:
        for guard in {self, *current_guards()}:
            guard.history.forget_removals(table)
            guard.withdraw(undone)

    def withdraw(self, outcomes: Sequence[WriteOutcome]) -> None:
        """Take the statements with these outcomes off the record of what the job has changed."""
        self._withdraw([report for report in self.let_through if report.outcome in outcomes])

    def _withdraw(self, undone: Sequence[Report]) -> None:
        ids, harmless = set(map(id, undone)), WriteOutcome("failed", WriteStatistics(file_count=0))
        with self._lock:
            self.let_through[:] = [report for report in self.let_through if id(report) not in ids]
            self.reports[:] = [
                replace(report, outcome=harmless) if id(report) in ids else report
                for report in self.reports
            ]
        self._orchestrator.on_undone(undone)

    def judge(
        self, writes: Sequence[ObservedWrite], statement: Statement, settings: GuardSettings
    ) -> None:
        if self.is_dry_run:
            self._orchestrator.before_statement(writes, (), settings, statement.outcome)
            return
        rows = [write.query.rows if write.query else None for write in writes]
        writes = [self._prove_constraints(write, settings) for write in writes]
        reports, uncontracted = self.verify_statement(writes, settings)
        # A write that is refused anyway is not worth reading.
        if not settings.options_in_force.runtime_data_quality or settings.blocking(reports):
            self._conclude(writes, statement, settings, (reports, uncontracted))
            return
        verdicts = iter(reports)
        checkers = [
            None if write in uncontracted else RowChecker(write, its_rows, next(verdicts))
            for write, its_rows in zip(writes, rows, strict=True)
        ]
        if len(writes) == 1 and checkers[0] and settings.refuses_bad_rows:
            self._check_in_write_or_first(checkers[0], statement, settings)
        else:
            pairs = zip(writes, checkers, strict=True)
            checked = [each.check_before_write() if each else write for write, each in pairs]
            self._conclude(checked, statement, settings)

    def _check_in_write_or_first(
        self, checker: RowChecker, statement: Statement, settings: GuardSettings
    ) -> None:
        """Check the rows inside the write, which then has no report until it ends, or before it."""
        context = copy_context()

        def conclude(write: ObservedWrite) -> None:
            context.run(self._conclude, [write], statement, settings)

        if checker.try_check_in_write(statement.outcome, conclude):
            self._orchestrator.before_undecided_statement()
        else:
            conclude(checker.check_before_write())

    def _conclude(
        self,
        writes: Sequence[ObservedWrite],
        statement: Statement,
        settings: GuardSettings,
        verified: tuple[list[Report], list[ObservedWrite]] | None = None,
    ) -> None:
        reports, uncontracted = verified or self.verify_statement(writes, settings)
        self._orchestrator.before_statement(writes, reports, settings, statement.outcome)
        blocked = bool(settings.blocking(reports))
        self.record(reports, blocked, statement.outcome, uncontracted, statement.writes)

    def verify_statement(
        self, writes: Sequence[ObservedWrite], settings: GuardSettings
    ) -> tuple[list[Report], list[ObservedWrite]]:
        """Return the reports of a statement's writes, and the writes that go unverified."""
        uncontracted = list(filter(self._is_uncontracted, writes))
        reports = [self.verify(write, settings) for write in writes if write not in uncontracted]
        return reports, uncontracted

    def verify(self, write: ObservedWrite, settings: GuardSettings) -> Report:
        """Verify a write against the contract that declares its target, and record nothing."""
        contract = self._contract_for(write, settings)
        try:
            return settings.verify(contract, self._prove_constraints(write, settings))
        except Exception as error:
            return settings.verify(contract, mark_fault(write.with_query(None), error))

    def verify_with_rows(self, write: ObservedWrite) -> Report:
        """Verify a write that no engine submits, with its rows if asked, and record nothing."""
        settings, query = self.settings, write.query
        write = self.history.complete(
            environment().as_in_production(write), self.contracts, settings
        )
        write = settings.redacted(write, self.contracts).with_query(query)
        write = self._prove_constraints(write, settings)
        report = self.verify(write, settings)
        if not settings.options_in_force.runtime_data_quality or settings.blocking([report]):
            return report
        checker = RowChecker(write, query.rows if query else None, report)
        return self.verify(checker.check_before_write(), settings)

    def _contract_for(self, write: ObservedWrite, settings: GuardSettings) -> Contract:
        expected = self._orchestrator.expected_contract_id() if len(self.contracts) > 1 else None
        contracts = sorted(self.contracts, key=lambda contract: contract.id != expected)
        return _declaring_contract(contracts, write, settings.root) or contracts[0]

    def _prove_constraints(self, write: ObservedWrite, settings: GuardSettings) -> ObservedWrite:
        if write.query is None:
            return write
        try:
            return add_proofs(self._contract_for(write, settings), write, settings)
        except Exception as error:
            return mark_fault(write.with_query(None), error)

    def record(
        self,
        reports: Sequence[Report],
        blocked: bool,
        outcome: WriteOutcome | None,
        uncontracted: Sequence[ObservedWrite] = (),
        unredacted: Sequence[ObservedWrite] = (),
    ) -> None:
        """Keep and publish the reports of one statement. If it is blocked, raise its refusal.

        `unredacted` are its writes with their tables' full names, by which backups are found.
        """
        outcome = None if blocked else outcome
        writes = unredacted or [report.write for report in reports]
        put_back = self._put_tables_back(writes) if blocked else []
        with self._lock:
            verified = [
                self._number_report(replace(report, blocked=blocked, outcome=outcome))
                for report in reports
            ]
            if blocked:
                refusal = ContractViolationError(verified, self.let_through, put_back)
                self.refusals.append(refusal)
            else:
                unverified = (self._unverified_report(write, outcome) for write in uncontracted)
                self.let_through += [*verified, *unverified]
            of_writes = [report for report in verified if report.counts_as_write]
            self.reports += of_writes
        for report in verified:
            for listener in self.on_verified:
                listener(report)
        self._start_runs(verified)
        for report in of_writes:
            self._announce(report)
        environment().note_reports(verified)
        if blocked and environment().refuses_writes:
            raise refusal
        self._orchestrator.on_uncontracted(uncontracted)
        if outcome:
            for report in verified:
                outcome.when_ended(partial(self._announce_end, report))

    def _put_tables_back(self, writes: Sequence[ObservedWrite]) -> list[str]:
        """Restore the tables that a refusal would leave incomplete, and say what was done."""
        guards = dict.fromkeys([self, *current_guards()])
        are_outputs = all(map(self.declares, writes))
        return [line for guard in guards for line in guard.backups.restore_for(writes, are_outputs)]

    def publish(self, report: Report) -> None:
        """Send the report's event to the sinks that ask for it."""
        if self._sends(CONTRACT_VALIDATION, report):
            self._publisher.publish(report.to_event())

    def _start_runs(self, reports: Sequence[Report]) -> None:
        for report in reports:
            # A job that a policy only warns of as it starts has written nothing.
            is_run = report.blocked or report.write.operation != "start"
            if is_run and self._sends("START", report):
                self._publisher.start_run(report)

    def _sends(self, event_type: str, report: Report) -> bool:
        is_real = not (report.write.on_stand_ins or environment().has_stand_ins)
        return is_real and self._publisher.is_asked_for(event_type)

    def _is_uncontracted(self, write: ObservedWrite) -> bool:
        """Return whether the write may be that of an asset with no contract, and goes unverified.

        Nothing says where such an asset writes, so any place but the declared outputs may be its.
        """
        return self._orchestrator.allows_uncontracted_writes() and not (
            write.unknown("write") or self.declares(write) or self._is_under_other_root(write)
        )

    @property
    def is_dry_run(self) -> bool:
        return self._orchestrator.is_dry_run()

    def settings_with(self, configured: EngineSettings) -> GuardSettings:
        self._orchestrator.prepare()
        return super().settings_with(configured)

    def declares(self, write: ObservedWrite) -> bool:
        self._orchestrator.prepare()
        return _declaring_contract(self.contracts, write, self.settings.root) is not None

    def add_earlier_findings(self, write: ObservedWrite) -> ObservedWrite:
        writes = (report.write for report in self.let_through)
        earlier = (other for other in writes if other.observed_at == write.observed_at)
        if (verified := next(earlier, None)) is None:
            return write
        found = (fact for fact in verified.unknowns if fact.about in ("rows", "detail"))
        write = write.without_unknown("rows", "detail").with_unknown(*found)
        return write.model_copy(update={"constraint_results": verified.constraint_results})

    def add_facts_from_values(self, write: ObservedWrite, settings: GuardSettings) -> ObservedWrite:
        if self.is_dry_run or write.unknown("write"):
            return write
        try:
            if reason := self._replaced_input(write, settings):
                return write.with_unknown(reason)
            return self._add_partitioned_run(write, settings)
        except Exception as error:
            return mark_fault(write, error)

    def _add_partitioned_run(self, write: ObservedWrite, settings: GuardSettings) -> ObservedWrite:
        if not settings.own_partitions:
            return write
        contract = self._contract_for(write, settings).with_root(settings.root)
        if (output := matching_output(contract, write.target)) is None:
            return write
        references = (None, f"{contract.id}/{output.name}")
        candidates = [own for own in settings.own_partitions if own.output in references]
        has_written = (contract.id, output.name) in outputs_reached(self.let_through)
        runs = [compare_with_run(write, output, own, has_written) for own in candidates]
        # Several assets of one step may share an output, and the write may be that of any.
        run = min(runs, key=lambda candidate: candidate.replaces is not None, default=None)
        return write.model_copy(update={"partitioned_run": run}) if run else write

    def _replaced_input(self, write: ObservedWrite, settings: GuardSettings) -> UnknownFact | None:
        """Return why an asset with no contract may not make this change to an input, if so."""
        is_free = self._orchestrator.allows_uncontracted_writes() and not self.declares(write)
        if not (is_free and write.may_change_old_rows):
            return None
        for contract in self.contracts:
            for dataset in contract.with_root(settings.root).inputs:
                is_target = is_write_to(dataset, write.target)
                if is_target and self.protects(contract, dataset, settings):
                    return UnknownFact(
                        reason=f"the job would replace or remove rows of input '{dataset.name}' of "
                        f"contract '{contract.id}', which no asset of this step stands for",
                        remediation="Write somewhere else. If the asset does produce this input, "
                        "make it a dependency of the assets that read it, or declare the dataset "
                        'as an output. To exempt the asset, give it "invaract/enforce": False.',
                    )
        return None

    def protects(self, contract: Contract, dataset: Dataset, settings: GuardSettings) -> bool:
        """Return whether an asset with no contract must leave the rows of this input alone."""
        return f"{contract.id}/{dataset.name}" in settings.protected_inputs

    def note_restored(self, table: ObservedDataset) -> None:
        renames = (report for report in self.let_through if report.write.renamed_to)
        self._withdraw([report for report in renames if is_same_place(report.write.target, table)])

    def continue_in_child(self) -> None:
        super().continue_in_child()
        self._lock = threading.RLock()
        self.backups = BackupKeeper(self._note_put_back, self._was_copied)
        self._publisher = Publisher(self.settings.sinks)

    def close(self) -> None:
        try:
            self.settle_backups()
        finally:
            super().close()
        self._flush()

    def _flush(self) -> None:
        self._publisher.flush(self.was_interrupted or is_interrupt(sys.exc_info()[1]))

    def _announce(self, report: Report) -> None:
        if not report.passed and not report.blocked:
            _log.warning("%s", explain(report))
        for warning in () if report.blocked else report.write_warnings:
            _log.warning("%s", printable(f"warning[{warning.type}]: {warning.message}"))
        self.publish(report)

    def _announce_end(self, report: Report) -> None:
        if report.landed and report.write.lands_rows and self._sends(WRITE, report):
            self._publisher.publish(write_event(report))
            if not self.is_open:
                # A stream can outlive its guard, and then no later close would wait for the sinks.
                self._flush()
        if self.on_ended:
            self.on_ended(report)

    def _is_under_other_root(self, write: ObservedWrite) -> bool:
        """Return whether the write goes to an output's relative path, outside this job's root."""
        root, paths = self.settings.root, write.target.paths
        if root is None or any(segments_below(root, path) is not None for path in paths):
            return False
        return _declaring_contract(self.contracts, write, None) is not None

    def _number_report(self, report: Report) -> Report:
        location = report.write.target.location
        self._writes_by_location[location] += 1
        attributes = self._orchestrator.attributes_of(report)
        return replace(report, sequence=self._writes_by_location[location], attributes=attributes)

    def _unverified_report(self, write: ObservedWrite, outcome: WriteOutcome | None) -> Report:
        """Return a report with no findings, so that an unverified write counts as a change."""
        contract, options = self.contracts[0], self.settings.options
        return Report(contract, write, options, None, (), (), (), {}, outcome=outcome)


def current_guards() -> list[Guard]:
    """Return the guards that this thread's statements go to."""
    return [watcher for watcher in current_watchers() if isinstance(watcher, Guard)]


def backup_names() -> list[str]:
    """Return the names of the backups that the job's listings of tables must leave out."""
    return [name for guard in current_guards() for name in guard.backups.listed_names]


def settle_all_backups() -> None:
    """Settle the backups of this thread's guards now, because their session is about to stop."""
    for guard in current_guards():
        guard.settle_backups()


def _declaring_contract(
    contracts: Sequence[Contract], write: ObservedWrite, root: str | None
) -> Contract | None:
    declaring = (each for each in contracts if matching_output(each.with_root(root), write.target))
    return next(declaring, None)


def open_guard(
    contract: ContractSource,
    locations: Mapping[str, str],
    settings: GuardSettings,
    engines: Sequence[EngineHooks],
) -> Guard:
    """Open a guard for one contract. Raise, and leave nothing open, if it breaks a policy."""
    loaded = contract if isinstance(contract, Contract) else load_contract(contract)
    guard = Guard([with_locations(loaded, locations)], settings, engines=engines).open()
    try:
        guard.check_policy()
    except BaseException:
        guard.close()
        raise
    return guard
