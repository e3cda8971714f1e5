"""Words what was found as the description and tables of an asset check."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dagster as dg

from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.checks.tables import tables
from invaract_dagster.orchestration.event_log.attempts import Attempt, Outcome
from invaract_dagster.orchestration.markdown import check_description
from invaract_dagster.text import counted, first_few
from invaract_dagster.verify import Report, Verdict, Violation
from invaract_dagster.verify.constraints import constraint_finding
from invaract_dagster.verify.findings import Aspect
from invaract_dagster.verify.refusal import changes_made
from invaract_dagster.writes.model import ConstraintResult

_FAILED_WRITE_FIX = "Find the cause in the log of that run, correct it, and repeat the write."
FIX_BY_OUTCOME = {
    Outcome.FAILED: _FAILED_WRITE_FIX,
    Outcome.UNFINISHED: _FAILED_WRITE_FIX,
    Outcome.NOT_WRITTEN: "Follow the fix in the error of that run's step, and materialize again.",
}
"""What to do after an attempt that went wrong with no violation of its own."""
_MAX_NAMED = 3
_WORST_FIRST = ("broken", "neither", "checked", "proved")


@dataclass(frozen=True)
class CheckFailure:
    """One reason for a check to fail."""

    aspect: Aspect
    severity: dg.AssetCheckSeverity
    reason: str
    violation: Violation | None = None
    partitions: str = ""

    def name_partitions(self, partitions: Sequence[str]) -> CheckFailure:
        return replace(self, partitions=first_few(partitions, _MAX_NAMED))


@dataclass
class CheckFindings:
    """All that was found in the attempts that one set of check results rests on."""

    problems: list[CheckFailure] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    outcomes: set[Outcome | None] = field(default_factory=set)
    unverified: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    """What a step that went wrong had changed, in any dataset."""
    elsewhere: list[Attempt] = field(default_factory=list)
    """Bad attempts on other partitions, which no good write has followed."""
    has_own_write: bool = False
    has_idle_run: bool = False
    """Whether one of the attempts had nothing to write, and was allowed to."""


def check_name(aspect: Aspect) -> str:
    return f"contract_{aspect}"


def output_check(key: dg.AssetKey) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(key, check_name(Aspect.OUTPUT))


def check_result(
    binding: Binding, aspect: Aspect, findings: CheckFindings, has_tables: bool = True
) -> dg.AssetCheckResult:
    problems = [each for each in _sort_by_severity(findings.problems) if each.aspect is aspect]
    summary = _reasons(problems) if problems else _passing_summary(binding, aspect, findings)
    fix, contract = _fix(problems, findings), binding.contract.reference
    shown = _tables(aspect, problems, findings) if has_tables else {}
    return dg.AssetCheckResult(
        asset_key=binding.key,
        check_name=check_name(aspect),
        passed=not problems,
        severity=problems[0].severity if problems else dg.AssetCheckSeverity.ERROR,
        description=check_description(summary, fix, _uncleared_note(findings.elsewhere), contract),
        metadata={"contract": contract, **shown},
    )


def changes_lead(changes: Sequence[str], most: int = _MAX_NAMED) -> str:
    """Return a sentence on what the step changed, or nothing if it changed nothing."""
    return f"The step's changes: {first_few(changes, most, '; ')}. " if changes else ""


def _sort_by_severity(problems: Iterable[CheckFailure]) -> list[CheckFailure]:
    distinct = dict.fromkeys(problems)
    return sorted(distinct, key=lambda each: each.severity is not dg.AssetCheckSeverity.ERROR)


def _fix(problems: Sequence[CheckFailure], findings: CheckFindings) -> str:
    """Return the fix for a check's worst problem, or for the block that a passed check tells of."""
    if not problems and findings.reports and Outcome.BLOCKED in findings.outcomes:
        problems = _sort_by_severity(findings.problems)
    if not problems:
        return ""
    if problems[0].violation:
        return problems[0].violation.remediation
    return next((fix for each, fix in FIX_BY_OUTCOME.items() if each in findings.outcomes), "")


def _reasons(problems: Sequence[CheckFailure]) -> str:
    first = problems[0]
    place = f"Partition {first.partitions}: " if first.partitions else ""
    more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
    return f"{place}{first.reason}{more}"


