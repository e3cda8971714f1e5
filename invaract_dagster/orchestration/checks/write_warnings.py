"""Finds what keeps a check from passing, in a write that has no violation."""

from __future__ import annotations

from collections.abc import Iterator

import dagster as dg

from invaract_dagster.orchestration.checks.results import CheckFailure
from invaract_dagster.verify import Report, Verdict
from invaract_dagster.verify.findings import Aspect

GOES_ELSEWHERE = "the write goes to none of the contract's outputs"
_WARN = dg.AssetCheckSeverity.WARN


def unverified_warnings(reason: str) -> list[CheckFailure]:
    return [
        CheckFailure(each, _WARN, f"Not verified: {reason}.")
        for each in (Aspect.INPUTS, Aspect.ROLES)
    ]


def write_warnings(report: Report) -> Iterator[CheckFailure]:
    """Yield the write's own warnings, what was not verified, and roles that are not enforced."""
    for each in report.write_warnings:
        yield CheckFailure(each.aspect, _WARN, f"{each.type}: {each.message}", each)
    if unverifiable := report.write.unknown("write"):
        yield from unverified_warnings(unverifiable.reason)
    if report.misses_its_output:
        yield from unverified_warnings(GOES_ELSEWHERE)
    elif not report.options.role_consistency:
        for role in report.roles:
            if role.verdict is Verdict.CONTRADICTS:
                lead = f"Input '{role.dataset}' contradicts its role, but role consistency is off"
                yield CheckFailure(Aspect.ROLES, _WARN, f"{lead}: {role.detail}")
