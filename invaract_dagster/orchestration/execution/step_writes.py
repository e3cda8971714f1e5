"""Sets up the guard of one step, and assigns each write to the asset that made it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import dagster as dg

from invaract_dagster.engines import available_engines
from invaract_dagster.guard import Guard
from invaract_dagster.guard.orchestrator import Orchestrator
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.pipes.protocol import ReportedStatement
from invaract_dagster.verify import ObservedWrite, Report
from invaract_dagster.verify.refusal import ContractViolationError
from invaract_dagster.writes.model import Engine
from invaract_dagster.writes.outcome import WriteOutcome
from invaract_dagster.writes.unknowns import UnknownFact


class StepWrites(Orchestrator):
    """The writes of one step, by asset, and the `guard` that reports them.

    `has_uncontracted_assets` says that the step also materializes an asset with no contract.
    """

    def __init__(
        self,
        assets: Sequence[AssetWrites],
        has_uncontracted_assets: bool,
        identity: Mapping[str, str],
    ) -> None:
        bound = [asset.binding for asset in assets]
        contracts = list({each.contract.id: each.contract for each in bound}.values())
        # The first settings give the mode, so the step enforces if any of its assets does.
        settings = sorted((each.settings for each in bound), key=lambda each: each.mode == "warn")
        strictest = reduce(GuardSettings.adding, settings)
        self.guard = Guard(contracts, strictest, engines=available_engines(), orchestrator=self)
        self.guard.on_verified.append(self._assign_to_assets)
        self.key_being_stored: dg.AssetKey | None = None
        """The asset whose value an IO manager is handling right now."""
        self.uncontracted_writes: list[ObservedWrite] = []
        self._assets = assets
        self._has_uncontracted_assets = has_uncontracted_assets
        self._identity = identity

    def record_remote(
        self, statement: ReportedStatement, outcome: WriteOutcome | None = None
    ) -> None:
        """Record a statement that the guard of a Pipes job has already stopped or let through."""
        guard, writes = self.guard, statement.writes
        settings = guard.settings.adding(GuardSettings(statement.options, root=statement.root))
        reports, uncontracted = guard.verify_statement(writes, settings)
        if statement.refused_for:
            reports = reports or [guard.verify(each, settings) for each in writes]
            if not settings.blocking(reports):
                # The job's own Spark settings can name a policy that Dagster does not have.
                found = (*statement.refused_for, *reports[0].violations)
                reports[0] = replace(reports[0], violations=found)
        with suppress(ContractViolationError):
            guard.record(reports, bool(statement.refused_for), outcome, uncontracted)

    def record_unseen(self, reason: UnknownFact) -> bool:
        """Record on every asset that writes may have gone unseen. Return whether that blocks."""
        write = ObservedWrite(engine=Engine(name="pipes"), operation="unknown", unknowns=(reason,))
        settings = self.guard.settings
        reports = [settings.verify(each.binding.contract, write) for each in self._assets]
        for asset, report in zip(self._assets, reports, strict=True):
            asset.changes.append(report)
        self.guard.publish(replace(reports[0], attributes=self._identity))
        return bool(settings.blocking(reports[:1]))

    def allows_uncontracted_writes(self) -> bool:
        return self._has_uncontracted_assets and not self._being_stored

    def expected_contract_id(self) -> str:
        return (self._being_stored or _pending_assets(self._assets)[0]).binding.contract.id

    def attributes_of(self, report: Report) -> dict[str, str]:
        assets = self._possible_writers(report)
        attributes = dict(self._identity)
        if len(assets) == 1:
            attributes["dagster.assetKey"] = assets[0].binding.key.to_user_string()
        partitions = [each for asset in assets for each in asset.partition_keys]
        if len(set(partitions)) == 1:
            attributes["dagster.partition"] = partitions[0]
        elif partitions:
            attributes["dagster.firstPartition"] = partitions[0]
            attributes["dagster.lastPartition"] = partitions[-1]
        return attributes

    def on_uncontracted(self, writes: Sequence[ObservedWrite]) -> None:
        self.uncontracted_writes += writes
        if not self.key_being_stored:
            for asset in self._assets:
                asset.unverified += [each.summary for each in writes]

    def on_undone(self, reports: Sequence[Report]) -> None:
        undone = set(map(id, reports))
        for asset in self._assets:
            asset.changes[:] = [each for each in asset.changes if id(each) not in undone]

    @property
    def _being_stored(self) -> AssetWrites | None:
        key = self.key_being_stored
        return next((asset for asset in self._assets if asset.binding.key == key), None)

    def _assign_to_assets(self, report: Report) -> None:
        for asset in self._possible_writers(report):
            asset.changes.append(report)

    def _possible_writers(self, report: Report) -> list[AssetWrites]:
        """Return the asset whose output was written, or else those that may have meant to be."""
        assets, being_stored = self._assets, self._being_stored
        owners = [each for each in assets if each.binding.owns(report)]
        if being_stored and (being_stored in owners or not owners):
            return [being_stored]
        same_contract = [each for each in assets if each.binding.contract.id == report.contract.id]
        return owners or _pending_assets(same_contract or assets)


def _pending_assets(assets: Sequence[AssetWrites]) -> list[AssetWrites]:
    """Return the assets most likely to be behind a write that goes to none of their outputs."""
    pending = [each for each in assets if not each.is_materialized]
    return [each for each in pending if not each.has_own_write] or pending or list(assets)
