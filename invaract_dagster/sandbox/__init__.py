"""Runs a job on a local Spark, against stand-ins for its datasets.

A stand-in is a few rows at a dataset's production path or table name, in a temporary folder.
"""

from invaract_dagster.guard.sandboxed import active_sandbox
from invaract_dagster.sandbox.jobs import NotCheckedError, SandboxJob
from invaract_dagster.sandbox.sandbox import Sandbox

__all__ = ["NotCheckedError", "Sandbox", "SandboxJob", "active_sandbox"]
