"""The table of `contract_output` that says how each constraint is known to hold, or is not."""

from collections.abc import Sequence

from invaract_dagster.text import counted
from invaract_dagster.verify import Report
from invaract_dagster.verify.constraints import assumed_text
from invaract_dagster.writes.model import ConstraintResult

_WORST_FIRST = ("broken", "neither", "checked", "proved")
_CHECKED = {
    "in_write": "every row, inside the write",
    "before_write": "every row, before the write",
}


def constraint_rows(reports: Sequence[Report]) -> list[dict[str, str]]:
    """Return one row for each constraint, with the weakest result of any of the writes."""
    several_outputs = len({it.output for it in reports if it.constraints}) > 1
    rows = [
        {
            **({"output": str(report.output)} if several_outputs else {}),
            "field": each.field,
            "constraint": each.constraint,
            **dict(zip(("result", "how"), _result(each), strict=True)),
        }
        for report in reports
        for each in report.constraints
    ]
    weakest: dict[object, dict[str, str]] = {}
    for row in sorted(rows, key=lambda it: _WORST_FIRST.index(it["result"])):
        weakest.setdefault((row.get("output"), row["field"], row["constraint"]), row)
    return list(weakest.values())


def _result(result: ConstraintResult) -> tuple[str, str]:
    given = f", given that {assumed_text(result.assumptions)}" if result.assumptions else ""
    if result.bad_rows:
        return "broken", f"by {counted(result.bad_rows, 'row')}"
    if result.stopped_write:
        return "broken", "by a row that stopped the write"
    if result.rows_checked and result.bad_rows == 0:
        return "checked", _CHECKED[result.rows_checked]
    if result.verdict == "Violated":
        return "broken", f"by every row, as the plan shows{given}"
    if result.verdict == "Guaranteed":
        return "proved", f"from the plan{given}"
    if result.verdict == "NotGuaranteed":
        return "neither", "the plan allows a row that breaks it"
    return "neither", "the plan does not show how the value is made"
