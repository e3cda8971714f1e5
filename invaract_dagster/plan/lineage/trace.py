"""Defines `Trace`, the result of tracing one plan, and its part in an `ObservedWrite`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from invaract_dagster.contract.types import DataType
from invaract_dagster.plan.lineage.flow import ColumnOrigin, Flow, Read
from invaract_dagster.plan.operators import Operator
from invaract_dagster.writes.model import (
    Column,
    ColumnLineage,
    DriverRead,
    NameOrigins,
    ObservedDataset,
    PlanShape,
    SchemaDrift,
    SourceColumn,
    ViewColumn,
)
from invaract_dagster.writes.unknowns import HIDDEN_READS, UnknownFact

_NO_SHAPE = PlanShape()
_NO_NAMES = NameOrigins()


@dataclass
class Trace:
    """The datasets that a plan reads, and the flow of each column that it produces."""

    flows: list[Flow] = field(default_factory=list)
    reads: dict[Read, None] = field(default_factory=dict)
    opaque_sources: dict[str, None] = field(default_factory=dict)
    may_hide_reads: bool = False
    queried_databases: dict[str, None] = field(default_factory=dict)
    is_empty: bool = False
    """Whether the plan provably has no rows."""
    join_keys: dict[tuple[ColumnOrigin, ColumnOrigin], None] = field(default_factory=dict)
    shape: PlanShape = _NO_SHAPE
    name_origins: NameOrigins = _NO_NAMES
    untraced: str | None = None
    """Why `flows` and `shape` are unknown, if they are."""
    plan: Operator | None = None
    """The plan itself, for proofs and fingerprints. It is None if it could not be traced."""
    checkpoint_depth: int = 0
    """The longest chain of checkpoints behind it."""
    schema_drift: SchemaDrift | None = None
    query_columns: Sequence[Column] | None = None
    """The plan's own columns, where a table takes them by name and `flows` has the table's."""

    def include(self, earlier: Trace) -> None:
        """Add all that an earlier plan, such as a checkpointed one, read and did."""
        self.reads |= earlier.reads
        self.opaque_sources |= earlier.opaque_sources
        self.may_hide_reads |= earlier.may_hide_reads
        self.queried_databases |= earlier.queried_databases
        self.join_keys |= earlier.join_keys
        if earlier.shape is not _NO_SHAPE:
            self.shape += earlier.shape
        if earlier.name_origins is not _NO_NAMES:
            self.name_origins += earlier.name_origins
        self.checkpoint_depth = max(self.checkpoint_depth, earlier.checkpoint_depth)
        self.untraced = self.untraced or earlier.untraced

    def as_driver_reads(
        self, *, returns_values: bool, as_rdd: bool
    ) -> Iterator[DriverRead | NameOrigins]:
        """Yield the reads behind fetched rows, and those of their names that may be values."""
        if self.name_origins.values or self.name_origins.untraced:
            yield self.name_origins
        taken = {origin.read for flow in self.flows for origin in flow.proven | flow.possible}
        for read in self.reads:
            values_taken = returns_values and (read in taken or self.untraced is not None)
            yield DriverRead(dataset=read.dataset, values_taken=values_taken, as_rdd=as_rdd)
        for address in self.queried_databases:
            yield DriverRead(
                dataset=ObservedDataset(),
                queried_database=address,
                values_taken=returns_values,
                as_rdd=as_rdd,
            )

    def as_write_fields(self, columns: Sequence[Column]) -> dict[str, Any]:
        """Return the fields of an `ObservedWrite` that describe its query, given its columns."""
        numbering = _ReadNumbering(self.reads)
        untraced = self.untraced
        if not untraced and len(columns) != len(self.flows):
            untraced = f"{len(self.flows)} columns were traced, but {len(columns)} are written"
        lineage = (
            numbering.lineage(column.name, column.type, flow)
            for column, flow in zip(columns, self.flows, strict=True)
        )
        keys = dict.fromkeys(tuple(map(numbering.source, pair)) for pair in self.join_keys)
        in_views = dict.fromkeys(pair for pair in keys if ViewColumn in map(type, pair))
        unknowns = [UnknownFact(about="lineage", reason=untraced)] if untraced else []
        unknowns += [HIDDEN_READS] if self.may_hide_reads else []
        return {
            "reads": tuple(numbering.datasets),
            "opaque_sources": tuple(self.opaque_sources),
            "queried_databases": tuple(self.queried_databases),
            "is_empty": self.is_empty,
            "schema_drift": self.schema_drift,
            "lineage": None if untraced else tuple(lineage),
            "unknowns": tuple(unknowns),
            "join_keys": tuple(pair for pair in keys if pair not in in_views),
            "view_join_keys": tuple(in_views),
            "shape": None if self.untraced else self.shape,
            "name_origins": self.name_origins,
        }


class _ReadNumbering:
    """Gives each dataset one number, however often it is scanned."""

    def __init__(self, reads: Collection[Read]) -> None:
        self.datasets: dict[ObservedDataset, int] = {}
        # A wide schema is slow to hash, and the scans of one table share their dataset.
        distinct = {id(read.dataset): read.dataset for read in reads}
        numbers = {
            key: self.datasets.setdefault(dataset, len(self.datasets))
            for key, dataset in distinct.items()
        }
        self._numbers = {read: numbers[id(read.dataset)] for read in reads}
        # After opaque code every column has the same sources, which must be built only once.
        self._sources = cache(self._sorted_sources)
        self._view_sources = cache(_sorted_view_columns)

    def source(self, origin: ColumnOrigin) -> SourceColumn | ViewColumn:
        if origin.read.is_passed_through:
            return ViewColumn(view=origin.read.dataset.table or (), path=origin.path)
        return SourceColumn(read=self._numbers[origin.read], path=origin.path)

    def lineage(self, name: str, data_type: DataType, flow: Flow) -> ColumnLineage:
        return ColumnLineage.model_construct(
            name=name,
            sources=self._sources(flow.proven, frozenset()),
            possible_sources=self._sources(flow.possible, flow.proven),
            view_sources=self._view_sources(flow.proven, frozenset()),
            possible_view_sources=self._view_sources(flow.possible, flow.proven),
            opaque_sources=tuple(sorted(flow.opaque)),
            always_null=flow.always_null,
            members=tuple(self._members(data_type, flow)),
        )

    def _members(self, data_type: DataType, flow: Flow) -> Iterator[ColumnLineage]:
        while data_type.name == "array" and data_type.members:
            data_type = data_type.members[0].type
        fields = (data_type.members or ()) if data_type.name == "struct" else ()
        if flow.members and len(flow.members) == len(fields):
            for member, (_, inner) in zip(fields, flow.members, strict=True):
                yield self.lineage(member.name, member.type, inner)

    def _sorted_sources(
        self, origins: frozenset[ColumnOrigin], without: frozenset[ColumnOrigin]
    ) -> tuple[SourceColumn, ...]:
        places = sorted(self._places(origins) - self._places(without))
        return tuple(SourceColumn(read=read, path=path) for read, path in places)

    def _places(self, origins: Iterable[ColumnOrigin]) -> set[tuple[int, tuple[str, ...]]]:
        stored = (origin for origin in origins if not origin.read.is_passed_through)
        return {(self._numbers[origin.read], origin.path) for origin in stored}


def _sorted_view_columns(
    origins: frozenset[ColumnOrigin], without: frozenset[ColumnOrigin]
) -> tuple[ViewColumn, ...]:
    wanted, unwanted = (
        {(read.dataset.table or (), path) for read, path in group if read.is_passed_through}
        for group in (origins, without)
    )
    return tuple(ViewColumn(view=view, path=path) for view, path in sorted(wanted - unwanted))
