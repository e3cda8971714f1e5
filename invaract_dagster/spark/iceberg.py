"""Describes Iceberg's branches, metadata tables and procedures, for classic Spark and Connect.

Maintenance procedures pass. One that publishes snapshots is described by them, for the guard to
find the writes that made them. Any other may change rows with no query, and is refused.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property, partial
from typing import Any

from invaract_dagster.contract.names import quoted
from invaract_dagster.guard.changes import Publication, Snapshot
from invaract_dagster.spark.session_facts import AnySession
from invaract_dagster.spark.writes import unverifiable, unverifiable_change
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite
from invaract_dagster.writes.unknowns import UnknownFact

MAIN = "main"
"""The branch that readers see."""
ROW_SELECTOR = re.compile(r"changes|(branch|tag)_.+|(snapshot_id|at_timestamp)_\d+")
"""A suffix that selects some of the table's own rows."""
_METADATA_TABLE = re.compile(
    r"(all_)?(entries|manifests|(data_|delete_)?files)"
    r"|history|metadata_log_entries|partitions|position_deletes|refs|snapshots",
    re.IGNORECASE,
)
"""A suffix that names one of the table's metadata tables."""
Argument = tuple[str | None, str | None]
"""The name of a procedure's argument, if it is given one, and its value, if that is a literal."""
_Row = Mapping[str, Any]
_MAINTENANCE_PROCEDURES = frozenset(
    {"ancestors_of", "compute_partition_stats", "compute_table_stats", "create_changelog_view"}
    | {"expire_snapshots", "remove_orphan_files"}
    | {"rewrite_data_files", "rewrite_manifests", "rewrite_position_delete_files"}
)
_PUBLISHING_PARAMETERS = {
    "cherrypick_snapshot": ("table", "snapshot_id"),
    "fast_forward": ("table", "branch", "to"),
    "publish_changes": ("table", "wap_id"),
    "set_current_snapshot": ("table", "snapshot_id", "ref"),
}
_SNAPSHOT_COLUMNS = """snapshot_id, parent_id, operation, unix_millis(committed_at) committed_ms,
    try_element_at(summary, 'wap.id') wap_id, try_element_at(summary, 'spark.app.id') app_id"""


def is_suffix(name: str) -> bool:
    return bool(ROW_SELECTOR.fullmatch(name) or _METADATA_TABLE.fullmatch(name))


def part_of(table: ObservedDataset, suffix: str, options: Mapping[str, str]) -> ObservedDataset:
    """Describe what a suffix such as `snapshots` or `branch_audit` selects, from its name alone."""
    if _METADATA_TABLE.fullmatch(suffix):
        if table.table is None:
            return metadata_table_at(table, suffix)
        return table.model_copy(update={"table": (*table.table, suffix), "is_metadata_table": True})
    named = suffix.removeprefix("branch_") if suffix.startswith("branch_") else None
    return on_branch(table, named or options.get("branch"))


def metadata_table_at(table: ObservedDataset, suffix: str) -> ObservedDataset:
    """Describe a metadata table that is read by its path, as in `/lake/orders#snapshots`."""
    paths = (f"{table.paths[0]}#{suffix}",)
    return table.model_copy(update={"paths": paths, "is_metadata_table": True})


def on_branch(table: ObservedDataset, branch: str | None) -> ObservedDataset:
    return table.model_copy(update={"branch": None if branch == MAIN else branch})


@dataclass
class IcebergHistory:
    """An Iceberg table's history, read from its metadata tables. No data file is opened."""

    dataset: ObservedDataset
    rows: Callable[[str], Sequence[_Row]]
    """Runs a query. A column that is null may be left out of its row."""

    @cached_property
    def snapshots(self) -> dict[int, _Row]:
        return {row["snapshot_id"]: row for row in self._select(_SNAPSHOT_COLUMNS, "snapshots")}

    @cached_property
    def heads(self) -> dict[str, int]:
        references = self._select("name, snapshot_id", "refs")
        return {row["name"]: row["snapshot_id"] for row in references}

    def ahead_of_main(self, head: int | None) -> list[_Row] | None:
        """Return the snapshots from main's up to this one, or None if it does not follow main's."""
        found: list[_Row] = []
        while head is not None and head != self.heads.get(MAIN) and head in self.snapshots:
            found.append(self.snapshots[head])
            head = found[-1].get("parent_id")
        return found[::-1] if head == self.heads.get(MAIN) else None

    def clock_lag(self) -> float:
        """Return the least by which the clock that dates snapshots is behind ours, in seconds."""
        asked_at = time.time()
        (row,) = self.rows("SELECT unix_millis(current_timestamp()) AS now_ms")
        return max(asked_at - int(row["now_ms"]) / 1000, 0)

    def _select(self, columns: str, metadata_table: str) -> Sequence[_Row]:
        name = quoted((*(self.dataset.table or ()), metadata_table))
        return self.rows(f"SELECT {columns} FROM {name}")


