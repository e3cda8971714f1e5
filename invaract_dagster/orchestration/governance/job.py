"""The governance job and its schedule."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.checks.evaluation import Evaluator
from invaract_dagster.orchestration.governance.findings import Finding, Weight
from invaract_dagster.orchestration.governance.lint import Review
from invaract_dagster.orchestration.governance.lint_check import findings_on, lint_result
from invaract_dagster.orchestration.governance.lost import lost_contracts
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence
from invaract_dagster.orchestration.governance.snapshot import take_survey
from invaract_dagster.orchestration.markdown import (
    MOST_ROWS,
    check_description,
    escaped_line,
    markdown_table,
    reason_in,
)
from invaract_dagster.text import counted, first_few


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


# Reasons are paragraphs, since a table of them would be wider than the screen.
_MAX_NAMED = 5
_EXPIRY_NOTICE_DAYS = 30


def summary(audit: Audit) -> str:
    red = audit.assets_with(dg.AssetCheckSeverity.ERROR)
    yellow = audit.assets_with(dg.AssetCheckSeverity.WARN)
    verified = len(audit.writes) - len(red) - len(yellow)
    outcome = "failed" if audit.failure else "passed" if verified else "verified nothing"
    counts = f"Verified: {verified} of {counted(len(audit.writes), 'enforced asset')}."
    sections = [
        f"# Contract governance {outcome}",
        f"{escaped_line(audit.headline)} {counts}",
        *_section("Blocking findings", _findings(audit, Weight.FAIL)),
        *_section("Red assets", _assets(red)),
        *_section("Warnings", _findings(audit, Weight.WARN)),
        *_section("Assets that are unverified or have warnings", _assets(yellow)),
        *_section(f"Exemptions that expire within {_EXPIRY_NOTICE_DAYS} days", _expiring(audit)),
        *_section("Notes", _findings(audit, Weight.NOTE)),
        "## Coverage",
        markdown_table(["What", "Count"], _coverage(audit, len(red), len(yellow))),
        "## Assets with no contract",
        escaped_line(_some_of(audit.ungoverned, MOST_ROWS) or "None."),
    ]
    return "\n\n".join(sections) + "\n"


def _coverage(audit: Audit, red: int, yellow: int) -> list[Sequence[object]]:
    review = audit.review
    return [
        ("Contracts", len(review.shelf.contracts)),
        ("Contracts of other code locations", sum(map(len, review.remote.values()))),
        ("Assets bound to a contract", len(review.bindings)),
        ("Of those, verified", len(audit.writes) - red - yellow),
        ("Of those, red", red),
        ("Of those, unverified or with warnings", yellow),
        ("Of those, external or not enforced", len(review.bindings) - len(audit.writes)),
        ("Assets with no contract", len(audit.ungoverned)),
        ("Outputs with no asset", len(review.unbound)),
    ]


def _findings(audit: Audit, weight: Weight) -> list[list[str]]:
    assets = audit.review.findings
    return [_finding(each, assets[each]) for each in assets if each.weight is weight]


def _finding(finding: Finding, assets: Iterable[dg.AssetKey]) -> list[str]:
    labelled = {"Fix": finding.remediation, "Assets": _some_of(assets), "Where": finding.where}
    return [
        f"**{escaped_line(finding.check)}:** {escaped_line(finding.message)}",
        *(f"**{label}:** {escaped_line(text)}" for label, text in labelled.items() if text),
    ]


def _assets(descriptions: dict[dg.AssetKey, str]) -> list[list[str]]:
    """A check's description is Markdown already, with the reason and the fix."""
    return [
        f"**{escaped_line(key.to_user_string())}:** {description}".split("\n\n")
        for key, description in descriptions.items()
    ]


def _expiring(audit: Audit) -> list[list[str]]:
    rows = {
        f"**Last day {each.review_by}:** {escaped_line(each.description)}"
        for policy in audit.review.policies
        for each in policy.expiring(audit.review.survey.today, _EXPIRY_NOTICE_DAYS)
    }
    return [[row] for row in sorted(rows)]


def _some_of(keys: Iterable[dg.AssetKey], most: int = _MAX_NAMED) -> str:
    return first_few(sorted(key.to_user_string() for key in keys), most)


def _section(title: str, items: Sequence[Sequence[str]]) -> list[str]:
    """Return a heading and a list, each item of which has several paragraphs, or else nothing."""
    listed = ["- " + "\n\n  ".join(paragraphs) for paragraphs in items[:MOST_ROWS]]
    more = [f"And {len(items) - MOST_ROWS} more."] if len(items) > MOST_ROWS else []
    return [f"## {title}", *listed, *more] if items else []


_NAME = "contract_governance"


def _build_job(
    specs: Sequence[dg.AssetSpec], materializable: Collection[dg.AssetKey]
) -> dg.JobDefinition:
    @dg.op(out=dg.Out(dg.Nothing))
    def audit_contracts(context: dg.OpExecutionContext) -> Iterator[object]:
        audited = audit(context.instance, specs, materializable)
        yield from audited.evaluations()
        metadata = {"summary": dg.MetadataValue.md(summary(audited))}
        if failure := audited.failure:
            raise dg.Failure(failure, metadata=metadata, allow_retries=False)
        yield dg.Output(None, metadata=metadata)

    @dg.job(
        name=_NAME,
        description="Lints the contracts, and verifies each asset's recorded writes against them.",
        executor_def=dg.in_process_executor,
        tags={internals.RETRY_TAG: "false"},
    )
    def governance() -> None:
        audit_contracts()

    return governance


contract_governance = internals.job_over_asset_graph(_NAME, _build_job)

contract_governance_schedule = dg.ScheduleDefinition(
    name=f"{_NAME}_schedule",
    job_name=_NAME,
    cron_schedule="0 6 * * *",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Runs contract governance every day.",
)
