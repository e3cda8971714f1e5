"""Gives each dataset one identity, by whichever names contracts and jobs know it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from invaract_dagster.contract import DatasetType, Field
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import (
    as_matched,
    before_first_glob,
    covers,
    dataset_key,
    endings_of,
    is_absolute,
    is_partition_folder,
    is_pattern,
    is_table_name,
    table_key,
    table_matches,
    without_partition_folders,
)
from invaract_dagster.contract.model import walk_fields
from invaract_dagster.documents.source_map import KeyPath
from invaract_dagster.lint.declarations import Declaration
from invaract_dagster.writes.model import ObservedDataset
from invaract_dagster.writes.redaction import UNNAMED

ColumnPath = tuple[str, ...]
"""The names from a column down through struct members. The empty path is the whole dataset."""


@dataclass(frozen=True, slots=True)
class DatasetUse:
    """A dataset that a job read or wrote, and where the job's own contract declares it."""

    dataset: ObservedDataset
    declared: Sequence[str]
    is_written: bool = False
    views: Sequence[DatasetUse] = ()

    @classmethod
    def of_read(cls, dataset: ObservedDataset, declared: Sequence[str]) -> DatasetUse:
        """Describe a read, giving each declared location to its view, or else to the dataset."""
        views = [
            cls(view, [each for each in declared if table_matches(each, view.table or ())])
            for view in dataset.views
        ]
        if dataset.is_metadata_table:
            # It shares the table's folder, but none of its rows or columns.
            table = dataset.table or (f"{dataset.location}#metadata",)
            dataset = dataset.model_copy(update={"table": table, "paths": ()})
        of_views = {each for view in views for each in view.declared}
        return cls(dataset, [each for each in declared if each not in of_views], views=views)

    @property
    def names(self) -> list[str]:
        """The keys of its table and its paths."""
        table, paths = self.dataset.table, self.dataset.paths
        if not table:
            return list(map(dataset_key, paths))
        # Every Kafka topic has the path `kafka`, which does not make them one dataset.
        return [".".join(table).lower(), *map(dataset_key, filter(is_absolute, paths))]

    @property
    def written_names(self) -> list[str]:
        """The written dataset's keys. An undeclared partition folder counts as its dataset."""
        own = [name for location in self.declared for name in self.names_of(location)]
        if self.dataset.table or not own:
            own += map(without_partition_folders, self.names)
        return [*map(dataset_key, self.declared), *own]

    def names_of(self, location: str) -> Iterator[str]:
        """Yield the job's names for a declared location, of which it may have touched a part."""
        table = self.dataset.table
        if table and table_matches(location, table):
            parts = ".".join(table).lower().split(".")
            if is_pattern(location) and (pattern := table_key(location)):
                parts[-len(pattern.split(".")) :] = [pattern]
            yield ".".join(parts)
        yield from filter(None, (as_matched(location, path) for path in self.dataset.paths))


def is_unnamed(column: str) -> bool:
    """Return whether the record replaced this name, which could hold a value, by its own number."""
    return column.startswith(UNNAMED)


@dataclass(eq=False, slots=True)
class Place:
    """One dataset, with all its names and all its declarations."""

    name: str
    names: list[str] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    is_produced: bool = False
    twins: set[str] = field(default_factory=set)
    """Names, in lower case, that two of its columns share in all but case."""

    def key(self, path: Sequence[str]) -> ColumnPath:
        """Fold a column path for comparison. Case counts only where it tells two columns apart."""
        folded = tuple(UNNAMED if is_unnamed(name) else name.lower() for name in path)
        return (path[0], *folded[1:]) if path and folded[0] in self.twins else folded

    def declared_as(self, role: DatasetType) -> Declaration | None:
        return next((each for each in self.declarations if each.dataset.type is role), None)


Sources = dict[Place, str | None]
"""The places that a read covers, each with the reason to doubt that, if there is one."""