def procedure_writes(
    session: AnySession,
    name: str,
    arguments: Iterable[Argument],
    find_table: Callable[[str], IcebergHistory | None],
) -> Iterator[ObservedWrite]:
    if (name := name.lower()) in _MAINTENANCE_PROCEDURES:
        return
    if name not in _PUBLISHING_PARAMETERS:
        yield unverifiable_change(session, f"procedure {name}")
        return
    pairs = zip(_PUBLISHING_PARAMETERS[name], arguments, strict=False)
    given = {(key or parameter).lower(): value for parameter, (key, value) in pairs}
    table_name = given.get("table")
    if table_name is None or None in given.values():
        yield unverifiable(
            session,
            f"the arguments of procedure {name} cannot be read, so what it publishes is not known",
            "Call it in a statement of its own, with literals as its arguments.",
        )
    elif given.get("branch", MAIN) == MAIN:
        table = find_table(table_name)
        choose = partial(_snapshots_to_publish, procedure=name, given=given)
        yield _publication(session, f"procedure {name}", table, choose)


def main_replaced(
    session: AnySession, table: IcebergHistory | None, head: int
) -> Iterator[ObservedWrite]:
    yield _publication(
        session, "REPLACE BRANCH main", table, lambda history: history.ahead_of_main(head)
    )


def _snapshots_to_publish(
    table: IcebergHistory, procedure: str, given: Mapping[str, str | None]
) -> list[_Row] | None:
    """Return the snapshots that a procedure would publish, or None if they cannot be found."""
    everything = table.snapshots.values()
    if procedure == "publish_changes":
        return [row for row in everything if row.get("wap_id") == given.get("wap_id")] or None
    numbered = [row for row in everything if str(row["snapshot_id"]) == given.get("snapshot_id")]
    if procedure == "cherrypick_snapshot":
        return numbered or None
    branch = given.get("to") or given.get("ref") or ""
    head = numbered[0]["snapshot_id"] if numbered else table.heads.get(branch)
    return None if head is None else table.ahead_of_main(head)


def _publication(
    session: AnySession,
    what: str,
    table: IcebergHistory | None,
    choose: Callable[[IcebergHistory], list[_Row] | None],
) -> ObservedWrite:
    if table is None or table.dataset.format != "iceberg" or (rows := choose(table)) is None:
        return unverifiable_change(session, what)
    engine = session.facts.engine
    # A compaction's snapshot, whose operation is `replace`, changes no rows.
    rows = [row for row in rows if row["operation"] != "replace"]
    why = UnknownFact(
        reason=f"{what} would publish rows to '{table.dataset.location}' "
        "that this guard did not see written",
        remediation="Write the branch and publish it under one guard, starting with CREATE OR "
        "REPLACE BRANCH so that no earlier run's rows are left on it. Or publish it outside "
        "the guard.",
    )
    unseen = ObservedWrite(
        engine=engine, operation="unknown", target=table.dataset, unknowns=(why,)
    )
    if engine.run_id and any(row.get("app_id") not in (None, engine.run_id) for row in rows):
        return unseen
    lag = table.clock_lag() if session.facts.is_remote else 0
    return Publication(**dict(unseen), snapshots=tuple(_snapshot(row, lag) for row in rows))


def _snapshot(row: _Row, clock_lag: float) -> Snapshot:
    return Snapshot(
        id=row["snapshot_id"],
        committed_at=datetime.fromtimestamp(row["committed_ms"] / 1000 + clock_lag, timezone.utc),
        is_staged=row.get("wap_id") is not None,
    )
