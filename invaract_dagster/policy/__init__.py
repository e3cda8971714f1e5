"""Organizational policy: what every contract must declare, and what is forced on every job."""

from invaract_dagster.policy.findings import EnabledGuarantee, Expiry, PolicyBreach, PolicyFinding
from invaract_dagster.policy.loading import (
    InvalidPolicyError,
    PolicyCheck,
    PolicySource,
    as_policy,
    check_policy_files,
    load_policy,
    looks_like_policy,
    parse_policy,
)
from invaract_dagster.policy.model import BUILT_IN_GUARANTEES, PolicyDocument, PolicyEntry
from invaract_dagster.policy.org_policy import OrgPolicy

__all__ = [
    "BUILT_IN_GUARANTEES",
    "EnabledGuarantee",
    "Expiry",
    "InvalidPolicyError",
    "OrgPolicy",
    "PolicyBreach",
    "PolicyCheck",
    "PolicyDocument",
    "PolicyEntry",
    "PolicyFinding",
    "PolicySource",
    "as_policy",
    "check_policy_files",
    "load_policy",
    "looks_like_policy",
    "parse_policy",
]
