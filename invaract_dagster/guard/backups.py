"""Keeps the tables that a job drops or empties, so that a later refusal can put them back.

The engine knows how to keep a table's rows. This module decides when they are put back, and when
they are deleted for good.
"""

from __future__ import annotations

import logging
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from invaract_dagster.errors import InvaractError, is_interrupt
from invaract_dagster.guard.changes import Rename
from invaract_dagster.text import printable
from invaract_dagster.writes.matching import holds_same_rows, is_same_place
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite, UnverifiableReason
from invaract_dagster.writes.outcome import WriteOutcome

_log = logging.getLogger("invaract_dagster")
_SAFE_FORMS = "Replace its rows in one statement, with INSERT OVERWRITE or CREATE OR REPLACE TABLE."


class NoBackupError(InvaractError):
    """An engine cannot keep the rows that a statement would remove. It has changed nothing."""


class DeletedFilesError(NoBackupError):
    """The job has deleted the files that a backup points at, so the backup holds no rows."""


class Backup(ABC):
    """What an engine has kept of a table, just before a statement removes its rows."""

    place = ""
    """Where the rows are, for a person who has to fetch them."""
    listed_name: str | None = None
    """The name that it has in the catalog, which the job's listings of tables leave out."""
    unprotected_folders: tuple[str, ...] = ()
    """Folders that still hold the rows under their old path, where a write could replace them."""
    repeat: Callable[[], None] | None = None
    """Submits and runs the removal again after `restore`, if that leaves what the job had made."""

    @abstractmethod
    def restore(self) -> None:
        """Give the table its old rows again, in place of whatever it has now."""

    @abstractmethod
    def discard(self) -> None:
        """Delete the old rows, as the job's statement would have."""

    def cancel(self) -> None:
        """Take back what making the backup has changed, since the job's statement failed."""
        self.restore()

    def keep_new_rows(self) -> str | None:
        """Keep the rows that `restore` is about to remove, and return where, if there are any."""
        return None

    def restored_column_names(self) -> list[str] | None:
        """Return the columns of a dropped table that is back, if the engine can tell them."""
        return None

    def has_more_commits_than(self, count: int) -> bool:
        """Return whether the table's log shows more changes of rows since the backup was made."""
        return False


BackUp = Callable[[], Backup | None]
"""Backs up what one statement removes. It returns None if the statement loses no rows."""

_offered: ContextVar[list[BackUp] | None] = ContextVar("invaract_back_up", default=None)

StreamPart = Literal["start", "batch"]
_stream_part: ContextVar[StreamPart | None] = ContextVar("invaract_stream_part", default=None)


@contextmanager
def streaming(part: StreamPart) -> Iterator[None]:
    """Take the writes that this block submits as a stream's start, or as one of its batches."""
    token = _stream_part.set(part)
    try:
        yield
    finally:
        _stream_part.reset(token)


@contextmanager
def offering(back_up: BackUp | None) -> Iterator[None]:
    """Let the first guard that needs it back up the statement which this block submits."""
    token = _offered.set([back_up] if back_up else None)
    try:
        yield
    finally:
        _offered.reset(token)


