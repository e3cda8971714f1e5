"""Decides what supervises each step of a run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import dagster as dg

from invaract_dagster.guard import Guard
from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.asset_checks import checks_step_name
from invaract_dagster.orchestration.binding.declared import declared_datasets
from invaract_dagster.orchestration.binding.lost import was_enforced
from invaract_dagster.orchestration.binding.model import (
    ENFORCE_KEY,
    Binding,
    binding_of,
    has_opted_out,
)
from invaract_dagster.orchestration.checks.results import output_check
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.orchestration.execution.dry_run import DraftingStep, dry_run_of
from invaract_dagster.orchestration.execution.other_writers import OtherWriters, bystander_guards
from invaract_dagster.orchestration.execution.own_partitions import own_partitions
from invaract_dagster.orchestration.execution.pipes import LAUNCH_LIMIT
from invaract_dagster.orchestration.execution.step import GuardedStep
from invaract_dagster.orchestration.governance.shown import keep_failed_lint
from invaract_dagster.orchestration.internals import Events, Step, Supervisor


def guard_bound_steps() -> None:
    """From now on, guard each step of this process whose definitions have a contract."""
    internals.supervise_steps(_supervisors_for)
    LAUNCH_LIMIT.install()


def enforced_assets(step: Step) -> list[AssetWrites]:
    """Return an empty list of writes for each asset of the step whose contract is enforced."""
    graph = step.graph_of_location if _assets_with_no_contract(step) else None
    return [
        AssetWrites(_bind_step(binding, spec, step, graph), step.partitions_of(spec.partitions_def))
        for spec in step.selected_specs
        if (binding := binding_of(spec)) and binding.enforced
    ]


def _bind_step(
    binding: Binding, spec: dg.AssetSpec, step: Step, graph: dg.AssetGraph | None
) -> Binding:
    """Add to an asset's settings its partitions in this run, and the inputs to protect.

    `graph` is given if the step also has an asset with no contract, which may replace an input.
    """
    contract, protected = binding.contract, []
    if graph:
        declared, keys = declared_datasets(graph), [each.key for each in step.selected_specs]
        protected = [each for each in contract.inputs if not declared.may_replace(keys, each)]
    settings = replace(
        binding.settings,
        own_partitions=own_partitions(step, spec, binding.reference),
        protected_inputs=tuple(f"{contract.id}/{each.name}" for each in protected),
    )
    return replace(binding, settings=settings)


def _assets_with_no_contract(step: Step) -> list[dg.AssetSpec]:
    """Return none if an asset has opted out or is in a dry run, since any write may be its."""
    specs = step.selected_specs
    if any(has_opted_out(spec) or dry_run_of(spec) for spec in specs):
        return []
    return [spec for spec in specs if not binding_of(spec)]


def _other_writers(step: Step, own_guard: Guard | None) -> OtherWriters | None:
    free, tags = _assets_with_no_contract(step), step.tags_of_plain_op
    is_watched = free or (tags is not None and tags.get(ENFORCE_KEY, "").lower() != "false")
    if not (is_watched or own_guard) or not (graph := step.graph_of_location):
        return None
    own = own_guard.contracts if own_guard else ()
    bystanders = bystander_guards(step, declared_datasets(graph), free, own) if is_watched else []
    return OtherWriters(step, graph, bystanders, own_guard) if bystanders or own_guard else None


def _supervisors_for(step: Step) -> list[Supervisor]:
    specs = step.selected_specs
    fail_if_contract_is_lost(step, specs)
    assets = enforced_assets(step)
    guarded = GuardedStep(step, assets, len(assets) < len(specs)) if assets else None
    supervisors: list[Supervisor] = [guarded] if guarded else []
    if marks := {spec.key: mark for spec in specs if (mark := dry_run_of(spec))}:
        seen = guarded.writes.uncontracted_writes if guarded else None
        supervisors.append(DraftingStep(step, marks, seen))
    if other_writers := _other_writers(step, guarded.writes.guard if guarded else None):
        supervisors.append(other_writers)
    if bound := {spec.key for spec in specs if binding_of(spec)}:
        supervisors.append(LintKeeper(step, bound))
    return supervisors


def fail_if_contract_is_lost(step: Step, specs: Sequence[dg.AssetSpec]) -> None:
    """Fail a step whose asset had an enforced contract at the run's launch, and has none now.

    Each step's process loads the definitions again, so a deployment can take a contract away
    between two steps. The job that Dagster stored at the launch still shows the asset's contract
    checks. If the contract had gone before the launch, `govern` has marked the asset.
    """
    for spec in () if specs else step.checked_specs:
        if was_enforced(spec) is not None:
            raise _lost_contract(spec, "had a contract when this run was planned", "its checks")
    for spec in specs:
        binding = binding_of(spec)
        # The assets of a multi-asset share one step, which is named after any of them.
        op_names = map(checks_step_name, step.asset_keys | {spec.key})
        if not (binding and binding.enforced) and (
            was_enforced(spec) or step.had_at_launch(output_check(spec.key), op_names)
        ):
            had = "had an enforced contract when this run was planned"
            raise _lost_contract(spec, had, "its step")


def _lost_contract(spec: dg.AssetSpec, had: str, stopped: str) -> dg.Failure:
    return dg.Failure(
        f"Asset '{spec.key.to_user_string()}' {had}, and has none now, so {stopped} did not run. "
        "Restore the contract's file. If it was removed on purpose, reload the code location: the "
        "asset then runs with no guard and no checks.",
        allow_retries=False,
    )


class LintKeeper(Supervisor):
    """Keeps a failed `contract_lint` on show, which the run's launch and each output would hide."""

    def __init__(self, step: Step, keys: Collection[dg.AssetKey]) -> None:
        self._instance, self._keys = step.instance, keys

    def run(self, events: Events) -> Events:
        for key in self._keys:
            keep_failed_lint(self._instance, key)
        yield from events

    def store_output(self, key: dg.AssetKey | None, events: Events) -> Events:
        yield from events
        if key and key in self._keys:
            keep_failed_lint(self._instance, key)
