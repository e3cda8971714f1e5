"""Matches the recorded writes whose rows still stand to today's contracts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from invaract_dagster.contract import Contract
from invaract_dagster.contract.compatibility import Version
from invaract_dagster.contract.locations import is_pattern, partition_columns_in
from invaract_dagster.contract.types import clashing_names
from invaract_dagster.evidence.age import evidence_age
from invaract_dagster.evidence.replay import output_at_target
from invaract_dagster.evidence.retention import observed_at
from invaract_dagster.lint.declarations import Declaration
from invaract_dagster.lint.flow.places import DatasetUse, Place, Places, Sources
from invaract_dagster.verify import ObservedWrite, RecordedWrite
from invaract_dagster.writes.matching import matching_inputs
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


def age_of(job: Job | None, now: datetime | None) -> str:
    """Describe the age of some evidence, given the oldest write in it. See `evidence_age`."""
    if job is None:
        return "no evidence"
    since = f", of {job}, now {job.contract.version}" if job.contract and job.is_stale else ""
    return evidence_age(job.observed_at, now) + since


def placed_jobs(
    declarations: Sequence[Declaration], records: Iterable[RecordedWrite]
) -> tuple[Places, list[Job]]:
    index = _ContractIndex(declarations)
    landed = (each for each in records if each.write.lands_rows and each.counts_as_landed)
    seen = [each for each in map(index.match, landed) if each.is_placeable]
    places = Places(
        declarations, [it for each in seen for it in (each.target, *each.reads, *each.driver_reads)]
    )
    jobs = [each.job(places) for each in seen]
    for job in jobs:
        _note_twins(job)
    return places, _still_standing(jobs)


@dataclass(frozen=True, slots=True)
class _MatchedRecord:
    record: RecordedWrite
    contract: Contract | None
    output: Declaration | None
    target: DatasetUse
    reads: list[DatasetUse]
    driver_reads: list[DatasetUse]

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


class _ContractIndex:
    """Finds a record's output and contract: the version that it names, or else the highest."""

    def __init__(self, declarations: Sequence[Declaration]) -> None:
        outputs = [each for each in declarations if each.is_output]
        self._outputs = {(id(each.contract), each.dataset.name): each for each in outputs}
        rising = sorted((each.contract for each in outputs), key=Version.of)
        self._exact = {(each.id, each.version): each for each in rising}
        self._latest = {each.id: each for each in rising}

    def match(self, record: RecordedWrite) -> _MatchedRecord:
        name, write = record.contract_id, record.write
        contract = self._exact.get((name, record.contract_version)) or self._latest.get(name)
        output = self._output(contract, record) if contract else None
        rooted = contract and contract.with_root(record.root)
        return _MatchedRecord(
            record,
            contract,
            output,
            DatasetUse(write.target, [output.location] if output else [], is_written=True),
            [_read(rooted, each) for each in write.reads],
            [_read(rooted, each.dataset) for each in write.driver_reads],
        )

    def _output(self, contract: Contract, record: RecordedWrite) -> Declaration | None:
        named = self._outputs.get((id(contract), record.output or ""))
        # With no locations to compare, trust the guard that made the record.
        if named and (named.location.startswith("ref://") or not record.write.target.is_known):
            return named
        return self._outputs.get((id(contract), output_at_target(record, contract) or ""))


def _read(contract: Contract | None, dataset: ObservedDataset) -> DatasetUse:
    inputs = matching_inputs(contract, dataset) if contract else ()
    return DatasetUse.of_read(dataset, [each.location for each in inputs])


def _note_twins(job: Job) -> None:
    """Note the column names that differ only in case, in each dataset of a case-sensitive job."""
    if not job.write.case_sensitive:
        return
    touched: list[tuple[Sources, ObservedDataset]] = [({job.target: None}, job.write.target)]
    touched += zip(job.reads, job.write.reads, strict=True)
    for places, dataset in touched:
        for place in places:
            place.twins |= clashing_names(column.name for column in dataset.columns or ())


def _still_standing(jobs: Iterable[Job]) -> list[Job]:
    """Drop the writes that a later full overwrite by their contract replaced. Sort oldest first."""
    standing: dict[tuple[str, Place], list[Job]] = {}
    for job in sorted(jobs, key=lambda job: job.observed_at):
        earlier = standing.setdefault((job.record.contract_id, job.target), [])
        if earlier and job.replaces_everything and earlier[-1].observed_at < job.observed_at:
            earlier.clear()
        earlier.append(job)
    return sorted((job for each in standing.values() for job in each), key=lambda j: j.observed_at)
