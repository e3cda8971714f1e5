"""Recorded writes, verified again: what tonight's jobs would be told."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from invaract_dagster.contract import Contract
from invaract_dagster.contract.references import references_in
from invaract_dagster.evidence import Evidence, Skipped
from invaract_dagster.evidence.currency import upcoming
from invaract_dagster.lint.findings import Level, LintFinding, Subject, subject_at
from invaract_dagster.lint.replayed import Replayed, replayed
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.text import quoted_list
from invaract_dagster.verify import RecordedWrite, Verdict
from invaract_dagster.verify.matching import matching_output

EVIDENCE = "evidence"
RECORD_A_WRITE = "Run its job with --evidence, or materialize its asset and export the evidence."
GIVE_LOCATION_MAP = "Give --location-map the file that the job runs with."


def replay(
    contracts: Sequence[Contract], policy: OrgPolicy | None, evidence: Evidence
) -> Iterator[LintFinding]:
    """Say what becomes of each output's writes, or that none is known where one is expected."""
    yield from skipped_findings(evidence.skipped)
    assigned, orphans = _assigned(contracts, upcoming(evidence.records))
    for contract, records in zip(contracts, assigned, strict=True):
        if references := references_in(contract):
            yield _unlocated(contract, references)
            continue
        writes = [replayed(contract, policy, record) for record in records]
        findings = dict.fromkeys(finding for each in writes for finding in each.findings())
        # The record that cannot be read may be the newer one.
        is_doubtful = any(each.may_be_of(contract.id) for each in evidence.skipped)
        yield from (each for each in findings if not (is_doubtful and each.level is Level.OK))
        yield from _unwritten(contract, writes)
    if orphans:
        yield _orphaned(orphans)


def skipped_findings(skipped: Iterable[Skipped]) -> list[LintFinding]:
    return [
        _undetermined(
            f"{each.source} is skipped, and proves nothing: {each.reason}",
            "Run its job to record the write again. If it is a damaged file, delete it.",
            *([Subject(file=Path(each.source))] if each.is_file else []),
        )
        for each in skipped
    ]


def _assigned(
    contracts: Sequence[Contract], records: Sequence[RecordedWrite]
) -> tuple[list[list[RecordedWrite]], set[str]]:
    """Each contract's records, and the ids of the recorded contracts that are gone."""
    by_id: dict[str, list[int]] = defaultdict(list)
    for index, contract in enumerate(contracts):
        by_id[contract.id].append(index)
    recorded = {record.contract_id for record in records}
    unrecorded = [index for index, each in enumerate(contracts) if each.id not in recorded]
    assigned: list[list[RecordedWrite]] = [[] for _ in contracts]
    orphans = set()
    for record in records:
        namesakes = by_id.get(record.contract_id, [])
        owners = [it for it in namesakes if contracts[it].version == record.contract_version]
        # A renamed contract is known by where it writes, until it has records of its own.
        renamed = (
            it
            for it in unrecorded
            if matching_output(contracts[it].with_root(record.root), record.write.target)
        )
        owners = owners or namesakes or list(renamed)
        for index in owners:
            assigned[index].append(record)
        if not owners:
            orphans.add(record.contract_id)
    return assigned, orphans


def _unwritten(contract: Contract, writes: Sequence[Replayed]) -> Iterator[LintFinding]:
    written = {each.report.output for each in writes if each.record.write.lands_rows}
    # With no record at all, and no output that must be written, nothing else would say so.
    is_unknown = not writes and all(output.optional for output in contract.outputs)
    for index, output in enumerate(contract.outputs):
        if output.name not in written and (is_unknown or not output.optional):
            yield _undetermined(
                f"no write to output '{output.name}' of {contract.reference} is recorded, so "
                "whether its job would pass is not known",
                RECORD_A_WRITE,
                subject_at(contract, ("outputs", index)),
            )


def _unlocated(contract: Contract, references: Sequence[str]) -> LintFinding:
    return _undetermined(
        f"the writes of {contract.reference} cannot be replayed, since it has no location for "
        + ", ".join(f"ref://{name}" for name in references),
        GIVE_LOCATION_MAP,
        subject_at(contract, ("id",)),
    )


def _orphaned(contract_ids: set[str]) -> LintFinding:
    return _undetermined(
        f"the writes recorded under {quoted_list(sorted(contract_ids))} were not replayed, since "
        "no contract with such an id was linted",
        "A job that still runs needs its contract. If the job is gone, delete its records.",
    )


def _undetermined(message: str, remediation: str, *subjects: Subject) -> LintFinding:
    return LintFinding(
        Level.WARN, EVIDENCE, message, remediation, None, subjects, Verdict.CANNOT_DETERMINE
    )
