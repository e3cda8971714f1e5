"""Checks an observed write against a contract. Nothing here needs an engine."""

from invaract_dagster.verify.findings import (
    RoleVerdict,
    Unproven,
    Verdict,
    Violation,
    ViolationType,
)
from invaract_dagster.verify.options import VerificationOptions
from invaract_dagster.verify.report import RecordedWrite, Report
from invaract_dagster.verify.verifier import verify
from invaract_dagster.writes.model import ObservedWrite

__all__ = [
    "ObservedWrite",
    "RecordedWrite",
    "Report",
    "RoleVerdict",
    "Unproven",
    "Verdict",
    "VerificationOptions",
    "Violation",
    "ViolationType",
    "verify",
]
