"""Checks across contracts: validity, policy, contradictions and type guarantees."""

from invaract_dagster.lint.findings import Level, LintFinding, LintResult, Subject
from invaract_dagster.lint.guarantees.custom import TypeGuaranteeCheck, TypeGuaranteeResult
from invaract_dagster.lint.linter import lint_contracts, lint_paths

__all__ = [
    "Level",
    "LintFinding",
    "LintResult",
    "Subject",
    "TypeGuaranteeCheck",
    "TypeGuaranteeResult",
    "lint_contracts",
    "lint_paths",
]
