"""Runs one asset alone in this process, with nothing launched and no hook called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from traceback import FrameSummary
from typing import TYPE_CHECKING, Any

import dagster as dg
from dagster._core.definitions.assets.job.asset_job import (
    IMPLICIT_ASSET_JOB_NAME,
    build_asset_job,
    get_asset_graph_for_job,
)
from dagster._core.errors import DagsterAssetCheckFailedError
from dagster._core.execution.plan import execute_plan, inputs
from dagster._core.pipes import utils as pipes_utils

from invaract_dagster.orchestration.internals.patches import Events
from invaract_dagster.orchestration.internals.support import DAGSTER
from invaract_dagster.patching import Function, Patch, Patches

if TYPE_CHECKING:
    from invaract_dagster.check.assets.runner import AssetRunner

AssetCheckFailedError = DagsterAssetCheckFailedError


@contextmanager
def isolated_steps(runner: AssetRunner) -> Iterator[None]:
    """Keep each step in this process, call none of its hooks, and store none of its events.

    So no run sees what another materialized. Storing events is also half the cost of a small run.
    """

    def step_events(original: Function, context: Any, *more: Any, **kw: Any) -> Any:
        if context.step_launcher:
            runner.refuse_step_launcher()
        return original(context, *more, **kw)

    def load_input(original: Function, manager: Any, context: Any, *more: Any, **kw: Any) -> Events:
        try:
            yield from original(manager, context, *more, **kw)
        except Exception:
            runner.input_failed(context.name, context.asset_key if context.has_asset_key else None)
            raise

    step, manager = ("step_context",), ("input_manager", "context")
    pipes = "build_external_execution_context_data"
    patches = Patches(
        DAGSTER,
        [
            Patch(execute_plan, "dagster_event_sequence_for_step", step, step_events),
            Patch(execute_plan, "_trigger_hook", step, lambda *_, **__: iter(())),
            Patch(dg.DagsterInstance, "handle_new_event", (), lambda *_, **__: None),
            Patch(inputs, "_load_input_with_input_manager", manager, load_input),
            Patch(pipes_utils, pipes, (), lambda *_, **__: runner.refuse_pipes()),
        ],
        "steps",
    )
    patches.install()
    try:
        yield
    finally:
        patches.uninstall()


def job_of_assets(
    graph: dg.AssetGraph, resources: Mapping[str, Any], keys: Collection[dg.AssetKey]
) -> dg.JobDefinition:
    """Return a job of these assets of one definition, with only the checks that it cannot omit."""
    asset = graph.assets_def_for_key(next(iter(keys)))
    selection: dg.AssetSelection = dg.AssetSelection.assets(*keys).without_checks()
    if asset.check_keys and not asset.can_subset:
        selection |= dg.AssetSelection.checks(*asset.check_keys)
    own_graph = get_asset_graph_for_job(graph, selection, allow_different_partitions_defs=True)
    return build_asset_job(
        IMPLICIT_ASSET_JOB_NAME,
        own_graph,
        allow_different_partitions_defs=True,
        resource_defs=resources,
    )


def is_dagsters_io_manager(resource: dg.ResourceDefinition) -> bool:
    """Return whether it comes with Dagster or an integration, such as those that pickle to S3."""
    return isinstance(resource, dg.IOManagerDefinition) and resource._is_dagster_maintained()


def node_name(asset: dg.AssetsDefinition) -> str:
    """Return the name under which run configuration addresses the asset's op or graph."""
    return asset.node_def.name


def function_start(asset: dg.AssetsDefinition) -> FrameSummary | None:
    """Return where the asset's function is defined, or None if it is a graph of several."""
    compute = getattr(asset.node_def, "compute_fn", None)
    function: Callable[..., Any] | None = getattr(compute, "decorated_fn", compute)
    code = getattr(function and inspect.unwrap(function), "__code__", None)
    if code is None:
        return None
    return FrameSummary(code.co_filename, code.co_firstlineno, code.co_name, lookup_line=False)
