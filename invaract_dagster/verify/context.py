"""The facts about one write and one contract that every check starts from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from typing import Literal

from invaract_dagster.contract.constraints import constraints_of
from invaract_dagster.contract.model import Contract, Dataset, DatasetType
from invaract_dagster.contract.types import name_fold
from invaract_dagster.documents.source_map import KeyPath
from invaract_dagster.grouping import grouped
from invaract_dagster.verify.findings import Aspect, Unproven, Violation, ViolationType
from invaract_dagster.verify.options import VerificationOptions
from invaract_dagster.writes import matching
from invaract_dagster.writes.model import (
    Assumption,
    ColumnLineage,
    ConstraintResult,
    DriverRead,
    ObservedDataset,
    ObservedWrite,
    SourceColumn,
    ViewColumn,
)

_FOR_AN_INPUT = {
    ViolationType.MISSING_OUTPUT_FIELD: ViolationType.MISSING_INPUT_FIELD,
    ViolationType.UNDECLARED_OUTPUT_COLUMN: ViolationType.UNDECLARED_INPUT_COLUMN,
    ViolationType.OUTPUT_FIELD_TYPE_MISMATCH: ViolationType.INPUT_FIELD_TYPE_MISMATCH,
    ViolationType.OUTPUT_FIELD_NULLABILITY_MISMATCH: ViolationType.INPUT_FIELD_NULLABILITY_MISMATCH,
    ViolationType.OUTPUT_FORMAT_MISMATCH: ViolationType.INPUT_FORMAT_MISMATCH,
    ViolationType.MISSING_OUTPUT_CATALOG_REGISTRATION: (
        ViolationType.MISSING_INPUT_CATALOG_REGISTRATION
    ),
    ViolationType.OUTPUT_CATALOG_MISMATCH: ViolationType.INPUT_CATALOG_MISMATCH,
    ViolationType.OUTPUT_CSV_OPTIONS_MISMATCH: ViolationType.INPUT_CSV_OPTIONS_MISMATCH,
}

Ranking = Callable[[ObservedDataset], int]
"""Ranks a view or a table: 0 if the contract does not declare it, and higher if it is preferred."""


@dataclass(frozen=True)
class DatasetPair:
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
        self,
        kind: ViolationType,
        message: str,
        remediation: str,
        at: KeyPath,
        expected: str | None = None,
        actual: str | None = None,
        column: str | None = None,
    ) -> Violation:
        """Return a violation of this dataset's key `at`.

        `kind` is the type for an output. An input gets its counterpart.
        """
        return Violation(
            type=_FOR_AN_INPUT[kind] if self.side == "input" else kind,
            message=message,
            remediation=remediation,
            location=self.declared.public_location,
            declared_at=(*self.key_path, *at),
            expected=expected,
            actual=actual,
            column=column,
        )

    def unproven(self, message: str) -> Unproven:
        aspect = Aspect.INPUTS if self.side == "input" else Aspect.OUTPUT
        return Unproven(aspect=aspect, message=message)


@dataclass(frozen=True)
class CheckContext:
    """What a check is given: the contract, the write, the options and the output written."""

    contract: Contract
    write: ObservedWrite
    options: VerificationOptions
    output: Dataset | None

    def with_declared_views(self) -> CheckContext:
        """Return the context in which each view that the contract declares is read as a table."""
        return replace(self, write=with_views_as_reads(self.write, self._rank))

    def _rank(self, read: ObservedDataset) -> int:
        """Rank this output's own inputs highest: another output may list the table under a view."""
        inputs = matching.inputs_at(self.contract, read)
        return max((2 if dataset in self.expected_inputs else 1 for dataset in inputs), default=0)

    @property
    def output_name(self) -> str | None:
        return self.output.name if self.output else None

    @cached_property
    def expected_inputs(self) -> tuple[Dataset, ...]:
        return self.contract.inputs_of(self.output) if self.output else self.contract.inputs

    @cached_property
    def inputs_by_read(self) -> tuple[tuple[Dataset, ...], ...]:
        return tuple(matching.matching_inputs(self.contract, read) for read in self.write.reads)

    @cached_property
    def fold(self) -> Callable[[str], str]:
        """The function that spells a column's or a table's name as the engine compares it."""
        return name_fold(self.write.case_sensitive)

    @cached_property
    def constraint_results(self) -> dict[tuple[str, str], ConstraintResult]:
        """What is known of each constraint of the output, by its field and its text.

        A stored result counts only while the contract has that constraint and all that it assumed.
        """
        if not (self.output and self.options.needs_proofs and self.write.lands_rows):
            return {}
        declared = {
            Assumption(input=dataset.name, field=constraint.field, constraint=constraint.text)
            for dataset in self.contract.inputs
            for constraint in constraints_of(dataset)
        }
        stored = {(each.field, each.constraint): each for each in self.write.constraint_results}
        results = {}
        for each in constraints_of(self.output) if self.write.operation != "delete" else ():
            key = each.field, each.text
            result = stored.get(key) or ConstraintResult(field=each.field, constraint=each.text)
            results[key] = result if declared.issuperset(result.assumptions) else result.unproved()
        return results

    def reads_of(self, dataset: Dataset) -> list[int]:
        """Return the positions, in `write.reads`, of the reads of this input."""
        return self._reads_by_input.get(dataset.name, [])

    @cached_property
    def _reads_by_input(self) -> dict[str, list[int]]:
        reads = enumerate(self.inputs_by_read)
        return grouped((name, at) for at, found in reads for name in {each.name for each in found})

    def enclosing_reads_of(self, dataset: Dataset) -> list[int]:
        """Return the reads of a folder above the dataset that may take in its files."""
        own = self.reads_of(dataset)
        return [
            index
            for index, read in enumerate(self.write.reads)
            if index not in own and matching.is_nested_in(dataset, read)
        ]

    def driver_reads_of(self, dataset: Dataset) -> list[DriverRead]:
        """Return the times that the job took the dataset to the driver or to an RDD."""
        reads = zip(self.write.driver_reads, self._inputs_by_driver_read, strict=True)
        return [
            read
            for read, inputs in reads
            if dataset in inputs
            or (read.queried_database and matching.is_in_database(dataset, read.queried_database))
        ]

    @cached_property
    def _inputs_by_driver_read(self) -> list[tuple[Dataset, ...]]:
        fetched = (read.dataset for read in self.write.driver_reads)
        return [matching.matching_inputs(self.contract, dataset) for dataset in fetched]

    @property
    def has_unknown_driver_read(self) -> bool:
        return not all(
            read.dataset.is_known or read.queried_database for read in self.write.driver_reads
        )

    def may_arrive_from_driver(self, dataset: Dataset) -> bool:
        """Return whether taking the dataset to the driver or to an RDD counts as reading it.

        Watermarks and flags are fetched before the write, so it does for CONTROL. Other data can
        come back only through a source that cannot be seen into, such as local rows.
        """
        has_a_way_back = dataset.type is DatasetType.CONTROL or bool(self.write.opaque_sources)
        return has_a_way_back and dataset in self.expected_inputs

    def counted_driver_reads(self, dataset: Dataset) -> list[DriverRead]:
        is_counted = self.may_arrive_from_driver(dataset) or self.is_loaded_as_frame(dataset)
        return self.driver_reads_of(dataset) if is_counted else []

    def is_loaded_as_frame(self, dataset: Dataset) -> bool:
        """Return whether an IO manager gave the job this expected input as a frame."""
        is_loaded = any(read.dataset.by_io_manager for read in self.driver_reads_of(dataset))
        return is_loaded and dataset in self.expected_inputs

    def may_be_behind_frame(self, dataset: Dataset) -> bool:
        """Return whether the write has rows from a frame, which may have this expected input's."""
        return bool(self.write.unknown("frames")) and dataset in self.expected_inputs

    def is_queried(self, dataset: Dataset) -> bool:
        """Return whether the write runs a query in a database that can hold this expected input."""
        databases = self.write.queried_databases if dataset in self.expected_inputs else ()
        return any(matching.is_in_database(dataset, database) for database in databases)

    def is_read(self, dataset: Dataset) -> bool:
        """Return whether the write reads the dataset, in its plan or in a way that is unproven."""
        return bool(
            self.reads_of(dataset)
            or self.enclosing_reads_of(dataset)
            or self.counted_driver_reads(dataset)
            or self.is_queried(dataset)
        )

    def column_names(self, source: SourceColumn) -> list[str]:
        """Name a read column as `input.column`. An undeclared read goes by its location."""
        names = [dataset.name for dataset in self.inputs_by_read[source.read]]
        owners = names or [self.write.reads[source.read].location]
        return [f"{owner}.{source.path[0]}" for owner in owners]

    def key_path(self, dataset: Dataset) -> KeyPath:
        if dataset is self.output:
            return ("outputs", self.contract.outputs.index(dataset))
        return ("inputs", self.contract.inputs.index(dataset))

    @cached_property
    def input_pairs(self) -> tuple[DatasetPair, ...]:
        return tuple(
            DatasetPair("input", dataset, read, self.key_path(dataset))
            for dataset in self.contract.inputs
            for read in (
                *(self.write.reads[index] for index in self.reads_of(dataset)),
                *(fetched.dataset for fetched in self.counted_driver_reads(dataset)),
            )
            if read.is_known
        )

    @cached_property
    def output_pair(self) -> DatasetPair | None:
        if self.output is None:
            return None
        return DatasetPair("output", self.output, self.write.target, self.key_path(self.output))


