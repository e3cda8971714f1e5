"""Decides which steps of a run are guarded or drafted."""

from __future__ import annotations

from collections.abc import Sequence

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.asset_checks import checks_step_name
from invaract_dagster.orchestration.binding.model import binding_of
from invaract_dagster.orchestration.checks.results import check_name
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.orchestration.execution.dry_run import DraftingStep, dry_run_of
from invaract_dagster.orchestration.execution.pipes import LAUNCH_LIMIT
from invaract_dagster.orchestration.execution.step import GuardedStep
from invaract_dagster.orchestration.internals import Step, Supervisor
from invaract_dagster.verify import Aspect


def guard_bound_steps() -> None:
    """From now on, guard each step of this process that materializes a bound or drafted asset."""
    internals.supervise_steps(_supervisors_for)
    LAUNCH_LIMIT.install()


def enforced_assets(step: Step) -> list[AssetWrites]:
    """Return an empty list of writes for each asset of the step whose contract is enforced."""
    return [
        AssetWrites(binding, step.partitions_of(spec.partitions_def))
        for spec in step.selected_specs
        if (binding := binding_of(spec)) and binding.enforced
    ]


def _supervisors_for(step: Step) -> list[Supervisor]:
    specs = step.selected_specs
    fail_if_contract_is_lost(step, specs)
    assets = enforced_assets(step)
    guarded = GuardedStep(step, assets, len(assets) < len(specs)) if assets else None
    supervisors: list[Supervisor] = [guarded] if guarded else []
    if marks := {spec.key: mark for spec in specs if (mark := dry_run_of(spec))}:
        seen = guarded.writes.uncontracted_writes if guarded else None
        supervisors.append(DraftingStep(step, marks, seen))
    return supervisors


def fail_if_contract_is_lost(step: Step, specs: Sequence[dg.AssetSpec]) -> None:
    """Fail a step whose asset had an enforced contract at the run's launch, and has none now.

    Each step's process loads the definitions again, so a deployment can take a contract away
    between two steps. The job that Dagster stored at the launch still shows the asset's contract
    checks.
    """
    for spec in specs:
        binding = binding_of(spec)
        check = dg.AssetCheckKey(spec.key, check_name(Aspect.OUTPUT))
        # The assets of a multi-asset share one step, which is named after any of them.
        op_names = map(checks_step_name, step.asset_keys | {spec.key})
        if not (binding and binding.enforced) and step.had_at_launch(check, op_names):
            raise dg.Failure(
                f"Asset '{spec.key.to_user_string()}' had an enforced contract when this run was "
                "launched, and has none now, so its step did not run. Restore the contract's file. "
                "If it was removed on purpose, reload the code location and launch a new run.",
                allow_retries=False,
            )
