"""Turns a location into an asset key, and finds the assets that produce a location."""

import re
from collections.abc import Iterable

import dagster as dg

from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import (
    canonical_location,
    dataset_key,
    is_partition_folder,
    is_pattern,
    without_partition_folders,
)

_SCHEME = re.compile(r"^[a-z][a-z0-9+.-]*://")
_FILE_EXTENSION = re.compile(r"\.(parquet|orc|avro|csv|jsonl?|txt|delta)(\.gz)?$", re.IGNORECASE)


def key_for_location(location: str) -> dg.AssetKey:
    """Return the one key of a dataset, whichever contract names it. A pattern's `*` is left out.

    >>> key_for_location("s3a://lake/gold/daily-orders.parquet").to_user_string()
    'lake/gold/daily_orders'
    >>> key_for_location("exports/batch_*").to_user_string()
    'exports/batch'
    """
    parts = _parts(dataset_key(location))
    return dg.AssetKey([re.sub(r"\W", "_", part, flags=re.ASCII) for part in parts])


def keys_ending(location: str) -> set[tuple[str, ...]]:
    """Return the path of every asset key that ends this location."""
    spellings = (_parts(canonical_location(location)), key_for_location(location).path)
    return {tuple(parts[start:]) for parts in spellings for start in range(len(parts))}


class Producers:
    """The assets that write each declared location."""

    def __init__(self, outputs: Iterable[tuple[str, dg.AssetKey]]) -> None:
        self._index = LocationIndex(outputs)

    def of(self, location: str) -> list[dg.AssetKey]:
        """Return the assets that write what an input at this location reads, the closest first."""
        index = self._index
        found = [*(index.at(location) or index.covering(location))]
        if is_pattern(location) and not found:
            found += index.overlapping(location)
        whole = without_partition_folders(location)
        found = found or [*(index.at(whole) or index.covering(whole))]
        return list(dict.fromkeys(found or index.with_other_separator(location)))

    def get(self, location: str) -> dg.AssetKey | None:
        """Return the asset that stands for an input at this location, if any writes it."""
        return next(iter(self.of(location)), None)


def _parts(location: str) -> list[str]:
    text = _FILE_EXTENSION.sub("", _SCHEME.sub("", location)).replace("`", "")
    *folders, last = text.split("/")
    parts = map(_without_stars, (*folders, *last.split(".")))
    return [part for part in parts if part] or ["root"]


def _without_stars(part: str) -> str:
    if "*" not in part:
        return part
    pieces = () if is_partition_folder(part) else part.split("*")
    return "_".join(filter(None, (piece.strip("_-. ") for piece in pieces)))
