"""The table of `contract_output` that says how each constraint is known to hold, or is not."""

from collections.abc import Sequence

from invaract_dagster.verify import Report
from invaract_dagster.verify.constraints import constraint_finding
from invaract_dagster.writes.model import ConstraintResult

_WORST_FIRST = ("broken", "neither", "checked", "proved")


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
