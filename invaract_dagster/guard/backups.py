"""What an engine offers so that a guard can put back the rows which a statement removes."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from invaract_dagster.errors import InvaractError
from invaract_dagster.writes.model import ObservedWrite
from invaract_dagster.writes.outcome import WriteOutcome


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


def may_have_rows(outcome: WriteOutcome) -> bool:
    """Return whether a write that ended in this way may have left rows in its target."""
    return outcome.state not in ("failed", "skipped") and outcome.statistics.row_count != 0
