"""The recorded writes whose rows still stand, set beside the contracts as they are now."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from invaract_dagster.contract import Contract
from invaract_dagster.contract.compatibility import Version
from invaract_dagster.contract.locations import is_pattern, partition_columns_in
from invaract_dagster.evidence.age import evidence_age
from invaract_dagster.evidence.retention import observed_at
from invaract_dagster.lint.declarations import Declaration
from invaract_dagster.lint.flow.places import Place, Places, Sighting, Sources
from invaract_dagster.verify import ObservedWrite, RecordedWrite
from invaract_dagster.writes.matching import is_write_to, matching_inputs, matching_output
from invaract_dagster.writes.model import ObservedDataset


@dataclass(eq=False, slots=True)
class Job:
    """One write that landed. `contract` is None for a contract that is not among those given."""

    record: RecordedWrite
    contract: Contract | None
    output: Declaration | None
    target: Place
    reads: list[Sources]
    driver_reads: list[Sources]
    views: list[dict[Place, ObservedDataset]] = field(default_factory=list)
    """For each read, the declared views that it went through."""
    observed_at: datetime = field(init=False)

    def __post_init__(self) -> None:
        self.observed_at = observed_at(self.record)

    @property
    def write(self) -> ObservedWrite:
        return self.record.write

    @property
    def is_stale(self) -> bool:
        """Whether it ran under another version of its contract."""
        return bool(self.contract and self.contract.version != self.record.contract_version)

    @property
    def replaces_everything(self) -> bool:
        write = self.write
        return (
            write.save_mode == "overwrite"
            and not write.changes_rows_in_place
            and not write.is_selective_overwrite
            and not (self.output and is_pattern(self.output.location))
            and (not write.partition_keys or write.partition_overwrite_mode == "static")
            and not any(map(partition_columns_in, write.target.paths))
            and not any(self.target in sources for sources in self.reads)
        )

    def __str__(self) -> str:
        return f"{self.record.contract_id}@{self.record.contract_version}"


def oldest(jobs: Iterable[Job | None]) -> Job | None:
    return min(filter(None, jobs), key=lambda job: job.observed_at, default=None)


def age_of(job: Job | None, now: datetime) -> str:
    """How old the evidence is, given the oldest write in it."""
    if job is None:
        return "no evidence"
    since = f", of {job}, now {job.contract.version}" if job.contract and job.is_stale else ""
    return evidence_age(job.observed_at, now) + since


def placed_jobs(
    declarations: Sequence[Declaration], records: Iterable[RecordedWrite]
) -> tuple[Places, list[Job]]:
    shelf = _Shelf(declarations)
    landed = (each for each in records if each.write.lands_rows and each.counts_as_landed)
    seen = [each for each in map(shelf.sight, landed) if each.is_placeable]
    places = Places(
        declarations, [it for each in seen for it in (each.target, *each.reads, *each.driver_reads)]
    )
    jobs = [each.job(places) for each in seen]
    for job in jobs:
        _note_twins(job)
    return places, _still_standing(jobs)


@dataclass(frozen=True, slots=True)
class _Seen:
    record: RecordedWrite
    contract: Contract | None
    output: Declaration | None
    target: Sighting
    reads: list[Sighting]
    driver_reads: list[Sighting]

    @property
    def is_placeable(self) -> bool:
        return bool(self.output) or self.target.dataset.is_known

    def job(self, places: Places) -> Job:
        return Job(
            self.record,
            self.contract,
            self.output,
            places.written(self.target),
            [places.read(each) for each in self.reads],
            [places.read(each) for each in self.driver_reads],
            [places.views(each) for each in self.reads],
        )


class _Shelf:
    """Finds a record's contract: the version that it names, or else the highest."""

    def __init__(self, declarations: Sequence[Declaration]) -> None:
        outputs = [each for each in declarations if each.is_output]
        self._outputs = {(id(each.contract), each.dataset.name): each for each in outputs}
        rising = sorted((each.contract for each in outputs), key=Version.of)
        self._exact = {(each.id, each.version): each for each in rising}
        self._latest = {each.id: each for each in rising}

    def sight(self, record: RecordedWrite) -> _Seen:
        name, write = record.contract_id, record.write
        contract = self._exact.get((name, record.contract_version)) or self._latest.get(name)
        output = self._output(contract, record) if contract else None
        rooted = contract and contract.with_root(record.root)
        return _Seen(
            record,
            contract,
            output,
            Sighting(write.target, [output.location] if output else [], is_written=True),
            [_read(rooted, each) for each in write.reads],
            [_read(rooted, each.dataset) for each in write.driver_reads],
        )

    def _output(self, contract: Contract, record: RecordedWrite) -> Declaration | None:
        target = record.write.target
        named = self._outputs.get((id(contract), record.output or ""))
        # Where there is nothing to compare, the guard that made the record knew best.
        if named and (named.location.startswith("ref://") or not target.is_known):
            return named
        rooted = contract.with_root(record.root)
        if named and is_write_to(rooted.outputs[named.index], target):
            return named
        found = matching_output(rooted, target)
        return self._outputs[id(contract), found.name] if found else None


def _read(contract: Contract | None, dataset: ObservedDataset) -> Sighting:
    inputs = matching_inputs(contract, dataset) if contract else ()
    return Sighting.of_read(dataset, [each.location for each in inputs])


def _note_twins(job: Job) -> None:
    if not job.write.case_sensitive:
        return
    touched: list[tuple[Sources, ObservedDataset]] = [({job.target: None}, job.write.target)]
    touched += zip(job.reads, job.write.reads, strict=True)
    for places, dataset in touched:
        uses = Counter(column.name.lower() for column in dataset.columns or ())
        for place in places:
            place.twins.update(name for name, count in uses.items() if count > 1)


def _still_standing(jobs: Iterable[Job]) -> list[Job]:
    """Oldest first. Appends and merges add up, until their contract overwrites it all."""
    standing: dict[tuple[str, Place], list[Job]] = {}
    for job in sorted(jobs, key=lambda job: job.observed_at):
        earlier = standing.setdefault((job.record.contract_id, job.target), [])
        if earlier and job.replaces_everything and earlier[-1].observed_at < job.observed_at:
            earlier.clear()
        earlier.append(job)
    return sorted((job for each in standing.values() for job in each), key=lambda j: j.observed_at)
