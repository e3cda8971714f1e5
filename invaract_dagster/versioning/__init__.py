"""Compares the contracts in two files or folders, or in one with its past in git."""

from invaract_dagster.versioning.diff import Diff, diff_against, diff_paths
from invaract_dagster.versioning.findings import diff_findings
from invaract_dagster.versioning.impact import impact_findings, impacts_of

__all__ = ["Diff", "diff_against", "diff_findings", "diff_paths", "impact_findings", "impacts_of"]
