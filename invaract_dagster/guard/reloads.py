"""Follows one table that a job empties and may fill again, and says what state it is in.

A job that reloads a table in two statements, such as a DELETE and then an append, would leave it
empty if the second were refused. The `BackupKeeper` asks a `Reload` what to do about that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from invaract_dagster.errors import logged_and_ignored
from invaract_dagster.guard.backups import Backup, may_have_rows
from invaract_dagster.guard.changes import (
    Rename,
    is_also_a_result,
    is_removal,
    keeps_table,
    removes_all,
)
from invaract_dagster.guard.statement import StreamPart
from invaract_dagster.writes.matching import holds_same_rows, is_same_place
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite
from invaract_dagster.writes.outcome import WriteOutcome

OTHER_WRITER = "another writer has changed it since"


@dataclass(eq=False)
class Reload:
    """One table, from the statement that removed its rows until its backups are settled."""

    table: ObservedDataset
    was_copied: bool
    """Whether a write to another output had read its rows, and landed, before their removal."""
    follows_load: bool
    """Whether the job had written the table before it removed any rows from it."""
    handled_error: BaseException | None
    """The error that the job was handling as it removed the rows, which so did not interrupt it."""
    steps: list[tuple[ObservedWrite, Backup]] = field(default_factory=list)
    """Each statement that removed rows, oldest first, with its backup. They may share a version."""
    removals: list[WriteOutcome] = field(default_factory=list)
    refills: list[WriteOutcome] = field(default_factory=list)
    """The writes to the table since."""
    empty_refills: list[WriteOutcome] = field(default_factory=list)
    """The refills that have no rows, as their plan or the table shows."""
    unrepeatable: list[WriteOutcome] = field(default_factory=list)
    """The statements that a rerun would skip, because of a checkpoint or a `txnAppId`."""
    has_stream: bool = False
    """Whether a stream was started into it, whose batches land unseen, however it then ends."""
    is_published: bool = False
    """Whether an orchestrator has recorded the removal as the result of its asset."""
    is_restore_deferred: bool = False
    """Whether another output's write was refused, so that it is put back unless it is written."""
    renamed_to: ObservedDataset | None = None
    """The scratch table that the job itself has made of it."""
    is_lost: bool = False
    """Whether a write that was let through has reached the old rows."""

    # What the job has removed.

    @property
    def backups(self) -> list[Backup]:
        return list(dict.fromkeys(backup for _, backup in self.steps))

    @property
    def outermost_backups(self) -> list[Backup]:
        """The backups whose restoring removes all that the table has gained."""
        dropped = [backup for write, backup in self.steps if not keeps_table(write)]
        whole = [backup for write, backup in self.steps if removes_all(write)]
        return (dropped or whole)[:1] or self.backups

    @property
    def old_rows_text(self) -> str:
        """A sentence that says where a person can find the old rows."""
        places = " and ".join(backup.place for backup in self.backups)
        return f"The old rows of {self.table.location} are {places}."

    @property
    def lost_all_rows(self) -> bool:
        return any(removes_all(write) for write, _ in self.steps)

    @property
    def still_exists(self) -> bool:
        """Whether it lost only rows, and was neither dropped nor renamed."""
        return all(keeps_table(write) for write, _ in self.steps)

    @property
    def may_be_whole_job(self) -> bool:
        """Whether each removal is of a kind that a job may end with, as an erasure does."""
        return all(is_also_a_result(write) for write, _ in self.steps)

    @property
    def may_be_finished(self) -> bool:
        """Whether the job may mean to write no more, so that only a write to it can undo it."""
        is_cleanup = self.follows_load and not self.lost_all_rows
        return self.may_be_whole_job or is_cleanup or self.is_published

    # What the job has written since.

    def is_target_of(self, write: ObservedWrite) -> bool:
        return holds_same_rows(self.table, write.target)

    def note_write(
        self, write: ObservedWrite, outcome: WriteOutcome, stream_part: StreamPart | None
    ) -> None:
        """Note a write to any place. It counts if it reaches the table or its old rows."""
        written = ObservedDataset(paths=write.target.paths)
        folders = tuple(path for backup in self.backups for path in backup.unprotected_folders)
        reaches_old_rows = is_same_place(ObservedDataset(paths=folders), written)
        own_folders = ObservedDataset(paths=self.table.paths)
        if write.only_registers_files and is_same_place(own_folders, written):
            self.removals.append(outcome)
            self.note_own_statement(write, outcome)
        elif reaches_old_rows or self.is_target_of(write):
            self.refills.append(outcome)
            self.note_own_statement(write, outcome)
            self.has_stream |= stream_part == "start"
            if write.is_empty:
                self.empty_refills.append(outcome)
            if stream_part:
                self.unrepeatable.append(outcome)
            if reaches_old_rows:
                outcome.when_ended(lambda: self._note_old_rows_reached(write, outcome))

    def _note_old_rows_reached(self, write: ObservedWrite, outcome: WriteOutcome) -> None:
        self.is_lost |= outcome.state == "landed" or write.save_mode == "overwrite"

    def note_own_statement(self, write: ObservedWrite, outcome: WriteOutcome) -> None:
        """Note a statement of the job's on the table, to tell it from those of other writers."""
        if write.is_idempotent:
            self.unrepeatable.append(outcome)
        for backup in self.outermost_backups:
            backup.follow(write, outcome)

    @property
    def refills_not_failed(self) -> list[WriteOutcome]:
        """The writes that have reached it or may yet, if only with no rows."""
        return [refill for refill in self.refills if refill.state != "failed"]

    @property
    def is_refilled(self) -> bool:
        """Whether it has new rows. After a removal of only some rows, any write will do."""
        if not self.lost_all_rows:
            return bool(self.refills_not_failed)
        return any(may_have_rows(refill) for refill in set(self.refills) - set(self.empty_refills))

    def holds_new_rows(self) -> bool:
        """Return whether it is refilled, and ask the table if the engine has counted no rows.

        Delta and Spark Connect count none. Only a job that was refused or has failed pays for this.
        """
        refills = self.refills_not_failed
        is_uncounted = all(
            refill.state == "landed" and not refill.statistics.row_count for refill in refills
        )
        if self.lost_all_rows and self.is_refilled and is_uncounted:
            with logged_and_ignored("could not tell whether a table has rows"):
                if self.outermost_backups[0].is_table_empty():
                    self.empty_refills += refills
        return self.is_refilled

    def is_over_before(self, removal: ObservedWrite) -> bool:
        """Return whether a further removal starts afresh, so that undoing it spares the earlier."""
        if self.is_refilled:
            return removes_all(removal) or not self.lost_all_rows
        return self.may_be_whole_job and not self.lost_all_rows and removes_all(removal)

    # Whether to put the old rows back.

    def is_incomplete_without(self, refused: Sequence[ObservedWrite]) -> bool:
        """Return whether it needs the refused writes. If refilled, only those that add to it."""
        own = list(filter(self.is_target_of, refused))
        if self.is_lost or (self.may_be_finished and not any(map(_may_refill, own))):
            return False
        return any(map(_adds_rows, own)) or not self.holds_new_rows()

    def reason_not_to_restore(self) -> str | None:
        """Return why restoring the table would take away what must stay."""
        if self.has_stream or any(map(may_have_rows, self.unrepeatable)):
            return "a rerun would skip what a stream or a statement with a txnAppId has done to it"
        if self.is_refilled and not self.lost_all_rows:
            return "a write has landed since the job removed some of its rows"
        return OTHER_WRITER if self._was_changed_by_others() else None

    def _was_changed_by_others(self) -> bool:
        return any(backup.was_changed_by_others() for backup in self.outermost_backups)

    # What a write does to a table that was put back, and that the job takes to be empty still.

    def is_removed_again_by(self, write: ObservedWrite) -> bool:
        """Return whether the job itself now removes the rows that were put back."""
        if write.save_mode == "overwrite" and not self.still_exists:
            return self.is_replaced_by(write)
        return is_removal(write) and (removes_all(write) or not self.lost_all_rows)

    def is_replaced_by(self, write: ObservedWrite) -> bool:
        """Return whether it is an overwrite that does to the restored table what the job expects.

        Delta's overwrite keeps the columns of the table that the job takes to be dropped.
        """
        if write.save_mode != "overwrite" or (write.is_partial_overwrite and self.lost_all_rows):
            return False
        if self.table.format != "delta" or self.still_exists:
            return True
        names = [column.name for column in write.target.columns or ()]
        has_same_names = names == self.backups[0].restored_column_names()
        return has_same_names and not any(column.always_null for column in write.lineage or ())

    def can_be_removed_again_for(self, write: ObservedWrite) -> bool:
        """Return whether repeating the removal gives the write the table that the job expects."""
        creates = isinstance(write, Rename) or write.save_mode in ("error", "ignore")
        return (
            all(backup.repeat for backup in self.backups)
            and not self.is_refilled
            and (creates or self.still_exists or not write.target.table)
            and not self._was_changed_by_others()
        )


def _may_refill(write: ObservedWrite) -> bool:
    """Return whether it can bring new rows, as an UPDATE, an ALTER or a further removal cannot."""
    return write.lands_rows and write.operation != "update" and not is_removal(write)


def _adds_rows(write: ObservedWrite) -> bool:
    """Return whether it builds on the rows that its table has, and does not replace them."""
    keeps_rows = write.save_mode != "overwrite" or write.is_partial_overwrite
    return write.lands_rows and keeps_rows and not (isinstance(write, Rename) or is_removal(write))
