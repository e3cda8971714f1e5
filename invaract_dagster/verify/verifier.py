"""Verification itself: a pure function of a contract and an observed write."""

from collections.abc import Iterator

from invaract_dagster.contract.model import Contract
from invaract_dagster.verify.context import CheckContext
from invaract_dagster.verify.features import (
    unchecked_constraints,
    unsupported,
    unsupported_features,
)
from invaract_dagster.verify.findings import Aspect, Finding, Unproven, Violation, ViolationType
from invaract_dagster.verify.inputs import hidden_inputs, input_findings, undeclared_inputs
from invaract_dagster.verify.options import VerificationOptions
from invaract_dagster.verify.partitions import partition_findings
from invaract_dagster.verify.report import Report
from invaract_dagster.verify.roles import role_verdicts, role_violations
from invaract_dagster.verify.rules import rule_findings
from invaract_dagster.verify.schemas import added_column_violations, schema_findings
from invaract_dagster.verify.storage import (
    catalog_findings,
    csv_findings,
    folder_findings,
    format_findings,
    output_location,
    removal_violations,
    save_mode_findings,
)
from invaract_dagster.writes.matching import output_of
from invaract_dagster.writes.model import ObservedWrite, UnverifiableReason
from invaract_dagster.writes.redaction import redacted


def verify(
    contract: Contract,
    write: ObservedWrite,
    options: VerificationOptions | None = None,
    output: str | None = None,
) -> Report:
    """Judge a write as the output declared at its target, or else as the one named `output`."""
    write = redacted(write, [contract])
    case = CheckContext(
        contract, write, options or VerificationOptions(), output_of(contract, write, output)
    )
    case = case.with_declared_views()
    findings = dict.fromkeys(_findings(case))
    return Report(
        contract=contract,
        write=write,
        options=case.options,
        output=case.output.name if case.output else None,
        violations=tuple(each for each in findings if isinstance(each, Violation)),
        roles=() if write.unverifiable else tuple(role_verdicts(case)),
        unproven=tuple(each for each in findings if isinstance(each, Unproven)),
        column_lineage=_column_lineage(case),
    )


def _findings(case: CheckContext) -> Iterator[Finding]:
    if case.write.operation == "start":
        return
    if case.write.unverifiable:
        yield _refusal(case, case.write.unverifiable)
        return
    yield from (Unproven(aspect=Aspect.OUTPUT, message=each) for each in case.write.unchecked)
    if case.write.operation == "alter":
        yield from folder_findings(case)
        yield from added_column_violations(case)
        return
    if not case.write.lands_rows:
        yield from removal_violations(case)
        yield from rule_findings(case)
        return
    yield from _write_findings(case)


def _write_findings(case: CheckContext) -> Iterator[Finding]:
    yield from input_findings(case)
    yield from undeclared_inputs(case)
    for pairing in case.input_pairings:
        yield from schema_findings(case, pairing)
        yield from format_findings(pairing)
        yield from catalog_findings(case, pairing)
        yield from csv_findings(pairing)
        yield from unchecked_constraints(pairing)
    yield from output_location(case)
    yield from folder_findings(case)
    if output := case.output_pairing:
        yield from format_findings(output)
        yield from save_mode_findings(case, output)
        yield from catalog_findings(case, output)
        yield from csv_findings(output)
        yield from partition_findings(case, output)
        yield from schema_findings(case, output)
        yield from unchecked_constraints(output)
    yield from rule_findings(case)
    yield from role_violations(case)
    yield from hidden_inputs(case)
    yield from unsupported_features(case)
    for step in case.write.trusted_steps:
        yield Unproven(aspect=Aspect.OUTPUT, message=f"what the trusted step '{step}' does")
    if case.write.untraced:
        yield Unproven(aspect=Aspect.ROLES, message=f"column lineage: {case.write.untraced}")


def _refusal(case: CheckContext, obstacle: UnverifiableReason) -> Violation:
    if obstacle.unsupported_feature:
        return unsupported(obstacle.unsupported_feature, obstacle.reason, obstacle.remediation)
    target = case.write.target
    return Violation(
        type=ViolationType.UNVERIFIABLE_WRITE,
        message=obstacle.reason,
        remediation=obstacle.remediation,
        location=target.location if target.is_known else None,
    )


def _column_lineage(case: CheckContext) -> dict[str, tuple[str, ...]]:
    found: dict[str, set[str]] = {column.name: set() for column in case.write.target.columns or ()}
    for column in case.write.lineage or ():
        names = (name for source in column.sources for name in case.column_names(source))
        found.setdefault(column.name, set()).update(names)
    return {column: tuple(sorted(sources)) for column, sources in found.items()}
