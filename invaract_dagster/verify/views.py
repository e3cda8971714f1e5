"""Seeing a write as a contract does that names a view in place of the tables under it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from invaract_dagster.verify.observed import (
    ColumnLineage,
    ObservedDataset,
    ObservedWrite,
    SourceColumn,
    ViewColumn,
)

IsDeclared = Callable[[ObservedDataset], bool]


def with_views_as_reads(write: ObservedWrite, is_declared: IsDeclared) -> ObservedWrite:
    """The write as if each declared view were a table, in its reads and in its lineage.

    A table under such a view stays among the reads only if it is declared too.
    """
    everything = (*write.reads, *(taken.dataset for taken in write.driver_reads))
    if not any(is_declared(view) for read in everything for view in read.views):
        return write
    numbering = _Numbering(write.reads, is_declared)
    keys = (tuple(numbering.sources(pair)) for pair in (*write.join_keys, *write.view_join_keys))
    driver_reads = (
        taken.model_copy(update={"dataset": dataset})
        for taken in write.driver_reads
        for dataset in _declared_levels(taken.dataset, is_declared)
    )
    return write.model_copy(
        update={
            "reads": tuple(numbering.datasets),
            "driver_reads": tuple(dict.fromkeys(driver_reads)),
            "lineage": write.lineage and tuple(map(numbering.column, write.lineage)),
            "join_keys": tuple(dict.fromkeys(pair for pair in keys if len(pair) == 2)),
            "view_join_keys": (),
        }
    )


def _declared_levels(read: ObservedDataset, is_declared: IsDeclared) -> list[ObservedDataset]:
    """Those of a read's views and the read itself that are declared, or else just the read."""
    views = list(filter(is_declared, read.views))
    if not views:
        return [read]
    bare = read.model_copy(update={"views": ()})
    return [*views, bare] if is_declared(bare) else views


class _Numbering:
    """The new position of each read that stays, and of each view that becomes one."""

    def __init__(self, reads: Iterable[ObservedDataset], is_declared: IsDeclared) -> None:
        self.datasets: dict[ObservedDataset, int] = {}
        self._numbers: dict[int | tuple[str, ...] | None, int] = {}
        for position, read in enumerate(reads):
            for dataset in _declared_levels(read, is_declared):
                key = dataset.table if dataset in read.views else position
                self._numbers[key] = self.datasets.setdefault(dataset, len(self.datasets))

    def sources(self, columns: Iterable[SourceColumn | ViewColumn]) -> Iterator[SourceColumn]:
        for column in columns:
            key = column.view if isinstance(column, ViewColumn) else column.read
            if key in self._numbers:
                yield SourceColumn(read=self._numbers[key], path=column.path)

    def column(self, column: ColumnLineage) -> ColumnLineage:
        proven = dict.fromkeys(self.sources((*column.sources, *column.view_sources)))
        possible = self.sources((*column.possible_sources, *column.possible_view_sources))
        return column.model_copy(
            update={
                "sources": tuple(proven),
                "possible_sources": tuple(dict.fromkeys(it for it in possible if it not in proven)),
                "view_sources": (),
                "possible_view_sources": (),
                "members": tuple(map(self.column, column.members)),
            }
        )