class Places:
    """All the datasets. A name in here is a `dataset_key`, while a location has any spelling."""

    def __init__(self, declarations: Sequence[Declaration], uses: Sequence[DatasetUse]) -> None:
        uses = [each for use in uses for each in (use, *use.views)]
        self._leaders = {key: key for key in (dataset_key(each.location) for each in declarations)}
        self._anchored: set[str] = set()
        self._lookalikes: dict[str, list[str]] = {}
        for use in uses:
            self._join_names_of(use)
        self._match_endings(declarations, uses)
        self._places: dict[str, Place] = {}
        self._undeclared: dict[str, Place] = {}
        self._behind: dict[Place, Sources] = {}
        self._make_places(declarations, uses)
        self._patterns = LocationIndex((name, name) for name in self._leaders if _is_pattern(name))
        written = (place for place in self._places.values() if place.is_produced)
        produced = [(name, place) for place in written for name in place.names]
        self._produced = LocationIndex(produced)
        self._produced_patterns = LocationIndex(pair for pair in produced if _is_pattern(pair[0]))
        self._below: dict[str, list[tuple[Place, bool]]] = {}
        self._matched: dict[str, list[Place]] = {}
        for name, place in produced:
            for pattern in self._patterns.covering(name):
                self._matched.setdefault(pattern, []).append(place)
            for folder, only_partitions in _folders_above(name):
                for above in (folder, *self._patterns.covering(folder)):
                    self._below.setdefault(above, []).append((place, only_partitions))

    def __iter__(self) -> Iterator[Place]:
        return iter((*self._places.values(), *self._undeclared.values()))

    def at(self, location: str) -> Place:
        """Return the place of a declared location."""
        return self._place_named(dataset_key(location))

    def written(self, use: DatasetUse) -> Place:
        return self._place_named(use.written_names[0])

    def read(self, use: DatasetUse) -> Sources:
        names = use.names
        found = self._covered_places(names)
        for location in use.declared:
            found.update(self._covering_patterns(dataset_key(location)))
            found[self.at(location)] = None
        if names and None not in found.values():
            name = without_partition_folders(names[0])
            found[self._undeclared.setdefault(name, Place(name, [name]))] = None
        return found | dict.fromkeys(self.views(use))

    def views(self, use: DatasetUse) -> dict[Place, ObservedDataset]:
        """Return the views that a read went through, of those that some contract declares."""
        return {
            place: view.dataset
            for view in use.views
            for place, doubt in self._covered_places(view.names).items()
            if place.declarations and not doubt
        }

    def producers_of(self, place: Place) -> list[Place]:
        """Return the other produced datasets that match this one by a pattern, or that hold it.

        A dataset holds its partition folders.
        """
        wholes = [self._produced.get(without_partition_folders(name)) for name in place.names]
        covering = (found for name in place.names for found in self._covering_patterns(name))
        over = [other for other, doubt in covering if not doubt]
        under = [other for name in place.names for other in self._matched.get(name, ())]
        found = dict.fromkeys((*over, *under, *filter(None, wholes)))
        return [other for other in found if other.is_produced and other is not place]

    def sources_of(self, place: Place) -> Sources:
        """Return the datasets that a job would read if it read this one."""
        if place not in self._behind:
            self._behind[place] = {**self._covered_places(place.names), place: None}
        return self._behind[place]

    def _covered_places(self, names: Iterable[str]) -> Sources:
        found: Sources = {}
        for name in names:
            for place, doubt in (*self._places_holding(name), *self._overlapping_places(name)):
                if doubt is None or place not in found:
                    found[place] = doubt
        return found

    def _places_holding(self, name: str) -> Iterator[tuple[Place, str | None]]:
        """Yield the datasets that hold a name: all for a partition, or else the nearest."""
        is_found = is_produced = False
        for folder, only_partitions in ((name, True), *_folders_above(name)):
            if is_produced and not only_partitions:
                return
            exact = [(self._place_named(folder), None)] if folder in self._leaders else []
            here = [
                (place, doubt)
                for place, doubt in (*exact, *self._covering_patterns(folder))
                if only_partitions or place.is_produced or not is_found
            ]
            is_found = is_found or bool(here)
            is_produced = is_produced or any(place.is_produced for place, _ in here)
            yield from here

    def _covering_patterns(self, name: str) -> Iterator[tuple[Place, str | None]]:
        """Yield the patterns that cover a name. The closest producer is taken to write it."""
        producer = next(iter(self._produced.at(name)), None)
        for pattern in self._patterns.covering(name):
            place = self._place_named(pattern)
            if place.is_produced and (producer := producer or place) is not place:
                yield place, f"'{name}' matches '{place.name}', but has a producer of its own"
            else:
                yield place, None

    def _overlapping_places(self, name: str) -> Iterator[tuple[Place, str | None]]:
        """Yield the datasets below a name, those that overlap it, and its lookalikes."""
        is_declared_pattern = _is_pattern(name) and name in self._leaders
        folder = name if is_declared_pattern else before_first_glob(name)
        picks_partitions = folder != name and (
            without_partition_folders(name) == without_partition_folders(folder)
        )
        for place, is_partition in self._below.get(folder, ()):
            if is_partition and folder == name:
                yield place, None
            elif is_partition or not picks_partitions:
                yield place, f"a read of '{name}' may cover '{place.name}'"
        if is_declared_pattern:
            for place in self._produced_patterns.overlapping(name):
                yield place, f"a read of '{name}' may cover '{place.name}'"
            yield from ((place, None) for place in self._matched.get(name, ()))
        for location in self._lookalikes.get(without_partition_folders(name), ()):
            yield self._place_named(location), f"'{location}' matches '{name}' by suffix only"

    def _join_names_of(self, use: DatasetUse) -> None:
        """Join the names that one read or write shows to be the same dataset."""
        dataset = use.dataset
        if use.is_written:
            self._join(use.written_names)
        elif dataset.table and len(dataset.paths) <= 1:
            self._join([without_partition_folders(name) for name in use.names])
        for location in use.declared:
            if names := list(use.names_of(location)):
                self._join([dataset_key(location), *names])
                self._anchored.add(dataset_key(location))

    def _match_endings(
        self, declarations: Sequence[Declaration], uses: Sequence[DatasetUse]
    ) -> None:
        """Match relative locations and short table names with no record to datasets, by suffix.

        Each is joined to the dataset whose name it ends. It stays a mere lookalike if there are
        several, if it is a pattern, or if that dataset is declared under another spelling.
        """
        keys = {dataset_key(each.location) for each in declarations}
        declared = set(map(self._group_name, keys))
        loose = LocationIndex((key, key) for key in sorted(keys - self._anchored))
        seen = (name for each in uses for name in each.names) if keys - self._anchored else ()
        matches: dict[str, dict[str, None]] = {}
        for name in dict.fromkeys(map(without_partition_folders, seen)):
            is_table = is_table_name(name)
            for ending in (name, *endings_of(name)) if is_table else endings_of(name):
                slashed = loose.with_other_separator(ending) if is_table else ()
                for location in (*loose.at(ending), *loose.covering(ending), *slashed):
                    matches.setdefault(location, {})[name] = None
        for location, names in sorted(matches.items()):
            leaders = {self._group_name(name) for name in names}
            if len(leaders) == 1 and not leaders & declared and not _is_pattern(location):
                self._join([location, *names])
                declared.add(self._group_name(location))
            else:
                for name in (each for each in names if not covers(location, each)):
                    self._lookalikes.setdefault(name, []).append(location)

    def _make_places(self, declarations: Sequence[Declaration], uses: Sequence[DatasetUse]) -> None:
        for name in self._leaders:
            self._places.setdefault(self._group_name(name), Place(name)).names.append(name)
        for declaration in sorted(declarations, key=lambda each: not each.is_output):
            place = self.at(declaration.location)
            if not place.declarations:
                place.name, place.is_produced = declaration.location, declaration.is_output
            place.declarations.append(declaration)
        for use in uses:
            if use.is_written:
                self.written(use).is_produced = True

    def _place_named(self, name: str) -> Place:
        return self._places[self._group_name(name)]

    def _join(self, names: Sequence[str]) -> None:
        for name in names:
            self._leaders.setdefault(name, name)
            self._leaders[self._group_name(name)] = self._group_name(names[0])

    def _group_name(self, name: str) -> str:
        """Return the name that represents all the names joined to this one, as in union-find."""
        while (above := self._leaders.get(name, name)) != name:
            self._leaders[name] = self._leaders[above]
            name = self._leaders[name]
        return name


