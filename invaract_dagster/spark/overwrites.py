"""Works out how much of its target an overwrite replaces, as fields of an `ObservedWrite`."""

import re
from collections.abc import Mapping
from typing import Any

from invaract_dagster.spark.session_facts import AnySession
from invaract_dagster.writes.model import ObservedDataset

Extent = Mapping[str, Any]

WHOLE_TABLE: Extent = {"partition_overwrite_mode": "static"}
WRITTEN_PARTITIONS: Extent = {"partition_overwrite_mode": "dynamic"}
SELECTED_ROWS: Extent = {"is_selective_overwrite": True}

_ALWAYS_TRUE = re.compile(r"[\s(]*(true|(\d+)\s*==?\s*\2)[\s)]*", re.IGNORECASE)


def extent_by_condition(condition: str) -> Extent:
    """Return the extent of an overwrite of the rows that meet a condition in SQL."""
    return WHOLE_TABLE if _ALWAYS_TRUE.fullmatch(condition) else SELECTED_ROWS


def extent_by_options(
    session: AnySession,
    target: ObservedDataset | None,
    options: Mapping[str, str],
    otherwise: Extent | None = None,
) -> Extent:
    """Return the extent that a writer's options ask for, or else `otherwise` or the session's.

    Only Delta knows the `replace` options, and it ignores two of them on Spark 3. Iceberg has
    `overwrite-mode`, and ignores the option `partitionOverwriteMode`.
    """
    if target and target.format == "delta":
        if "replacewhere" in options:
            return extent_by_condition(options["replacewhere"])
        is_spark_3 = (session.facts.engine.version or "").startswith("3.")
        if options.keys() & {"replaceusing", "replaceon"} and not is_spark_3:
            return SELECTED_ROWS
    if target and target.format == "iceberg":
        is_dynamic = options.get("overwrite-mode", "").lower() == "dynamic"
        options = {"partitionoverwritemode": "dynamic"} if is_dynamic else {}
    if otherwise == WHOLE_TABLE and options.get("partitionoverwritemode", "").lower() == "dynamic":
        return WRITTEN_PARTITIONS
    return otherwise or {"partition_overwrite_mode": session.facts.overwrite_mode(options)}


def extent_by_partitions(extent: Extent, keys: int, named: int) -> Extent:
    """Narrow an extent by a PARTITION clause that gives a value to `named` of the table's keys."""
    if not named:
        return extent
    is_dynamic = named < keys and extent == WRITTEN_PARTITIONS
    return {**SELECTED_ROWS, **extent} if is_dynamic else SELECTED_ROWS
