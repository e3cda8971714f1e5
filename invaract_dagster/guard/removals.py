"""Tells which statements remove rows and add none, as the first step of a reload does."""

from invaract_dagster.guard.changes import Rename
from invaract_dagster.writes.model import ObservedWrite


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
