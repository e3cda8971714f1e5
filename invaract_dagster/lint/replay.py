"""Recorded writes, verified again: what tonight's jobs would be told."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from invaract_dagster.contract import Contract
from invaract_dagster.contract.references import references_in
from invaract_dagster.evidence import Evidence, Skipped
from invaract_dagster.evidence.age import evidence_age
from invaract_dagster.evidence.retention import observed_at, upcoming
from invaract_dagster.lint.findings import Level, LintFinding, Subject, subject_at
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.policy.enforcement import is_required_by, verify_under
from invaract_dagster.text import counted, quoted_list
from invaract_dagster.verify import RecordedWrite, Report, Verdict, Violation
from invaract_dagster.verify.refusal import UNCONFIRMED
from invaract_dagster.writes.matching import matching_output
from invaract_dagster.writes.redaction import has_unnamed_columns, may_hold_a_value

REPLAY = "replay"


def replayed(contract: Contract, policy: OrgPolicy | None, record: RecordedWrite) -> Replayed:
    """A write is the output that is now declared at its target, whatever it was called then."""
    contract = contract.with_root(record.root)
    output = None if matching_output(contract, record.write.target) else record.output
    report = verify_under(policy, contract, record.write, record.options, output)
    return Replayed(contract, policy, record, report)


@dataclass(frozen=True)
class Replayed:
    contract: Contract
    policy: OrgPolicy | None
    record: RecordedWrite
    report: Report

    def findings(self) -> list[LintFinding]:
        return [*self.violations(), *self._unenforced_roles()] or [
            self._unconfirmed() if self.record.is_unconfirmed else self._passed()
        ]

    def violations(self) -> list[LintFinding]:
        return [self._violation(each) for each in self.report.violations]

    def _violation(self, violation: Violation) -> LintFinding:
        record, verdict = self.record, None
        if self._may_concern_an_unnamed_column(violation):
            level, verdict = Level.WARN, Verdict.CANNOT_DETERMINE
            fate = "has columns whose names were not recorded, and may be blocked"
        elif record.mode == "warn" and not is_required_by(self.policy, violation):
            level, fate = Level.WARN, "would be let through only by warn mode"
        else:
            level, fate = Level.FAIL, f"would {'still ' if record.blocked else ''}be blocked"
        return LintFinding(
            level,
            REPLAY,
            f"{violation.type}: {violation.message.removesuffix('.')}. {self._says(fate)}",
            violation.remediation,
            subjects=(self._subject(violation),),
            verdict=verdict,
        )

    def _may_concern_an_unnamed_column(self, violation: Violation) -> bool:
        is_missing = violation.type.value in ("MISSING_INPUT_FIELD", "MISSING_OUTPUT_FIELD")
        name = violation.column or ""
        return is_missing and may_hold_a_value(name) and has_unnamed_columns(self.record.write)

    def _unenforced_roles(self) -> Iterator[LintFinding]:
        if self.report.options.role_consistency:
            return
        names = [each.name for each in self.contract.inputs]
        for role in self.report.roles:
            if role.verdict is Verdict.CONTRADICTS:
                yield LintFinding(
                    Level.WARN,
                    REPLAY,
                    f"input '{role.dataset}' contradicts its role: {role.detail.removesuffix('.')}"
                    f". {self._says('would pass only because role consistency is off')}",
                    "Mend the job or the input's type, then turn role consistency on.",
                    subjects=(
                        subject_at(self.contract, ("inputs", names.index(role.dataset), "type")),
                    ),
                    verdict=Verdict.CONTRADICTS,
                )

    def _unconfirmed(self) -> LintFinding:
        return LintFinding(
            Level.WARN,
            REPLAY,
            self._says(f"would be let through, but it {UNCONFIRMED[self.record.state]}"),
            "Look at the job's log, and record a run in which the write lands.",
            subjects=(self._subject(),),
            verdict=Verdict.CANNOT_DETERMINE,
        )

    def _passed(self) -> LintFinding:
        fate = "was blocked, and would now pass" if self.record.blocked else "would pass"
        if unproven := len(self.report.unproven):
            fate += f", with {counted(unproven, 'fact')} unproven"
        return LintFinding(Level.OK, REPLAY, self._says(fate), subjects=(self._subject(),))

    def _says(self, fate: str) -> str:
        write, run = self.record.write, self.record.run
        job = (run and run.job) or write.engine.job_name or f"the job of {self.record.contract_id}"
        age = evidence_age(observed_at(self.record), datetime.now(timezone.utc))
        return f"The {write.summary.removeprefix('a ')} by {job} {fate} ({age})"

    def _subject(self, violation: Violation | None = None) -> Subject:
        names = [each.name for each in self.contract.outputs]
        output = self.report.output
        at_output = ("outputs", names.index(output)) if output else ("id",)
        return subject_at(self.contract, (violation and violation.declared_at) or at_output)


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