@dataclass(eq=False)
class Replacement:
    """One table, from the statement that removed its rows until its backups are settled."""

    table: ObservedDataset
    steps: list[tuple[ObservedWrite, Backup]] = field(default_factory=list)
    """Each statement that removed rows, oldest first, with its backup."""
    removals: list[WriteOutcome] = field(default_factory=list)
    refills: list[WriteOutcome] = field(default_factory=list)
    empty_refills: list[WriteOutcome] = field(default_factory=list)
    """The refills whose plan proves that they have no rows."""
    unrepeatable_refills: list[WriteOutcome] = field(default_factory=list)
    """The refills that a rerun would skip, because of a checkpoint or a `txnAppId`."""
    has_stream: bool = False
    """Whether a stream was started into it, whose batches land unseen, however it then ends."""
    was_copied: bool = False
    """Whether a write to another output had read its rows, and landed, before their removal."""
    is_restore_deferred: bool = False
    """Whether another output's write was refused, so that it is put back unless it is written."""
    renamed_to: ObservedDataset | None = None
    """The scratch table that the job itself has made of it."""
    is_lost: bool = False
    """Whether a write that was let through has reached the old rows."""
    handled_error: BaseException | None = field(default_factory=lambda: _current_error())

    @property
    def backups(self) -> list[Backup]:
        return [backup for _, backup in self.steps]

    @property
    def is_refilled(self) -> bool:
        return any(_may_have_rows(it) for it in self.refills if it not in self.empty_refills)

    @property
    def was_written(self) -> bool:
        """Whether a write has reached it, if only one with no rows."""
        return any(each.state != "failed" for each in self.refills)

    @property
    def own_commits(self) -> int:
        """The most commits that the job's statements can have added to the table's log."""
        emptyings = sum(_empties(write) for write, _ in self.steps)
        return emptyings + sum(each.state not in ("failed", "skipped") for each in self.refills)

    @property
    def outermost_backups(self) -> list[Backup]:
        """The backups whose restoring removes all that the table has gained."""
        dropped = [backup for write, backup in self.steps if not _empties(write)]
        return dropped[:1] or (self.backups[:1] if self.is_whole else self.backups)

    @property
    def is_whole(self) -> bool:
        """Whether all of the table was backed up, and not only some partitions."""
        return _removes_all(self.steps[0][0])

    @property
    def undone(self) -> list[WriteOutcome]:
        """The statements of which nothing is left once the backups are restored.

        A write that failed stays on the record, as the reason that the job did not finish.
        """
        landed = [each for each in self.refills if each.state != "failed"]
        return [*self.removals, *(landed if self.is_whole else ())]


