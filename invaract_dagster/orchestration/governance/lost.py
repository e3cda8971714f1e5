"""Assets that had a contract and have none now."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.binding.model import OUTPUT_KEY, plain_value
from invaract_dagster.orchestration.governance.findings import LINT_CHECK, Finding, Weight
from invaract_dagster.orchestration.governance.snapshot import Survey
from invaract_dagster.orchestration.markdown import check_description
from invaract_dagster.text import first_few

_MOST_NAMED = 20


def lost_contracts(
    instance: dg.DagsterInstance, survey: Survey, materializable: Iterable[dg.AssetKey]
) -> list[dg.AssetKey]:
    """Return the assets with no contract whose `contract_lint` check the instance has seen.

    The definitions cannot tell: with its contract, an asset loses every trace of having had one.
    """
    unbound = sorted(set(materializable) - set(survey.asset_keys))
    not_let_go = (
        it for it in unbound if plain_value(survey.specs[it].metadata.get(OUTPUT_KEY)) is not False
    )
    checks = [dg.AssetCheckKey(key, LINT_CHECK) for key in not_let_go]
    return sorted(internals.latest_executions(instance, checks))


def lost_finding(keys: Sequence[dg.AssetKey]) -> Finding:
    names = first_few([f"'{key.to_user_string()}'" for key in keys], _MOST_NAMED)
    subject, verb = ("Asset", "has") if len(keys) == 1 else ("Assets", "have")
    return Finding(
        weight=Weight.FAIL,
        check="lost_contract",
        message=f"{subject} {names} had a contract and {verb} none now, so no write is verified.",
        remediation="Restore the contract's file. To let an asset go on purpose, give it "
        f'metadata={{"{OUTPUT_KEY}": False}}. Then reload the code location.',
    )


def lost_result(key: dg.AssetKey) -> dg.AssetCheckResult:
    finding = lost_finding([key])
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=LINT_CHECK,
        passed=False,
        description=check_description(finding.message, finding.remediation),
    )
