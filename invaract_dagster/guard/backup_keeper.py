"""Decides when the rows that a job removes from its outputs are backed up, restored and deleted.

They are backed up just before the removal. They are restored if a refusal, or an error that ends
the job, would leave the table incomplete. Otherwise they are deleted as the guard closes.
"""

import logging
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial

from invaract_dagster.errors import is_interrupt
from invaract_dagster.guard.backups import DeletedFilesError, NoBackupError, OtherWriterError
from invaract_dagster.guard.changes import Rename, is_empty_overwrite, is_removal, keeps_table
from invaract_dagster.guard.reloads import OTHER_WRITER, Reload
from invaract_dagster.guard.statement import Statement
from invaract_dagster.text import printable
from invaract_dagster.writes.matching import holds_same_rows, is_same_place
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite
from invaract_dagster.writes.outcome import WriteOutcome
from invaract_dagster.writes.unknowns import UnknownFact

_log = logging.getLogger("invaract_dagster")


class BackupKeeper:
    """The backups of one guard.

    `on_restored` hears of each table that was put back, with the statements that this has undone.
    `was_copied` tells whether a landed write has taken a table's rows elsewhere.
    """

    def __init__(
        self,
        on_restored: Callable[[ObservedDataset, Sequence[WriteOutcome]], None],
        was_copied: Callable[[ObservedDataset], bool],
    ) -> None:
        self._on_restored, self._was_copied = on_restored, was_copied
        self._lock = threading.RLock()
        self._pending: list[Reload] = []
        """The tables whose backups are neither restored nor deleted yet."""
        self._restored: list[Reload] = []
        """The tables that were put back, and that the job takes to be empty or gone still."""
        self._ever_restored: list[ObservedDataset] = []
        self._loaded: set[ObservedDataset] = set()
        """The outputs in which a write has landed that followed no removal."""

    @property
    def is_empty(self) -> bool:
        return not self._pending

    @property
    def listed_names(self) -> list[str]:
        backups = [backup for reload in list(self._pending) for backup in reload.backups]
        return [backup.listed_name for backup in backups if backup.listed_name]

    def prepare_for(self, write: ObservedWrite) -> ObservedWrite:
        """Prepare for a write of a job that has caught a refusal, and return the write to verify.

        The job takes its table to be gone or empty still. So its removal is made again, or else
        the write is unverifiable, since it would add to the old rows.
        """
        with self._lock:
            if isinstance(write, Rename):
                source = write.source
                self._restored = [old for old in self._restored if not _has_name(old.table, source)]
            reload = _reload_of(write.target, self._restored)
            if reload is None or write.operation == "alter":
                return write
            if reload.is_removed_again_by(write):
                self._restored.remove(reload)
                return write
            if reload.can_be_removed_again_for(write):
                self._restored.remove(reload)
                for repeat in filter(None, [backup.repeat for backup in reload.backups]):
                    repeat()
                return write
        if reload.is_replaced_by(write):
            return write
        reason = UnknownFact(
            reason=f"a refusal has put back the old rows of '{write.target.location}', which this "
            "write expects to be gone",
            remediation="Start again from the statement that removed them.",
        )
        plain = write.as_write() if isinstance(write, Rename) else write
        return plain.with_unknown(reason)

    def note(self, write: ObservedWrite, statement: Statement, is_output: bool) -> None:
        """Follow a write that was let through, and back up the output that it removes.

        `is_output` says whether the table that it writes, removes or renames away is an output.
        """
        if (outcome := statement.outcome) is None:
            return
        table = write.source if isinstance(write, Rename) else write.target
        removes = isinstance(write, Rename) or is_removal(write)
        with self._lock:
            reload = _reload_of(write.target, self._pending)
            # Jobs also create the new table this way, and then it has no rows to lose.
            only_defines = is_empty_overwrite(write) and (
                reload is not None and reload.lost_all_rows and not reload.is_refilled
            )
            renamed = [other for other in self._pending if _has_name(other.renamed_to, table)]
            if renamed:
                self._note_change_of_renamed(renamed[0], write, statement, outcome)
            elif is_output and removes and not only_defines:
                reload = self._reload_to_extend(table, write)
                if self._back_up(reload, write, statement, outcome):
                    reload.removals.append(outcome)
                if reload.steps and keeps_table(write):
                    reload.note_own_statement(write, outcome)
            elif write.lands_rows:
                for pending in self._pending:
                    pending.note_write(write, outcome, statement.stream_part)
                if is_output and not reload:
                    outcome.when("landed", partial(self._note_loaded, table))
            elif reload:
                reload.note_own_statement(write, outcome)

    def note_published(self, outcomes: Sequence[WriteOutcome | None]) -> None:
        """Let these statements stand, whatever becomes of the job's other outputs."""
        with self._lock:
            for reload in self._pending:
                if reload.removals and reload.removals[-1] in outcomes:
                    reload.is_published, reload.is_restore_deferred = True, False

    def restore_for(self, refused: Sequence[ObservedWrite], are_outputs: bool) -> list[str]:
        """Put back the tables that this refusal would leave incomplete, and say what was done.

        If the refused writes are to other outputs, the job may catch the refusal and still fill a
        table, so that one waits until the job ends.
        """
        lines = []
        with self._lock:
            for reload in [each for each in self._pending if each.is_incomplete_without(refused)]:
                if not are_outputs or any(map(reload.is_target_of, refused)):
                    lines.append(self._restore(reload))
                elif not (reload.was_copied or reload.refills_not_failed):
                    reload.is_restore_deferred = True
                    lines.append(
                        f"The guard will put {reload.table.location} back as it closes, "
                        "unless the job writes it first."
                    )
        return lines

    def settle(self) -> None:
        """Delete the backups as the job ends, or put back what a failed job has not refilled."""
        error = _current_error()
        with self._lock:
            self._restored.clear()
            for reload in list(self._pending):
                is_incomplete = self._is_left_incomplete(reload, error)
                if is_incomplete and is_interrupt(error):
                    # A write may still be running, and the job must end at once.
                    self._pending.remove(reload)
                    _warn(f"The job was interrupted. {reload.old_rows_text}")
                elif is_incomplete and not (reload.is_lost or reload.holds_new_rows()):
                    _warn(self._restore(reload))
                else:
                    self._discard(reload)

    def _is_left_incomplete(self, reload: Reload, error: BaseException | None) -> bool:
        """Return whether the job has ended, by an error or after a refusal, before it was done."""
        # A job that cleans up after a refusal means to drop its new table, not the old one.
        was_refused = any(holds_same_rows(table, reload.table) for table in self._ever_restored)
        cleans_up = was_refused and not reload.may_be_whole_job
        if (cleans_up or reload.is_restore_deferred) and not reload.refills_not_failed:
            return True
        if error is reload.handled_error or not _is_failure(error):
            return False
        # Rows that the job has moved would be there twice, and those it has erased must stay gone.
        is_final = reload.was_copied or reload.may_be_finished
        has_failed_write = any(refill.state == "failed" for refill in reload.refills)
        return is_interrupt(error) or has_failed_write or not is_final

    def _note_change_of_renamed(
        self, reload: Reload, write: ObservedWrite, statement: Statement, outcome: WriteOutcome
    ) -> None:
        """Follow what the job does to the scratch table that it had renamed an output to."""
        if reload.is_target_of(write) or reload.is_refilled:
            # The job puts the old table back itself, or is done with it.
            outcome.when("landed", partial(self._discard, reload))
        elif isinstance(write, Rename) or is_removal(write):
            self._back_up(reload, write, statement, outcome)
        elif write.lands_rows:
            reload.is_lost = True

    def _note_loaded(self, table: ObservedDataset) -> None:
        with self._lock:
            self._loaded.add(table)

    def _reload_to_extend(self, table: ObservedDataset, removal: ObservedWrite) -> Reload:
        """Return the reload that this removal is a step of, which may be a new one."""
        if reload := _reload_of(table, self._pending):
            if not (reload.is_lost or reload.is_over_before(removal)):
                return reload
            self._discard(reload)
        follows_load = any(holds_same_rows(loaded, table) for loaded in self._loaded)
        return Reload(table, self._was_copied(table), follows_load, _current_error())

    def _back_up(
        self, reload: Reload, write: ObservedWrite, statement: Statement, outcome: WriteOutcome
    ) -> bool:
        """Add a removal to the reload with its backup. Return False if it loses no rows."""
        backup = reload.steps[-1][1] if reload.steps else None
        if not (backup and backup.is_version and keeps_table(write)):
            if (backup := statement.back_up()) is None:
                return False
            _log.info("%s", printable(f"kept the rows of {reload.table.location} {backup.place}"))
        reload.steps.append((write, backup))
        if reload not in self._pending:
            self._pending.append(reload)
        outcome.when("failed", partial(self._cancel_backup, reload, write, reload.renamed_to))
        if isinstance(write, Rename):
            reload.renamed_to = write.target
        elif write.operation == "drop" and _has_name(reload.renamed_to, write.target):
            reload.renamed_to = None
        return True

    def _cancel_backup(
        self, reload: Reload, write: ObservedWrite, renamed_to: ObservedDataset | None
    ) -> None:
        """Take back the backup of a statement that the engine then failed to run."""
        with self._lock:
            if reload in self._pending and reload.steps[-1][0] is write:
                _, backup = reload.steps.pop()
                reload.renamed_to = renamed_to
                if not reload.steps:
                    self._pending.remove(reload)
                backup.cancel()

    def _restore(self, reload: Reload) -> str:
        """Put the old rows back if that is safe, and return a text that says what was done."""
        self._pending.remove(reload)
        name, kept = reload.table.location, ""
        try:
            if reason := reload.reason_not_to_restore():
                return f"The guard has left {name} as it is: {reason}. {reload.old_rows_text}"
            if places := _keep_new_rows(reload):
                kept = f" The rows that had landed in it since are {' and '.join(places)}."
            for backup in reversed(reload.backups):
                backup.restore()
        except OtherWriterError:
            return f"The guard has left {name} as it is: {OTHER_WRITER}. {reload.old_rows_text}"
        except DeletedFilesError as error:
            _delete_backups(reload)
            return f"The guard could not put {name} back: {error}.{kept}"
        except Exception as error:
            _log.error("could not put %s back", printable(name), exc_info=True)
            cause = error if isinstance(error, NoBackupError) else type(error).__name__
            return f"The guard could not put {name} back ({cause}). {reload.old_rows_text}{kept}"
        self._restored.append(reload)
        self._ever_restored.append(reload.table)
        # A write that failed stays on the record, as the reason that the job did not finish.
        self._on_restored(reload.table, [*reload.removals, *reload.refills_not_failed])
        if not reload.lost_all_rows:
            return f"The guard has put back the rows that the job had removed from {name}.{kept}"
        removal = "emptied" if reload.still_exists else "dropped or renamed"
        return f"The guard has put {name} back as it was before the job {removal} it.{kept}"

    def _discard(self, reload: Reload) -> None:
        with self._lock:
            if reload in self._pending:
                self._pending.remove(reload)
                _delete_backups(reload)


