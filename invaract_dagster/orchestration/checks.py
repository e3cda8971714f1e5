"""The asset checks of a bound asset, and the one step that runs them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.binding import Binding, binding_of
from invaract_dagster.orchestration.check_results import check_name
from invaract_dagster.orchestration.evaluation import evaluate
from invaract_dagster.orchestration.governance.lint_check import LINT_CHECK, lint_in_run
from invaract_dagster.orchestration.markdown import escaped_lines
from invaract_dagster.verify import Aspect

_PROMISES = {
    Aspect.INPUTS: "Checks that the write reads the inputs that its contract derives it from.",
    Aspect.ROLES: "Checks that the write uses each input as its role allows: CONTROL data may "
    "choose rows, but must not end up in them.",
    Aspect.OUTPUT: "Checks the write's location, format, save mode and schema.",
}
_LINT_PROMISE = "Checks the contract against the policy, the other contracts and the asset graph."


def check_specs(key: dg.AssetKey, enforced: bool) -> list[dg.AssetCheckSpec]:
    """An asset whose writes are not guarded has only the lint."""
    specs = [
        dg.AssetCheckSpec(check_name(aspect), asset=key, description=promise, blocking=True)
        for aspect, promise in (_PROMISES.items() if enforced else ())
    ]
    return [*specs, dg.AssetCheckSpec(LINT_CHECK, asset=key, description=_LINT_PROMISE)]


def run_checks(
    context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext, binding: Binding
) -> Iterator[dg.AssetCheckResult]:
    """The results of those `check_specs` that the run selected."""
    instance, run, selected = context.instance, context.run, context.selected_asset_check_keys
    # The lint comes first, since a blocking check that fails may end the step.
    if dg.AssetCheckKey(binding.key, LINT_CHECK) in selected:
        yield lint_in_run(instance, run.run_id, internals.repository_of(context), binding)
    if not binding.enforced:
        return
    partition = run.tags.get("dagster/partition") if binding.partitions_def else None
    for result in evaluate(instance, binding, run_id=run.run_id, partition=partition):
        if dg.AssetCheckKey(binding.key, str(result.check_name)) in selected:
            yield result


def build_contract_checks(
    binding: Binding, specs: Sequence[dg.AssetCheckSpec]
) -> dg.AssetChecksDefinition:
    @dg.multi_asset_check(
        name=checks_step_name(binding.key),
        specs=specs,
        description=escaped_lines(f"Checks the asset against {binding.terms.contract.reference}."),
        can_subset=True,
    )
    def contract_checks(context):  # type: ignore[no-untyped-def]
        # A later `govern` may have added to the terms.
        (spec,) = internals.specs_in_job(context)
        yield from run_checks(context, binding_of(spec) or binding)

    return contract_checks


def checks_step_name(key: dg.AssetKey) -> str:
    name = re.sub(r"\W", "_", "__".join(key.path), flags=re.ASCII)
    if name.split("__") != list(key.path):
        # `a-b` and `a_b` would otherwise share a name.
        name += "_" + hashlib.sha256(repr(key.path).encode()).hexdigest()[:8]
    return f"{name}_contract_checks"
