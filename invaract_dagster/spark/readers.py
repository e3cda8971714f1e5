"""What a reader's options and schema say about a read, on classic Spark and Spark Connect alike."""

from collections.abc import Iterable, Mapping

from invaract_dagster.spark.session_facts import AnySession
from invaract_dagster.writes.model import Column, ObservedDataset

KEEPS_CORRUPT_RECORDS = frozenset({"csv", "json", "xml"})
"""The formats whose reader can put a record that it cannot parse into a column of its own."""
_CHANGE_COLUMNS = frozenset(
    {"_change_type", "_commit_version", "_commit_timestamp"}
    | {"_change_ordinal", "_commit_snapshot_id"}
)
"""What Delta's change feed and Iceberg's changelog add to a table's columns."""

_HAS_FIXED_SCHEMA = frozenset({"binaryfile", "image", "libsvm", "text"})
_HUDI_COLUMNS = frozenset(
    f"_hoodie_{name}"
    for name in ("commit_time", "commit_seqno", "record_key", "partition_path", "file_name")
)


def as_read(
    session: AnySession,
    dataset: ObservedDataset,
    columns: Iterable[Column],
    options: Mapping[str, str],
    *,
    has_own_schema: bool = False,
    is_change_feed: bool = False,
) -> ObservedDataset:
    """The dataset with those of a scan's columns that are its own, and not added by the reader.

    `has_own_schema` says that the job gave the reader a schema. A table's schema is its catalog's.
    """
    added = _added_columns(session, dataset.format, options)
    # An ordinary table may store columns of these names, so only a change feed loses them.
    if is_change_feed or _asks_for_changes(options):
        added |= _CHANGE_COLUMNS
    is_asserted = has_own_schema and not dataset.table and dataset.format not in _HAS_FIXED_SCHEMA
    own = tuple(column for column in columns if column.name not in added)
    return dataset.model_copy(update={"columns": own, "schema_is_asserted": is_asserted})


def _asks_for_changes(options: Mapping[str, str]) -> bool:
    return any(options.get(it, "").lower() == "true" for it in ("readchangefeed", "readchangedata"))


def _added_columns(
    session: AnySession, file_format: str | None, options: Mapping[str, str]
) -> set[str]:
    added = {options["rescueddatacolumn"]} if "rescueddatacolumn" in options else set()
    if file_format in KEEPS_CORRUPT_RECORDS:
        default = session.facts.corrupt_record_column
        added.add(options.get("columnnameofcorruptrecord", default))
    return added | _HUDI_COLUMNS if file_format == "hudi" else added
