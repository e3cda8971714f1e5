"""Builds the result of the `contract_lint` check, for a step, the sensor or the governance run."""

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import dagster as dg

from invaract_dagster.lint import Level
from invaract_dagster.orchestration.binding.model import OUTPUT_KEY, Binding, plain_value
from invaract_dagster.orchestration.binding.project import Project
from invaract_dagster.orchestration.checks.tables import tables
from invaract_dagster.orchestration.governance.findings import (
    LINT_CHECK,
    StoredFinding,
    digest,
    level_label,
    lost_finding,
)
from invaract_dagster.orchestration.governance.lint import LocationLint
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence
from invaract_dagster.orchestration.governance.snapshot import RELOAD, LintInputs, read_lint_inputs
from invaract_dagster.orchestration.internals import definitions, storage
from invaract_dagster.orchestration.markdown import check_description
from invaract_dagster.text import counted
from invaract_dagster.writes.stored import Stored, UnreadableRecordError

_ACROSS_KEY = "invaract/across_code_locations"
_DIGEST_KEY = "invaract/digest"
_FRESH_FOR_SECONDS = 30
_log = logging.getLogger("invaract_dagster")


class _AcrossCodeLocations(Stored):
    findings: tuple[StoredFinding, ...] = ()


def lint_in_run(
    instance: dg.DagsterInstance,
    run_id: str,
    repository: dg.RepositoryDefinition | None,
    binding: Binding,
) -> dg.AssetCheckResult:
    """Return an asset's lint result. A run's steps in one process share a lint for a while."""
    period = int(time.monotonic() // _FRESH_FOR_SECONDS)
    # The repository that Dagster makes up around a lone job has none of its assets.
    if repository and not repository.asset_graph.has(binding.key):
        repository = None
    try:
        owner = repository or binding.projects[0]
        lint = _shared_lint(owner, instance, run_id, period).current_lint()
        key = _key_in_lint(lint, binding)
        findings = findings_on(instance, lint, key)
    except Exception as error:
        # The check does not block, so neither may its failure to run.
        _log.exception("The lint could not run")
        message = f"The lint could not run: {type(error).__name__}: {error}"
        failure = StoredFinding(level=Level.FAIL, check="lint", message=message)
        return lint_result(binding, [failure])
    return lint_result(replace(lint.bindings[key], key=binding.key), findings)


class _SharedLint:
    """A lint that is run again if it uses evidence, and earlier steps have recorded some."""

    def __init__(self, specs: Iterable[dg.AssetSpec], instance: dg.DagsterInstance) -> None:
        self._lint_so_far = LocationLint(read_lint_inputs(specs), InstanceEvidence(instance))

    def current_lint(self) -> LocationLint:
        lint = self._lint_so_far
        if lint.evidence.refresh() and lint.uses_evidence:
            self._lint_so_far = LocationLint(lint.inputs, lint.evidence)
        return self._lint_so_far


@lru_cache(maxsize=4)
def _shared_lint(
    owner: dg.RepositoryDefinition | Project, instance: dg.DagsterInstance, run_id: str, period: int
) -> _SharedLint:
    if isinstance(owner, Project):
        return _SharedLint(owner.specs, instance)
    return _SharedLint(definitions.specs_in_graph(owner.asset_graph), instance)


def _key_in_lint(lint: LocationLint, binding: Binding) -> dg.AssetKey:
    """Return the asset's key in the lint, which differs if it was changed after `govern`."""
    if binding.key in lint.bindings:
        return binding.key
    reference = binding.reference
    return next(key for key, each in lint.bindings.items() if each.reference == reference)


def findings_on(
    instance: dg.DagsterInstance, lint: LocationLint, key: dg.AssetKey
) -> list[StoredFinding]:
    """Return the asset's findings, worst first.

    An earlier finding that rests on another code location is kept while that one cannot be read.
    """
    unseen = {gap.code_location for gap in lint.gaps}
    earlier = _last_remote_findings(instance, key) if unseen else ()
    kept = [each for each in earlier if None in unseen or unseen.intersection(each.code_locations)]
    findings = dict.fromkeys([*kept, *lint.by_asset[key], *lint.replay(key)])
    return sorted(findings, key=lambda finding: list(Level).index(finding.level))


def _last_remote_findings(
    instance: dg.DagsterInstance, key: dg.AssetKey
) -> Iterable[StoredFinding]:
    last = storage.last_evaluation(instance, dg.AssetCheckKey(key, LINT_CHECK))
    if not last or _ACROSS_KEY not in last.metadata:
        return ()
    try:
        return _AcrossCodeLocations.from_json(last.metadata[_ACROSS_KEY].value).findings
    except UnreadableRecordError:
        return ()  # The gap's own finding still keeps the check from passing.


def lint_result(binding: Binding, findings: Sequence[StoredFinding]) -> dg.AssetCheckResult:
    """Return the check result that shows these findings, which come worst first."""
    problems = [each for each in findings if each.level is not Level.OK]
    is_yellow = bool(problems) and problems[0].level is Level.WARN
    reference = binding.contract.reference
    metadata: dict[str, Any] = {"contract": reference}
    if findings:
        metadata[_DIGEST_KEY] = digest(map(_digested_parts, findings))
    if across := tuple(each for each in problems if each.code_locations):
        metadata[_ACROSS_KEY] = _AcrossCodeLocations(findings=across).to_json()
    metadata |= tables({"findings": list(map(_row, findings))}, beside=list(metadata))
    reload = " ".join(
        f"{each.message} {each.remediation}" for each in findings if each.check == RELOAD
    )
    if problems:
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        description = check_description(problems[0].message + more, problems[0].remediation, reload)
    else:
        see_notes = f" See {counted(len(findings), 'note')}." if findings else ""
        reason = f"The lint finds nothing against {reference}.{see_notes}"
        description = check_description(reason, note=reload)
    return dg.AssetCheckResult(
        asset_key=binding.key,
        check_name=LINT_CHECK,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN if is_yellow else dg.AssetCheckSeverity.ERROR,
        description=description,
        metadata=metadata,
    )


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


def lost_result(key: dg.AssetKey) -> dg.AssetCheckResult:
    finding = lost_finding([key])
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=LINT_CHECK,
        passed=False,
        description=check_description(finding.message, finding.remediation or ""),
    )


def result_checksum(
    result: dg.AssetCheckResult | dg.AssetCheckEvaluation, reference: str | None
) -> int:
    """Return a number that changes with a result's findings, but not with their evidence's age.

    It is 0 for a pass with no findings, of the contract version that `reference` names.
    """
    contract = plain_value(result.metadata.get("contract"))
    findings = plain_value(result.metadata.get(_DIGEST_KEY))
    if result.passed and contract == reference and "findings" not in result.metadata:
        return 0
    return int(digest([result.asset_key, result.passed, contract, findings]), 16)


def _digested_parts(finding: StoredFinding) -> tuple[str, ...]:
    message = finding.ageless_message or finding.message
    return finding.level.value, finding.check, message, finding.remediation, finding.where


def _row(finding: StoredFinding) -> dict[str, str]:
    places = finding.where
    return {
        "level": level_label(finding.level),
        "check": f"{finding.check}, at {places}" if places else finding.check,
        "message": finding.message,
        "remediation": finding.remediation,
    }