def _passing_summary(binding: Binding, aspect: Aspect, findings: CheckFindings) -> str:
    unproven = len(_unproven_facts(aspect, findings))
    caveat = f" Unproven: {counted(unproven, 'fact')}, listed below." if unproven else ""
    if not findings.reports:
        return changes_lead(findings.changes) + _idle_sentence(binding, "The asset") + caveat
    summary = f"No violation of {binding.contract.reference}"
    if Outcome.BLOCKED in findings.outcomes:
        # The Checks tab opens on the first check by name, whichever is red.
        worst = _sort_by_severity(findings.problems)[0]
        return f"{summary} here, but {check_name(worst.aspect)} failed. {_reasons([worst])}"
    summary += f" in {counted(len(findings.reports), 'write')}.{caveat}"
    if findings.has_idle_run and findings.has_own_write:
        summary += " " + _idle_sentence(binding, "The latest run")
    elif findings.has_idle_run:
        summary = f"{_idle_sentence(binding, 'The asset')} Its step wrote elsewhere. {summary}"
    if Outcome.NOT_MATERIALIZED in findings.outcomes:
        summary += " The write landed, but its step ended with no materialization."
    return summary


def _idle_sentence(binding: Binding, subject: str) -> str:
    output = binding.output
    why = f": no write to its optional output '{output.name}' was observed"
    return f"{subject} had nothing to write{why if output.optional else ''}."


def _uncleared_note(attempts: Sequence[Attempt]) -> str:
    if not attempts:
        return ""
    partitions = sorted(each.partition for each in attempts if each.partition)
    named = first_few(partitions, _MAX_NAMED) or "an earlier attempt"
    return f"Still without a good write: {named}."


def _unproven_facts(aspect: Aspect, findings: CheckFindings) -> list[str]:
    facts = (each for report in findings.reports for each in report.unproven)
    messages = [each.message for each in facts if each.aspect is aspect]
    if aspect is Aspect.OUTPUT:
        messages += [
            f"The step's {write} was not verified: no contract declares that location, and the "
            "step also materializes an asset with no enforced contract, whose write it may be."
            for write in findings.unverified
        ]
        failed = [each for each in findings.reports if each.may_have_done_harm]
        messages += [f"What is left by the step's {each}." for each in changes_made(failed)]
    return list(dict.fromkeys(messages))


def _tables(
    aspect: Aspect, problems: Sequence[CheckFailure], findings: CheckFindings
) -> dict[str, Any]:
    roles = [role for report in findings.reports for role in report.roles]
    roles.sort(key=lambda role: role.verdict is not Verdict.CONTRADICTS)
    partitioned, is_output = any(each.partitions for each in problems), aspect is Aspect.OUTPUT
    rows_by_table = {
        "violations": [
            {
                **({"partition": each.partitions} if partitioned else {}),
                "type": str(each.violation.type),
                "message": each.violation.message,
                "remediation": each.violation.remediation,
            }
            for each in problems
            if each.violation
        ],
        "verdicts": [
            {
                "input": role.dataset,
                "role": str(role.dataset_type),
                "verdict": str(role.verdict),
                "detail": role.detail,
            }
            for role in dict.fromkeys(roles if aspect is Aspect.ROLES else ())
        ],
        "constraints": constraint_rows(findings.reports if is_output else ()),
        "changes": [{"change": each} for each in dict.fromkeys(findings.changes) if is_output],
        "unproven": [{"fact": fact} for fact in _unproven_facts(aspect, findings)],
        "without_a_good_write": [
            {
                "partition": each.partition or "",
                "outcome": each.outcome.value if each.outcome else "",
                "run": each.record.run_id,
            }
            for each in findings.elsewhere
        ],
    }
    return tables(rows_by_table)


def constraint_rows(reports: Sequence[Report]) -> list[dict[str, str]]:
    """Return one row for each constraint, with the weakest result of any of the writes."""
    several_outputs = len({report.output for report in reports if report.constraints}) > 1
    results = [(str(report.output), each) for report in reports for each in report.constraints]
    weakest: dict[tuple[str, str, str], ConstraintResult] = {}
    for output, each in sorted(results, key=lambda pair: _strength(pair[1])):
        weakest.setdefault((output, each.field, each.constraint), each)
    return [
        {
            **({"output": output} if several_outputs else {}),
            "field": field,
            "constraint": constraint,
            **dict(zip(("result", "how"), constraint_finding(each), strict=True)),
        }
        for (output, field, constraint), each in weakest.items()
    ]


def _strength(result: ConstraintResult) -> tuple[int, bool]:
    finding, _ = constraint_finding(result)
    return _WORST_FIRST.index(finding), finding == "proved" and not result.assumptions
