"""Stops a step whose asset had a contract when its run was launched, and has none now.

Each step's process loads the definitions again, so a deployment under way can take a contract
away between two steps. What Dagster stored at the launch still shows the asset's contract checks.
"""

from __future__ import annotations

from collections.abc import Sequence

import dagster as dg

from invaract_dagster.orchestration.binding import binding_of
from invaract_dagster.orchestration.check_results import check_name
from invaract_dagster.orchestration.checks import checks_step_name
from invaract_dagster.orchestration.internals import Step
from invaract_dagster.verify import Aspect


def fail_if_contract_is_lost(step: Step, specs: Sequence[dg.AssetSpec]) -> None:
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
