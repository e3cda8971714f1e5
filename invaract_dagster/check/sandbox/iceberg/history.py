"""Gives a stand-in the snapshots, branches and properties that a job expects of production's table.

No contract states those, so whatever the job asks for is taken to exist.
"""

from __future__ import annotations

import json
from collections.abc import Mapping

from invaract_dagster.check.sandbox.file_systems import StandInFileSystems
from invaract_dagster.spark.classic.jvm.objects import Jvm

_VERSION_OPTIONS = ("end-snapshot-id", "snapshot-id", "tag", "versionasof")
_MERGE_OPTIONS = ("merge-schema", "mergeschema")


def backdate_history(table: Jvm, files: StandInFileSystems) -> None:
    """Make the table's snapshots current since 1970, so that a read as of any time finds rows."""
    file = files.local_path(table.operations().current().metadataFileLocation())
    metadata = json.loads(file.read_text())
    for milliseconds, entry in enumerate(metadata["snapshot-log"], start=1):
        entry["timestamp-ms"] = milliseconds
    file.write_text(json.dumps(metadata))


def existing_version(table: Jvm, version: str) -> str:
    """Return a snapshot's id or a tag that the table has, to be read in the place of this one."""
    current = table.currentSnapshot().snapshotId()
    if version.lstrip("-").isdigit():
        return version if version in _snapshot_ids(table) else str(current)
    if not table.refs().containsKey(version):
        table.manageSnapshots().createTag(version, current).commit()
    return version


def create_missing_branch(table: Jvm, branch: str) -> None:
    if not table.refs().containsKey(branch):
        table.manageSnapshots().createBranch(branch, table.currentSnapshot().snapshotId()).commit()


def existing_selector(table: Jvm, suffix: str) -> str:
    """Return what to put in the place of a suffix such as `branch_audit` or `snapshot_id_7`."""
    if suffix.startswith("branch_"):
        create_missing_branch(table, suffix.removeprefix("branch_"))
    for prefix in ("tag_", "snapshot_id_"):
        if suffix.startswith(prefix):
            return prefix + existing_version(table, suffix.removeprefix(prefix))
    return suffix


def existing_version_options(table: Jvm, options: Mapping[str, str]) -> dict[str, str]:
    """Return a reader's options that name a version, each with one that the table has."""
    found = {
        key: existing_version(table, options[key]) for key in _VERSION_OPTIONS if key in options
    }
    if (start := options.get("start-snapshot-id")) and start not in (ids := _snapshot_ids(table)):
        found["start-snapshot-id"] = ids[0]
    return found


def enable_requested_features(
    table: Jvm, options: Mapping[str, str], settings: Mapping[str, str]
) -> None:
    """Set up what an option or a session's setting needs of the table in order to take effect."""
    if "branch" in options:
        create_missing_branch(table, options["branch"])
    merges = (settings.get("spark.sql.iceberg.merge-schema"), *map(options.get, _MERGE_OPTIONS))
    wanted = {
        "write.spark.accept-any-schema": any(str(value).lower() == "true" for value in merges),
        "write.wap.enabled": "spark.wap.branch" in settings or "spark.wap.id" in settings,
    }
    for key, is_wanted in wanted.items():
        if is_wanted and not table.properties().containsKey(key):
            table.updateProperties().set(key, "true").commit()


def _snapshot_ids(table: Jvm) -> list[str]:
    """Return the ids of the table's snapshots, oldest first."""
    return [str(snapshot.snapshotId()) for snapshot in table.operations().current().snapshots()]
