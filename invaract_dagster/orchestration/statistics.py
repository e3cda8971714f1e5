"""What the engine reported of an asset's writes, as the metadata of its materialization."""

from __future__ import annotations

from collections.abc import Sequence

from invaract_dagster.contract.locations import is_pattern
from invaract_dagster.orchestration.binding import Binding
from invaract_dagster.verify import Report


def statistics_metadata(
    binding: Binding, landed: Sequence[Report], is_one_of_many: bool
) -> dict[str, int | str]:
    """Return the totals of these writes, and the table's version after the last of them.

    A total is left out unless every write reported its share, and where it is that of a whole
    range of partitions.
    """
    if not landed:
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
    is_in_part = write.is_selective_overwrite or write.partition_overwrite_mode == "dynamic"
    return (
        len(landed) == 1
        and write.save_mode == "overwrite"
        and not (is_in_part or binding.partitions_def or is_pattern(binding.terms.output.location))
    )
