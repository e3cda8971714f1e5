"""Reports what a contract or an option asks for that cannot be checked, so none is ignored."""

from collections.abc import Iterator

from invaract_dagster.contract.constraints import constraints_of
from invaract_dagster.contract.model import Dataset
from invaract_dagster.verify.context import CheckContext
from invaract_dagster.verify.findings import Aspect, Finding, Unproven, Violation, ViolationType
from invaract_dagster.verify.options import VerificationOptions

_USE_A_DATA_TOOL = "Turn it off, and check values with a tool that reads data, such as pandera."


def unsupported_features(context: CheckContext) -> Iterator[Finding]:
    options, contract = context.options, context.contract
    yield from unsupported_options(options, context.output)
    for rule in contract.rules:
        if rule.type in contract.custom_rule_types and rule.applies_to(context.output_name):
            yield unsupported(
                "customRuleTypes",
                f"rule '{rule.type}' is the JVM class {contract.custom_rule_types[rule.type]}, "
                "and a contract cannot make this package load code",
                "Remove the rule, or express it with the built-in rule types.",
            )


def missing_fingerprint(context: CheckContext) -> Iterator[Unproven]:
    write = context.write
    if context.options.compute_fingerprint and write.lands_rows and not write.fingerprints:
        yield Unproven(aspect=Aspect.OUTPUT, message="computeFingerprint: none was computed")


def untraced_steps(context: CheckContext) -> Iterator[Unproven]:
    for step in context.write.trusted_steps:
        yield Unproven(aspect=Aspect.OUTPUT, message=f"what the trusted step '{step}' does")
    if context.write.untraced:
        yield Unproven(aspect=Aspect.ROLES, message=f"column lineage: {context.write.untraced}")


def unsupported_options(
    options: VerificationOptions, output: Dataset | None
) -> Iterator[Violation]:
    """Yield a violation for each option that no write to this output can meet."""
    if options.runtime_data_quality and output and constraints_of(output):
        yield unsupported("runtimeDataQuality", "no data is read here", _USE_A_DATA_TOOL)


def unsupported(feature: str, reason: str, remediation: str) -> Violation:
    return Violation(
        type=ViolationType.UNSUPPORTED_CONTRACT_FEATURE,
        message=f"{feature} cannot be checked: {reason}",
        remediation=remediation,
        expected=feature,
    )
