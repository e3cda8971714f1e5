"""Checks an observed write against a contract. Nothing here needs an engine."""

from invaract_dagster.verify.findings import (
    Aspect,
    RoleVerdict,
    Unproven,
    Verdict,
    Violation,
    ViolationType,
)
from invaract_dagster.verify.options import VerificationOptions
from invaract_dagster.verify.refusal import ContractViolationError
from invaract_dagster.verify.report import RecordedWrite, Report
from invaract_dagster.verify.verifier import verify
from invaract_dagster.writes.model import ObservedWrite
from invaract_dagster.writes.stored import UnreadableRecordError

__all__ = [
    "Aspect",
    "ContractViolationError",
    "ObservedWrite",
    "RecordedWrite",
    "Report",
    "RoleVerdict",
    "Unproven",
    "UnreadableRecordError",
    "Verdict",
    "VerificationOptions",
    "Violation",
    "ViolationType",
    "verify",
]
