"""Reports what each job's next run would be told, by verifying its recorded writes again."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path

from invaract_dagster.contract import Contract
from invaract_dagster.contract.references import references_in
from invaract_dagster.documents.source_map import KeyPath
from invaract_dagster.evidence import Evidence, Skipped
from invaract_dagster.evidence.age import IN_A_CHECK, evidence_age
from invaract_dagster.evidence.replay import output_at_target, verify_record
from invaract_dagster.evidence.retention import observed_at, superseded_by_checks, upcoming
from invaract_dagster.grouping import grouped
from invaract_dagster.lint.findings import (
    Level,
    LintFinding,
    Subject,
    append_age,
    subject_at,
    verdict_finding,
)
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.policy.enforcement import is_required_by
from invaract_dagster.text import counted, quoted_list
from invaract_dagster.verify import RecordedWrite, Verdict, Violation, ViolationType
from invaract_dagster.verify.left_out_names import may_miss_an_expression, violations_in_doubt
from invaract_dagster.verify.refusal import UNCONFIRMED

# A stand-in is made from its declaration, so only a real run can show these.
_OF_REAL_INPUTS = (
    ViolationType.MISSING_INPUT_FIELD,
    ViolationType.UNDECLARED_INPUT_COLUMN,
    ViolationType.INPUT_FIELD_TYPE_MISMATCH,
    ViolationType.INPUT_FIELD_NULLABILITY_MISMATCH,
    ViolationType.MISSING_INPUT_CATALOG_REGISTRATION,
    ViolationType.INPUT_CATALOG_MISMATCH,
)


def replay(
    contracts: Sequence[Contract], policy: OrgPolicy | None, evidence: Evidence
) -> Iterator[LintFinding]:
    """Yield the findings on each recorded write, and a warning for each output that has none."""
    yield from skipped_findings(evidence.skipped)
    assigned, orphans = _assign_records(contracts, upcoming(evidence.records))
    superseded = superseded_by_checks(evidence.records)
    for contract, records in zip(contracts, assigned, strict=True):
        if references := references_in(contract):
            yield _undetermined_finding(
                f"the writes of {contract.reference} cannot be replayed, since it has no location "
                f"for {', '.join(f'ref://{name}' for name in references)}",
                "Give --location-map the file that the job runs with.",
                subject_at(contract, ("id",)),
            )
            continue
        writes = [Replayed(contract, policy, each, id(each) in superseded) for each in records]
        findings = dict.fromkeys(finding for each in writes for finding in each.findings())
        # The record that cannot be read may be the newer one.
        is_doubtful = any(each.may_be_of(contract.id) for each in evidence.skipped)
        yield from (each for each in findings if not (is_doubtful and each.level is Level.OK))
        yield from _unwritten_output_findings(contract, writes)
    if orphans:
        yield _undetermined_finding(
            f"the writes recorded under {quoted_list(sorted(orphans))} were not replayed, since "
            "no contract with such an id was linted",
            "A job that still runs needs its contract. If the job is gone, delete its records.",
        )


class Replayed:
    """One recorded write, verified against today's contract and worded as findings.

    `is_superseded` says that a check has seen the proposed code make this write.
    """

    def __init__(
        self,
        contract: Contract,
        policy: OrgPolicy | None,
        record: RecordedWrite,
        is_superseded: bool = False,
    ) -> None:
        self.contract, self.policy, self.record = contract, policy, record
        self._is_superseded = is_superseded
        self.report = verify_record(record, contract, policy, record.options)
        self._in_doubt = violations_in_doubt(self.report)

    def findings(self) -> list[LintFinding]:
        return [*self.violations(), *self._unenforced_roles()] or [
            self._unconfirmed_finding() if self.record.is_unconfirmed else self._pass_finding()
        ]

    def violations(self) -> list[LintFinding]:
        return [self._violation(each) for each in self.report.violations]

    def _violation(self, violation: Violation) -> LintFinding:
        record, verdict = self.record, None
        if violation in self._in_doubt or may_miss_an_expression(violation, record.write):
            level, verdict = Level.WARN, Verdict.CANNOT_DETERMINE
            outcome = "has columns whose names were not recorded, and may be blocked"
        elif self._is_superseded and violation.type not in _OF_REAL_INPUTS:
            level = Level.WARN
            outcome = "would be blocked as it last ran, but a check has run the proposed code"
        elif record.mode == "warn" and not is_required_by(self.policy, violation):
            level, outcome = Level.WARN, "would be let through only by warn mode"
        else:
            level, outcome = Level.FAIL, f"would {'still ' if record.blocked else ''}be blocked"
        problem = f"{violation.type}: {violation.message.removesuffix('.')}"
        message = f"{problem}. {self._outcome_text(outcome)}"
        return self._finding(level, message, violation.remediation, verdict, violation.declared_at)

    def _unenforced_roles(self) -> Iterator[LintFinding]:
        if self.report.options.role_consistency:
            return
        names = [each.name for each in self.contract.inputs]
        for role in self.report.roles:
            if role.verdict is Verdict.CONTRADICTS:
                yield self._finding(
                    Level.WARN,
                    f"input '{role.dataset}' contradicts its role: {role.detail.removesuffix('.')}"
                    f". {self._outcome_text('would pass only because role consistency is off')}",
                    "Fix the job or the input's type, then turn role consistency on.",
                    Verdict.CONTRADICTS,
                    ("inputs", names.index(role.dataset), "type"),
                )

    def _unconfirmed_finding(self) -> LintFinding:
        fate = UNCONFIRMED[self.record.state]
        message = self._outcome_text(f"would be let through, but it {fate}")
        remediation = "Look at the job's log, and record a run in which the write lands."
        return self._finding(Level.WARN, message, remediation, Verdict.CANNOT_DETERMINE)

    def _pass_finding(self) -> LintFinding:
        outcome = "was blocked, and would now pass" if self.record.blocked else "would pass"
        if unproven := len(self.report.unproven):
            outcome += f", with {counted(unproven, 'fact')} unproven"
        return self._finding(Level.OK, self._outcome_text(outcome), None, None)

    def _outcome_text(self, outcome: str) -> str:
        write, run = self.record.write, self.record.run
        job = (run and run.job) or write.engine.job_name or f"the job of {self.record.contract_id}"
        where = f", {IN_A_CHECK}," if write.on_stand_ins else ""
        return f"The {write.summary.removeprefix('a ')} by {job}{where} {outcome}"

    def _finding(
        self,
        level: Level,
        message: str,
        remediation: str | None,
        verdict: Verdict | None,
        at: KeyPath | None = None,
    ) -> LintFinding:
        """Build a finding at the key `at`, or else at the output, with the record's age."""
        names, output = [each.name for each in self.contract.outputs], self.report.output
        at = at or (("outputs", names.index(output)) if output else ("id",))
        subjects, recorded = (subject_at(self.contract, at),), observed_at(self.record)
        finding = LintFinding(level, "replay", message, remediation, None, subjects, verdict)
        age = evidence_age(recorded, datetime.now(timezone.utc))
        return append_age(finding, age, evidence_age(recorded, None))


