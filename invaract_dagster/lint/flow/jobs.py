"""Matches the recorded writes whose rows still stand to today's contracts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from invaract_dagster.contract import Contract
from invaract_dagster.contract.compatibility.changes import Version
from invaract_dagster.contract.locations import is_pattern, partition_columns_in
from invaract_dagster.contract.types import clashing_names
from invaract_dagster.evidence.age import IN_A_CHECK, evidence_age
from invaract_dagster.evidence.replay import output_at_target
from invaract_dagster.evidence.retention import observed_at, superseded_by_checks
from invaract_dagster.lint.declarations import Declaration
from invaract_dagster.lint.flow.places import DatasetUse, Place, Places, Sources
from invaract_dagster.verify import ObservedWrite, RecordedWrite
from invaract_dagster.writes.matching import matching_inputs
from invaract_dagster.writes.model import ObservedDataset


@dataclass(eq=False)
class Job:
    """One write that landed. `contract` is None for a contract that is not among those given."""

    record: RecordedWrite
    contract: Contract | None
    output: Declaration | None
    target: Place
    reads: list[Sources]
    driver_reads: list[Sources]
    views: list[dict[Place, ObservedDataset]]
    """For each read, the declared views that it went through."""

    @cached_property
    def observed_at(self) -> datetime:
        return observed_at(self.record)

    @property
    def places_read(self) -> list[Place]:
        return [place for sources in (*self.reads, *self.driver_reads) for place in sources]

    @property
    def write(self) -> ObservedWrite:
        return self.record.write

    @property
    def is_stale(self) -> bool:
        """Whether it ran under another version of its contract, other than a proposed one."""
        contract, version = self.contract, self.record.contract_version
        if contract is None or contract.version == version:
            return False
        proposed = contract.model_copy(update={"version": version})
        return not (self.write.on_stand_ins and Version.of(proposed) > Version.of(contract))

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
        where = " in a check" if self.write.on_stand_ins else ""
        return f"{self.record.contract_id}@{self.record.contract_version}{where}"


class Basis(NamedTuple):
    """The evidence that a finding rests on: its oldest write, and whether any is a check's."""

    oldest: Job
    has_check: bool


def basis_of(jobs: Iterable[Job], basis: Basis | None = None) -> Basis | None:
    """Return the basis that these writes make, together with an earlier one."""
    for job in jobs:
        oldest, has_check = basis or (job, False)
        oldest = job if job.observed_at < oldest.observed_at else oldest
        basis = Basis(oldest, has_check or job.write.on_stand_ins)
    return basis


def age_of(basis: Basis | None, now: datetime | None) -> str:
    """Describe the age of some evidence, and say if a check gave it. See `evidence_age`."""
    if basis is None:
        return "no evidence"
    job = basis.oldest
    age = evidence_age(job.observed_at, now)
    if job.contract and job.is_stale:
        age += f", of {job.record.contract_id}@{job.record.contract_version}"
        age += f", now {job.contract.version}"
    if not basis.has_check:
        return age
    return f"{age}, {IN_A_CHECK}" if job.write.on_stand_ins else f"{age}, partly {IN_A_CHECK}"


def places_and_jobs(
    declarations: Sequence[Declaration], records: Sequence[RecordedWrite]
) -> tuple[Places, list[Job]]:
    index = _ContractIndex(declarations)
    superseded = superseded_by_checks(records)
    standing = (each for each in records if id(each) not in superseded)
    landed = (each for each in standing if each.write.lands_rows and each.counts_as_landed)
    matched = map(index.match, landed)
    seen = [each for each in matched if each.output or each.target.dataset.is_known]
    uses = [use for each in seen for use in (each.target, *each.reads, *each.driver_reads)]
    places = Places(declarations, uses)
    jobs = []
    for record, contract, output, target, reads, driver_reads in seen:
        sources, fetched = list(map(places.read, reads)), list(map(places.read, driver_reads))
        views = list(map(places.views, reads))
        jobs.append(Job(record, contract, output, places.written(target), sources, fetched, views))
        _note_case_clashes(jobs[-1])
    return places, _drop_overwritten(jobs)


class _MatchedRecord(NamedTuple):
    record: RecordedWrite
    contract: Contract | None
    output: Declaration | None
    target: DatasetUse
    reads: list[DatasetUse]
    driver_reads: list[DatasetUse]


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
        target = DatasetUse(write.target, [output.location] if output else [], is_written=True)
        reads = [_read(rooted, each) for each in write.reads]
        driver_reads = [_read(rooted, each.dataset) for each in write.driver_reads]
        return _MatchedRecord(record, contract, output, target, reads, driver_reads)

    def _output(self, contract: Contract, record: RecordedWrite) -> Declaration | None:
        named = self._outputs.get((id(contract), record.output or ""))
        # With no locations to compare, trust the guard that made the record.
        if named and (named.location.startswith("ref://") or not record.write.target.is_known):
            return named
        return self._outputs.get((id(contract), output_at_target(record, contract) or ""))


def _read(contract: Contract | None, dataset: ObservedDataset) -> DatasetUse:
    inputs = matching_inputs(contract, dataset) if contract else ()
    return DatasetUse.of_read(dataset, [each.location for each in inputs])


def _note_case_clashes(job: Job) -> None:
    """Note the column names that differ only in case, in each dataset of a case-sensitive job."""
    if not job.write.case_sensitive:
        return
    touched: list[tuple[Sources, ObservedDataset]] = [({job.target: None}, job.write.target)]
    touched += zip(job.reads, job.write.reads, strict=True)
    for places, dataset in touched:
        for place in places:
            place.twins |= clashing_names(column.name for column in dataset.columns or ())


def _drop_overwritten(jobs: Iterable[Job]) -> list[Job]:
    """Drop the writes that a later full overwrite by their contract replaced. Sort oldest first."""
    standing: dict[tuple[str, Place, bool], list[Job]] = {}
    for job in sorted(jobs, key=lambda job: job.observed_at):
        key = job.record.contract_id, job.target, job.write.on_stand_ins
        earlier = standing.setdefault(key, [])
        if earlier and job.replaces_everything and earlier[-1].observed_at < job.observed_at:
            earlier.clear()
        earlier.append(job)
    return sorted((job for each in standing.values() for job in each), key=lambda j: j.observed_at)