class Backups:
    """The backups of one guard. `on_restored` hears of each table that was put back."""

    def __init__(self, on_restored: Callable[[Replacement], None]) -> None:
        self._on_restored = on_restored
        self._lock = threading.RLock()
        self._pending: list[Replacement] = []
        self._restored: list[Replacement] = []
        self._ever_restored: list[ObservedDataset] = []

    @property
    def is_empty(self) -> bool:
        return not self._pending

    @property
    def listed_names(self) -> list[str]:
        backups = [backup for each in list(self._pending) for backup in each.backups]
        return [each.listed_name for each in backups if each.listed_name]

    def resumed(self, write: ObservedWrite) -> ObservedWrite:
        """Prepare for a write of a job that has caught a refusal, and return the write to verify.

        The job takes its table to be gone or empty still. So its removal is made again, or else
        the write is unverifiable, since it would add to the old rows.
        """
        with self._lock:
            if isinstance(write, Rename):
                self._restored = [
                    each for each in self._restored if not _has_name(each.table, write.source)
                ]
            found = next((it for it in self._restored if _is_to(it.table, write)), None)
            if found is None or write.operation == "alter":
                return write
            if _is_removal(write) or (_leaves_nothing_of(found, write) and not _was_emptied(found)):
                self._restored.remove(found)
                return write
            repeats = [each.repeat for each in found.backups if each.repeat]
            creates = isinstance(write, Rename) or write.save_mode in ("error", "ignore")
            is_repeatable = len(repeats) == len(found.steps) and not found.is_refilled
            if is_repeatable and (creates or _was_emptied(found) or not write.target.table):
                self._restored.remove(found)
                for repeat in repeats:
                    repeat()
                return write
        return write if _leaves_nothing_of(found, write) else _after_restoring(write)

    def note(
        self,
        write: ObservedWrite,
        outcome: WriteOutcome,
        is_output: bool,
        was_copied: Callable[[ObservedDataset], bool],
    ) -> None:
        """Follow a statement that was let through, and back up the output that it removes.

        `is_output` says whether the table that it writes, removes or renames away is an output.
        `was_copied` tells whether a landed write has taken a table's rows elsewhere.
        """
        subject = write.source if isinstance(write, Rename) else write.target
        with self._lock:
            for each in list(self._pending):
                if _has_name(each.renamed_to, subject):
                    self._note_change_of_backup(each, write, outcome)
                    return
            if is_output and (isinstance(write, Rename) or _is_removal(write)):
                self._note_removal(
                    Replacement(subject, was_copied=was_copied(subject)), write, outcome
                )
            elif write.lands_rows:
                for each in self._pending:
                    _note_write(each, write, outcome)

    def restore_for(self, refused: Sequence[ObservedWrite], are_outputs: bool) -> list[str]:
        """Put back the tables that this refusal would leave incomplete, and say what was done.

        If the refused writes are to other outputs, the job may catch the refusal and still fill a
        table, so that one waits until the job ends.
        """
        lines = []
        with self._lock:
            for each in [it for it in self._pending if _depends_on(it, refused)]:
                if not are_outputs or any(_is_to(each.table, write) for write in refused):
                    lines.append(self._restore(each))
                elif not (each.was_copied or each.was_written):
                    each.is_restore_deferred = True
                    lines.append(
                        f"The guard will put {each.table.location} back as it closes, "
                        "unless the job writes it first."
                    )
        return lines

    def settle(self) -> None:
        """Delete the backups as the job ends, or put back what a failed job has not refilled."""
        error = _current_error()
        with self._lock:
            self._restored.clear()
            for each in list(self._pending):
                # A job that cleans up after a refusal means to drop its new table, not the old one.
                was_refused = any(holds_same_rows(it, each.table) for it in self._ever_restored)
                is_owed = (was_refused or each.is_restore_deferred) and not each.was_written
                # Rows that the job has moved elsewhere would be moved twice if they came back.
                is_moved = each.was_copied and not any(it.state == "failed" for it in each.refills)
                has_raised = error is not each.handled_error and _is_failure(error)
                has_failed = is_owed or (has_raised and (is_interrupt(error) or not is_moved))
                if has_failed and is_interrupt(error):
                    # A write may still be running, and the job must end at once.
                    self._pending.remove(each)
                    _log.warning("%s", printable(f"The job was interrupted. {_whereabouts(each)}"))
                elif has_failed and not (each.is_refilled or each.is_lost):
                    _log.warning("%s", printable(self._restore(each)))
                else:
                    self._discard(each)

    def _note_removal(self, new: Replacement, write: ObservedWrite, outcome: WriteOutcome) -> None:
        found = next((it for it in self._pending if holds_same_rows(it.table, new.table)), None)
        is_superseded = found and found.is_refilled and (_removes_all(write) or not found.is_whole)
        if found and (is_superseded or found.is_lost):
            self._discard(found)
            found = None
        replacement = found or new
        if self._back_up(replacement, write, outcome):
            replacement.removals.append(outcome)

    def _note_change_of_backup(
        self, replacement: Replacement, write: ObservedWrite, outcome: WriteOutcome
    ) -> None:
        """Follow what the job does to the scratch table that it had renamed an output to."""
        if _is_to(replacement.table, write) or replacement.is_refilled:
            # The job puts the old table back itself, or is done with it.
            outcome.when_ended(partial(self._discard_if_landed, replacement, outcome))
        elif isinstance(write, Rename) or _is_removal(write):
            self._back_up(replacement, write, outcome)
        elif write.lands_rows:
            replacement.is_lost = True

    def _back_up(
        self, replacement: Replacement, write: ObservedWrite, outcome: WriteOutcome
    ) -> bool:
        if not (offered := _offered.get()) or (backup := offered.pop()()) is None:
            return False
        _log.info("%s", printable(f"kept the rows of {replacement.table.location} {backup.place}"))
        replacement.steps.append((write, backup))
        if replacement not in self._pending:
            self._pending.append(replacement)
        outcome.when_ended(
            partial(self._undo_if_failed, replacement, backup, outcome, replacement.renamed_to)
        )
        if isinstance(write, Rename):
            replacement.renamed_to = write.target
        elif write.operation == "drop" and _has_name(replacement.renamed_to, write.target):
            replacement.renamed_to = None
        return True

    def _undo_if_failed(
        self,
        replacement: Replacement,
        backup: Backup,
        outcome: WriteOutcome,
        renamed_to: ObservedDataset | None,
    ) -> None:
        """Take back the backup of a statement that Spark then failed to run."""
        with self._lock:
            is_last = replacement in self._pending and replacement.backups[-1] is backup
            if outcome.state != "failed" or not is_last:
                return
            replacement.steps.pop()
            replacement.renamed_to = renamed_to
            if not replacement.steps:
                self._pending.remove(replacement)
            backup.cancel()

    def _discard_if_landed(self, replacement: Replacement, outcome: WriteOutcome) -> None:
        with self._lock:
            if outcome.state == "landed" and replacement in self._pending:
                self._discard(replacement)

    def _restore(self, replacement: Replacement) -> str:
        self._pending.remove(replacement)
        name, kept = replacement.table.location, ""
        try:
            if reason := _reason_to_leave(replacement):
                return f"The guard has left {name} as it is: {reason}. {_whereabouts(replacement)}"
            if places := _keep_new_rows(replacement):
                kept = f" The rows that had landed in it since are {' and '.join(places)}."
            for backup in reversed(replacement.backups):
                backup.restore()
        except DeletedFilesError as error:
            _discard_backups(replacement)
            return f"The guard could not put {name} back: {error}.{kept}"
        except Exception as error:
            _log.error("could not put %s back", printable(name), exc_info=True)
            cause = error if isinstance(error, NoBackupError) else type(error).__name__
            return (
                f"The guard could not put {name} back ({cause}). {_whereabouts(replacement)}{kept}"
            )
        self._restored.append(replacement)
        self._ever_restored.append(replacement.table)
        self._on_restored(replacement)
        if not replacement.is_whole:
            return (
                f"The guard has put back the partitions that the job had removed from {name}.{kept}"
            )
        removal = "emptied" if _was_emptied(replacement) else "dropped or renamed"
        return f"The guard has put {name} back as it was before the job {removal} it.{kept}"

    def _discard(self, replacement: Replacement) -> None:
        self._pending.remove(replacement)
        _discard_backups(replacement)


