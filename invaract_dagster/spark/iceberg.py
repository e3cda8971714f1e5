"""Iceberg's names for the parts of a table, as in `orders.snapshots` or `orders.branch_audit`."""

import re
from collections.abc import Mapping

from invaract_dagster.writes.model import ObservedDataset

MAIN = "main"
"""The branch that readers see."""
ROW_SELECTOR = re.compile(r"changes|(branch|tag)_.+|(snapshot_id|at_timestamp)_\d+")
"""A suffix that selects some of the table's own rows."""
_METADATA_TABLE = re.compile(
    r"(all_)?(entries|manifests|(data_|delete_)?files)"
    r"|history|metadata_log_entries|partitions|position_deletes|refs|snapshots",
    re.IGNORECASE,
)
"""A suffix that names a table about the table."""


def is_suffix(name: str) -> bool:
    return bool(ROW_SELECTOR.fullmatch(name) or _METADATA_TABLE.fullmatch(name))


def part_of(table: ObservedDataset, suffix: str, options: Mapping[str, str]) -> ObservedDataset:
    """What a suffix selects of a table, where only its name tells, as over Spark Connect."""
    if _METADATA_TABLE.fullmatch(suffix):
        if table.table is None:
            return metadata_table_at(table, suffix)
        return table.model_copy(update={"table": (*table.table, suffix), "is_metadata_table": True})
    named = suffix.removeprefix("branch_") if suffix.startswith("branch_") else None
    return on_branch(table, named or options.get("branch"))


def metadata_table_at(table: ObservedDataset, suffix: str) -> ObservedDataset:
    """The metadata table of a table that is read by its path, as `/lake/orders#snapshots`."""
    paths = (f"{table.paths[0]}#{suffix}",)
    return table.model_copy(update={"paths": paths, "is_metadata_table": True})


def on_branch(table: ObservedDataset, branch: str | None) -> ObservedDataset:
    return table.model_copy(update={"branch": None if branch == MAIN else branch})
