"""Stands between a job and its writes, whatever the engine."""

from invaract_dagster.guard.guard import Guard

__all__ = ["Guard"]
