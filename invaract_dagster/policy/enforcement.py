"""Applies a policy to the verification of a write."""

from dataclasses import replace

from invaract_dagster.contract import Contract
from invaract_dagster.policy import OrgPolicy, PolicyFinding
from invaract_dagster.verify import ObservedWrite, Report, VerificationOptions, verify
from invaract_dagster.verify.findings import Violation, ViolationType
from invaract_dagster.verify.options import OPTION_BY_VIOLATION

_NO_VERDICT = (ViolationType.UNVERIFIABLE_WRITE, ViolationType.UNSUPPORTED_CONTRACT_FEATURE)


def verify_under(
    policy: OrgPolicy | None,
    contract: Contract,
    write: ObservedWrite,
    options: VerificationOptions,
    output: str | None = None,
) -> Report:
    """Verify a write with the policy's injected rules and options, and add its findings."""
    if policy is None:
        return verify(contract, write, options, output)
    report = verify(policy.inject_into(contract), write, options | policy.min_options, output)
    findings = policy.findings(contract)
    enforced = [_violation(finding) for finding in findings if finding.enforced]
    warnings = [_violation(finding) for finding in findings if not finding.enforced]
    violations = (*enforced, *report.violations)
    return replace(report, violations=violations, warnings=(*warnings, *report.warnings))


def is_required_by(policy: OrgPolicy | None, violation: Violation) -> bool:
    """Return whether the violation comes of something that the policy enforces or injects."""
    if policy is None:
        return False
    if violation.type in _NO_VERDICT:
        # What cannot be verified cannot be shown to meet an injected check either.
        checks = policy.min_options.model_copy(update={"compute_fingerprint": False})
        return bool(policy.injected_rules) or checks != VerificationOptions()
    if option := OPTION_BY_VIOLATION.get(violation.type):
        return bool(getattr(policy.min_options, option))
    is_finding = violation.type is ViolationType.ORG_POLICY_VIOLATION
    return is_finding or violation.broken_rule in policy.injected_rules


def _violation(finding: PolicyFinding) -> Violation:
    return Violation(
        type=ViolationType.ORG_POLICY_VIOLATION,
        message=f"policy '{finding.policy_id}': {finding.message}",
        remediation=finding.remediation,
        column=finding.column,
        location=finding.location,
        rule=finding.policy_id,
        declared_at=finding.key_path,
    )
