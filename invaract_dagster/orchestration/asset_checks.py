"""Defines the asset checks of bound assets, and the step that runs them."""

import hashlib
import inspect
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.binding.model import Binding, binding_of
from invaract_dagster.orchestration.checks.evaluation import Evaluator
from invaract_dagster.orchestration.checks.results import check_name
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.governance.findings import LINT_CHECK
from invaract_dagster.orchestration.governance.lint_check import lint_in_run
from invaract_dagster.orchestration.governance.shown import show_after_step, show_lint
from invaract_dagster.orchestration.markdown import escaped_lines
from invaract_dagster.text import first_few
from invaract_dagster.verify.findings import Aspect

CHECK_RUN_TAG = "invaract/in_check"
"""Marks a run of `invaract-dagster check`, which gives its own verdicts and discards the run."""

_PROMISES = {
    Aspect.INPUTS: "Checks that the write reads the inputs that its contract derives it from.",
    Aspect.ROLES: "Checks that the write uses each input as its role allows: CONTROL data may "
    "choose rows, but must not end up in them.",
    Aspect.OUTPUT: "Checks the write's location, format, save mode and schema.",
}
_LINT_PROMISE = "Checks the contract against the policy, the other contracts and the asset graph."
_CONTRACTS_NAMED = 3


def check_specs(binding: Binding) -> list[dg.AssetCheckSpec]:
    """Return the specs of an asset's checks. One whose writes are not guarded has only the lint."""
    lint = dg.AssetCheckSpec(LINT_CHECK, asset=binding.key, description=_LINT_PROMISE)
    if not binding.enforced:
        return [lint]
    shared: dict[str, Any] = {"blocking": binding.has_blocking_checks}
    with ExitStack() as stack:
        if binding.partitions_def and internals.HAS_PARTITIONED_CHECKS:
            # The user could do nothing about Dagster's warning.
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore", dg.PreviewWarning)
            shared["partitions_def"] = binding.partitions_def
        specs = [
            dg.AssetCheckSpec(check_name(aspect), asset=binding.key, description=promise, **shared)
            for aspect, promise in _PROMISES.items()
        ]
    return [*specs, lint]


def run_checks(
    context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext, binding: Binding
) -> Iterator[object]:
    """Yield the results of those `check_specs` that the run selected."""
    step, selected = internals.step_of(context), context.selected_asset_check_keys
    if CHECK_RUN_TAG in context.run.tags:
        # Dagster demands a result for each check of a step, and nothing reads these.
        keys = (each.key for each in check_specs(binding) if each.key in selected)
        for key in keys:
            yield dg.AssetCheckResult(passed=True, asset_key=key.asset_key, check_name=key.name)
        return
    history = History(step.instance)
    partitions = [each for each in step.partitions_of(binding.partitions_def) if each]
    results = []
    # The lint comes first, since a blocking check that fails may end the step.
    if dg.AssetCheckKey(binding.key, LINT_CHECK) in selected:
        results.append(lint_in_run(step.instance, step.run_id, step.repository, binding))
    if binding.enforced:
        evaluator = Evaluator(history, binding, step.run_id)
        results += [
            each
            for each in evaluator.results(partitions)
            if dg.AssetCheckKey(binding.key, str(each.check_name)) in selected
        ]
        # Dagster files a result under the run's partition, and under none in a run over a range.
        by_partition = evaluator.evaluations_by_partition(partitions) if step.covers_range else ()
        yield from (each for each in by_partition if each.asset_check_key in selected)
    if binding.partitions_def and not partitions and internals.HAS_PARTITIONED_CHECKS:
        latest = history.latest_materialization(binding.key)
        for result in results:
            yield from step.unpartitioned_events(result, latest)
    else:
        yield from results
    # These results decide what the run does next. Dagster may show others in their place.
    if results and results[0].check_name == LINT_CHECK:
        show_lint(step.instance, results[0])
    if any(each.check_name != LINT_CHECK for each in results):
        show_after_step(step, binding, partitions)


def build_contract_checks(
    bindings: Sequence[Binding], specs: Sequence[dg.AssetCheckSpec]
) -> dg.AssetChecksDefinition:
    """Build one step that runs these checks of these assets."""
    by_key = {binding.key: binding for binding in bindings}
    references = list(dict.fromkeys(each.contract.reference for each in bindings))
    subject = "the asset" if len(by_key) == 1 else f"{len(by_key)} assets"
    description = f"Checks {subject} against {first_few(references, _CONTRACTS_NAMED)}."

    def contract_checks(context):  # type: ignore[no-untyped-def]
        for spec in internals.specs_in_job(context):
            # A later `govern` may have added to the settings.
            yield from run_checks(context, binding_of(spec) or by_key[spec.key])

    # Dagster asks for an op's signature many times as it loads, and this spares working it out.
    contract_checks.__signature__ = inspect.signature(contract_checks)  # type: ignore[attr-defined]
    return dg.multi_asset_check(
        name=checks_step_name(min(by_key)),
        specs=specs,
        description=escaped_lines(description),
        can_subset=True,
    )(contract_checks)


def checks_step_name(key: dg.AssetKey) -> str:
    name = re.sub(r"\W", "_", "__".join(key.path), flags=re.ASCII)
    if name.split("__") != list(key.path):
        # `a-b` and `a_b` would otherwise share a name.
        name += "_" + hashlib.sha256(repr(key.path).encode()).hexdigest()[:8]
    return f"{name}_contract_checks"
