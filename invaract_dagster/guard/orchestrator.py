"""What a guard asks of, and tells to, the system that launched its job."""

from collections.abc import Sequence

from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.verify import ObservedWrite, Report
from invaract_dagster.writes.outcome import WriteOutcome


class Orchestrator:
    """The system that launched a guarded job. This base class stands for none.

    A Dagster step and the job's side of Pipes each override a few of these methods.
    """

    def prepare(self) -> None:
        """Give the guard its contracts, if they arrive late. It is called before each use."""

    def is_dry_run(self) -> bool:
        """Return whether writes are only passed to `before_statement`, and not verified."""
        return False

    def allows_uncontracted_writes(self) -> bool:
        """Return whether undeclared writes pass unverified, since an asset has no contract."""
        return False

    def expected_contract_id(self) -> str | None:
        """Return the id of the contract that a write to none of the outputs is verified against."""
        return None

    def attributes_of(self, report: Report) -> dict[str, str]:
        """Return what the report's event says of the run, beyond what the engine knows."""
        return {}

    def before_statement(
        self,
        writes: Sequence[ObservedWrite],
        reports: Sequence[Report],
        settings: GuardSettings,
        outcome: WriteOutcome | None,
    ) -> None:
        """Hear of a verified statement before the guard acts on it. Raising stops the statement."""

    def before_undecided_statement(self) -> None:
        """Hear that a statement checks its rows as it runs. Raising stops it.

        `before_statement` is called only once it has ended, and so has a verdict.
        """

    def on_uncontracted(self, writes: Sequence[ObservedWrite]) -> None:
        """Hear of writes that were let through without being verified."""

    def on_undone(self, reports: Sequence[Report]) -> None:
        """Hear that nothing is left of these changes, since their table was put back."""
