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

Standing = Callable[[ObservedDataset], int]
"""How a contract regards a view or a table: 0 if it does not declare it; the higher, the better."""


def with_views_as_reads(write: ObservedWrite, standing: Standing) -> ObservedWrite:
    """The write as if each declared view were a table, in its reads and in its lineage.

    Of a table and the views that it is read through, those with the highest standing count.
    """
    everything = (*write.reads, *(taken.dataset for taken in write.driver_reads))
    if not any(standing(view) for read in everything for view in read.views):
        return write
    numbering = _Numbering(write.reads, standing)
    keys = (tuple(numbering.sources(pair)) for pair in (*write.join_keys, *write.view_join_keys))
    driver_reads = (
        taken.model_copy(update={"dataset": dataset})
        for taken in write.driver_reads
        for dataset in _declared_levels(taken.dataset, standing)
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


def _declared_levels(read: ObservedDataset, standing: Standing) -> list[ObservedDataset]:
    """Those of a read's views and the read itself that count, or else just the read."""
    if not any(map(standing, read.views)):
        return [read]
    levels = [*read.views, read.model_copy(update={"views": ()})]
    highest = max(map(standing, levels))
    return [level for level in levels if standing(level) == highest]


class _Numbering:
    """The new position of each read that stays, and of each view that becomes one."""

    def __init__(self, reads: Iterable[ObservedDataset], standing: Standing) -> None:
        self.datasets: dict[ObservedDataset, int] = {}
        self._numbers: dict[int | tuple[str, ...] | None, int] = {}
        for position, read in enumerate(reads):
            for dataset in _declared_levels(read, standing):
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