def _discard_backups(replacement: Replacement) -> None:
    for backup in reversed(replacement.backups):
        try:
            backup.discard()
        except Exception as error:
            name, kind = replacement.table.location, type(error).__name__
            text = f"could not delete the old rows of {name}, {backup.place} ({kind})"
            _log.warning("%s", printable(text))


def _reason_to_leave(replacement: Replacement) -> str | None:
    """Return why restoring the table would take away rows that no rerun writes again."""
    if replacement.has_stream or any(map(_may_have_rows, replacement.unrepeatable_refills)):
        return "a rerun would skip the rows that a stream or a write with a txnAppId has added"
    if replacement.outermost_backups[0].has_more_commits_than(replacement.own_commits):
        return "another writer has committed to it since"
    return None


def _keep_new_rows(replacement: Replacement) -> list[str]:
    """Keep the rows that have landed since the removal, whose source may be gone by now."""
    if _was_emptied(replacement) and not replacement.is_refilled:
        return []
    return [place for it in replacement.outermost_backups if (place := it.keep_new_rows())]


def _may_have_rows(outcome: WriteOutcome) -> bool:
    return outcome.state not in ("failed", "skipped") and outcome.statistics.row_count != 0


def _leaves_nothing_of(restored: Replacement, write: ObservedWrite) -> bool:
    """Return whether it is an overwrite that does to the restored table what the job expects.

    Delta's overwrite keeps the columns of the table that the job takes to be dropped.
    """
    if write.save_mode != "overwrite" or (write.is_partial_overwrite and restored.is_whole):
        return False
    if restored.table.format != "delta" or _was_emptied(restored):
        return True
    names = [each.name for each in write.target.columns or ()]
    has_same_names = names == restored.backups[0].restored_column_names()
    return has_same_names and not any(each.always_null for each in write.lineage or ())


