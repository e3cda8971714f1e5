"""One recorded write under today's contract, as findings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone

from invaract_dagster.contract import Contract
from invaract_dagster.evidence.age import evidence_age
from invaract_dagster.evidence.currency import observed_at
from invaract_dagster.lint.findings import Level, LintFinding, Subject, subject_at
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.policy.enforcement import is_required_by, verify_under
from invaract_dagster.text import counted
from invaract_dagster.verify import RecordedWrite, Report, Verdict, Violation
from invaract_dagster.verify.matching import matching_output
from invaract_dagster.verify.redaction import has_unnamed_columns, may_hold_a_value
from invaract_dagster.verify.refusal import UNCONFIRMED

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