def with_views_as_reads(write: ObservedWrite, rank: Ranking) -> ObservedWrite:
    """Return the write as if each declared view were a table, in its reads and in its lineage.

    Of a table and the views that it is read through, those with the highest rank count.
    """
    if not any(rank(view) for read in write.datasets_read for view in read.views):
        return write
    numbering = _ReadRenumbering(write.reads, rank)
    keys = (tuple(numbering.sources(pair)) for pair in (*write.join_keys, *write.view_join_keys))
    driver_reads = (
        taken.model_copy(update={"dataset": dataset})
        for taken in write.driver_reads
        for dataset in _declared_levels(taken.dataset, rank)
    )
    update = {
        "reads": tuple(numbering.datasets),
        "driver_reads": tuple(dict.fromkeys(driver_reads)),
        "lineage": write.lineage and tuple(map(numbering.column, write.lineage)),
        "join_keys": tuple(dict.fromkeys(pair for pair in keys if len(pair) == 2)),
        "view_join_keys": (),
    }
    return write.model_copy(update=update)


def _declared_levels(read: ObservedDataset, rank: Ranking) -> list[ObservedDataset]:
    """Return the highest ranked of a read and its views, or the read if no view is declared."""
    if not any(map(rank, read.views)):
        return [read]
    levels = [*read.views, read.model_copy(update={"views": ()})]
    highest = max(map(rank, levels))
    return [level for level in levels if rank(level) == highest]


class _ReadRenumbering:
    """Holds the new position of each read that stays, and of each view that becomes a read."""

    def __init__(self, reads: Iterable[ObservedDataset], rank: Ranking) -> None:
        self.datasets: dict[ObservedDataset, int] = {}
        self._numbers: dict[int | tuple[str, ...] | None, int] = {}
        for position, read in enumerate(reads):
            for dataset in _declared_levels(read, rank):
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
        update = {
            "sources": tuple(proven),
            "possible_sources": tuple(dict.fromkeys(filterfalse(proven.__contains__, possible))),
            "view_sources": (),
            "possible_view_sources": (),
            "members": tuple(map(self.column, column.members)),
        }
        return column.model_copy(update=update)
