"""Backs up a Delta or an Iceberg table that is emptied, by noting its version."""

import re

from invaract_dagster.guard.backups import Backup
from invaract_dagster.spark.backups.catalog import OwnCatalog
from invaract_dagster.spark.described import string
from invaract_dagster.spark.places import Name, quoted

# The operations of Delta's history that change no rows.
_UPKEEP = re.compile("OPTIMIZE|REORG|VACUUM|TBLPROPERTIES|COLUMN|CONSTRAINT|PROTOCOL|CLUSTER BY")


class _NotedVersion(Backup):
    def __init__(self, catalog: OwnCatalog, table: Name) -> None:
        self._catalog, self._table, self._name = catalog, table, quoted(table)

    def discard(self) -> None:
        """Leave the old version, as the job's statement would have."""

    def cancel(self) -> None:
        """Do nothing, since a statement that fails makes no commit."""


class DeltaVersion(_NotedVersion):
    """A version of a Delta table, which has its rows, schema and properties."""

    def __init__(self, catalog: OwnCatalog, table: Name) -> None:
        super().__init__(catalog, table)
        self._version, self._columns = self._latest(), self._described()
        self.place = f"in its version {self._version}"

    def restore(self) -> None:
        if self._latest() == self._version:
            return
        if self._described() != self._columns:
            self.repeat = None
        self._catalog.rows(f"RESTORE TABLE {self._name} TO VERSION AS OF {self._version}")

    def keep_new_rows(self) -> str | None:
        return None if (latest := self._latest()) == self._version else f"in its version {latest}"

    def has_more_commits_than(self, count: int) -> bool:
        if (commits := self._latest() - self._version) <= count:
            return False
        history = self._catalog.rows(f"DESCRIBE HISTORY {self._name} LIMIT {commits}")
        return sum(not _UPKEEP.search(operation) for _, _, _, _, operation, *_ in history) > count

    def _latest(self) -> int:
        return int(self._catalog.rows(f"DESCRIBE HISTORY {self._name} LIMIT 1")[0][0])

    def _described(self) -> list[tuple[object, ...]]:
        return self._catalog.rows(f"DESCRIBE TABLE {self._name}")


class IcebergSnapshot(_NotedVersion):
    """The snapshot of an Iceberg table's main branch, and the table's definition."""

    def __init__(self, catalog: OwnCatalog, table: Name) -> None:
        super().__init__(catalog, table)
        self._snapshot, self._definition = self._current(), self._defined()
        self.place = f"in its snapshot {self._snapshot}" if self._snapshot else "none"

    def restore(self) -> None:
        rows, name = self._catalog.rows, self._name
        if self._defined() != self._definition:
            # A snapshot does not bring back the columns and keys that REPLACE TABLE has changed.
            self.repeat = None
            rows(self._definition.replace("CREATE TABLE", "REPLACE TABLE", 1))
        elif self._current() == self._snapshot or self._went_back():
            return
        rows(f"DELETE FROM {name}")
        if self._snapshot:
            rows(f"INSERT INTO {name} SELECT * FROM {name} VERSION AS OF {self._snapshot}")

    def keep_new_rows(self) -> str | None:
        current = self._current()
        return None if current in (None, self._snapshot) else f"in its snapshot {current}"

    def has_more_commits_than(self, count: int) -> bool:
        self._catalog.rows(f"REFRESH TABLE {self._name}")
        query = f"SELECT snapshot_id, parent_id, operation FROM {self._name}.snapshots"
        snapshots = {
            str(own): (str(parent), kind) for own, parent, kind in self._catalog.rows(query)
        }
        commits, snapshot = 0, self._current()
        while snapshot in snapshots and snapshot != self._snapshot:
            snapshot, kind = snapshots[snapshot]
            commits += kind != "replace"  # That is a compaction.
        # REPLACE TABLE makes no snapshot, and cuts the later ones off from the earlier.
        was_replaced = self._snapshot not in (None, snapshot)
        return commits + was_replaced > count

    def _went_back(self) -> bool:
        """Make the old snapshot the current one, if the session has Iceberg's procedures."""
        procedure = quoted((self._table[0], "system", "set_current_snapshot"))
        if not self._snapshot:
            return False
        try:
            self._catalog.rows(f"CALL {procedure}({string(self._name)}, {self._snapshot})")
        except Exception:
            return False
        return True

    def _current(self) -> str | None:
        properties: dict[str, str] = dict(self._catalog.rows(f"SHOW TBLPROPERTIES {self._name}"))
        snapshot = properties.get("current-snapshot-id", "none")
        return None if snapshot == "none" else snapshot

    def _defined(self) -> str:
        """Return the table's CREATE statement, less what a REPLACE keeps anyway."""
        ((statement,),) = self._catalog.rows(f"SHOW CREATE TABLE {self._name}")
        return re.split(r"\n(?:LOCATION |TBLPROPERTIES \()", statement)[0]
