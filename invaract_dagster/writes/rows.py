"""What an engine offers so that a guard can check the rows of a write that is about to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from invaract_dagster.contract.constraints import FieldConstraint

CheckEnded = Callable[[FieldConstraint | None], None]
"""Takes the constraint whose bad row stopped a write, or None if none did. It raises to refuse."""


class UncheckableRowsError(Exception):
    """The rows of a write cannot be checked. The texts hold no value of the job's."""

    def __init__(self, reason: str, remediation: str) -> None:
        super().__init__(reason)
        self.reason, self.remediation = reason, remediation


@dataclass(frozen=True)
class RowCheck:
    """A check that is planned, and has read nothing yet."""

    constraints: tuple[FieldConstraint, ...]
    """Those that apply to the columns that are written."""
    count_bad_rows: Callable[[], Sequence[int]]
    """Runs the query, and returns how many rows break each constraint."""
    unrepeatable_part: Callable[[], str | None]
    """Names something for which the query may give other rows when the write runs it again."""
    add_to_write: Callable[[CheckEnded], bool]
    """Makes a bad row stop the write, if that leaves the target whole, and says whether it did."""


class WrittenRows(Protocol):
    def check(self, constraints: Sequence[FieldConstraint]) -> RowCheck:
        """Plan a check of the rows as the target holds them, or raise `UncheckableRowsError`."""
