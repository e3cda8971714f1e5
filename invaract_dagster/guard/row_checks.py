"""Has the engine check a write's rows against the constraints that its plan has not proved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from invaract_dagster.contract.constraints import FieldConstraint, constraints_of
from invaract_dagster.contract.model import Dataset
from invaract_dagster.errors import logged_and_ignored
from invaract_dagster.guard.environment import environment
from invaract_dagster.verify import Report
from invaract_dagster.writes.model import ObservedWrite
from invaract_dagster.writes.outcome import WriteOutcome
from invaract_dagster.writes.rows import RowCheck, UncheckableRowsError, WrittenRows, unplannable
from invaract_dagster.writes.unknowns import UnknownFact

_MADE_UP = UnknownFact(
    about="detail",
    reason="the rows against the output's constraints: a check has only made-up rows",
)
_NO_ROWS = UnknownFact(
    about="rows",
    reason="the guard cannot read the rows of a view, a saved model or a write outside Spark",
    remediation="Write them with a Spark DataFrame writer, INSERT or MERGE, or turn the option off "
    "for this job.",
)


@dataclass(frozen=True)
class RowChecker:
    """Checks the rows of one write. `report` is the verdict on `write` before that."""

    write: ObservedWrite
    rows: WrittenRows | None
    report: Report

    def try_check_in_write(
        self, outcome: WriteOutcome | None, when_ended: Callable[[ObservedWrite], None]
    ) -> bool:
        """Check the rows inside the write if that is safe, and return whether they will be.

        `when_ended` is then given the write, with what its rows showed.
        """
        check = self._check
        if outcome is None or environment().has_stand_ins or not isinstance(check, RowCheck):
            return False
        with logged_and_ignored("could not plan a check inside a write, so it runs first"):
            return check.add_to_write(
                lambda broken: when_ended(self._record_check_in_write(check, outcome, broken))
            )
        return False

    def check_before_write(self) -> ObservedWrite:
        """Return the write with what its rows show. An error of the job's own query is raised."""
        if not isinstance(check := self._check, RowCheck):
            return self.write.with_unknown(check) if check else self.write
        if not environment().refuses_writes:
            return self.write.with_unknown(_MADE_UP)
        try:
            counts = zip(check.constraints, check.count_bad_rows(), strict=True)
        except UncheckableRowsError as error:
            return self.write.with_unknown(_reason_of(error))
        found = {constraint: {"bad_rows": count} for constraint, count in counts}
        return self._record_results("before_write", found)

    @cached_property
    def _check(self) -> RowCheck | UnknownFact | None:
        """The check, or why there can be none. It is None if there is nothing to check."""
        output = self.report.declared_output
        if output is None or not (constraints := self._unproved_constraints(output)):
            return None
        if self.write.only_registers_files:
            return None  # The job did not write those files, so they stay unproven.
        if self.rows is None:
            return _NO_ROWS
        try:
            check = self.rows.check(constraints, output)
        except UncheckableRowsError as error:
            return _reason_of(error)
        except Exception as error:
            return _reason_of(unplannable(error))
        return check if check.constraints else None

    def _unproved_constraints(self, output: Dataset) -> list[FieldConstraint]:
        write, report = self.write, self.report
        is_skipped = write.save_mode == "ignore" and write.target_exists
        if not report.options.runtime_data_quality or write.unknown("write") or is_skipped:
            return []
        left = {
            (result.field, result.constraint)
            for result in report.constraints
            if not (result.is_proved_by_plan_alone or result.rows_checked)
        }
        declared = {_key(constraint): constraint for constraint in constraints_of(output)}
        return [constraint for key, constraint in declared.items() if key in left]

    def _record_check_in_write(
        self, check: RowCheck, outcome: WriteOutcome, broken: FieldConstraint | None
    ) -> ObservedWrite:
        bad_rows = 0 if outcome.state == "landed" else None
        found = {
            constraint: {"bad_rows": bad_rows, "stopped_write": constraint == broken}
            for constraint in check.constraints
        }
        return self._record_results("in_write", found)

    def _record_results(
        self, when: str, found: Mapping[FieldConstraint, Mapping[str, object]]
    ) -> ObservedWrite:
        updates = {_key(checked): {"rows_checked": when, **found[checked]} for checked in found}
        results = (
            result.model_copy(update=updates.get((result.field, result.constraint)))
            for result in self.report.constraints
        )
        return self.write.model_copy(update={"constraint_results": tuple(results)})


def _key(constraint: FieldConstraint) -> tuple[str, str]:
    return constraint.field, constraint.text


def _reason_of(error: UncheckableRowsError) -> UnknownFact:
    return UnknownFact(about="rows", reason=error.reason, remediation=error.remediation)
