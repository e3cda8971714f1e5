"""Keeps the rows that a job removes from its outputs, so that a later refusal can put them back.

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
from invaract_dagster.guard.removals import (
    is_also_a_result,
    is_empty_overwrite,
    is_removal,
    keeps_table,
    removes_all,
)
from invaract_dagster.text import printable
from invaract_dagster.writes.matching import holds_same_rows, is_same_place
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite, UnverifiableReason
from invaract_dagster.writes.outcome import WriteOutcome

_log = logging.getLogger("invaract_dagster")
_SAFE_FORMS = "Replace its rows in one statement, with INSERT OVERWRITE or CREATE OR REPLACE TABLE."

_OTHER_WRITER = "another writer has changed it since"


class NoBackupError(InvaractError):
    """An engine cannot keep the rows that a statement would remove. It has changed nothing."""


class DeletedFilesError(NoBackupError):
    """The job has deleted the files that a backup points at, so the backup holds no rows."""


class OtherWriterError(InvaractError):
    """Another writer has changed a table since its backup was made, so it is left as it is."""


class Backup(ABC):
    """What an engine has kept of a table, just before a statement removes its rows."""

    place = ""
    """Where the rows are, for a person who has to fetch them."""
    listed_name: str | None = None
    """The name that it has in the catalog, which the job's listings of tables leave out."""
    unprotected_folders: tuple[str, ...] = ()
    """Folders that still hold the rows under their old path, where a write could replace them."""
    is_version = False
    """Whether it is a version in the table's log, which holds what later statements remove too."""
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

    def follow(self, write: ObservedWrite, outcome: WriteOutcome) -> None:
        """Hear of a statement of the job's own on the table, just before it runs."""
        return

    def was_changed_by_others(self) -> bool:
        """Return whether the table shows a change that none of the followed statements made."""
        return False

    def is_table_empty(self) -> bool:
        """Return whether the table is known to have no rows now."""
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
    """Each statement that removed rows, oldest first, with its backup. They may share a version."""
    removals: list[WriteOutcome] = field(default_factory=list)
    refills: list[WriteOutcome] = field(default_factory=list)
    empty_refills: list[WriteOutcome] = field(default_factory=list)
    """The refills that have no rows, as their plan or the table shows."""
    unrepeatable: list[WriteOutcome] = field(default_factory=list)
    """The statements that a rerun would skip, because of a checkpoint or a `txnAppId`."""
    has_stream: bool = False
    """Whether a stream was started into it, whose batches land unseen, however it then ends."""
    was_copied: bool = False
    """Whether a write to another output had read its rows, and landed, before their removal."""
    follows_load: bool = False
    """Whether the job had written the table before it removed any rows from it."""
    is_published: bool = False
    """Whether an orchestrator has recorded the removal as the result of its asset."""
    is_restore_deferred: bool = False
    """Whether another output's write was refused, so that it is put back unless it is written."""
    renamed_to: ObservedDataset | None = None
    """The scratch table that the job itself has made of it."""
    is_lost: bool = False
    """Whether a write that was let through has reached the old rows."""
    handled_error: BaseException | None = field(default_factory=lambda: _current_error())

    @property
    def backups(self) -> list[Backup]:
        return list(dict.fromkeys(backup for _, backup in self.steps))

    @property
    def is_refilled(self) -> bool:
        """Whether it has new rows. After a removal of only some rows, any write will do."""
        if not self.is_whole:
            return self.was_written
        return any(may_have_rows(it) for it in self.refills if it not in self.empty_refills)

    @property
    def was_written(self) -> bool:
        """Whether a write has reached it, if only one with no rows."""
        return any(each.state != "failed" for each in self.refills)

    @property
    def has_failed_write(self) -> bool:
        return any(each.state == "failed" for each in self.refills)

    @property
    def outermost_backups(self) -> list[Backup]:
        """The backups whose restoring removes all that the table has gained."""
        dropped = [backup for write, backup in self.steps if not keeps_table(write)]
        whole = [backup for write, backup in self.steps if removes_all(write)]
        return (dropped or whole)[:1] or self.backups

    @property
    def is_whole(self) -> bool:
        """Whether all of the table's rows were removed, and not only some."""
        return any(removes_all(write) for write, _ in self.steps)

    @property
    def was_emptied(self) -> bool:
        """Whether it lost only rows, and was neither dropped nor renamed."""
        return all(keeps_table(write) for write, _ in self.steps)

    @property
    def may_be_whole_job(self) -> bool:
        """Whether each removal is of a kind that a job may end with, as an erasure does."""
        return all(is_also_a_result(write) for write, _ in self.steps)

    @property
    def is_result(self) -> bool:
        """Whether the job may mean to write no more, so that only a write to it can undo it."""
        is_cleanup = self.follows_load and not self.is_whole
        return self.may_be_whole_job or is_cleanup or self.is_published

    @property
    def undone(self) -> list[WriteOutcome]:
        """The statements of which nothing is left once the backups are restored.

        A write that failed stays on the record, as the reason that the job did not finish.
        """
        return [*self.removals, *(each for each in self.refills if each.state != "failed")]

    def follow(self, write: ObservedWrite, outcome: WriteOutcome) -> None:
        """Note a statement of the job's on the table, to tell it from those of other writers."""
        if write.is_idempotent:
            self.unrepeatable.append(outcome)
        for backup in self.outermost_backups:
            backup.follow(write, outcome)


