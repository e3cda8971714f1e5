"""Every check of every bound asset, against the contracts and the policy as they stand."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.evaluation import Evaluator
from invaract_dagster.orchestration.governance.findings import Finding, Weight
from invaract_dagster.orchestration.governance.lint_check import findings_on, lint_result
from invaract_dagster.orchestration.governance.lost import lost_contracts
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence
from invaract_dagster.orchestration.governance.review import Review
from invaract_dagster.orchestration.governance.survey import take_survey
from invaract_dagster.orchestration.markdown import check_description, reason_in
from invaract_dagster.text import counted


@dataclass(frozen=True)
class Audit:
    review: Review
    lint: Sequence[dg.AssetCheckResult]
    writes: dict[dg.AssetKey, list[dg.AssetCheckResult]]
    """Of the assets that are enforced."""
    ungoverned: Sequence[dg.AssetKey]

    def evaluations(self) -> Iterator[dg.AssetCheckEvaluation]:
        """Yield each result, tied to the materialization that it was judged with.

        None is filed under a partition, so one bad partition holds no other back.
        """
        history = self.review.evidence.history
        for result in (*(it for results in self.writes.values() for it in results), *self.lint):
            assert result.asset_key is not None
            target = history.preloaded_materialization(result.asset_key)
            yield internals.as_evaluation(result, target)

    def assets_with(self, severity: dg.AssetCheckSeverity) -> dict[dg.AssetKey, str]:
        """Return the description of each asset's worst check of a write, if of this severity."""
        found = {}
        for key, results in self.writes.items():
            failed = [each for each in results if not each.passed]
            failed.sort(key=lambda each: each.severity is not dg.AssetCheckSeverity.ERROR)
            if failed and failed[0].severity is severity:
                found[key] = failed[0].description or ""
        return found

    @property
    def headline(self) -> str:
        """The counts of what is red, as a sentence."""
        if not (self.review.bindings or self._blocking):
            return "No asset is bound to a contract, so nothing was checked."
        red = self.assets_with(dg.AssetCheckSeverity.ERROR)
        findings = counted(len(self._blocking), "blocking finding")
        return f"{findings}, {counted(len(red), 'red asset')}."

    @property
    def failure(self) -> str | None:
        """Why governance fails, if it does."""
        red = self.assets_with(dg.AssetCheckSeverity.ERROR).items()
        reasons = [
            *self._blocking,
            *(f"{key.to_user_string()}: {reason_in(it)}" for key, it in red),
        ]
        if reasons:
            return f"{self.headline} The first: {reasons[0]}"
        return None if self.review.bindings else self.headline

    @property
    def _blocking(self) -> list[str]:
        return [each.message for each in self.review.findings if each.weight is Weight.FAIL]


def audit(
    instance: dg.DagsterInstance,
    specs: Iterable[dg.AssetSpec],
    materializable: Collection[dg.AssetKey],
) -> Audit:
    survey, evidence = take_survey(specs), InstanceEvidence(instance)
    evidence.history.preload(each.key for each in survey.bindings)
    review = Review(survey, evidence)
    review.add_lost(lost_contracts(instance, survey, materializable))
    lint, writes = [], {}
    for key, binding in review.bindings.items():
        findings = findings_on(instance, review, key)
        review.add(findings, [key])
        lint.append(lint_result(binding, findings))
        if binding.enforced and key in materializable:
            results = Evaluator(evidence.history, binding).results()
            writes[key] = [_doubted(each, review.adrift.get(key)) for each in results]
    return Audit(review, lint, writes, sorted(set(materializable) - set(review.bindings)))


def _doubted(result: dg.AssetCheckResult, causes: Sequence[Finding] | None) -> dg.AssetCheckResult:
    """A pass under the terms that were loaded says nothing of today's."""
    if not causes or not result.passed:
        return result
    return result._replace(
        passed=False,
        severity=dg.AssetCheckSeverity.WARN,
        description=check_description(f"Not verified. {causes[0].message}"),
    )
