"""Replaces a read by the writes that made its data, as if their queries stood in its place."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

from invaract_dagster.writes.model import (
    ColumnLineage,
    NameOrigins,
    ObservedDataset,
    ObservedWrite,
    PlanShape,
    SourceColumn,
)
from invaract_dagster.writes.unknowns import HIDDEN_READS, UnknownFact

_T = TypeVar("_T")
_OLDER_ROWS = "rows that a scratch location may have held before"
_UNSEEN_COLUMN = "a scratch column that no observed write made"


@dataclass(frozen=True)
class Contents:
    """The writes whose rows a location holds, and whether it may hold other rows too."""

    writes: tuple[ObservedWrite, ...] = ()
    may_hold_more: bool = False

    @property
    def is_empty(self) -> bool:
        is_known = bool(self.writes) and not self.may_hold_more
        return is_known and all(write.is_empty for write in self.writes)


def inline_earlier_writes(write: ObservedWrite, behind: Mapping[int, Contents]) -> ObservedWrite:
    """Return the write with some reads replaced. `behind` has their contents, by position."""
    inliner = _Inliner(write, behind)
    earlier = [made for contents in behind.values() for made in contents.writes]
    everything = [write, *earlier]
    untraced = next(filter(None, map(_why_untraced, everything)), None)
    shapes = [member.shape for member in everything if member.shape is not None]
    origins = [member.name_origins for member in everything if member.name_origins]
    unseen = [fact.reason for made in earlier if (fact := made.unknown("write"))]
    may_hide_reads = unseen or any(member.unknown("reads") for member in everything)
    unknowns = filter(None, [untraced, HIDDEN_READS if may_hide_reads else None])
    marked = write.without_unknown("lineage").with_unknown(*unknowns)
    return marked.model_copy(
        update={
            "reads": tuple(inliner.numbers),
            "lineage": None if untraced else tuple(map(inliner.column, write.lineage or ())),
            "opaque_sources": _distinct(
                [*unseen, *(source for member in everything for source in member.opaque_sources)]
            ),
            "queried_databases": _distinct(chain(*(each.queried_databases for each in everything))),
            "is_empty": write.is_empty or _copies_only_empty_scratch(write, behind),
            "join_keys": _distinct(chain(*map(inliner.join_keys, everything))),
            "shape": None if untraced or write.shape is None else sum(shapes, PlanShape()),
            "name_origins": sum(origins, NameOrigins()) if origins else None,
        }
    )


def _copies_only_empty_scratch(write: ObservedWrite, behind: Mapping[int, Contents]) -> bool:
    """Return whether a write with no query to ask is empty, because all that it reads is.

    An aggregate makes a row out of none, and so may any part of a plan that is not understood.
    """
    if write.query or write.shape is None or () in write.shape.groupings or write.opaque_sources:
        return False
    return len(behind) == len(write.reads) and all(each.is_empty for each in behind.values())


def _why_untraced(write: ObservedWrite) -> UnknownFact | None:
    if write.lineage is not None or write.unknown("write") or write.operation == "delete":
        return None
    return write.unknown("lineage") or UnknownFact(about="lineage", reason="the engine gives none")


class _Inliner:
    def __init__(self, write: ObservedWrite, behind: Mapping[int, Contents]) -> None:
        self._write, self._behind = write, behind
        self.numbers: dict[ObservedDataset, int] = {}
        for index, read in enumerate(write.reads):
            reads = [read]
            if index in behind:
                reads = [source for made in behind[index].writes for source in made.reads]
            for dataset in reads:
                self.numbers.setdefault(dataset, len(self.numbers))

    def column(self, column: ColumnLineage) -> ColumnLineage:
        certain = [part for source in column.sources for part in self._origins(source)]
        doubtful = [part for source in column.possible_sources for part in self._origins(source)]
        proven = _distinct(source for part in certain for source in part.sources)
        possible = [source for part in doubtful for source in part.sources]
        possible += [source for part in (*certain, *doubtful) for source in part.possible_sources]
        opaque = [text for part in (column, *certain, *doubtful) for text in part.opaque_sources]
        return column.model_copy(
            update={
                "sources": proven,
                "possible_sources": _distinct(each for each in possible if each not in proven),
                "opaque_sources": _distinct(opaque),
                "members": tuple(map(self.column, column.members)),
            }
        )

    def join_keys(self, write: ObservedWrite) -> Iterator[tuple[SourceColumn, ...]]:
        for pair in write.join_keys:
            if write is not self._write or not any(key.read in self._behind for key in pair):
                yield self._renumber(write, pair)

    def _origins(self, source: SourceColumn) -> Iterator[ColumnLineage]:
        """Yield what reaches one column of one read, with the reads under their new numbers."""
        if (contents := self._behind.get(source.read)) is None:
            yield ColumnLineage(name="", sources=self._renumber(self._write, [source]))
            return
        if contents.may_hold_more:
            yield ColumnLineage(name="", opaque_sources=(_OLDER_ROWS,))
        for earlier in contents.writes:
            if earlier.operation != "delete":
                yield self._written_lineage(earlier, source)

    def _written_lineage(self, earlier: ObservedWrite, source: SourceColumn) -> ColumnLineage:
        column = _find_column(earlier.lineage or (), source.path)
        if column and _keeps_names(earlier, self._write.reads[source.read]):
            return ColumnLineage(
                name="",
                sources=self._renumber(earlier, column.sources),
                possible_sources=self._renumber(earlier, column.possible_sources),
                opaque_sources=column.opaque_sources,
            )
        columns = earlier.lineage or ()
        anything = [source for traced in columns for source in traced.all_sources]
        return ColumnLineage(
            name="",
            possible_sources=self._renumber(earlier, anything),
            opaque_sources=(_UNSEEN_COLUMN,),
        )

    def _renumber(
        self, write: ObservedWrite, sources: Iterable[SourceColumn]
    ) -> tuple[SourceColumn, ...]:
        return tuple(
            SourceColumn(read=self.numbers[write.reads[source.read]], path=source.path)
            for source in sources
        )


def _keeps_names(write: ObservedWrite, read: ObservedDataset) -> bool:
    """Return whether the read finds each column under the name that it was written with.

    CSV is read by position, so a reader's own schema can give any column any name.
    """
    if read.format != "csv":
        return True
    keys = write.partition_keys or ()
    written, found = (
        [column.name for column in dataset.columns or () if column.name not in keys]
        for dataset in (write.target, read)
    )
    return written == found


def _find_column(columns: Sequence[ColumnLineage], path: tuple[str, ...]) -> ColumnLineage | None:
    """Return the deepest traced column or struct field on the way to this path."""
    named = [candidate for candidate in columns if candidate.name.lower() == path[0].lower()]
    column = min(named, key=lambda candidate: candidate.name != path[0], default=None)
    return (column and path[1:] and _find_column(column.members, path[1:])) or column


def _distinct(values: Iterable[_T]) -> tuple[_T, ...]:
    return tuple(dict.fromkeys(values))
