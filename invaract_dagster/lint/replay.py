"""Reports what each job's next run would be told, by verifying its recorded writes again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from invaract_dagster.contract import Contract
from invaract_dagster.contract.references import references_in
from invaract_dagster.evidence import Evidence, Skipped
from invaract_dagster.evidence.age import evidence_age
from invaract_dagster.evidence.replay import output_at_target, verify_record
from invaract_dagster.evidence.retention import observed_at, upcoming
from invaract_dagster.lint.findings import (
    Level,
    LintFinding,
    Subject,
    subject_at,
    verdict_finding,
    with_age,
)
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.policy.enforcement import is_required_by
from invaract_dagster.text import counted, quoted_list
from invaract_dagster.verify import RecordedWrite, Verdict, Violation
from invaract_dagster.verify.refusal import UNCONFIRMED
from invaract_dagster.writes.redaction import has_unnamed_columns, may_hold_a_value

REPLAY = "replay"


def replay(
    contracts: Sequence[Contract], policy: OrgPolicy | None, evidence: Evidence
) -> Iterator[LintFinding]:
    """Yield the findings on each recorded write, and a warning for each output that has none."""
    yield from skipped_findings(evidence.skipped)
    assigned, orphans = _assigned(contracts, upcoming(evidence.records))
    for contract, records in zip(contracts, assigned, strict=True):
        if references := references_in(contract):
            yield _unlocated(contract, references)
            continue
        writes = [Replayed(contract, policy, record) for record in records]
        findings = dict.fromkeys(finding for each in writes for finding in each.findings())
        # The record that cannot be read may be the newer one.
        is_doubtful = any(each.may_be_of(contract.id) for each in evidence.skipped)
        yield from (each for each in findings if not (is_doubtful and each.level is Level.OK))
        yield from _unwritten(contract, writes)
    if orphans:
        yield _orphaned(orphans)


class Replayed:
    """One recorded write, verified against today's contract and worded as findings."""

    def __init__(self, contract: Contract, policy: OrgPolicy | None, record: RecordedWrite) -> None:
        self.contract, self.policy, self.record = contract, policy, record
        self.report = verify_record(record, contract, policy, record.options)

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
            outcome = "has columns whose names were not recorded, and may be blocked"
        elif record.mode == "warn" and not is_required_by(self.policy, violation):
            level, outcome = Level.WARN, "would be let through only by warn mode"
        else:
            level, outcome = Level.FAIL, f"would {'still ' if record.blocked else ''}be blocked"
        lead = f"{violation.type}: {violation.message.removesuffix('.')}. "
        subjects = (self._subject(violation),)
        finding = LintFinding(level, REPLAY, lead, violation.remediation, None, subjects, verdict)
        return self._with_outcome(finding, outcome)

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
                finding = LintFinding(
                    Level.WARN,
                    REPLAY,
                    f"input '{role.dataset}' contradicts its role: "
                    f"{role.detail.removesuffix('.')}. ",
                    "Fix the job or the input's type, then turn role consistency on.",
                    None,
                    (subject_at(self.contract, ("inputs", names.index(role.dataset), "type")),),
                    Verdict.CONTRADICTS,
                )
                yield self._with_outcome(finding, "would pass only because role consistency is off")

    def _unconfirmed(self) -> LintFinding:
        remediation = "Look at the job's log, and record a run in which the write lands."
        subjects = (self._subject(),)
        finding = verdict_finding(Verdict.CANNOT_DETERMINE, REPLAY, "", remediation, None, subjects)
        outcome = f"would be let through, but it {UNCONFIRMED[self.record.state]}"
        return self._with_outcome(finding, outcome)

    def _passed(self) -> LintFinding:
        outcome = "was blocked, and would now pass" if self.record.blocked else "would pass"
        if unproven := len(self.report.unproven):
            outcome += f", with {counted(unproven, 'fact')} unproven"
        finding = LintFinding(Level.OK, REPLAY, "", subjects=(self._subject(),))
        return self._with_outcome(finding, outcome)

    def _with_outcome(self, finding: LintFinding, outcome: str) -> LintFinding:
        """End the message with a sentence on what would happen to the write, and with its age."""
        write, run, at = self.record.write, self.record.run, observed_at(self.record)
        job = (run and run.job) or write.engine.job_name or f"the job of {self.record.contract_id}"
        message = f"{finding.message}The {write.summary.removeprefix('a ')} by {job} {outcome}"
        age = evidence_age(at, datetime.now(timezone.utc))
        return with_age(replace(finding, message=message), age, evidence_age(at, None))

    def _subject(self, violation: Violation | None = None) -> Subject:
        names = [each.name for each in self.contract.outputs]
        output = self.report.output
        at_output = ("outputs", names.index(output)) if output else ("id",)
        return subject_at(self.contract, (violation and violation.declared_at) or at_output)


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
    """Return each contract's records, and the ids of the recorded contracts that are gone."""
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
        renamed = (it for it in unrecorded if output_at_target(record, contracts[it]))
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
                "Run its job with --evidence, or materialize its asset and export the evidence.",
                subject_at(contract, ("outputs", index)),
            )


def _unlocated(contract: Contract, references: Sequence[str]) -> LintFinding:
    return _undetermined(
        f"the writes of {contract.reference} cannot be replayed, since it has no location for "
        + ", ".join(f"ref://{name}" for name in references),
        "Give --location-map the file that the job runs with.",
        subject_at(contract, ("id",)),
    )


def _orphaned(contract_ids: set[str]) -> LintFinding:
    return _undetermined(
        f"the writes recorded under {quoted_list(sorted(contract_ids))} were not replayed, since "
        "no contract with such an id was linted",
        "A job that still runs needs its contract. If the job is gone, delete its records.",
    )


def _undetermined(message: str, remediation: str, *subjects: Subject) -> LintFinding:
    return verdict_finding(
        Verdict.CANNOT_DETERMINE, "evidence", message, remediation, None, subjects
    )
