"""Finds the declared locations that name a dataset, without trying each one in turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from invaract_dagster.contract.locations import dataset_key, is_table_name, key_segments, table_key
from invaract_dagster.contract.patterns import fixed_ends, segments_match, segments_overlap
from invaract_dagster.grouping import grouped

_T = TypeVar("_T")


class _SegmentSlot(NamedTuple):
    """Identifies the nth segment of all the locations of one kind and one length."""

    is_table: bool
    length: int
    at: int


class _IndexedLocation(NamedTuple):
    key: str
    segments: Sequence[str]
    positions: Sequence[_SegmentSlot]

    @classmethod
    def of(cls, location: str) -> _IndexedLocation:
        segments, is_table = key_segments(location), is_table_name(location)
        positions = [_SegmentSlot(is_table, len(segments), at) for at in range(len(segments))]
        return cls(dataset_key(location), segments, positions)

    def ends(self) -> Iterator[tuple[tuple[_SegmentSlot, bool], str]]:
        """Yield the fixed text at both ends of each segment, read from that end inward."""
        for position, segment in zip(self.positions, self.segments, strict=True):
            start, end = fixed_ends(segment)
            yield (position, True), start
            yield (position, False), end[::-1]


_Entries = dict[object, list[_IndexedLocation]]


class LocationIndex(Generic[_T]):
    """Maps declared locations, which may be patterns, to values.

    >>> index = LocationIndex([("exports/batch_*", "export"), ("gold.orders", "load")])
    >>> index.get("exports/batch_7"), index.get("`GOLD`.`ORDERS`"), index.get("gold/orders")
    ('export', 'load', None)
    """

    def __init__(self, items: Iterable[tuple[str, _T]]) -> None:
        self._values: dict[str, list[_T]] = {}
        self._locations: dict[str, str] = {}
        self._by_piece: dict[tuple[_SegmentSlot, str], list[_IndexedLocation]] = {}
        self._piece_lengths: dict[_SegmentSlot, set[int]] = {}
        for location, value in items:
            if (key := dataset_key(location)) not in self._values:
                self._locations[key] = location
                if "*" in key:
                    self._add_pattern(_IndexedLocation.of(location))
            self._values.setdefault(key, []).append(value)

    def get(self, location: str) -> _T | None:
        """Return the first value at this dataset, or else that of the narrowest pattern over it."""
        return next(iter(self.at(location) or self.covering(location)), None)

    def at(self, location: str) -> Sequence[_T]:
        """Return the values at this very dataset, however each location is spelled."""
        return self._values.get(dataset_key(location), ())

    def covering(self, location: str) -> list[_T]:
        """Return the values at the other patterns that name all of this location, longest first."""
        if not self._by_piece:
            return []
        wanted = _IndexedLocation.of(location)
        keys = {
            pattern.key
            for pattern in self._sharing_a_piece(wanted)
            if pattern.key != wanted.key and segments_match(pattern.segments, wanted.segments)
        }
        ordered = sorted(keys, key=lambda key: (-len(key.replace("*", "")), key))
        return [value for key in ordered for value in self._values[key]]

    def overlapping(self, location: str) -> Iterator[_T]:
        """Yield the values at each other location that shares a dataset with this one."""
        wanted = _IndexedLocation.of(location)
        exactly, beyond = self._entries_by_fixed_end
        # Two segments overlap only if, at each end, the fixed text of one starts the other's.
        # Whichever end leaves the fewest candidates is searched.
        searches = [
            [
                beyond.get((end, text), ()),
                *(exactly.get((end, text[:length]), ()) for length in range(len(text) + 1)),
            ]
            for end, text in wanted.ends()
        ]
        for entry in chain.from_iterable(min(searches, key=lambda groups: sum(map(len, groups)))):
            if entry.key != wanted.key and segments_overlap(entry.segments, wanted.segments):
                yield from self._values[entry.key]

    def with_other_separator(self, location: str) -> list[_T]:
        """Return the values at `gold.orders` for `gold/orders`, and the other way round."""
        if (name := table_key(location)) is None:
            return []
        if is_table_name(location):
            return [value for key in self._path_keys.get(name, ()) for value in self._values[key]]
        return [*self.at(name), *self.covering(name)] if name != dataset_key(location) else []

    def _add_pattern(self, pattern: _IndexedLocation) -> None:
        """Index a pattern by its rarest piece of fixed text, which every match must contain."""
        pieces = [
            (position, piece)
            for position, segment in zip(pattern.positions, pattern.segments, strict=True)
            for piece in segment.split("*")
        ]
        position, piece = min(
            pieces, key=lambda slot: (not slot[1], len(self._by_piece.get(slot, ())), -len(slot[1]))
        )
        self._by_piece.setdefault((position, piece), []).append(pattern)
        self._piece_lengths.setdefault(position, set()).add(len(piece))

    def _sharing_a_piece(self, wanted: _IndexedLocation) -> Iterator[_IndexedLocation]:
        for position, segment in zip(wanted.positions, wanted.segments, strict=True):
            for length in self._piece_lengths.get(position, ()):
                starts = range(len(segment) - length + 1)
                for piece in {segment[start : start + length] for start in starts}:
                    yield from self._by_piece.get((position, piece), ())

    @cached_property
    def _entries_by_fixed_end(self) -> tuple[_Entries, _Entries]:
        """The entries by the text at each end, and by each shorter text that starts it."""
        exactly: _Entries = defaultdict(list)
        beyond: _Entries = defaultdict(list)
        for entry in map(_IndexedLocation.of, self._locations.values()):
            for end, text in entry.ends():
                exactly[end, text].append(entry)
                for length in range(len(text)):
                    beyond[end, text[:length]].append(entry)
        return exactly, beyond

    @cached_property
    def _path_keys(self) -> dict[str, list[str]]:
        """The keys of the relative paths, by the table that each could name."""
        paths = ((key, location) for key, location in self._locations.items() if "/" in key)
        return grouped((name, key) for key, location in paths if (name := table_key(location)))