def mark_backup_impossible(write: ObservedWrite, error: NoBackupError) -> ObservedWrite:
    """Return a removal as unverifiable, because its engine cannot keep the rows."""
    reason = UnknownFact(
        reason=f"the rows of '{write.target.location}' could not be put back if a later write "
        f"were refused: {error}",
        remediation="Replace its rows in one statement, with INSERT OVERWRITE or CREATE OR REPLACE "
        "TABLE. If it is not to be filled again, remove it outside the guard.",
    )
    return write.with_unknown(reason)


def _reload_of(table: ObservedDataset, reloads: Sequence[Reload]) -> Reload | None:
    return next((reload for reload in reloads if holds_same_rows(reload.table, table)), None)


def _has_name(table: ObservedDataset | None, other: ObservedDataset) -> bool:
    """Return whether it has the other's name. A renamed table may share its folder with others."""
    return table is not None and is_same_place(ObservedDataset(table=table.table), other)


def _keep_new_rows(reload: Reload) -> list[str]:
    """Keep the rows that have landed since the removal, whose source may be gone by now."""
    if reload.still_exists and not reload.is_refilled:
        return []
    return [place for backup in reload.outermost_backups if (place := backup.keep_new_rows())]


def _delete_backups(reload: Reload) -> None:
    for backup in reversed(reload.backups):
        try:
            backup.discard()
        except Exception as error:
            name, kind = reload.table.location, type(error).__name__
            _warn(f"could not delete the old rows of {name}, {backup.place} ({kind})")


def _warn(text: str) -> None:
    _log.warning("%s", printable(text))


def _current_error() -> BaseException | None:
    """Return the error that is being handled, or the one that has ended the script.

    A shell or a notebook outlives its last error, which so says nothing of how the job ended.
    """
    return sys.exc_info()[1] or (None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))


def _is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code) or is_interrupt(error)
    return error is not None and not isinstance(error, GeneratorExit)
