"""The job's side of Dagster Pipes. It needs dagster-pipes, and no Dagster."""

from invaract_dagster.pipes.job import enforce_pipes

__all__ = ["enforce_pipes"]
