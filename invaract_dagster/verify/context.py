"""One write set against one contract: the facts that every check starts from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from invaract_dagster.contract.model import Contract, Dataset, DatasetType
from invaract_dagster.contract.types import name_fold
from invaract_dagster.verify.findings import Aspect, Unproven, Violation, ViolationType
from invaract_dagster.verify.options import VerificationOptions
from invaract_dagster.writes.matching import (
    inputs_at,
    is_in_database,
    is_nested_in,
    matching_inputs,
)
from invaract_dagster.writes.model import (
    ColumnLineage,
    DriverRead,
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


KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Pairing:
    """A declared dataset beside what the job really reads or writes there."""

    side: Literal["input", "output"]
    declared: Dataset
    observed: ObservedDataset
    key_path: KeyPath

    @property
    def subject(self) -> str:
        return f"{self.side} '{self.declared.name}'"

    @property
    def verb(self) -> str:
        return "read" if self.side == "input" else "written"

    def violation(
        self, kind: str, message: str, remediation: str, *, at: KeyPath, **details: str | None
    ) -> Violation:
        """`{}` in `kind` stands for the side; `at` leads from the dataset to the broken key."""
        return Violation(
            type=ViolationType(kind.format(self.side.upper())),
            message=message,
            remediation=remediation,
            location=self.declared.public_location,
            declared_at=(*self.key_path, *at),
        ).model_copy(update=details)

    def unproven(self, message: str) -> Unproven:
        aspect = Aspect.INPUTS if self.side == "input" else Aspect.OUTPUT
        return Unproven(aspect=aspect, message=message)


@dataclass(frozen=True)
class CheckContext:
    contract: Contract
    write: ObservedWrite
    options: VerificationOptions
    output: Dataset | None

    def with_declared_views(self) -> CheckContext:
        """Return the case in which each view that the contract declares is read as a table."""
        return replace(self, write=with_views_as_reads(self.write, self._standing))

    def _standing(self, read: ObservedDataset) -> int:
        """One output may be derived from a view, and another from the table under it."""
        inputs = inputs_at(self.contract, read)
        return max((2 if each in self.expected_inputs else 1 for each in inputs), default=0)

    @cached_property
    def expected_inputs(self) -> tuple[Dataset, ...]:
        return self.contract.inputs_of(self.output) if self.output else self.contract.inputs

    @cached_property
    def inputs_by_read(self) -> tuple[tuple[Dataset, ...], ...]:
        return tuple(matching_inputs(self.contract, read) for read in self.write.reads)

    @cached_property
    def fold(self) -> Callable[[str], str]:
        """The function that spells a column's or a table's name as the engine compares it."""
        return name_fold(self.write.case_sensitive)

    def reads_of(self, dataset: Dataset) -> list[int]:
        return self._reads_by_input.get(dataset.name, [])

    @cached_property
    def _reads_by_input(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, inputs in enumerate(self.inputs_by_read):
            for name in {dataset.name for dataset in inputs}:
                found.setdefault(name, []).append(index)
        return found

    def enclosing_reads_of(self, dataset: Dataset) -> list[int]:
        """Return the reads of a folder above the dataset that may take in its files."""
        own = self.reads_of(dataset)
        return [
            index
            for index, read in enumerate(self.write.reads)
            if index not in own and is_nested_in(dataset, read)
        ]

    def driver_reads_of(self, dataset: Dataset) -> list[DriverRead]:
        """Return the times that the job took the dataset to the driver or to an RDD."""
        return [
            read
            for read, inputs in zip(
                self.write.driver_reads, self._inputs_by_driver_read, strict=True
            )
            if dataset in inputs
            or (read.queried_database and is_in_database(dataset, read.queried_database))
        ]

    @cached_property
    def _inputs_by_driver_read(self) -> list[tuple[Dataset, ...]]:
        return [matching_inputs(self.contract, read.dataset) for read in self.write.driver_reads]

    @property
    def has_unknown_driver_read(self) -> bool:
        return not all(it.dataset.is_known or it.queried_database for it in self.write.driver_reads)

    def may_arrive_from_driver(self, dataset: Dataset) -> bool:
        """Return whether taking the dataset to the driver or to an RDD counts as reading it.

        Watermarks and flags are fetched before the write, so it does for CONTROL. Other data can
        come back only through a source that cannot be seen into, such as local rows.
        """
        has_a_way_back = dataset.type is DatasetType.CONTROL or bool(self.write.opaque_sources)
        return has_a_way_back and dataset in self.expected_inputs

    def counted_driver_reads(self, dataset: Dataset) -> list[DriverRead]:
        return self.driver_reads_of(dataset) if self.may_arrive_from_driver(dataset) else []

    def is_queried(self, dataset: Dataset) -> bool:
        """Return whether the write runs a query in a database that can hold this expected input."""
        return any(is_in_database(dataset, each) for each in self.write.queried_databases) and (
            dataset in self.expected_inputs
        )

    def is_read(self, dataset: Dataset) -> bool:
        """Return whether the write reads the dataset, in its plan or in a way that is unproven."""
        return bool(
            self.reads_of(dataset)
            or self.enclosing_reads_of(dataset)
            or self.counted_driver_reads(dataset)
            or self.is_queried(dataset)
        )

    def column_names(self, source: SourceColumn) -> list[str]:
        """`input name.column`; an undeclared read goes by its location."""
        names = [dataset.name for dataset in self.inputs_by_read[source.read]]
        owners = names or [self.write.reads[source.read].location]
        return [f"{owner}.{source.path[0]}" for owner in owners]

    def key_path(self, dataset: Dataset) -> KeyPath:
        if dataset is self.output:
            return ("outputs", self.contract.outputs.index(dataset))
        return ("inputs", self.contract.inputs.index(dataset))

    @cached_property
    def input_pairings(self) -> tuple[Pairing, ...]:
        return tuple(
            Pairing("input", dataset, read, self.key_path(dataset))
            for dataset in self.contract.inputs
            for read in (
                *(self.write.reads[index] for index in self.reads_of(dataset)),
                *(each.dataset for each in self.counted_driver_reads(dataset)),
            )
            if read.is_known
        )

    @cached_property
    def output_pairing(self) -> Pairing | None:
        if self.output is None:
            return None
        return Pairing("output", self.output, self.write.target, self.key_path(self.output))
