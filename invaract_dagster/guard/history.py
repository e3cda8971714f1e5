"""Remembers what a job has done so far, and completes each new write with that.

A write may read what the job put in scratch, hold rows that it fetched to the driver, fill a table
that it has emptied, or repeat a write that failed. None of that shows in the write's own plan.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from invaract_dagster.contract import Contract
from invaract_dagster.guard.changes import (
    BranchWrites,
    Publication,
    Rename,
    is_removal,
    removes_all,
)
from invaract_dagster.guard.environment import environment
from invaract_dagster.guard.faults import mark_fault
from invaract_dagster.guard.fingerprints import add_fingerprints
from invaract_dagster.guard.scratch.earlier_writes import Contents
from invaract_dagster.guard.scratch.swaps import overwrite_by
from invaract_dagster.guard.scratch.tracking import ScratchTracker, trace_registered_folders
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.writes.matching import holds_same_rows, is_same_place
from invaract_dagster.writes.model import DriverRead, NameOrigins, ObservedDataset, ObservedWrite
from invaract_dagster.writes.outcome import State, WriteOutcome
from invaract_dagster.writes.unknowns import FROM_FRAME

DeferredReads = Callable[[], Iterable[DriverRead | NameOrigins]]
"""Returns what the job read outside any write. It is not called until a write needs it."""

# Describing a plan costs time and most jobs write far less often than they collect, so it waits
# for the next write; the cap keeps a long loop from holding every plan in memory.
_MOST_DEFERRED_READS = 64
_UNKNOWN_READ = DriverRead(dataset=ObservedDataset(), values_taken=True)


class _RemovedRows(NamedTuple):
    """A statement of the job's that has removed rows from a table."""

    table: ObservedDataset
    is_whole: bool
    is_overwrite: bool = False
    """Whether it is an empty overwrite, which has itself been verified for how much it replaces."""


