"""What an engine offers so that a guard can check the rows of a write that is about to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from invaract_dagster.contract.constraints import FieldConstraint
from invaract_dagster.contract.model import Dataset

CheckEnded = Callable[[FieldConstraint | None], None]
"""Takes the constraint whose bad row stopped a write, or None if none did. It raises to refuse."""


class UncheckableRowsError(Exception):
    """The rows of a write cannot be checked. The texts hold no value of the job's."""

    def __init__(self, reason: str, remediation: str) -> None:
        super().__init__(reason)
        self.reason, self.remediation = reason, remediation


def unplannable(error: Exception) -> UncheckableRowsError:
    """Word a failure to plan a check. Its own text may quote the plan, and so the job's values."""
    return UncheckableRowsError(
        f"the query that checks the rows cannot be planned ({type(error).__name__})",
        "Write the rows to scratch first and copy them from there, or turn the option off for "
        "this job.",
    )


@dataclass(frozen=True)
class RowCheck:
    """A check that is planned, and has read nothing yet."""

    constraints: tuple[FieldConstraint, ...]
    """Those that apply to the columns that are written."""
    count_bad_rows: Callable[[], Sequence[int]]
    """Computes the rows that the write will take, and returns how many break each constraint.

    It raises `UncheckableRowsError` if the write could take other rows than those.
    """
    add_to_write: Callable[[CheckEnded], bool]
    """Makes a bad row stop the write, if that leaves the target whole, and says whether it did."""


class WrittenRows(Protocol):
    def breakable_by_storage(
        self, constraints: Sequence[FieldConstraint], output: Dataset
    ) -> list[bool]:
        """Return, for each constraint, whether the target may change a value that keeps it."""

    def check(self, constraints: Sequence[FieldConstraint], output: Dataset) -> RowCheck:
        """Plan a check of the rows as the target holds them, or raise `UncheckableRowsError`."""
