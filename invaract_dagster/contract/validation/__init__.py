"""Finds what is wrong with a contract beyond its shape."""

from invaract_dagster.contract.validation.datasets import contract_problems

__all__ = ["contract_problems"]
