"""The table of `contract_output` that says how each constraint is known to hold, or is not."""

from collections.abc import Sequence

from invaract_dagster.verify import Report
from invaract_dagster.verify.constraints import constraint_finding

_WORST_FIRST = ("broken", "neither", "checked", "proved")


def constraint_rows(reports: Sequence[Report]) -> list[dict[str, str]]:
    """Return one row for each constraint, with the weakest result of any of the writes."""
    several_outputs = len({it.output for it in reports if it.constraints}) > 1
    rows = [
        {
            **({"output": str(report.output)} if several_outputs else {}),
            "field": each.field,
            "constraint": each.constraint,
            **dict(zip(("result", "how"), constraint_finding(each), strict=True)),
        }
        for report in reports
        for each in report.constraints
    ]
    weakest: dict[object, dict[str, str]] = {}
    for row in sorted(rows, key=lambda it: _WORST_FIRST.index(it["result"])):
        weakest.setdefault((row.get("output"), row["field"], row["constraint"]), row)
    return list(weakest.values())
