"""The edges that one write adds to the flow graph, and those that stand in for missing evidence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from invaract_dagster.contract.types import DataType, Member
from invaract_dagster.grouping import grouped
from invaract_dagster.lint.declarations import Declaration
from invaract_dagster.lint.flow.jobs import Job
from invaract_dagster.lint.flow.places import ColumnPath, Place, Sources, is_unnamed
from invaract_dagster.writes.model import Column, ColumnLineage, SourceColumn

RECORD_IT = "Run the job under the guard, and give the lint its evidence."
_KEEP_IN_PLAN = "Keep the data in the plan, in plain column expressions, or review this by hand."
_SPELL_ALIKE = "Declare the dataset where it is read, spelled as its producer spells it."
_TAG_THE_TABLE = "Declare the column on the table beneath the view, or review this by hand."

ANYWHERE = Place("an unknown source")
"""The source of data whose origin the evidence does not show."""


class Doubt(NamedTuple):
    """The reason why an edge is only possible, and how to settle it."""

    reason: str
    remediation: str
    is_gap: bool = False
    """Whether evidence is lacking, as opposed to showing something that may or may not happen."""


class Edge(NamedTuple):
    """A flow of values from one column to another. With a `doubt`, it is only possible."""

    source: Place
    source_path: ColumnPath
    target: Place
    target_path: ColumnPath
    job: Job | None
    output: Declaration | None
    doubt: Doubt | None = None
    blurs: bool = False
    """Whether the target is a struct whose members' sources cannot be told apart."""


_UNNAMED_COLUMN = Doubt(
    "a column on this path has no name to follow it by", "Give the column an alias."
)


def gap(reason: str, remediation: str = RECORD_IT) -> Doubt:
    return Doubt(reason, remediation, is_gap=True)


def blind_edges(
    sources: Sequence[Sources],
    target: Place,
    job: Job | None,
    output: Declaration | None,
    why: Doubt,
) -> Iterator[Edge]:
    """Yield edges that let any column of these sources reach any column of the target."""
    for source in dict.fromkeys(place for each in sources for place in each):
        yield Edge(source, (), target, (), job, output, why)


def edges_of(job: Job, declared_inputs: Sequence[Sources]) -> Iterator[Edge]:
    write = job.write
    if write.lineage is None or write.unknown("write"):
        unknown = write.unknown("write") or write.unknown("lineage")
        reason = unknown.reason if unknown else "none given"
        why = gap(f"the lineage of {job} is unknown ({reason})", _KEEP_IN_PLAN)
        sources: list[Sources] = [*job.reads, *job.driver_reads, *declared_inputs, {ANYWHERE: None}]
        yield from blind_edges(sources, job.target, job, job.output, why)
        return
    yield from _driver_edges(job)
    yield from _view_edges(job, write.lineage)
    yield from _LineageEdges(job).edges(write.lineage, write.target.columns or (), ())


def _driver_edges(job: Job) -> Iterator[Edge]:
    for read, sources in zip(job.write.driver_reads, job.driver_reads, strict=True):
        if read.values_taken:
            reason = f"{job} took values of '{read.dataset.location}' to the driver"
            why = Doubt(f"{reason}, and where they went cannot be seen", _KEEP_IN_PLAN)
            yield from blind_edges([sources or {ANYWHERE: None}], job.target, job, job.output, why)


def _view_edges(job: Job, lineage: Sequence[ColumnLineage]) -> Iterator[Edge]:
    """Yield possible edges from the columns that a view renames, which lineage does not name."""
    reads = grouped((each, at) for at, views in enumerate(job.views) for each in views.items())
    for (place, view), indexes in reads.items():
        beneath = {
            column.name.lower() for at in indexes for column in job.write.reads[at].columns or ()
        }
        renamed = [each.name for each in view.columns or () if each.name.lower() not in beneath]
        why = Doubt(f"the view '{view.location}' renames or computes that column", _TAG_THE_TABLE)
        for column in lineage:
            if any(source.read in indexes for source in column.all_sources):
                for name in renamed:
                    yield Edge(place, (name,), job.target, (column.name,), job, job.output, why)


