"""Finds the assets that had a contract and have lost it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import dagster as dg

from invaract_dagster.lint import Level, LintFinding
from invaract_dagster.orchestration.binding.model import OUTPUT_KEY, plain_value
from invaract_dagster.orchestration.governance.findings import LINT_CHECK, RESTORE_OR_LET_GO
from invaract_dagster.orchestration.governance.snapshot import LintInputs
from invaract_dagster.orchestration.internals import storage
from invaract_dagster.orchestration.markdown import check_description
from invaract_dagster.text import first_few

_MOST_NAMED = 20


def lost_contracts(
    instance: dg.DagsterInstance, inputs: LintInputs, materializable: Iterable[dg.AssetKey]
) -> list[dg.AssetKey]:
    """Return the assets with no contract whose `contract_lint` check the instance has seen.

    The definitions cannot tell: with its contract, an asset loses every trace of having had one.
    """
    unbound = sorted(set(materializable) - set(inputs.asset_keys))
    outputs = {key: plain_value(inputs.specs[key].metadata.get(OUTPUT_KEY)) for key in unbound}
    checks = [dg.AssetCheckKey(key, LINT_CHECK) for key in unbound if outputs[key] is not False]
    return sorted(check.asset_key for check in storage.executions_by_check(instance, checks))


def lost_finding(keys: Sequence[dg.AssetKey]) -> LintFinding:
    names = first_few([f"'{key.to_user_string()}'" for key in keys], _MOST_NAMED)
    subject, verb = ("Asset", "has") if len(keys) == 1 else ("Assets", "have")
    return LintFinding(
        Level.FAIL,
        "lost_contract",
        f"{subject} {names} had a contract and {verb} none now, so no write is verified.",
        RESTORE_OR_LET_GO,
    )


def lost_result(key: dg.AssetKey) -> dg.AssetCheckResult:
    finding = lost_finding([key])
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=LINT_CHECK,
        passed=False,
        description=check_description(finding.message, finding.remediation or ""),
    )
