"""Backs up a table with no log of versions that is truncated, or that loses some partitions."""

from abc import abstractmethod
from collections.abc import Sequence

from invaract_dagster.guard.backups import Backup
from invaract_dagster.spark.backups.catalog import OwnCatalog, backup_name, beside
from invaract_dagster.spark.described import (
    partition_clause,
    partition_folder,
    partition_values,
    string,
)
from invaract_dagster.spark.places import Name, quoted

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class EmptiedTable(Backup):
    """The rows of a table, or of the partitions that `clauses` name. The table itself stays."""

    def __init__(self, catalog: OwnCatalog, table: Name, clauses: Sequence[str]) -> None:
        self._catalog, self._table, self._name = catalog, table, quoted(table)
        self._backup, self._details = backup_name(table), catalog.details(table)
        self._clauses, self._is_whole = clauses, not clauses
        listed = [it for each in clauses for it in catalog.partitions(table, f"PARTITION ({each})")]
        self._partitions = list(dict.fromkeys(listed)) if clauses else catalog.partitions(table)
        named = () if self._is_whole else self._partitions
        self._folders = {it: partition_folder(catalog.rows, self._name, it) for it in named}

    @abstractmethod
    def set_aside(self) -> None:
        """Keep the rows where the job's statement does not reach them."""

    @abstractmethod
    def _put_rows_back(self) -> None:
        """Replace the rows of the table, or of the named partitions, by those that were kept."""

    def keep_new_rows(self) -> str | None:
        new_rows = type(self)(self._catalog, self._table, self._clauses)
        if not (self._is_whole or new_rows._partitions):
            return None
        new_rows.set_aside()
        return new_rows.place

    def restore(self) -> None:
        rows, name = self._catalog.rows, self._name
        present, old = set(self._catalog.partitions(self._table)), set(self._partitions)
        for added in present - old if self._is_whole else ():
            rows(f"ALTER TABLE {name} DROP {partition_clause(added)}")
        for dropped in old - present:
            location = f" LOCATION {string(at)}" if (at := self._folders.get(dropped)) else ""
            rows(f"ALTER TABLE {name} ADD {partition_clause(dropped)}{location}")
        self._put_rows_back()
        rows(f"REFRESH TABLE {name}")
        if "Statistics" in self._details:
            rows(f"ANALYZE TABLE {name} COMPUTE STATISTICS NOSCAN")
        self.discard()


class UnlistedPartitions(EmptiedTable):
    """Partitions of an external table, whose files stay where they are."""

    def set_aside(self) -> None:
        self.place = "in the folders of its partitions"
        self.unprotected_folders = tuple(filter(None, [self._details.get("Location")]))

    def discard(self) -> None:
        """Leave the files, as the job's statement would have."""

    def _put_rows_back(self) -> None:
        """Do nothing, since the partitions have their files again once they are listed."""


class MovedFiles(EmptiedTable):
    """The files of a managed table, in a folder beside the table's own."""

    def set_aside(self) -> None:
        assert self._catalog.folders
        self._kept = beside(folder := self._details["Location"], self._backup)
        self.place = f"in the folder {self._kept}"
        parts = {at: f"{self._kept}/{it}" for it, at in self._folders.items() if at}
        self._moves = {folder: self._kept} if self._is_whole else parts
        try:
            for own, kept in self._moves.items():
                self._catalog.folders.move_contents(own, kept)
        except Exception:
            for own, kept in self._moves.items():
                self._catalog.folders.move_contents(kept, own)
            self.discard()
            raise

    def discard(self) -> None:
        assert self._catalog.folders
        self._catalog.folders.delete(self._kept)

    def _put_rows_back(self) -> None:
        assert self._catalog.folders
        for own, kept in self._moves.items():
            self._catalog.folders.delete(own, keep_folder=True)
            self._catalog.folders.move_contents(kept, own)


class CopiedRows(EmptiedTable):
    """A copy of the rows in another table, for a session that cannot reach the table's files."""

    def set_aside(self) -> None:
        self.place, self.listed_name = f"in the table {'.'.join(self._backup)}", self._backup[-1]
        named = " OR ".join(map(_condition, self._partitions)) or "false"
        query = f"SELECT * FROM {self._name}{'' if self._is_whole else f' WHERE {named}'}"
        self._catalog.copy(query, self._backup)

    def discard(self) -> None:
        self._catalog.rows(f"DROP TABLE {quoted(self._backup)}")

    def _put_rows_back(self) -> None:
        rows, name, backup = self._catalog.rows, self._name, quoted(self._backup)
        for clause in [""] if self._is_whole else map(partition_clause, self._partitions):
            rows(f"TRUNCATE TABLE {name} {clause}")
        if not (self._partitions and self._details.get("Provider") == "hive"):
            rows(f"INSERT INTO {name} SELECT * FROM {backup}")
            return
        # By default, Hive takes no insert that leaves every partition key open.
        described = [column for column, *_ in rows(f"DESCRIBE TABLE {backup}")]
        stored = described[: -len(partition_values(self._partitions[0]))]
        columns = ", ".join(quoted([each]) for each in stored)
        for each in self._partitions:
            query = f"SELECT {columns} FROM {backup} WHERE {_condition(each)}"
            rows(f"INSERT INTO {name} {partition_clause(each)} {query}")


def _condition(partition: str) -> str:
    """Return the condition that the rows of a partition meet."""
    return " AND ".join(
        f"{quoted([key])} <=> {'NULL' if value == _NULL_PARTITION else string(value)}"
        for key, value in partition_values(partition).items()
    )
