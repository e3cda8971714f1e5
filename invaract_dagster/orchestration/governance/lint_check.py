"""The `contract_lint` check, whoever reports it: a step, the sensor or the governance run."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.binding.project import Project
from invaract_dagster.orchestration.checks.tables import tables
from invaract_dagster.orchestration.governance.findings import (
    LINT_CHECK,
    Finding,
    Weight,
    heaviest_first,
)
from invaract_dagster.orchestration.governance.lint import Review
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence
from invaract_dagster.orchestration.governance.snapshot import RELOAD, take_survey
from invaract_dagster.orchestration.markdown import check_description
from invaract_dagster.text import counted
from invaract_dagster.writes.stored import Stored, UnreadableRecordError

_ACROSS_KEY = "invaract/across_code_locations"
_FRESH_FOR_SECONDS = 30
_log = logging.getLogger("invaract_dagster")


class _AcrossCodeLocations(Stored):
    findings: tuple[Finding, ...] = ()


def lint_in_run(
    instance: dg.DagsterInstance,
    run_id: str,
    repository: dg.RepositoryDefinition | None,
    binding: Binding,
) -> dg.AssetCheckResult:
    """The steps of a run that share a process share a review, while it is fresh."""
    period = int(time.monotonic() // _FRESH_FOR_SECONDS)
    # The repository that Dagster makes up around a lone job has none of its assets.
    if repository and not repository.asset_graph.has(binding.key):
        repository = None
    try:
        owner = repository or binding.terms.projects[0]
        review = _shared_review(owner, instance, run_id, period).up_to_date()
        key = _known_as(review, binding)
        findings = findings_on(instance, review, key)
    except Exception as error:
        # The check does not block, so neither may its failure to run.
        _log.exception("The lint could not run")
        message = f"The lint could not run: {type(error).__name__}: {error}"
        return lint_result(binding, [Finding(weight=Weight.FAIL, check="lint", message=message)])
    return lint_result(replace(review.bindings[key], key=binding.key), findings)


class _SharedReview:
    """The steps before this one have left evidence since the review was made."""

    def __init__(self, specs: Iterable[dg.AssetSpec], instance: dg.DagsterInstance) -> None:
        self._review = Review(take_survey(specs), InstanceEvidence(instance))

    def up_to_date(self) -> Review:
        review = self._review
        if review.evidence.refresh() and review.uses_evidence:
            self._review = Review(review.survey, review.evidence)
        return self._review


@lru_cache(maxsize=4)
def _shared_review(
    owner: dg.RepositoryDefinition | Project, instance: dg.DagsterInstance, run_id: str, period: int
) -> _SharedReview:
    if isinstance(owner, Project):
        return _SharedReview(owner.specs, instance)
    return _SharedReview(internals.specs_in_graph(owner.asset_graph), instance)


def _known_as(review: Review, binding: Binding) -> dg.AssetKey:
    """A project does not know of a key that was changed after it was made."""
    if binding.key in review.bindings:
        return binding.key
    reference = binding.terms.reference
    return next(key for key, each in review.bindings.items() if each.terms.reference == reference)


def findings_on(instance: dg.DagsterInstance, review: Review, key: dg.AssetKey) -> list[Finding]:
    """A finding that rests on a code location stands for as long as that cannot be seen."""
    unseen = {gap.code_location for gap in review.gaps}
    earlier = _last_across_code_locations(instance, key) if unseen else ()
    kept = [each for each in earlier if None in unseen or unseen.intersection(each.code_locations)]
    return heaviest_first([*kept, *review.by_asset[key], *review.replay(key)])


def _last_across_code_locations(
    instance: dg.DagsterInstance, key: dg.AssetKey
) -> Iterable[Finding]:
    last = internals.last_evaluation(instance, dg.AssetCheckKey(key, LINT_CHECK))
    if not last or _ACROSS_KEY not in last.metadata:
        return ()
    try:
        return _AcrossCodeLocations.from_json(last.metadata[_ACROSS_KEY].value).findings
    except UnreadableRecordError:
        return ()  # The gap's own finding still keeps the check from passing.


def lint_result(binding: Binding, findings: Sequence[Finding]) -> dg.AssetCheckResult:
    """`findings` come heaviest first."""
    problems = [each for each in findings if each.weight is not Weight.NOTE]
    is_yellow = bool(problems) and problems[0].weight is Weight.WARN
    reference = binding.terms.contract.reference
    metadata: dict[str, Any] = {"contract": reference}
    if across := tuple(each for each in problems if each.code_locations):
        metadata[_ACROSS_KEY] = _AcrossCodeLocations(findings=across).to_json()
    metadata |= tables({"findings": list(map(_row, findings))}, beside=list(metadata))
    reload = " ".join(f"{it.message} {it.remediation}" for it in findings if it.check == RELOAD)
    if problems:
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        description = check_description(problems[0].message + more, problems[0].remediation, reload)
    else:
        description = clean_description(reference, len(findings), reload)
    return dg.AssetCheckResult(
        asset_key=binding.key,
        check_name=LINT_CHECK,
        passed=not problems,
        severity=dg.AssetCheckSeverity.WARN if is_yellow else dg.AssetCheckSeverity.ERROR,
        description=description,
        metadata=metadata,
    )


def clean_description(reference: str, notes: int = 0, remark: str = "") -> str:
    see_notes = f" See {counted(notes, 'note')}." if notes else ""
    return check_description(f"The lint finds nothing against {reference}.{see_notes}", note=remark)


def _row(finding: Finding) -> dict[str, str]:
    places = finding.where
    return {
        "level": finding.weight.value,
        "check": f"{finding.check}, at {places}" if places else finding.check,
        "message": finding.message,
        "remediation": finding.remediation,
    }
