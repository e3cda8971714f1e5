"""Reports what a contract or an option asks for that cannot be checked, so none is ignored."""

from collections.abc import Iterator

from invaract_dagster.verify.context import CheckContext
from invaract_dagster.verify.findings import Aspect, Finding, Unproven, Violation, ViolationType


def unsupported_features(context: CheckContext) -> Iterator[Finding]:
    options, contract = context.options, context.contract
    is_left = not all(
        result.is_proved_by_plan_alone for result in context.constraint_results.values()
    )
    if (why := context.write.unknown("rows")) and options.runtime_data_quality and is_left:
        yield unsupported("runtimeDataQuality", why.reason, why.remediation)
    for rule in contract.rules:
        if rule.type in contract.custom_rule_types and rule.applies_to(context.output_name):
            yield unsupported(
                "customRuleTypes",
                f"rule '{rule.type}' is the JVM class {contract.custom_rule_types[rule.type]}, "
                "and a contract cannot make this package load code",
                "Remove the rule, or express it with the built-in rule types.",
            )


def unevaluated_declarations(context: CheckContext) -> Iterator[Unproven]:
    """List what the contract declares to no effect, since a job shows none of its warnings."""
    for warning in context.contract.warnings:
        if warning.is_unevaluated:
            yield Unproven(aspect=Aspect.OUTPUT, message=f"the contract's {warning.keyed_message}")


def missing_fingerprint(context: CheckContext) -> Iterator[Unproven]:
    write = context.write
    if context.options.compute_fingerprint and write.lands_rows and not write.fingerprints:
        yield Unproven(aspect=Aspect.OUTPUT, message="computeFingerprint: none was computed")


def unknown_lineage(context: CheckContext) -> Iterator[Unproven]:
    if untraced := context.write.unknown("lineage"):
        yield Unproven(aspect=Aspect.ROLES, message=f"column lineage: {untraced.reason}")


def unsupported(feature: str, reason: str, remediation: str) -> Violation:
    return Violation(
        type=ViolationType.UNSUPPORTED_CONTRACT_FEATURE,
        message=f"{feature} cannot be checked: {reason}",
        remediation=remediation,
        expected=feature,
    )
