"""The guard of one step, which books each write to the asset behind it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import dagster as dg

from invaract_dagster.engines import available_engines
from invaract_dagster.guard import Guard, GuardSettings
from invaract_dagster.guard.scratch.swaps import without_backups_of
from invaract_dagster.guard.watcher import submitted_outcome
from invaract_dagster.orchestration.binding.model import AssetContract
from invaract_dagster.orchestration.execution.asset_writes import (
    AssetWrites,
    accounts_for,
    still_to_write,
)
from invaract_dagster.pipes.protocol import Statement
from invaract_dagster.verify import ContractViolationError, ObservedWrite, Report
from invaract_dagster.writes.model import Engine, ObservedDataset, UnverifiableReason
from invaract_dagster.writes.outcome import WriteOutcome


class StepGuard(Guard):
    """`has_free_assets`: the same step also materializes an asset that no contract holds."""

    def __init__(
        self, accounts: Sequence[AssetWrites], has_free_assets: bool, identity: Mapping[str, str]
    ) -> None:
        terms = [account.binding.terms for account in accounts]
        super().__init__(
            list({each.contract.id: each.contract for each in terms}.values()),
            _strictest(terms),
            engines=available_engines(),
        )
        self.on_judged = self._book
        self._accounts = accounts
        self._has_free_assets = has_free_assets
        self._identity = identity
        self.key_being_stored: dg.AssetKey | None = None
        self.free_writes: list[ObservedWrite] = []
        """Those let through unverified, as the writes of an asset that no contract holds."""

    @property
    def being_stored(self) -> AssetWrites | None:
        stored = (each for each in self._accounts if each.binding.key == self.key_being_stored)
        return next(stored, None)

    @property
    def lets_free_writes_through(self) -> bool:
        return self._has_free_assets and not self.being_stored

    def judge(self, writes: Sequence[ObservedWrite], settings: GuardSettings) -> None:
        free = [each for each in writes if self._may_be_free(each)]
        self._put_suspect_first()
        super().judge([each for each in writes if each not in free], settings)
        self._let_be_free(free, submitted_outcome())

    def note_restored(self, table: ObservedDataset) -> None:
        super().note_restored(table)
        for account in self._accounts:
            own = without_backups_of(table, account.changes[account.inherited :])
            account.changes[account.inherited :] = own

    def replay(self, statement: Statement, outcome: WriteOutcome | None = None) -> None:
        """Book a statement that a remote job's guard has already stopped or let through."""
        free = [each for each in statement.writes if self._may_be_free(each)]
        settings = self.settings.adding(GuardSettings(statement.options, root=statement.root))
        self._put_suspect_first()
        reports = [self._verify(each, settings) for each in statement.writes if each not in free]
        if statement.refused_for:
            reports = reports or [self._verify(each, settings) for each in statement.writes]
            if not any(settings.blocks(it) for each in reports for it in each.violations):
                # The job's own Spark settings can name a policy that Dagster does not have.
                found = (*statement.refused_for, *reports[0].violations)
                reports[0] = replace(reports[0], violations=found)
        with suppress(ContractViolationError):
            self._record(reports, bool(statement.refused_for), outcome)
            self._let_be_free(free, outcome)

    def book_unseen(self, obstacle: UnverifiableReason) -> bool:
        """Book to every asset that writes may have gone unseen. Returns whether that blocks."""
        write = ObservedWrite(
            engine=Engine(name="pipes"), operation="unknown", unverifiable=obstacle
        )
        reports = [
            self.settings.verify(each.binding.terms.contract, write) for each in self._accounts
        ]
        for account, report in zip(self._accounts, reports, strict=True):
            account.changes.append(report)
        if self.settings.sinks:
            self._publisher.publish(replace(reports[0], attributes=self._identity).to_event())
        return any(map(self.settings.blocks, reports[0].violations))

    def attributes_of(self, report: Report) -> dict[str, str]:
        accounts = accounts_for(report, self._accounts, self.being_stored)
        attributes = dict(self._identity)
        if len(accounts) == 1:
            attributes["dagster.assetKey"] = accounts[0].binding.key.to_user_string()
        partitions = [each for account in accounts for each in account.partitions if each]
        if len(set(partitions)) == 1:
            attributes["dagster.partition"] = partitions[0]
        elif partitions:
            attributes["dagster.firstPartition"] = partitions[0]
            attributes["dagster.lastPartition"] = partitions[-1]
        return attributes

    def _may_be_free(self, write: ObservedWrite) -> bool:
        """Nothing says where an asset with no contract writes, so any other place may be its."""
        return self.lets_free_writes_through and self.goes_elsewhere(write)

    def _put_suspect_first(self) -> None:
        """A write that no contract declares is judged by the first of them."""
        suspect = (self.being_stored or still_to_write(self._accounts)[0]).binding.terms.contract
        self.contracts = tuple(sorted(self.contracts, key=lambda each: each.id != suspect.id))

    def _let_be_free(self, writes: Sequence[ObservedWrite], outcome: WriteOutcome | None) -> None:
        self.free_writes += writes
        self.let_through += [
            Report(
                self.contracts[0], it, self.settings.options, None, (), (), (), {}, outcome=outcome
            )
            for it in writes
        ]
        if not self.key_being_stored:
            for account in self._accounts:
                account.unverified += [each.summary for each in writes]

    def _book(self, report: Report) -> None:
        for account in accounts_for(report, self._accounts, self.being_stored):
            account.changes.append(report)


def _strictest(terms: Sequence[AssetContract]) -> GuardSettings:
    settings = sorted((each.settings for each in terms), key=lambda each: each.mode == "warn")
    return reduce(GuardSettings.adding, settings)
