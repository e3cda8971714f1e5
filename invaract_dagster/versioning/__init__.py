"""Compares the contracts in two files or folders, or in one with its past in git."""

from invaract_dagster.versioning.diff import Diff, diff_against, diff_paths

__all__ = ["Diff", "diff_against", "diff_paths"]