class DeclaredFields:
    """Finds the fields that one declaration has for a column of its dataset."""

    def __init__(self, declaration: Declaration, place: Place) -> None:
        self._place = place
        fields = walk_fields(declaration.dataset.fields)
        self._found = {place.key(path): (field, keys) for path, field, keys in fields}

    def enclosing_fields(self, path: ColumnPath) -> list[Field]:
        """Return the declared fields from the column down to this member, as far as they go."""
        return [field for field, _ in self._fields_on_path(path)]

    def key_path(self, path: ColumnPath) -> KeyPath:
        return next((keys for _, keys in reversed(self._fields_on_path(path))), ("schema",))

    def _fields_on_path(self, path: ColumnPath) -> list[tuple[Field, KeyPath]]:
        key = self._place.key(path)
        prefixes = (key[:length] for length in range(1, len(key) + 1))
        return [self._found[prefix] for prefix in prefixes if prefix in self._found]


def _is_pattern(name: str) -> bool:
    """Return whether a name is a pattern. In a record, `day=*` is one redacted partition."""
    return "*" in name.replace("=*", "")


def _folders_above(name: str) -> Iterator[tuple[str, bool]]:
    """Yield the folders above, nearest first, each with whether only partitions lie between."""
    only_partitions = True
    while "/" in name:
        name, _, segment = name.rpartition("/")
        only_partitions = only_partitions and is_partition_folder(segment)
        yield name, only_partitions
