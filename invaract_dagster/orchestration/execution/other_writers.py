"""Guards a declared dataset against the steps of other assets, and tells its own asset of them."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import dagster as dg

from invaract_dagster.contract import Contract
from invaract_dagster.contract.locations import is_pattern
from invaract_dagster.engines import available_engines
from invaract_dagster.errors import error_summary
from invaract_dagster.guard import Guard
from invaract_dagster.guard.bystander import BystanderGuard
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.orchestration.binding.declared import DeclaredDatasets, declared_datasets
from invaract_dagster.orchestration.binding.model import Binding, bindings_of
from invaract_dagster.orchestration.event_log import attempts
from invaract_dagster.orchestration.event_log.attempts import Outcome
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.orchestration.execution.damage_tracker import DamageTracker
from invaract_dagster.orchestration.execution.guarding import GuardingSupervisor
from invaract_dagster.orchestration.execution.own_partitions import own_partitions
from invaract_dagster.orchestration.governance.shown import AssetToShow, show_standing_results
from invaract_dagster.orchestration.internals import Events, Step
from invaract_dagster.verify import Report
from invaract_dagster.writes.matching import matching_output

WRITTEN_BY_KEY = "invaract/written_by"


def bystander_guards(
    step: Step, declared: DeclaredDatasets, free: Sequence[dg.AssetSpec], own: Sequence[Contract]
) -> list[Guard]:
    """Return a guard for the contracts of each set of settings, less the step's `own` contracts.

    `free` are the step's assets that have no contract.
    """
    own_ids = {each.id for each in own}
    groups: list[tuple[GuardSettings, list[Contract]]] = []
    for contract, settings in declared.contracts:
        if contract.id not in own_ids:
            if not (group := next((group for group in groups if group[0] == settings), None)):
                groups.append(group := (settings, []))
            group[1].append(contract)
    may_replace = partial(declared.may_replace, [spec.key for spec in step.selected_specs])

    # Where one of the assets has no partitions, a write may be that asset's.
    is_partitioned = groups and all(spec.partitions_def for spec in free)
    partitions = own_partitions(step, free[0], None) if is_partitioned and free else ()
    return [
        BystanderGuard(
            contracts,
            replace(settings, own_partitions=partitions),
            available_engines(),
            may_replace,
            declared.exempt_outputs,
            step.identity,
        )
        for settings, contracts in groups
    ]


class OtherWriters(GuardingSupervisor):
    """The `Supervisor` of a step's writes to datasets that are not its own assets' outputs.

    It opens the `bystanders`, and listens to them and to the step's `own_guard`. A write that
    reaches another asset's output is recorded on that asset. A refused one has touched nothing, so
    it fails this step and leaves that asset's checks as they were.
    """

    def __init__(
        self, step: Step, graph: dg.AssetGraph, bystanders: Sequence[Guard], own_guard: Guard | None
    ) -> None:
        super().__init__(step, bystanders)
        self._graph = graph
        self._own_bindings = bindings_of(step.selected_specs)
        self._has_own_guard = own_guard is not None
        self._all_guards = [*bystanders, *filter(None, [own_guard])]
        self._written: dict[dg.AssetKey, tuple[AssetWrites, DamageTracker]] = {}
        for guard in self._all_guards:
            guard.on_verified.append(self._note_write)

    def store_output(self, key: dg.AssetKey | None, events: Events) -> Events:
        self._fail_if_refused()
        yield from events

    def materialize(self, materialization: dg.AssetMaterialization) -> dg.AssetMaterialization:
        self._fail_if_refused()
        return materialization

    def succeed(self) -> None:
        for guard in self._guards:
            guard.close()
        self._fail_if_refused()
        self._record_outcomes(failed=False)

    def _open_guards(self, stack: ExitStack) -> None:
        if not self._has_own_guard:
            stack.enter_context(self._run_log.listening())
        try:
            for guard in self._guards:
                stack.enter_context(guard)
        except Exception as error:
            lead = "A write of this step to a declared dataset may go unseen."
            self._step.log(logging.WARNING, f"{lead} {error_summary(error)}")

    def _note_write(self, report: Report) -> None:
        """Add a statement that is about to run to each other asset whose output it changes."""
        output = matching_output(report.contract, report.write.target)
        if report.blocked or not (output and output.name == report.output):
            return
        if any(each.owns(report) for each in self._own_bindings):
            return  # Of the assets that share an output, each answers for its own runs.
        for binding in declared_datasets(self._graph).owners_of(report):
            if binding.key not in self._written:
                asset = AssetWrites(binding, self._partitions_of(binding))
                at_stake = self._partitions_replaced(asset, report)
                self._written[binding.key] = asset, DamageTracker(self._step, asset, at_stake)
            asset, damage = self._written[binding.key]
            asset.changes.append(report)
            damage.before_write(report)

    def _partitions_of(self, binding: Binding) -> Sequence[str | None]:
        """Return the run's partitions, if the other asset is partitioned as this step's are."""
        definitions = [spec.partitions_def for spec in self._step.selected_specs]
        is_alike = binding.partitions_def in definitions
        return self._step.partitions_of(binding.partitions_def if is_alike else None)

    def _partitions_replaced(self, asset: AssetWrites, report: Report) -> list[str]:
        """Return all of the asset's partitions, if a step that is for none of them replaces all."""
        write = report.write
        is_whole = write.replaces_all_at_target and not is_pattern(write.target.location)
        if not (is_whole and asset.binding.partitions_def) or any(asset.partitions):
            return []
        return sorted(self._step.instance.get_materialized_partitions(asset.binding.key))

    def _changes(self) -> list[Report]:
        return [change for guard in self._all_guards for change in guard.let_through]

    def _record_outcomes(self, failed: bool) -> None:
        written, self._written = self._written, {}
        kept = set(map(id, self._changes()))
        for asset, damage in written.values():
            # A table that was put back, or a write that never started, has changed nothing.
            asset.changes[:] = [
                each for each in asset.changes if id(each) in kept and not each.changed_nothing
            ]
            is_observed = self._log_observations(asset, failed)
            damage.close(step_failed=True)
            checked = asset.binding.key in declared_datasets(self._graph).materializable
            if is_observed and checked:
                partitions = sorted(filter(None, {*asset.partitions, *damage.changed_partitions}))
                show_standing_results(self._step.instance, [AssetToShow(asset.binding, partitions)])

    def _log_observations(self, asset: AssetWrites, failed: bool) -> bool:
        """Log an observation for each partition, unless the asset's rows were left alone."""
        # No later step of the asset will fill a table that this one has emptied.
        is_incomplete = asset.is_left_incomplete(step_failed=True)
        outcome = asset.outcome(None, failed or is_incomplete)
        if outcome is None:
            return False
        if failed and outcome is Outcome.NOT_MATERIALIZED:
            outcome = Outcome.UNFINISHED
        metadata = {
            WRITTEN_BY_KEY: self._step.identity["dagster.stepKey"],
            **attempts.observation_metadata(outcome, asset.reports, asset.changes),
            **({attempts.INCOMPLETE_KEY: True} if is_incomplete else {}),
            attempts.WRITES_KEY: dg.MetadataValue.json(attempts.stored_writes(asset.reports)),
        }
        for partition in asset.partitions:
            self._log_observation(asset, partition, metadata)
        return True