class Backups:
    """The backups of one guard. `on_restored` hears of each table that was put back."""

    def __init__(self, on_restored: Callable[[Replacement], None]) -> None:
        self._on_restored = on_restored
        self._lock = threading.RLock()
        self._pending: list[Replacement] = []
        self._restored: list[Replacement] = []
        self._ever_restored: list[ObservedDataset] = []
        self._loaded: set[ObservedDataset] = set()
        """The outputs in which a write has landed that followed no removal."""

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
            if _starts_again(found, write):
                self._restored.remove(found)
                return write
            repeats = [each.repeat for each in found.backups if each.repeat]
            creates = isinstance(write, Rename) or write.save_mode in ("error", "ignore")
            is_repeatable = len(repeats) == len(found.backups) and not found.is_refilled
            is_repeatable &= creates or found.was_emptied or not write.target.table
            if is_repeatable and not _was_changed_by_others(found):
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
            found = next((it for it in self._pending if _is_to(it.table, write)), None)
            # Jobs also create the new table this way, and then it has no rows to lose.
            only_defines = (
                found and found.is_whole and not found.is_refilled and is_empty_overwrite(write)
            )
            if is_output and (isinstance(write, Rename) or is_removal(write)) and not only_defines:
                new = Replacement(subject, was_copied=was_copied(subject))
                new.follows_load = any(holds_same_rows(it, subject) for it in self._loaded)
                self._note_removal(new, write, outcome)
            elif write.lands_rows:
                for each in self._pending:
                    _note_write(each, write, outcome)
                if is_output and not found:
                    outcome.when_ended(partial(self._note_load, subject, outcome))
            elif found:
                found.follow(write, outcome)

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

    def note_published(self, outcomes: Sequence[WriteOutcome | None]) -> None:
        """Let these statements stand, whatever becomes of the job's other outputs."""
        with self._lock:
            for each in self._pending:
                if each.removals and each.removals[-1] in outcomes:
                    each.is_published, each.is_restore_deferred = True, False

    def settle(self) -> None:
        """Delete the backups as the job ends, or put back what a failed job has not refilled."""
        error = _current_error()
        with self._lock:
            self._restored.clear()
            for each in list(self._pending):
                has_failed = self._is_left_incomplete(each, error)
                if has_failed and is_interrupt(error):
                    # A write may still be running, and the job must end at once.
                    self._pending.remove(each)
                    _log.warning("%s", printable(f"The job was interrupted. {_whereabouts(each)}"))
                elif has_failed and not (each.is_lost or _holds_new_rows(each)):
                    _log.warning("%s", printable(self._restore(each)))
                else:
                    self._discard(each)

    def _is_left_incomplete(self, replacement: Replacement, error: BaseException | None) -> bool:
        """Return whether the job has ended, by an error or after a refusal, before it was done."""
        # A job that cleans up after a refusal means to drop its new table, not the old one.
        was_refused = any(holds_same_rows(it, replacement.table) for it in self._ever_restored)
        cleans_up = was_refused and not replacement.may_be_whole_job
        if (cleans_up or replacement.is_restore_deferred) and not replacement.was_written:
            return True
        if error is replacement.handled_error or not _is_failure(error):
            return False
        # Rows that the job has moved would be there twice, and those it has erased must stay gone.
        is_final = replacement.was_copied or replacement.is_result
        return is_interrupt(error) or replacement.has_failed_write or not is_final

    def _note_load(self, table: ObservedDataset, outcome: WriteOutcome) -> None:
        if outcome.state == "landed":
            with self._lock:
                self._loaded.add(table)

    def _note_removal(self, new: Replacement, write: ObservedWrite, outcome: WriteOutcome) -> None:
        found = next((it for it in self._pending if holds_same_rows(it.table, new.table)), None)
        if found and (found.is_lost or _is_finished_before(found, write)):
            self._discard(found)
            found = None
        replacement = found or new
        if self._back_up(replacement, write, outcome):
            replacement.removals.append(outcome)
        if replacement.steps and keeps_table(write):
            replacement.follow(write, outcome)

    def _note_change_of_backup(
        self, replacement: Replacement, write: ObservedWrite, outcome: WriteOutcome
    ) -> None:
        """Follow what the job does to the scratch table that it had renamed an output to."""
        if _is_to(replacement.table, write) or replacement.is_refilled:
            # The job puts the old table back itself, or is done with it.
            outcome.when_ended(partial(self._discard_if_landed, replacement, outcome))
        elif isinstance(write, Rename) or is_removal(write):
            self._back_up(replacement, write, outcome)
        elif write.lands_rows:
            replacement.is_lost = True

    def _back_up(
        self, replacement: Replacement, write: ObservedWrite, outcome: WriteOutcome
    ) -> bool:
        backup = replacement.steps[-1][1] if replacement.steps else None
        if not (backup and backup.is_version and keeps_table(write)):
            if not (offered := _offered.get()) or (backup := offered.pop()()) is None:
                return False
            text = f"kept the rows of {replacement.table.location} {backup.place}"
            _log.info("%s", printable(text))
        replacement.steps.append((write, backup))
        if replacement not in self._pending:
            self._pending.append(replacement)
        outcome.when_ended(
            partial(self._undo_if_failed, replacement, write, outcome, replacement.renamed_to)
        )
        if isinstance(write, Rename):
            replacement.renamed_to = write.target
        elif write.operation == "drop" and _has_name(replacement.renamed_to, write.target):
            replacement.renamed_to = None
        return True

    def _undo_if_failed(
        self,
        replacement: Replacement,
        write: ObservedWrite,
        outcome: WriteOutcome,
        renamed_to: ObservedDataset | None,
    ) -> None:
        """Take back the backup of a statement that Spark then failed to run."""
        with self._lock:
            is_last = replacement in self._pending and replacement.steps[-1][0] is write
            if outcome.state != "failed" or not is_last:
                return
            _, backup = replacement.steps.pop()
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
                return _left_as_it_is(replacement, reason)
            if places := _keep_new_rows(replacement):
                kept = f" The rows that had landed in it since are {' and '.join(places)}."
            for backup in reversed(replacement.backups):
                backup.restore()
        except OtherWriterError:
            return _left_as_it_is(replacement, _OTHER_WRITER)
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
            return f"The guard has put back the rows that the job had removed from {name}.{kept}"
        removal = "emptied" if replacement.was_emptied else "dropped or renamed"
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


