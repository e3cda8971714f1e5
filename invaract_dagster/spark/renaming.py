"""Table names, and `ALTER TABLE ... RENAME TO`, on classic Spark and over Spark Connect alike."""

from collections.abc import Callable, Sequence

from invaract_dagster.guard.changes import Rename
from invaract_dagster.spark.session_facts import AnySession
from invaract_dagster.writes.model import ObservedDataset, UnverifiableReason

Name = tuple[str, ...]


def quoted(name: Sequence[str]) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in name)


def table_rename(
    session: AnySession,
    source: ObservedDataset,
    new_name: Name,
    partition_keys: tuple[str, ...],
    default_path: Callable[[Name], str] | None,
) -> Rename:
    """Describe a rename. Only a managed table moves, to the `default_path` of its new name."""
    assert source.table, "only a table can be renamed"
    name = completed_name(new_name, source.table)
    paths = (default_path(name),) if default_path else source.paths
    target = source.model_copy(update={"table": name, "paths": paths})
    obstacle = UnverifiableReason(
        reason=f"the job would rename '{source.location}' to '{target.location}', "
        "and neither is a scratch table",
        remediation="To swap a table in, name its working copy and any backup as scratch "
        "locations. Otherwise rename it outside the guard.",
    )
    return Rename(
        engine=session.facts.engine,
        operation="unknown",
        source=source,
        target=target,
        partition_keys=partition_keys,
        unverifiable=obstacle,
    )


def completed_name(new_name: Name, old_name: Name) -> Name:
    """A table stays in its catalog, and in its namespace unless the new name gives another."""
    catalog = old_name[0]
    if catalog == "spark_catalog":
        new_name = tuple(part.lower() for part in new_name)
    if len(new_name) == 1:
        return (*old_name[:-1], *new_name)
    return new_name if len(new_name) > 2 and new_name[0] == catalog else (catalog, *new_name)
