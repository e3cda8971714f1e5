"""Organizational policy: what every contract must declare, and what is forced on every job."""

from invaract_dagster.policy.findings import PolicyBreach, PolicyFinding
from invaract_dagster.policy.loading import (
    InvalidPolicyError,
    PolicyCheck,
    check_policy_files,
    load_policy,
    parse_policy,
)
from invaract_dagster.policy.model import PolicyEntry
from invaract_dagster.policy.org_policy import OrgPolicy

__all__ = [
    "InvalidPolicyError",
    "OrgPolicy",
    "PolicyBreach",
    "PolicyCheck",
    "PolicyEntry",
    "PolicyFinding",
    "check_policy_files",
    "load_policy",
    "parse_policy",
]