class JobHistory:
    """The earlier statements of one watcher's job.

    A statement is noted before it runs, so each note is corrected if its `outcome` is a failure.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.has_rows_from_frames = False
        """Whether the job has handed its engine a pandas, Polars or Arrow frame."""
        self._deferred_reads: list[DeferredReads] = []
        self._driver_reads: dict[DriverRead, None] = {}
        self._fetched_names = NameOrigins()
        self._scratch = ScratchTracker()
        self._branches = BranchWrites()
        self._removals: list[_RemovedRows] = []
        self._failures_by_target: Counter[object] = Counter()

    def complete(
        self, write: ObservedWrite, contracts: Sequence[Contract], settings: GuardSettings
    ) -> ObservedWrite:
        """Return the write with its fingerprints, its driver reads, and what is behind scratch."""
        try:
            with self.lock:
                write = trace_registered_folders(write, self._scratch)
                write = add_fingerprints(write, contracts, settings, self._scratch.contents_at)
                return self._mark_frames(self._scratch.see_through(self._add_driver_reads(write)))
        except Exception as error:
            return mark_fault(write, error)

    def mark_refill_and_retry(self, write: ObservedWrite) -> ObservedWrite:
        """Return the write as an overwrite of what the job has removed, and count its retries."""
        update: dict[str, object] = {}
        if retries := self._failures_by_target[write.target.table, write.target.paths]:
            update["retries"] = retries
        removals = [rows for rows in self._removals if holds_same_rows(rows.table, write.target)]
        if removals and write.save_mode not in (None, "overwrite"):
            is_whole = any(rows.is_whole for rows in removals)
            update |= {"save_mode": "overwrite", "is_selective_overwrite": not is_whole}
        elif write.save_mode and any(rows.is_whole and not rows.is_overwrite for rows in removals):
            update |= {"partition_overwrite_mode": "static", "is_selective_overwrite": False}
        return write.model_copy(update=update) if update else write

    def overwrite_by(self, rename: Rename) -> ObservedWrite:
        """Return the overwrite that the rename of a scratch table into place stands for."""
        with self.lock:
            write = overwrite_by(rename, self._scratch.contents_at(rename.source))
            return self._mark_frames(self._add_driver_reads(write))

    def writes_published_by(
        self,
        publication: Publication,
        add_earlier_findings: Callable[[ObservedWrite], ObservedWrite],
    ) -> list[ObservedWrite]:
        """Return the branch's writes that it publishes or, if any was not seen, itself."""
        with self.lock:
            published = self._branches.published_by(publication, add_earlier_findings)
        return [publication.as_write()] if published is None else published

    def note_verified(self, write: ObservedWrite, outcome: WriteOutcome | None) -> None:
        """Note a change outside scratch that was let through."""
        target, failures = (write.target.table, write.target.paths), self._failures_by_target
        if write.lands_rows:
            self._when(outcome, "failed", partial(failures.update, [target]))
            self._when(outcome, "landed", partial(failures.__delitem__, target))
        if is_removal(write):
            removal = _RemovedRows(write.target, removes_all(write), bool(write.save_mode))
            with self.lock:
                self._removals.append(removal)
            self._when(outcome, "failed", partial(self._forget, lambda rows: rows is removal))

    def note_branch_write(self, write: ObservedWrite, outcome: WriteOutcome | None) -> None:
        """Note a write that a later statement may publish, if it is to an Iceberg table."""
        with self.lock:
            self._branches.record(write)
        self._when(outcome, "failed", partial(self._branches.forget, write))

    def note_scratch_write(self, write: ObservedWrite, outcome: WriteOutcome | None) -> None:
        if write.operation == "drop":
            self._change_scratch(partial(self._scratch.record, write), outcome)
            return
        with self.lock:
            entry = self._scratch.entry_of(write.target)
            self._scratch.record(write)
        undo = partial(self._scratch.record_failure, write, entry.contents if entry else Contents())
        self._when(outcome, "failed", undo)
        self._when(outcome, "skipped", undo)

    def note_scratch_renamed(
        self, table: ObservedDataset, new_name: ObservedDataset | None, outcome: WriteOutcome | None
    ) -> None:
        """Note a scratch table's new name, which is None if the table leaves scratch."""
        self._change_scratch(partial(self._scratch.rename, table, new_name), outcome)

    def note_renamed_into_scratch(self, rename: Rename, outcome: WriteOutcome | None) -> None:
        keep = partial(self._scratch.keep_backup, rename.target, rename.source)
        self._change_scratch(keep, outcome)

    def undo_rename(self, rename: Rename, outcome: WriteOutcome | None) -> bool:
        """If it gives a table its old name back, forget that table's removal and return True."""
        with self.lock:
            entry = self._scratch.entry_of(rename.source)
            if not (entry and entry.backup_of and is_same_place(entry.backup_of, rename.target)):
                return False
            undone = self.forget_removals(rename.target)
        self._when(outcome, "failed", lambda: self._removals.extend(undone))
        return True

    def forget_removals(self, table: ObservedDataset) -> list[_RemovedRows]:
        """Forget, and return, what the job had removed from a table that has its rows again."""
        return self._forget(lambda rows: is_same_place(rows.table, table))

    def note_new_table(self, table: ObservedDataset) -> None:
        with self.lock:
            self._scratch.note_new_table(table)

    def note_absent_table_dropped(self, table: ObservedDataset) -> None:
        with self.lock:
            self._removals.append(_RemovedRows(table, is_whole=True))

    def note_driver_reads(self, reads: DeferredReads, *, may_forget: bool) -> None:
        """Keep reads for the next write. Past the cap, trace them or else forget the oldest."""
        with self.lock:
            self._deferred_reads.append(reads)
            if len(self._deferred_reads) <= _MOST_DEFERRED_READS:
                return
            if may_forget:
                del self._deferred_reads[0]
                self._driver_reads[_UNKNOWN_READ] = None
            else:
                self._trace_driver_reads()

    def release_plans(self) -> None:
        """Let go of the plans of reads that no write has needed."""
        self._deferred_reads.clear()

    def _trace_driver_reads(self) -> None:
        while self._deferred_reads:
            # Dropped only once described: a read that we failed on must not be forgotten.
            for read in self._deferred_reads[0]():
                if isinstance(read, NameOrigins):
                    self._fetched_names += read
                    continue
                contents = self._scratch.contents_at(read.dataset)
                for earlier in contents.writes if contents else ():
                    self._fetched_names += earlier.name_origins or NameOrigins()
                origins = self._scratch.origins(environment().as_in_production(read))
                self._driver_reads.update(dict.fromkeys(origins))
            del self._deferred_reads[0]

    def _add_driver_reads(self, write: ObservedWrite) -> ObservedWrite:
        self._trace_driver_reads()
        reads = (*write.driver_reads, *self._driver_reads)
        names = write.name_origins and write.name_origins + self._fetched_names
        return write.model_copy(update={"driver_reads": reads, "name_origins": names})

    def _mark_frames(self, write: ObservedWrite) -> ObservedWrite:
        """Say that the write may have a frame's rows. A plan cannot tell those from a list's."""
        may_have_them = self.has_rows_from_frames and write.opaque_sources
        return write.with_unknown(FROM_FRAME) if may_have_them else write

    def _forget(self, is_forgotten: Callable[[_RemovedRows], bool]) -> list[_RemovedRows]:
        with self.lock:
            forgotten = list(filter(is_forgotten, self._removals))
            self._removals = [rows for rows in self._removals if not is_forgotten(rows)]
        return forgotten

    def _change_scratch(self, change: Callable[[], None], outcome: WriteOutcome | None) -> None:
        """Record a drop or a rename, which either happens whole or not at all."""
        with self.lock:
            self._when(outcome, "failed", self._scratch.apply_with_undo(change))

    def _when(self, outcome: WriteOutcome | None, state: State, act: Callable[[], object]) -> None:
        """Act under the lock if the statement ends in this state."""

        def act_under_lock() -> None:
            with self.lock:
                act()

        if outcome:
            outcome.when(state, act_under_lock)
