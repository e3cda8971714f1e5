"""Keeps the writes of a step by asset, and tells how each asset's attempt ended."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from invaract_dagster.contract.locations import is_pattern
from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.event_log.attempts import Outcome
from invaract_dagster.orchestration.event_log.damage import Extent
from invaract_dagster.verify import Report
from invaract_dagster.writes.model import TABLE_FORMATS
from invaract_dagster.writes.outcome import State


@dataclass
class AssetWrites:
    """The writes that one step made to one asset."""

    binding: Binding
    partitions: Sequence[str | None]
    changes: list[Report] = field(default_factory=list)
    """Every statement that was assigned to this asset, with the drops and truncates."""
    inherited: int = 0
    """How many of the changes came from earlier ops of the same graph."""
    recorded: list[State | None] | None = None
    """The state of each report as its materialization holds it; None until it has one."""
    recorded_by_earlier_op: bool = False
    idle_partitions: set[str | None] = field(default_factory=set)
    """The partitions whose materialization said that they had nothing to write."""
    unverified: list[str] = field(default_factory=list)
    """The writes that passed as those of a sibling with no contract, and may have been its own."""
    unverified_recorded: int = 0

    @property
    def partition_keys(self) -> list[str]:
        return list(filter(None, self.partitions))

    @property
    def reports(self) -> list[Report]:
        return [each for each in self.changes if each.counts_as_write]

    @property
    def unconfirmed_writes(self) -> list[Report]:
        return self.binding.unconfirmed_writes(self.changes)

    @property
    def failed_writes(self) -> list[Report]:
        return [report for report in self.unconfirmed_writes if report.may_have_done_harm]

    def mark_as_recorded(self) -> None:
        self.recorded = [each.state for each in self.reports]

    @property
    def is_materialized(self) -> bool:
        return self.recorded is not None

    @property
    def has_unrecorded_writes(self) -> bool:
        return [each.state for each in self.reports] != (self.recorded or [])

    @property
    def has_own_write(self) -> bool:
        return any(self.binding.owns(each) or each.output is None for each in self.reports)

    @property
    def has_landed_write(self) -> bool:
        return bool(self.binding.landed_writes(self.reports))

    @property
    def skipped_optional_output(self) -> bool:
        return self.binding.output.optional and not self.has_own_write

    def is_idle(self, partition: str | None) -> bool:
        """Return whether the contract or the asset itself allows for there being no write."""
        return self.skipped_optional_output or partition in self.idle_partitions

    def outcome(self, partition: str | None, step_failed: bool) -> Outcome | None:
        """Return what is left to record in an observation once the step has ended, if anything."""
        if any(report.blocked for report in self.reports):
            return Outcome.BLOCKED
        if self.failed_writes:
            return Outcome.FAILED
        if self.is_left_incomplete(step_failed):
            return Outcome.UNFINISHED
        if not all(report.passed for report in self.reports):
            return Outcome.VIOLATED
        if not self.is_materialized:
            return Outcome.NOT_MATERIALIZED if self.has_own_write else None
        if not self.has_own_write and not self.is_idle(partition):
            return Outcome.NO_WRITE
        if self.has_own_write and self.has_unrecorded_writes:
            return Outcome.WRITTEN_LATE
        return Outcome.UNVERIFIED_LATE if len(self.unverified) > self.unverified_recorded else None

    def is_left_incomplete(self, step_failed: bool) -> bool:
        """Return whether the step ended with the asset emptied, or with a write still running."""
        if all(each.may_have_been_skipped for each in self.unconfirmed_writes):
            return bool(self._emptied_extent) and (step_failed or self.has_landed_write)
        return step_failed or not self.is_materialized

    def lost_extent(self, step_failed: bool) -> Extent:
        """Return how many old rows may be gone with none in their place, if the step ends now."""
        is_incomplete = self.is_left_incomplete(step_failed)
        broken_off = [
            each
            for each in self.unconfirmed_writes
            if each.may_have_done_harm or (is_incomplete and each.state == "unknown")
        ]
        emptied = self._emptied_extent if is_incomplete or broken_off else Extent.NONE
        harmful = (each for each in broken_off if each.write.target.format not in TABLE_FORMATS)
        return max([emptied, *map(self.removed_extent, harmful)])

    @property
    def replaced_extent(self) -> Extent | None:
        """How many old rows the writes that landed have replaced, or None if none landed."""
        extents, removed = [], Extent.NONE
        for change in filter(self.binding.owns, self.changes):
            if change.counts_as_landed and change.write.removes_rows:
                removed = max(removed, self.removed_extent(change))
            elif change.counts_as_landed and change.write.lands_rows:
                # A write in the default mode lands only where there was nothing.
                is_new = change.write.save_mode == "error"
                extents.append(max(removed, self._extent_of(change) if is_new else Extent.NONE))
                extents.append(self.removed_extent(change))
        return max(extents, default=None)

    def removed_extent(self, change: Report) -> Extent:
        """Return how many old rows an overwrite, a drop or a truncate removes."""
        write = change.write
        overwrites = write.save_mode == "overwrite" and not write.changes_rows_in_place
        return self._extent_of(change) if overwrites or write.removes_rows else Extent.NONE

    def _extent_of(self, change: Report) -> Extent:
        """Return how much of the asset a change is about. A partition's run answers for its own."""
        write = change.write
        is_partial = not write.empties_table if write.removes_rows else write.is_partial_overwrite
        is_part = is_partial or self.binding.partitions_def or is_pattern(write.target.location)
        return Extent.SOME if is_part else Extent.ALL

    @property
    def _emptied_extent(self) -> Extent:
        """How much of the table was emptied, or was removed for a write that never came.

        Dropping some partitions after the write is upkeep, and leaves nothing missing.
        """
        emptied, has_landed = Extent.NONE, False
        for change in filter(self.binding.owns, self.changes):
            write = change.write
            if write.lands_rows and change.counts_as_landed:
                emptied, has_landed = Extent.NONE, True
            elif write.removes_rows and change.landed is not False:
                is_upkeep = has_landed and not write.empties_table
                emptied = emptied if is_upkeep else max(emptied, self._extent_of(change))
        return emptied
