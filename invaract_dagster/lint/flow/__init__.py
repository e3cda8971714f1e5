"""Builds, from recorded writes, a graph of how columns flow between the contracts' datasets."""

from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.flow.jobs import Job
from invaract_dagster.lint.flow.places import Place

__all__ = ["FlowGraph", "Job", "Place"]