def without_backup(write: ObservedWrite, error: NoBackupError) -> ObservedWrite:
    """Return a removal as unverifiable, because its engine cannot keep the rows."""
    reason = UnverifiableReason(
        reason=f"the rows of '{write.target.location}' could not be put back if a later write "
        f"were refused: {error}",
        remediation=f"{_SAFE_FORMS} If it is not to be filled again, remove it outside the guard.",
    )
    return write.model_copy(update={"unverifiable": reason})


def _after_restoring(write: ObservedWrite) -> ObservedWrite:
    reason = UnverifiableReason(
        reason=f"a refusal has put back the old rows of '{write.target.location}', which this "
        "write expects to be gone",
        remediation="Start again from the statement that removed them.",
    )
    plain = write.as_write() if isinstance(write, Rename) else write
    return plain.model_copy(update={"unverifiable": reason})


def _note_write(replacement: Replacement, write: ObservedWrite, outcome: WriteOutcome) -> None:
    folders = tuple(it for each in replacement.backups for it in each.unprotected_folders)
    reaches_old_rows = is_same_place(
        ObservedDataset(paths=folders), ObservedDataset(paths=write.target.paths)
    )
    only_registers = write.has_no_query and bool(write.target.given_folders)
    if only_registers and is_same_place(
        ObservedDataset(paths=replacement.table.paths), ObservedDataset(paths=write.target.paths)
    ):
        replacement.removals.append(outcome)
    elif reaches_old_rows or _is_to(replacement.table, write):
        replacement.refills.append(outcome)
        replacement.has_stream |= _stream_part.get() == "start"
        if write.is_empty:
            replacement.empty_refills.append(outcome)
        if write.is_idempotent or _stream_part.get():
            replacement.unrepeatable_refills.append(outcome)
        if reaches_old_rows:
            outcome.when_ended(partial(_note_lost, replacement, write, outcome))


def _note_lost(replacement: Replacement, write: ObservedWrite, outcome: WriteOutcome) -> None:
    replacement.is_lost |= outcome.state == "landed" or write.save_mode == "overwrite"


def _depends_on(replacement: Replacement, refused: Sequence[ObservedWrite]) -> bool:
    """Return whether the table is incomplete without the refused writes.

    One that was refilled is complete unless they were to add to it.
    """
    if replacement.is_lost:
        return False
    return not replacement.is_refilled or any(
        _is_to(replacement.table, each)
        and each.lands_rows
        and not (isinstance(each, Rename) or _is_removal(each))
        and (each.save_mode != "overwrite" or each.is_partial_overwrite)
        for each in refused
    )


def _is_to(table: ObservedDataset, write: ObservedWrite) -> bool:
    return holds_same_rows(table, write.target)


def _has_name(table: ObservedDataset | None, other: ObservedDataset) -> bool:
    """Return whether it has the other's name. A renamed table may share its folder with others."""
    return table is not None and is_same_place(ObservedDataset(table=table.table), other)


def _is_removal(write: ObservedWrite) -> bool:
    return write.removes_rows or (_removes_all(write) and not isinstance(write, Rename))


def _removes_all(write: ObservedWrite) -> bool:
    has_condition = write.row_change is None or write.row_change.has_condition is not False
    deletes_all = write.operation == "delete" and not has_condition
    return write.empties_table or deletes_all or isinstance(write, Rename)


def _was_emptied(replacement: Replacement) -> bool:
    return all(_empties(write) for write, _ in replacement.steps)


def _empties(removal: ObservedWrite) -> bool:
    """Return whether it leaves the table in place, as a drop or a rename does not."""
    return removal.operation in ("truncate", "delete")


def _current_error() -> BaseException | None:
    """Return the error that is being handled, or the one that has ended the script."""
    return sys.exc_info()[1] or getattr(sys, "last_value", None)


def _is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code) or is_interrupt(error)
    return error is not None and not isinstance(error, GeneratorExit)


def _whereabouts(replacement: Replacement) -> str:
    places = " and ".join(each.place for each in replacement.backups)
    return f"The old rows of {replacement.table.location} are {places}."