def _is_finished_before(replacement: Replacement, removal: ObservedWrite) -> bool:
    """Return whether a further removal starts afresh, so that undoing it spares the earlier."""
    if replacement.is_refilled:
        return removes_all(removal) or not replacement.is_whole
    return replacement.may_be_whole_job and not replacement.is_whole and removes_all(removal)


def _reason_to_leave(replacement: Replacement) -> str | None:
    """Return why restoring the table would take away what must stay."""
    if replacement.has_stream or any(map(may_have_rows, replacement.unrepeatable)):
        return "a rerun would skip what a stream or a statement with a txnAppId has done to it"
    if replacement.is_refilled and not replacement.is_whole:
        return "a write has landed since the job removed some of its rows"
    return _OTHER_WRITER if _was_changed_by_others(replacement) else None


def _was_changed_by_others(replacement: Replacement) -> bool:
    return any(each.was_changed_by_others() for each in replacement.outermost_backups)


def _left_as_it_is(replacement: Replacement, reason: str) -> str:
    name = replacement.table.location
    return f"The guard has left {name} as it is: {reason}. {_whereabouts(replacement)}"


def _keep_new_rows(replacement: Replacement) -> list[str]:
    """Keep the rows that have landed since the removal, whose source may be gone by now."""
    if replacement.was_emptied and not replacement.is_refilled:
        return []
    return [place for it in replacement.outermost_backups if (place := it.keep_new_rows())]


