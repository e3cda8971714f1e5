"""Builds the metadata that a person reads on a materialization."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from invaract_dagster.contract.locations import is_pattern
from invaract_dagster.orchestration.binding.matching import key_for_location
from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.event_log.attempts import sandbox_metadata
from invaract_dagster.orchestration.markdown import markdown_table
from invaract_dagster.verify import Report


def materialization_metadata(
    binding: Binding, reports: Sequence[Report], given: Mapping[str, Any], is_one_of_many: bool
) -> dict[str, Any]:
    """Return the metadata that the asset gave, with the lineage and the size of its writes.

    `is_one_of_many` says that the same writes stand behind other partitions' materializations.
    """
    landed = [each for each in reports if binding.owns(each) and each.counts_as_landed]
    return {
        **_lineage_metadata(binding, landed),
        **statistics_metadata(binding, landed, is_one_of_many),
        **given,
        **sandbox_metadata(),
    }


def statistics_metadata(
    binding: Binding, landed: Sequence[Report], is_one_of_many: bool
) -> dict[str, int | str]:
    """Return the totals of these writes, and the table's version after the last of them.

    A total is left out unless every write reported its share, and where it is that of a whole
    range of partitions. Writes to stand-ins have none.
    """
    if not landed or any(each.write.on_stand_ins for each in landed):
        return {}
    counted = () if is_one_of_many else [each.statistics for each in landed]
    rows, last = _total([each.row_count for each in counted]), landed[-1].statistics
    found = {
        "dagster/row_count": rows if _is_whole_asset(binding, landed) else None,
        "invaract/rows_written": rows,
        "invaract/bytes_written": _total([each.bytes_written for each in counted]),
        "invaract/delta_version": last.delta_version,
        # The UI would round a number of this size.
        "invaract/iceberg_snapshot_id": last.iceberg_snapshot_id and str(last.iceberg_snapshot_id),
    }
    return {key: value for key, value in found.items() if value is not None}


def _total(counts: Sequence[int | None]) -> int | None:
    return sum(filter(None, counts)) if counts and None not in counts else None


def _is_whole_asset(binding: Binding, landed: Sequence[Report]) -> bool:
    """Return whether the rows written are all that the asset holds, as `row_count` means."""
    write = landed[0].write
    return (
        len(landed) == 1
        and write.save_mode == "overwrite"
        and not write.is_partial_overwrite
        and not (binding.partitions_def or is_pattern(binding.config.output.location))
    )


def _lineage_metadata(binding: Binding, reports: Sequence[Report]) -> dict[str, Any]:
    """Return column lineage, and the same as a table, since open-source Dagster draws none."""
    sources: dict[str, dict[str, None]] = {}
    for report in reports:
        for column, names in report.column_lineage.items():
            sources.setdefault(column, {}).update(dict.fromkeys(names))
    if not sources:
        return {}
    deps = {
        column: list(dict.fromkeys(_column_dep(binding, name) for name in names))
        for column, names in sources.items()
    }
    rows = [(column, ", ".join(names) or "none proven") for column, names in sources.items()]
    return {
        "dagster/column_lineage": dg.TableColumnLineage(deps),
        "invaract/columns": dg.MetadataValue.md(markdown_table(("Column", "Comes from"), rows)),
    }


def _column_dep(binding: Binding, source: str) -> dg.TableColumnDep:
    """Split `input name.column` into an asset and a column. Either half may have dots."""
    keys = binding.config.input_keys
    if name := max((each for each in keys if source.startswith(f"{each}.")), key=len, default=""):
        return dg.TableColumnDep(keys[name], source[len(name) + 1 :])
    location, _, column = source.rpartition(".")
    return dg.TableColumnDep(key_for_location(location), column)
