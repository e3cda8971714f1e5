"""Works out what mode `append` does in a format that can replace rows by their key."""

import re
from collections.abc import Mapping
from typing import Any

from invaract_dagster.spark.overwrites import WHOLE_TABLE, WRITTEN_PARTITIONS
from invaract_dagster.writes.model import MergeClause, ObservedWrite, RowChange
from invaract_dagster.writes.unknowns import UnknownFact

_HUDI = "hoodie.datasource.write."
_MAY_REPLACE_BY_KEY = re.compile("cassandra|elasticsearch|hbase|hudi|kudu|mongo|paimon|phoenix")


def with_effect_of_append(
    write: ObservedWrite, options: Mapping[str, str], settings: Mapping[str, str]
) -> ObservedWrite:
    """Return an append as what it does to the rows that are there, or list that as unproven."""
    table_format = write.target.format or ""
    if write.save_mode != "append" or not _MAY_REPLACE_BY_KEY.search(table_format):
        return write
    operation = _hudi_operation(options, settings) if table_format == "hudi" else None
    if operation in ("insert", "bulk_insert"):
        return write
    return write.model_copy(update=_effect(operation, write, options))


def _hudi_operation(options: Mapping[str, str], settings: Mapping[str, str]) -> str | None:
    """Return the operation that a writer's options select, or None if they leave it open.

    Hudi upserts by default if the table has a record key, which an earlier write may have set.
    """
    operation = options.get(f"{_HUDI}operation", "").strip().lower() or None
    is_set_in_session = any(key.endswith(f"{_HUDI}operation") for key in settings)
    if operation is None and f"{_HUDI}recordkey.field" in options and not is_set_in_session:
        operation = "upsert"
    if operation != "upsert":
        return operation
    if options.get(f"{_HUDI}insert.drop.duplicates", "").lower() == "true":
        return "insert"
    # Only newer versions of Hudi turn an upsert into an insert under this policy.
    policy = options.get("hoodie.datasource.insert.dup.policy", "").lower()
    return None if policy in ("drop", "fail") else operation


def _effect(
    operation: str | None, write: ObservedWrite, options: Mapping[str, str]
) -> dict[str, Any]:
    """Return the fields of an `ObservedWrite` that describe an operation of Hudi's."""
    if operation == "upsert":
        return {"operation": "merge", "save_mode": None, "row_change": _upsert(write, options)}
    if operation in ("delete", "delete_partition"):
        change = RowChange(has_condition=True, only_inserts=False)
        return {"operation": "delete", "save_mode": None, "row_change": change}
    if operation == "insert_overwrite":
        return {"save_mode": "overwrite", **WRITTEN_PARTITIONS}
    if operation == "insert_overwrite_table":
        return {"save_mode": "overwrite", **WHOLE_TABLE}
    fact = f"that this append changes no row: {write.target.format} may replace rows by their key"
    return {"unknowns": (*write.unknowns, UnknownFact(about="detail", reason=fact))}


def _upsert(write: ObservedWrite, options: Mapping[str, str]) -> RowChange:
    listed = options.get(f"{_HUDI}recordkey.field", "")
    keys = tuple(filter(None, map(str.strip, listed.split(","))))
    names = (column.name for column in write.target.columns or ())
    assigned = tuple(name for name in names if name.lower() not in map(str.lower, keys))
    update = MergeClause(action="update", assigned_columns=assigned)
    clauses = (update, MergeClause(action="insert"))
    return RowChange(matched_on=keys or None, clauses=clauses, only_inserts=False)