def _holds_new_rows(replacement: Replacement) -> bool:
    """Return whether it is refilled, and ask the table if the engine has counted no rows.

    Delta and Spark Connect count none. Only a job that was refused or has failed pays for this.
    """
    refills = [each for each in replacement.refills if each.state != "failed"]
    is_uncounted = all(it.state == "landed" and not it.statistics.row_count for it in refills)
    if replacement.is_whole and replacement.is_refilled and is_uncounted:
        try:
            if replacement.outermost_backups[0].is_table_empty():
                replacement.empty_refills += refills
        except Exception:
            _log.debug("could not tell whether a table has rows", exc_info=True)
    return replacement.is_refilled


def may_have_rows(outcome: WriteOutcome) -> bool:
    return outcome.state not in ("failed", "skipped") and outcome.statistics.row_count != 0


def _starts_again(restored: Replacement, write: ObservedWrite) -> bool:
    """Return whether the job itself now removes the rows that were put back."""
    if write.save_mode == "overwrite" and not restored.was_emptied:
        return _leaves_nothing_of(restored, write)
    return is_removal(write) and (removes_all(write) or not restored.is_whole)


def _leaves_nothing_of(restored: Replacement, write: ObservedWrite) -> bool:
    """Return whether it is an overwrite that does to the restored table what the job expects.

    Delta's overwrite keeps the columns of the table that the job takes to be dropped.
    """
    if write.save_mode != "overwrite" or (write.is_partial_overwrite and restored.is_whole):
        return False
    if restored.table.format != "delta" or restored.was_emptied:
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
        replacement.follow(write, outcome)
    elif reaches_old_rows or _is_to(replacement.table, write):
        replacement.refills.append(outcome)
        replacement.follow(write, outcome)
        replacement.has_stream |= _stream_part.get() == "start"
        if write.is_empty:
            replacement.empty_refills.append(outcome)
        if _stream_part.get():
            replacement.unrepeatable.append(outcome)
        if reaches_old_rows:
            outcome.when_ended(partial(_note_lost, replacement, write, outcome))


def _note_lost(replacement: Replacement, write: ObservedWrite, outcome: WriteOutcome) -> None:
    replacement.is_lost |= outcome.state == "landed" or write.save_mode == "overwrite"


def _depends_on(replacement: Replacement, refused: Sequence[ObservedWrite]) -> bool:
    """Return whether the table is incomplete without the refused writes.

    One that was refilled is complete unless they were to add to it.
    """
    own = [each for each in refused if _is_to(replacement.table, each)]
    if replacement.is_lost or (replacement.is_result and not any(map(_may_refill, own))):
        return False
    return any(map(_adds_rows, own)) or not _holds_new_rows(replacement)


def _may_refill(write: ObservedWrite) -> bool:
    """Return whether it can bring new rows, as an UPDATE, an ALTER or a further removal cannot."""
    return write.lands_rows and write.operation != "update" and not is_removal(write)


def _adds_rows(write: ObservedWrite) -> bool:
    """Return whether it builds on the rows that its table has, and does not replace them."""
    keeps_rows = write.save_mode != "overwrite" or write.is_partial_overwrite
    return write.lands_rows and keeps_rows and not (isinstance(write, Rename) or is_removal(write))


def _is_to(table: ObservedDataset, write: ObservedWrite) -> bool:
    return holds_same_rows(table, write.target)


def _has_name(table: ObservedDataset | None, other: ObservedDataset) -> bool:
    """Return whether it has the other's name. A renamed table may share its folder with others."""
    return table is not None and is_same_place(ObservedDataset(table=table.table), other)


def _current_error() -> BaseException | None:
    """Return the error that is being handled, or the one that has ended the script.

    A shell or a notebook outlives its last error, which so says nothing of how the job ended.
    """
    return sys.exc_info()[1] or (None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))


def _is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code) or is_interrupt(error)
    return error is not None and not isinstance(error, GeneratorExit)


def _whereabouts(replacement: Replacement) -> str:
    places = " and ".join(each.place for each in replacement.backups)
    return f"The old rows of {replacement.table.location} are {places}."
