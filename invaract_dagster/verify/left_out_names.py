"""Finds the violations of a stored write that may only be due to a name which its record lacks."""

from dataclasses import replace

from invaract_dagster.verify.findings import Aspect, Unproven, Violation, ViolationType
from invaract_dagster.verify.report import Report
from invaract_dagster.writes import redaction
from invaract_dagster.writes.model import ObservedWrite

_MISSING = (ViolationType.MISSING_INPUT_FIELD, ViolationType.MISSING_OUTPUT_FIELD)


def violations_in_doubt(report: Report) -> list[Violation]:
    """Return those that concern a name which the contract has declared only since the write."""
    write = report.write
    new_names = redaction.names_possibly_left_out(write, report.contract)
    return [each for each in report.violations if is_in_doubt(each, write, new_names)]


def may_miss_an_expression(violation: Violation, write: ObservedWrite) -> bool:
    """Return whether it misses a name like `sum(x)`, in a record that lists no spared names."""
    is_missing = violation.type in _MISSING and redaction.may_hold_a_value(violation.column or "")
    return is_missing and write.spared_names is None and redaction.has_unnamed_columns(write)


def is_in_doubt(violation: Violation, write: ObservedWrite, new_names: set[str]) -> bool:
    """Return whether it concerns one of the names that `names_possibly_left_out` gave."""
    column = (violation.column or "").lower()
    if not new_names:
        return False
    if violation.type in _MISSING:
        is_input = violation.type.aspect is Aspect.INPUTS
        sides = write.datasets_read if is_input else [write.target]
        is_new = not new_names.isdisjoint([column, column.rpartition(".")[2]])
        return is_new and any(map(redaction.has_unnamed_columns, sides))
    if violation.broken_rule:
        columns = violation.broken_rule.properties.get("columns") or ()
        return not new_names.isdisjoint(map(str.lower, columns))
    return redaction.UNNAMED in violation.message


def with_doubts_unproven(report: Report) -> Report:
    """Return the report of a stored write, with each violation in doubt listed as unproven."""
    if not (report.violations and (doubted := violations_in_doubt(report))):
        return report
    why = "the record left out names that may be values, so only the next run can tell"
    unproven = (
        Unproven(aspect=violation.type.aspect, message=f"whether {violation.message}: {why}")
        for violation in doubted
    )
    certain = tuple(violation for violation in report.violations if violation not in doubted)
    return replace(report, violations=certain, unproven=(*report.unproven, *unproven))
