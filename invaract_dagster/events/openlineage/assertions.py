"""The contract's verdicts on a write, as OpenLineage's data quality assertions."""

from collections.abc import Iterator

from openlineage.client.facet_v2 import data_quality_assertions_dataset as quality

from invaract_dagster.events.openlineage import PRODUCER
from invaract_dagster.text import counted
from invaract_dagster.verify import Report
from invaract_dagster.verify.constraints import constraint_finding
from invaract_dagster.verify.findings import Verdict

# The standard's status `skip` means that the result is unknown, and is no success.
_ROLE_STATUS = {Verdict.CONFORMS: "pass", Verdict.CONTRADICTS: "fail"}
_CONSTRAINT_STATUS = {"proved": "pass", "checked": "pass", "broken": "fail"}


def assertions_facet(report: Report) -> quality.DataQualityAssertionsDatasetFacet:
    return quality.DataQualityAssertionsDatasetFacet(list(_assertions(report)), producer=PRODUCER)


def _assertions(report: Report) -> Iterator[quality.Assertion]:
    severity = "error" if report.blocked or report.mode == "enforce" else "warn"

    def assertion(
        kind: str, status: str, description: str, severity: str = severity, **facts: str | None
    ) -> quality.Assertion:
        return quality.Assertion(
            assertion=kind,
            success=status == "pass",
            status=status,
            severity="warn" if status == "skip" else severity,
            description=description,
            params=None,
            **facts,
        )

    found = counted(len(report.violations), "violation")
    status = "pass" if report.passed else "fail"
    yield assertion("invaract_contract", status, found, name=report.contract.reference)
    for violation in (*report.main_violations, *report.warnings):
        yield assertion(
            violation.type.value.lower(),
            "fail",
            violation.message,
            "warn" if violation in report.warnings else severity,
            name=violation.rule,
            column=violation.column,
            expected=violation.expected,
            actual=violation.actual,
        )
    for role in report.roles if report.options.role_consistency else ():
        status = _ROLE_STATUS.get(role.verdict, "skip")
        yield assertion("role_consistency", status, role.detail, name=role.dataset)
    for each in report.constraints:
        result, how = constraint_finding(each)
        status = _CONSTRAINT_STATUS.get(result, "skip")
        name = f"{each.field} {each.constraint}"
        yield assertion(
            "constraint", status, how, name=name, column=each.field, expected=each.constraint
        )
    for unproven in report.unproven:
        yield assertion("unproven", "skip", unproven.message)
