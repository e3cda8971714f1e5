"""Finds what changed between two versions of a contract, and which version that calls for."""

from invaract_dagster.contract.compatibility.changes import Change
from invaract_dagster.contract.compatibility.comparison import Comparison, compare_contracts

__all__ = ["Change", "Comparison", "compare_contracts"]