def skipped_findings(skipped: Iterable[Skipped]) -> list[LintFinding]:
    return [
        _undetermined_finding(
            f"{each.source} is skipped, and proves nothing: {each.reason}",
            "Run its job to record the write again. If it is a damaged file, delete it.",
            *([Subject(file=Path(each.source))] if each.is_file else []),
        )
        for each in skipped
    ]


def _assign_records(
    contracts: Sequence[Contract], records: Sequence[RecordedWrite]
) -> tuple[list[list[RecordedWrite]], set[str]]:
    """Return each contract's records, and the ids of the recorded contracts that are gone."""
    by_id = grouped((contract.id, index) for index, contract in enumerate(contracts))
    recorded = {record.contract_id for record in records}
    unrecorded = [index for index, each in enumerate(contracts) if each.id not in recorded]
    assigned: list[list[RecordedWrite]] = [[] for _ in contracts]
    orphans = set()
    for record in records:
        namesakes = by_id.get(record.contract_id, [])
        owners = [at for at in namesakes if contracts[at].version == record.contract_version]
        # A renamed contract is known by where it writes, until it has records of its own.
        renamed = (index for index in unrecorded if output_at_target(record, contracts[index]))
        owners = owners or namesakes or list(renamed)
        for index in owners:
            assigned[index].append(record)
        if not owners:
            orphans.add(record.contract_id)
    return assigned, orphans


def _unwritten_output_findings(
    contract: Contract, writes: Sequence[Replayed]
) -> Iterator[LintFinding]:
    written = {each.report.output for each in writes if each.record.write.lands_rows}
    # With no record at all, and no output that must be written, nothing else would say so.
    is_unknown = not writes and all(output.optional for output in contract.outputs)
    for index, output in enumerate(contract.outputs):
        if output.name not in written and (is_unknown or not output.optional):
            yield _undetermined_finding(
                f"no write to output '{output.name}' of {contract.reference} is recorded, so "
                "whether its job would pass is not known",
                "Run its job with --evidence, or materialize its asset and export the evidence.",
                subject_at(contract, ("outputs", index)),
            )


def _undetermined_finding(message: str, remediation: str, *subjects: Subject) -> LintFinding:
    return verdict_finding(
        Verdict.CANNOT_DETERMINE, "evidence", message, remediation, None, subjects
    )
