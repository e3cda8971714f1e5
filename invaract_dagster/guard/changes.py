"""Statements that change a table and bring no new rows: renames, publications and removals."""

from collections.abc import Callable
from datetime import datetime

from invaract_dagster.writes.matching import is_same_place
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite
from invaract_dagster.writes.stored import Value


class Move(ObservedWrite):
    """A statement that moves rows, and so has no query to verify.

    An engine submits one as it does a write, marked as unverifiable. A watcher that saw those rows
    being written replaces it by the writes that it stands for.
    """

    def as_write(self) -> ObservedWrite:
        """Return it as a plain write, which is refused as unverifiable."""
        return ObservedWrite(**{name: getattr(self, name) for name in ObservedWrite.model_fields})


class Rename(Move):
    """A statement that renames the table `source` to `target`."""

    source: ObservedDataset


class Snapshot(Value):
    """One commit to an Iceberg table."""

    id: int
    committed_at: datetime
    is_staged: bool = False
    """Whether it was written under `spark.wap.id`, and so to no branch."""


class Publication(Move):
    """A statement that adds these snapshots, oldest first, to the main branch of `target`."""

    snapshots: tuple[Snapshot, ...]


class BranchWrites:
    """Remembers the writes to Iceberg tables that were let through.

    A write is seen before it commits, so its snapshot is known only by what follows: each write
    makes at most one, later than the write was seen.
    """

    def __init__(self) -> None:
        self._unpaired: list[ObservedWrite] = []
        self._by_snapshot: dict[int, ObservedWrite] = {}

    def record(self, write: ObservedWrite) -> None:
        if write.target.format == "iceberg" and not write.unknown("write"):
            self._unpaired.append(write)

    def forget(self, write: ObservedWrite) -> None:
        """Forget a failed write, so that another job's later snapshot is not taken for its own."""
        self._unpaired = [other for other in self._unpaired if other is not write]

    def published_by(
        self,
        publication: Publication,
        add_earlier_findings: Callable[[ObservedWrite], ObservedWrite],
    ) -> list[ObservedWrite] | None:
        """Return its writes as writes to main, or None if any snapshot is not one of theirs."""
        writes = []
        for snapshot in publication.snapshots:
            if (write := self._maker_of(snapshot, publication)) is None:
                return None
            on_main = write.target.model_copy(update={"branch": None})
            update = {"target": on_main, "observed_at": publication.observed_at}
            writes.append(add_earlier_findings(write).model_copy(update=update))
        return writes

    def _maker_of(self, snapshot: Snapshot, publication: Publication) -> ObservedWrite | None:
        if snapshot.id not in self._by_snapshot:
            for index, write in reversed(list(enumerate(self._unpaired))):
                if (
                    write.observed_at <= snapshot.committed_at
                    and (write.target.branch or snapshot.is_staged)
                    and is_same_place(write.target, publication.target)
                ):
                    self._by_snapshot[snapshot.id] = self._unpaired.pop(index)
                    break
        return self._by_snapshot.get(snapshot.id)


def is_removal(write: ObservedWrite) -> bool:
    """Return whether it drops, truncates or deletes from its target, or overwrites it with nothing.

    A MERGE whose clauses all delete counts too, since Delta's DELETE takes no subquery.
    """
    if write.operation == "merge":
        clauses = write.row_change.clauses if write.row_change else ()
        # Spark adds clauses that assign nothing, to copy the rows which stay.
        changing = (each for each in clauses if each.action != "update" or each.assigned_columns)
        return {clause.action for clause in changing} == {"delete"}
    return write.removes_rows or write.operation == "delete" or is_empty_overwrite(write)


def is_empty_overwrite(write: ObservedWrite) -> bool:
    return write.save_mode == "overwrite" and write.is_empty and not write.adds_no_rows


def removes_all(removal: ObservedWrite) -> bool:
    """Return whether a removal, or a rename, is known to leave none of its table's rows."""
    # A MERGE may only delete every row, and a partition's folder is not the whole table.
    is_sure = removal.operation != "merge" and not removal.is_selective_overwrite
    is_whole = is_removal(removal) and removal.replaces_all_at_target and is_sure
    return is_whole or isinstance(removal, Rename)


def keeps_table(removal: ObservedWrite) -> bool:
    """Return whether it leaves a table under the same name, as a drop or a rename does not."""
    return removal.operation != "drop" and not isinstance(removal, Rename)


def is_also_a_result(removal: ObservedWrite) -> bool:
    """Return whether a job may well end with it: a DELETE of some rows, or an empty overwrite."""
    deletes_some = removal.changes_rows_in_place and not removes_all(removal)
    return deletes_some or is_empty_overwrite(removal)
