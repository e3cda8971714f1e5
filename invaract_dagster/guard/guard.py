"""Opening a guard from the arguments of an `enforce`."""

from __future__ import annotations

import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from invaract_dagster.contract import Contract, load_contract
from invaract_dagster.contract.locations import segments_below
from invaract_dagster.contract.references import with_locations
from invaract_dagster.events.delivery import Publisher
from invaract_dagster.guard.faults import unverified
from invaract_dagster.guard.scratch.overlap import FindTable, overlap
from invaract_dagster.guard.scratch.swaps import without_backups_of
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.watcher import EngineHooks, Watcher, submitted_outcome
from invaract_dagster.interrupts import is_interrupt
from invaract_dagster.text import printable
from invaract_dagster.verify import (
    ContractViolationError,
    ObservedWrite,
    Report,
    Violation,
)
from invaract_dagster.verify.refusal import explain
from invaract_dagster.verify.report import CONTRACT_VALIDATION, WRITE, write_event
from invaract_dagster.writes.matching import matching_inputs, matching_output
from invaract_dagster.writes.model import Engine, ObservedDataset, UnverifiableReason
from invaract_dagster.writes.outcome import WriteOutcome

_log = logging.getLogger("invaract_dagster")


class Guard(Watcher):
    """Holds a job to its contracts. `reports` gains one report for each write, passed or not."""

    def __init__(
        self,
        contracts: Sequence[Contract],
        settings: GuardSettings | None = None,
        *,
        engines: Sequence[EngineHooks] = (),
        on_report: Callable[[Report], None] | None = None,
    ) -> None:
        super().__init__(engines, settings)
        self.contracts = tuple(contracts)
        self.reports: list[Report] = []
        self.refusals: list[ContractViolationError] = []
        self.on_judged: Callable[[Report], None] | None = None
        """Unlike `on_report`, it also hears of an allowed drop or truncate."""
        self.on_ended: Callable[[Report], None] | None = None
        """It hears of each report of `on_judged` again, once that write has landed or failed."""
        self.was_interrupted = False
        """Whether the job is being stopped. Closing then does not wait for a slow sink."""
        self._on_report = on_report
        self._publisher = Publisher(self.settings.sinks)
        self.let_through: list[Report] = []
        """Every change that was allowed, with drops and truncates, however it then ended."""
        self._writes_by_location: Counter[str] = Counter()

    def declares(self, write: ObservedWrite) -> bool:
        return self._declaring_contract(write, self.settings.root) is not None

    def goes_elsewhere(self, write: ObservedWrite) -> bool:
        """Whether the write is understood, and is to none of the contracts' outputs."""
        return not (write.unverifiable or self.declares(write) or self._is_under_other_root(write))

    def is_scratch(self, write: ObservedWrite, settings: GuardSettings) -> bool:
        """Nothing that a contract declares is scratch, whatever folder it lies in."""
        return super().is_scratch(write, settings) and not any(
            matching_inputs(contract.with_root(settings.root), write.target)
            for contract in self.contracts
        )

    def overlap(
        self, write: ObservedWrite, settings: GuardSettings, find_table: FindTable
    ) -> UnverifiableReason | None:
        contracts = [contract.with_root(settings.root) for contract in self.contracts]
        return overlap(write, contracts, settings.scratch, find_table)

    def note_restored(self, table: ObservedDataset) -> None:
        self.let_through[:] = without_backups_of(table, self.let_through)

    def continue_in_child(self) -> None:
        super().continue_in_child()
        self._publisher = Publisher(self.settings.sinks)

    def check_policy(self) -> None:
        """Stop the job now, before it does any work, if a contract breaks an enforced policy."""
        if self.settings.policy is None:
            return
        start = ObservedWrite(engine=Engine(name="python"), operation="start")
        reports = [self.settings.verify(contract, start) for contract in self.contracts]
        for warning in (each for report in reports for each in report.warnings):
            _log.warning("%s", printable(f"warning[{warning.type}]: {warning.message}"))
        self._conclude([report for report in reports if not report.passed], self.settings)

    def judge(self, writes: Sequence[ObservedWrite], settings: GuardSettings) -> None:
        self._conclude([self._verify(write, settings) for write in writes], settings)

    def blocking_violations(self, write: ObservedWrite, settings: GuardSettings) -> list[Violation]:
        return list(filter(settings.blocks, self._verify(write, settings).violations))

    def attributes_of(self, report: Report) -> dict[str, str]:
        """What the report's event should say of the run, beyond what the engine knows."""
        return {}

    def close(self) -> None:
        super().close()
        self._flush()

    def _flush(self) -> None:
        self._publisher.flush(self.was_interrupted or is_interrupt(sys.exc_info()[1]))

    def _conclude(self, reports: list[Report], settings: GuardSettings) -> None:
        violations = (violation for report in reports for violation in report.violations)
        self._record(reports, any(map(settings.blocks, violations)), submitted_outcome())

    def _record(
        self, reports: list[Report], blocked: bool, outcome: WriteOutcome | None = None
    ) -> None:
        outcome = None if blocked else outcome
        with self._state:
            judged = [
                self._numbered(replace(each, blocked=blocked, outcome=outcome)) for each in reports
            ]
            refusal = self._refusal(judged) if blocked else None
            self.let_through += [] if blocked else judged
            reports = [each for each in judged if each.counts_as_write]
            self.reports += reports
        if self.on_judged:
            for report in judged:
                self.on_judged(report)
        for report in reports:
            self._announce(report)
        if refusal:
            raise refusal
        if outcome:
            for report in judged:
                outcome.when_ended(partial(self._ended, report))

    def _ended(self, report: Report) -> None:
        if report.landed and report.write.lands_rows and self._publisher.is_asked_for(WRITE):
            self._publisher.publish(write_event(report))
            if not self.is_open:
                # A stream can outlive its guard, and then no later close would wait for the sinks.
                self._flush()
        if self.on_ended:
            self.on_ended(report)

    def _verify(self, write: ObservedWrite, settings: GuardSettings) -> Report:
        contract = self._declaring_contract(write, settings.root) or self.contracts[0]
        try:
            return settings.verify(contract, write)
        except Exception as error:
            return settings.verify(contract, unverified(write, error))

    def _declaring_contract(self, write: ObservedWrite, root: str | None) -> Contract | None:
        declaring = (
            each for each in self.contracts if matching_output(each.with_root(root), write.target)
        )
        return next(declaring, None)

    def _is_under_other_root(self, write: ObservedWrite) -> bool:
        """Whether the write goes to an output's relative path, but outside this job's root."""
        root = self.settings.root
        if root is None or any(segments_below(root, it) is not None for it in write.target.paths):
            return False
        return self._declaring_contract(write, None) is not None

    def _numbered(self, report: Report) -> Report:
        location = report.write.target.location
        self._writes_by_location[location] += 1
        sequence = self._writes_by_location[location]
        return replace(report, sequence=sequence, attributes=self.attributes_of(report))

    def _refusal(self, reports: Sequence[Report]) -> ContractViolationError:
        self.refusals.append(refusal := ContractViolationError(reports, self.let_through))
        return refusal

    def _announce(self, report: Report) -> None:
        if not report.passed and not report.blocked:
            _log.warning("%s", explain(report))
        if self._publisher.is_asked_for(CONTRACT_VALIDATION):
            self._publisher.publish(report.to_event())
        if self._on_report:
            self._on_report(report)


ContractSource = Contract | str | os.PathLike[str]


def open_guard(
    contract: ContractSource,
    locations: Mapping[str, str],
    settings: GuardSettings,
    engines: Sequence[EngineHooks],
) -> Guard:
    """Raises, and leaves nothing open, if the contract breaks an enforced policy."""
    loaded = contract if isinstance(contract, Contract) else load_contract(contract)
    guard = Guard([with_locations(loaded, locations)], settings, engines=engines).open()
    try:
        guard.check_policy()
    except BaseException:
        guard.close()
        raise
    return guard
