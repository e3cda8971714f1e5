"""Runs a job on a local Spark, against stand-ins for its datasets.

A stand-in is a few rows at a dataset's production path or table name, in a temporary folder.
The public interface is `invaract_dagster.testing`.
"""

from invaract_dagster.check.sandbox.jobs import NotCheckedError as NotCheckedError
from invaract_dagster.check.sandbox.jobs import SandboxJob as SandboxJob
from invaract_dagster.check.sandbox.sandbox import Sandbox as Sandbox
