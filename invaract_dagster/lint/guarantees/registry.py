"""Runs the type guarantees that a policy enables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from invaract_dagster.contract import Contract
from invaract_dagster.lint.declarations import ByLocation
from invaract_dagster.lint.findings import Level, LintFinding, Subject
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.guarantees import (
    consumption,
    containment,
    observed_schema,
    promised_values,
    propagation,
    schema_consistency,
)
from invaract_dagster.lint.guarantees.custom import run_custom, wants_evidence
from invaract_dagster.policy import OrgPolicy

_ON_DECLARATIONS: dict[str, Callable[[ByLocation], Iterable[LintFinding]]] = {
    schema_consistency.NAME: schema_consistency.schema_consistency,
    promised_values.NAME: promised_values.promised_values,
    consumption.NAME: consumption.downstream_consumption,
}
_ON_EVIDENCE: dict[str, Callable[[FlowGraph], Iterable[LintFinding]]] = {
    observed_schema.NAME: observed_schema.observed_schema,
    containment.NAME: containment.control_containment,
    propagation.NAME: propagation.tag_propagation,
}


def uses_evidence(policy: OrgPolicy | None) -> bool:
    """Return whether any guarantee that the policy enables reads recorded writes."""
    return any(
        each.name in _ON_EVIDENCE if each.custom is None else wants_evidence(each.custom)
        for each in (policy.type_guarantees if policy else ())
    )


def guarantee_findings(
    policy: OrgPolicy,
    contracts: Sequence[Contract],
    locations: ByLocation,
    evidence: Sequence[object],
) -> Iterator[LintFinding]:
    graph = cache(lambda: FlowGraph(contracts, evidence))
    for enabled in policy.type_guarantees:
        findings: Iterable[LintFinding]
        if enabled.custom is not None:
            declared_at = Subject(file=enabled.file, line=enabled.line)
            findings = run_custom(enabled.name, enabled.custom, declared_at, contracts, evidence)
        elif enabled.name in _ON_EVIDENCE:
            findings = _ON_EVIDENCE[enabled.name](graph())
        else:
            findings = _ON_DECLARATIONS[enabled.name](locations)
        for finding in findings:
            softened = finding.level is Level.FAIL and not enabled.enforced
            yield replace(finding, level=Level.WARN) if softened else finding
