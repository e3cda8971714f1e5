"""The column-flow graph of a set of contracts and their recorded writes."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone

from invaract_dagster.contract import Contract
from invaract_dagster.grouping import grouped
from invaract_dagster.lint.declarations import Declaration, declarations_of
from invaract_dagster.lint.findings import LintFinding, append_age
from invaract_dagster.lint.flow.edges import ANYWHERE, Doubt, Edge, blind_edges, edges_of, gap
from invaract_dagster.lint.flow.jobs import Basis, Job, age_of, places_and_jobs
from invaract_dagster.lint.flow.places import ColumnPath, Place, Sources
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.verify.refusal import UNCONFIRMED

Node = tuple[Place, ColumnPath]
"""A column: its dataset, and its path as `Place.key` folds it."""


class FlowGraph:
    """The datasets of all contracts, joined column to column by the recorded writes."""

    def __init__(self, contracts: Iterable[Contract], evidence: Iterable[object]) -> None:
        records = [each for each in evidence if isinstance(each, RecordedWrite)]
        self.declarations = [each for contract in contracts for each in declarations_of(contract)]
        self.places, self.jobs = places_and_jobs(self.declarations, records)
        self.unrecorded: dict[Declaration, Doubt] = {}
        """The outputs for which no recorded write shows how their rows are built."""
        self._now = datetime.now(timezone.utc)
        self._writers = grouped((job.target, job) for job in self.jobs)
        self._from: dict[Node, list[Edge]] = {}
        self._from_inside: dict[Node, list[Edge]] = {}
        jobs_of = grouped((job.output, job) for job in self.jobs)
        self._used: set[tuple[str, str, Place]] = set()
        for job in self.jobs:
            name = job.record.contract_id
            self._used.add((name, "outputs", job.target))
            self._used.update((name, "inputs", place) for place in job.places_read)
            self._add_edges(edges_of(job, self._inputs_of(job.output)))
        attempts = (record for record in records if not record.counts_as_landed)
        unlanded = {(record.contract_id, record.output): record for record in attempts}
        for output in (each for each in self.declarations if each.is_output):
            attempt = unlanded.get((output.contract.id, output.dataset.name))
            if attempt and attempt.is_unconfirmed:
                self._used.add((output.contract.id, "outputs", self.place_of(output)))
            self._add_edges(self._gap_edges(output, jobs_of.get(output, []), attempt))

    def place_of(self, declaration: Declaration) -> Place:
        return self.places.at(declaration.location)

    def writers_of(self, place: Place) -> Sequence[Job]:
        """Return the writes to a dataset whose rows still stand, oldest first."""
        return self._writers.get(place, ())

    def is_unused(self, declaration: Declaration) -> bool:
        """Return whether it is optional, and no recorded write used it. That is no finding."""
        used = declaration.contract.id, declaration.side, self.place_of(declaration)
        return declaration.dataset.optional and used not in self._used

    def age(self, basis: Basis | None) -> str:
        return age_of(basis, self._now)

    def append_age(self, finding: LintFinding, basis: Basis | None) -> LintFinding:
        """Append the age of the oldest write that the finding rests on."""
        return append_age(finding, self.age(basis), age_of(basis, None))

    def columns_read(self, place: Place) -> list[ColumnPath]:
        edges = self._from_inside.get((place, ()), ())
        return list(dict.fromkeys(edge.source_path for edge in edges))

    def edges_from(self, node: Node) -> Iterator[Edge]:
        """Yield the edges that read this column, a struct that holds it, or a member of it."""
        place, path = node
        for length in range(len(path), -1, -1):
            yield from self._from.get((place, path[:length]), ())
        yield from self._from_inside.get(node, ())

    def _add_edges(self, edges: Iterable[Edge]) -> None:
        for edge in edges:
            path = edge.source.key(edge.source_path)
            self._from.setdefault((edge.source, path), []).append(edge)
            for length in range(len(path)):
                self._from_inside.setdefault((edge.source, path[:length]), []).append(edge)

    def _inputs_of(self, output: Declaration | None) -> list[Sources]:
        inputs = output.contract.inputs_of(output.dataset) if output else ()
        return [self.places.sources_of(self.places.at(each.location)) for each in inputs]

    def _gap_edges(
        self, output: Declaration, jobs: Sequence[Job], attempt: RecordedWrite | None
    ) -> Iterator[Edge]:
        """Yield the possible edges that stand in for an output's missing or outdated evidence."""
        if any(job.write.operation not in ("update", "delete") for job in jobs):
            if jobs[-1].is_stale:
                yield from self._unrecorded_edges(output, jobs)
            return
        why = gap(f"no write of {output} is recorded")
        if jobs:
            why = gap(f"only updates and deletes of {output} are recorded")
        elif attempt and attempt.is_unconfirmed:
            why = gap(f"the recorded write of {output} {UNCONFIRMED[attempt.state]}")
        elif attempt:
            why = gap(f"the recorded write of {output} was blocked, and never landed")
        self.unrecorded[output] = why
        sources: list[Sources] = [*self._inputs_of(output), {ANYWHERE: None}]
        yield from blind_edges(sources, self.place_of(output), None, output, why)

    def _unrecorded_edges(self, output: Declaration, jobs: Sequence[Job]) -> Iterator[Edge]:
        """Yield possible edges for the inputs and columns that were declared after these writes."""
        job, target = jobs[-1], self.place_of(output)
        why = gap(f"the evidence is of {job}, and {output} declares more than that write had")
        read = {place for each in jobs for place in each.places_read}
        inputs = output.contract.inputs_of(output.dataset)
        required = (self.places.at(each.location) for each in inputs if not each.optional)
        unread = [self.places.sources_of(each) for each in required if each not in read]
        yield from blind_edges(unread, target, job, output, why)
        written = {column.name.lower() for each in jobs for column in each.write.lineage or ()}
        for field in output.dataset.fields:
            if field.name.lower() not in written:
                yield Edge(ANYWHERE, (), target, (field.name,), job, output, why)
