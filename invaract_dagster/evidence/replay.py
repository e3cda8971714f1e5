"""Verifies a recorded write again, against its contract as it stands today."""

from dataclasses import replace

from invaract_dagster.contract import Contract
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.policy.enforcement import verify_under
from invaract_dagster.verify import RecordedWrite, Report, VerificationOptions
from invaract_dagster.writes.matching import matching_output
from invaract_dagster.writes.outcome import WriteOutcome


def verify_record(
    record: RecordedWrite,
    contract: Contract,
    policy: OrgPolicy | None,
    options: VerificationOptions,
    fallback_output: str | None = None,
) -> Report:
    """Verify a record under the root and the options that it ran with, plus these options.

    The write is verified as the output that is declared at its target. If there is none, the output
    has moved, and the violation names the one that was recorded, or else `fallback_output`.
    """
    names = [output.name for output in contract.outputs]
    is_own = record.contract_id == contract.id and record.output in names
    moved = record.output if is_own else fallback_output
    output = output_at_target(record, contract) or moved
    rooted = contract.with_root(record.root)
    report = verify_under(policy, rooted, record.write, options | record.options, output)
    outcome = WriteOutcome(record.state, record.statistics) if record.state else None
    return replace(report, blocked=record.blocked, outcome=outcome)


def output_at_target(record: RecordedWrite, contract: Contract) -> str | None:
    """Return the name of the output that a guard would choose today for the record's write."""
    output = matching_output(contract.with_root(record.root), record.write.target)
    return output.name if output else None
