"""Finds the declared dataset that a change to a scratch location would reach."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from invaract_dagster.contract import locations
from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.contract.patterns import segments_match
from invaract_dagster.writes.matching import are_told_apart_by_name
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite
from invaract_dagster.writes.unknowns import UnknownFact

FindTable = Callable[[tuple[str, ...]], ObservedDataset | None]
"""Looks a table up in the engine's catalog, by a name that may be partial."""


def overlap(
    write: ObservedWrite,
    contracts: Sequence[Contract],
    scratch: Sequence[str],
    find_table: FindTable,
) -> UnknownFact | None:
    """Return why this scratch write or drop must not run, or None if it reaches nothing declared.

    The contracts must have their root already.
    """
    change = _ScratchChange(write, scratch, find_table)
    for contract in contracts:
        for side, datasets in (("output", contract.outputs), ("input", contract.inputs)):
            for declared in datasets:
                if relation := next(change.relations_to(declared), None):
                    return UnknownFact(
                        reason=f"'{write.target.location}' is in a scratch location, but "
                        f"{relation} {side} '{declared.name}' ({declared.public_location}), "
                        "and scratch must not reach declared data",
                        remediation="Use a scratch folder or table beside the declared data: "
                        "not above it, not inside it, and not linked to it. A relative location "
                        "matches every path that ends with it, unless you set `root`.",
                    )
    return None


@dataclass
class _ScratchChange:
    """A write or a drop in a scratch location, which is compared with each declared dataset."""

    write: ObservedWrite
    scratch: Sequence[str]
    find_table: FindTable

    def relations_to(self, declared: Dataset) -> Iterator[str]:
        """Yield how the target stands to the dataset, as in "it holds", for each way it does."""
        target = self.write.target
        if locations.name_matches(declared.location, target.table, target.paths):
            yield "it is"
        if self._is_namespace and self._namespace_holds(declared):
            yield "it holds"
        if not self._paths:
            return
        tables = self._tables(declared)
        candidates = (table for table in tables if not are_told_apart_by_name(table, target))
        folders = [path for table in candidates for path in table.paths]
        if not (tables or locations.is_qualified_name(declared.location)):
            folders.append(declared.path)
        places = dict.fromkeys(form for folder in folders for form in _path_spellings(folder))
        for path in self._paths:
            for place in places:
                if relation := self._relation(path, place):
                    is_direct = path in map(locations.canonical_location, target.paths)
                    subject = "it" if is_direct else f"it leads to '{path}', which"
                    yield f"{subject} {relation}"

    @cached_property
    def _paths(self) -> list[str]:
        target = self.write.target
        paths = () if target.format in ("jdbc", "kafka") else target.paths
        return list(dict.fromkeys(form for path in paths for form in _path_spellings(path)))

    @property
    def _is_namespace(self) -> bool:
        target = self.write.target
        return self.write.operation == "drop" and not (target.paths or target.format)

    def _namespace_holds(self, declared: Dataset) -> bool:
        if not (namespace := self.write.target.table):
            return False
        # This is the folder that Spark and Hive give a namespace, unless it names another.
        if f"{namespace[-1].lower()}.db" in locations.key_segments(declared.path)[:-1]:
            return True
        name = _table_name(declared)
        if len(name) == 1:
            return self.find_table((*namespace, *name)) is not None
        parents = (".".join(name[:end]) for end in range(1, len(name)))
        return any(locations.table_matches(parent, namespace) for parent in parents)

    def _tables(self, declared: Dataset) -> list[ObservedDataset]:
        """Return the tables that the declared location names, as far as they can be found."""
        tables, location = [read for read in self.write.reads if read.table], declared.location
        found = [read for read in tables if locations.table_matches(location, read.table or ())]
        if (name := _table_name(declared)) and not locations.is_pattern(location):
            found += filter(None, [self.find_table(name)])
        return found

    def _relation(self, path: str, place: str) -> str | None:
        # A bare name such as `orders` is not what the scratch folder `/tmp/orders` is named after.
        is_namesake = locations.is_table_name(place) and any(
            locations.segments_below(place, location) is not None for location in self.scratch
        )
        if is_namesake:
            return None
        if (steps := locations.segments_below(place, path)) is not None:
            return "lies inside" if steps else "is"
        return "holds" if not self.write.target.is_sharded and self._holds(path, place) else None

    def _holds(self, folder: str, place: str) -> bool:
        steps = place.split("/")
        parents = ["/".join(steps[:end]) for end in range(1, len(steps))]
        above = [parent for parent in parents if locations.path_matches(parent, folder)]
        if locations.is_absolute(place) and not any(map(locations.is_pattern, above)):
            return bool(above)
        # Where a pattern or a relative path has its data, only the files can show.
        if folder.startswith("/"):
            may_delete = self.write.save_mode != "append"
            return (may_delete or bool(above)) and _has_entry(folder, place)
        reads = (path for read in self.write.reads for path in read.paths)
        return any(parent.strip("*/") for parent in above) or any(
            locations.segments_below(folder, path)
            and locations.segments_below(place, path) is not None
            for path in reads
        )


def _table_name(declared: Dataset) -> tuple[str, ...]:
    """Return the parts of the table's name that the location may be, or none if it is a path."""
    location = declared.location
    key = None if locations.is_file_name(location) else locations.table_key(location)
    return tuple(key.split(".")) if key else ()


def _path_spellings(location: str) -> list[str]:
    """Return the path as it is spelled, and where `..` and local links lead it."""
    path = locations.canonical_location(location)
    scheme, mark, rest = path.partition("://")
    if mark:
        return [path, scheme + mark + os.path.normpath(rest)]
    if locations.is_absolute(path) and not Path(path).is_absolute():
        return [path]
    return [path, locations.canonical_location(os.path.realpath(path))]


def _has_entry(folder: str, place: str) -> bool:
    """Return whether a file or a folder below this local folder is the declared place."""
    last = [place.rpartition("/")[2]]
    return any(
        segments_match(last, [name]) and locations.path_matches(place, f"{parent}/{name}")
        for parent, folders, files in os.walk(folder)
        for name in (*folders, *files)
    )