class _LineageEdges:
    """Turns a write's column lineage into edges, down to the members of structs."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._read_types = [_types_by_name(read.columns or ()) for read in job.write.reads]
        reason = f"{job} uses it as a window key, or in code that cannot be seen into"
        self._possible = Doubt(reason, _KEEP_IN_PLAN)

    def edges(
        self, lineage: Sequence[ColumnLineage], columns: Sequence[Column | Member], at: ColumnPath
    ) -> Iterator[Edge]:
        types = _types_by_name(columns)
        for column in lineage:
            path, data_type = (*at, column.name), types.get(column.name)
            if column.members:
                yield from self.edges(column.members, _members(data_type), path)
                column = _own_sources(column)
            yield from self._column_edges(column, path, data_type)
        traced = {column.name.lower() for column in lineage}
        for name in types:
            if name.lower() not in traced:
                yield self._gap_edge((*at, name), f"{self._job} recorded no lineage for it")

    def _column_edges(
        self, column: ColumnLineage, path: ColumnPath, data_type: DataType | None
    ) -> Iterator[Edge]:
        is_struct = bool(_members(data_type))
        for sources, doubt in ((column.sources, None), (column.possible_sources, self._possible)):
            for source in sources:
                source_type = self._type_of(source) if is_struct else None
                leaves = _leaf_paths(source_type)
                is_copy = is_struct and _fold_paths(leaves) == _fold_paths(_leaf_paths(data_type))
                blurs = is_struct and not is_copy and (len(sources) > 1 or len(leaves) > 1)
                for leaf in leaves if is_copy else [()]:
                    copied = SourceColumn(read=source.read, path=source.path + leaf)
                    yield from self._source_edges(copied, (*path, *leaf), doubt, blurs)
        if column.opaque_sources:
            named, job = "; ".join(column.opaque_sources), self._job
            yield self._gap_edge(path, f"{job} has a source that cannot be seen into ({named})")

    def _source_edges(
        self, source: SourceColumn, path: ColumnPath, doubt: Doubt | None, blurs: bool
    ) -> Iterator[Edge]:
        job = self._job
        if not (places := job.reads[source.read]):
            yield self._gap_edge(path, f"{job} reads a dataset whose location is unknown")
        for place, unsure in places.items():
            why = doubt or (Doubt(unsure, _SPELL_ALIKE) if unsure else None)
            if place.is_produced and any(map(is_unnamed, source.path)):
                why = why or _UNNAMED_COLUMN
            yield Edge(place, source.path, job.target, path, job, job.output, why, blurs)

    def _gap_edge(self, path: ColumnPath, reason: str) -> Edge:
        job = self._job
        return Edge(ANYWHERE, (), job.target, path, job, job.output, gap(reason, _KEEP_IN_PLAN))

    def _type_of(self, source: SourceColumn) -> DataType | None:
        found = self._read_types[source.read].get(source.path[0])
        for name in source.path[1:]:
            found = _types_by_name(_members(found)).get(name)
        return found


def _own_sources(column: ColumnLineage) -> ColumnLineage:
    """Keep the sources of a struct that reach none of its members, such as a condition."""
    rest = {}
    for kind in ("sources", "possible_sources", "opaque_sources"):
        inner = {each for member in column.members for each in getattr(member, kind)}
        wholes = {
            (each.read, each.path[:length])
            for each in inner
            if isinstance(each, SourceColumn)
            for length in range(1, len(each.path))
        }
        rest[kind] = tuple(
            each
            for each in getattr(column, kind)
            if each not in inner and (isinstance(each, str) or (each.read, each.path) not in wholes)
        )
    return column.model_copy(update=rest)


def _types_by_name(columns: Sequence[Column | Member]) -> dict[str, DataType]:
    return {column.name: column.type for column in columns}


def _members(data_type: DataType | None) -> Sequence[Member]:
    """Return the members of a struct, or of the struct in an array."""
    while data_type and data_type.name == "array" and data_type.members:
        data_type = data_type.members[0].type
    return (data_type.members or ()) if data_type and data_type.name == "struct" else ()


def _leaf_paths(data_type: DataType | None) -> list[ColumnPath]:
    members = _members(data_type)
    return [(each.name, *leaf) for each in members for leaf in _leaf_paths(each.type)] or [()]


def _fold_paths(paths: Sequence[ColumnPath]) -> list[ColumnPath]:
    return [tuple(map(str.lower, path)) for path in paths]
