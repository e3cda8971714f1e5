"""What the organizational policy says of itself and of each contract, as findings."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence

from invaract_dagster.contract import Contract
from invaract_dagster.lint.findings import Level, LintFinding, Subject, problem_finding, subject_at
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.verify.features import unsupported_options


def policy_findings(
    policy: OrgPolicy, contracts: Sequence[Contract], today: datetime.date, within_days: int
) -> Iterator[LintFinding]:
    for warning in policy.warnings(today):
        yield problem_finding("policy", warning)
    for contract in contracts:
        for found in policy.findings(contract, today):
            yield LintFinding(
                Level.FAIL if found.enforced else Level.WARN,
                f"policy/{found.policy_id}",
                found.message,
                found.remediation,
                found.location,
                (subject_at(contract, found.key_path, found.dataset),),
            )
        yield from _unmeetable_options(policy, contract)
    for expiry in policy.expiring(today, within_days):
        yield LintFinding(
            Level.WARN,
            "expiring_exemption" if expiry.contract_id else "expiring_registration",
            f"{expiry.description} expires after {expiry.review_by}",
            "Remove the need for it by then, or review it and move its 'reviewBy'.",
            subjects=(Subject(expiry.contract_id, None, expiry.file, expiry.line),),
        )


def _unmeetable_options(policy: OrgPolicy, contract: Contract) -> Iterator[LintFinding]:
    for index, output in enumerate(contract.outputs):
        for violation in unsupported_options(policy.min_options, output):
            yield LintFinding(
                Level.FAIL,
                "unsupported_option",
                f"every write to output '{output.name}' would be refused: the policy injects an "
                f"option that no write can meet ({violation.message})",
                f"Remove {violation.expected} from the policy's inject.minVerificationOptions.",
                subjects=(subject_at(contract, ("outputs", index), output.name),),
            )
