"""Keeps the steps of a sandbox in this process, and away from real IO managers and clusters."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from traceback import FrameSummary, walk_stack
from types import FrameType
from typing import TYPE_CHECKING, Any

import dagster as dg
from dagster._core.definitions.assets.job.asset_job import (
    IMPLICIT_ASSET_JOB_NAME,
    build_asset_job,
    get_asset_graph_for_job,
)
from dagster._core.errors import DagsterAssetCheckFailedError
from dagster._core.execution.plan import execute_plan
from dagster._core.pipes import utils as pipes_utils

from invaract_dagster.check.assets.io_managers import StandInIOManager, decorated_function
from invaract_dagster.check.assets.pipes_scripts import StandInPipesClient
from invaract_dagster.check.sandbox import Sandbox
from invaract_dagster.check.sandbox.jobs import OPT_OUT
from invaract_dagster.orchestration.execution.io_managers import spark_use_of
from invaract_dagster.orchestration.internals.support import DAGSTER
from invaract_dagster.patching import Function, Patch, Patches

if TYPE_CHECKING:
    from invaract_dagster.check.assets.runner import AssetRunner

AssetCheckFailedError = DagsterAssetCheckFailedError
_NOT_LAUNCH = ("self", "context", "extras")


class AssetEndedError(BaseException):
    """Ends an asset whose script has been checked, since its next line would launch that script.

    It is no `Exception`, so that the asset's own handlers let it pass.
    """


def sandboxed_steps(sandbox: Sandbox, runner: AssetRunner | None = None) -> Patches:
    """Return the patch that gives each step stand-ins for its IO managers.

    In a check, which has a `runner`, its Pipes clients get stand-ins too.
    """

    def step_events(original: Function, context: Any, *more: Any, **kw: Any) -> Any:
        if context.step_launcher:
            sandbox.stop(
                "it has a step launcher, which would run it elsewhere",
                f"Check definitions that give it no step launcher. {OPT_OUT}",
            )
        graph = runner.graph if runner else context.job_def.asset_layer.asset_graph
        stand_ins: dict[str, object] = {}
        for key, resource in context.resources._asdict().items():
            if isinstance(resource, dg.InputManager):
                definition = runner.resource_definitions.get(key) if runner else None
                required = context.job_def.resource_defs[key].required_resource_keys
                resources = context.scoped_resources_builder.build(required)._asdict().values()
                stand_ins[key] = StandInIOManager(
                    sandbox, context, graph, resource, definition, resources
                )
            elif runner and isinstance(resource, dg.PipesClient):
                stand_ins[key] = StandInPipesClient(sandbox, runner.folder, resource)
                # A resource that is a parameter of the asset comes from here.
                context.resources.original_resource_dict[key] = stand_ins[key]
        context._resources = context.resources._replace(**stand_ins)
        return original(context, *more, **kw)

    patch = Patch(execute_plan, "dagster_event_sequence_for_step", ("step_context",), step_events)
    return Patches(DAGSTER, [patch], "steps")


@contextmanager
def isolated_steps(sandbox: Sandbox, runner: AssetRunner) -> Iterator[None]:
    """Sandbox each step, call none of its hooks, and store none of its events.

    So no run sees what another materialized. Storing events is also half the cost of a small run.
    """

    def pipes_context(original: Function, context: Any, extras: Any, *more: Any, **kw: Any) -> Any:
        """Check the script of a session that no resource opens, from its opener's variables."""
        opener = _session_opener()
        if isinstance(client := opener.get("self"), StandInPipesClient):
            return original(context, extras, *more, **kw)
        launch = {name: value for name, value in opener.items() if name not in _NOT_LAUNCH}
        StandInPipesClient(sandbox, runner.folder, client).run(
            context=context, extras=extras, **launch
        )
        raise AssetEndedError

    pipes = "build_external_execution_context_data"
    patches = Patches(
        DAGSTER,
        [
            Patch(execute_plan, "_trigger_hook", ("step_context",), lambda *_, **__: iter(())),
            Patch(dg.DagsterInstance, "handle_new_event", (), lambda *_, **__: None),
            Patch(pipes_utils, pipes, ("context", "extras"), pipes_context),
        ],
        "steps",
    )
    with ExitStack() as undo:
        for each in (patches, sandboxed_steps(sandbox, runner)):
            each.install()
            undo.callback(each.uninstall)
        yield


def _session_opener() -> dict[str, Any]:
    """Return the local variables of the function that is entering `open_pipes_session`."""
    calls = [call for call, _ in walk_stack(inspect.currentframe())]
    opening = next(at for at, call in enumerate(calls) if call.f_globals is vars(pipes_utils))
    return dict(next(call for call in calls[opening + 1 :] if not _is_plumbing(call)).f_locals)


def _is_plumbing(call: FrameType) -> bool:
    return call.f_globals.get("__name__") in ("contextlib", pipes_utils.__name__)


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


def unneeded_io_managers(job: dg.JobDefinition) -> set[str]:
    """Return the keys of the job's IO managers that no op asks for as a resource of its own.

    An asset can be checked without starting these, which may need credentials or a connection.
    """
    needed = job.get_required_resource_defs()
    asked = {key for op in job.graph.iterate_op_defs() for key in op.required_resource_keys}
    asked.update(*(resource.required_resource_keys for resource in needed.values()))
    managers = dg.IOManagerDefinition | dg.InputManagerDefinition
    return {key for key, resource in needed.items() if isinstance(resource, managers)} - asked


def spark_io_managers(job: dg.JobDefinition) -> set[str]:
    """Return the keys of the project's IO managers that store the job's outputs through Spark."""
    needed = job.get_required_resource_defs()
    storing = {out.io_manager_key for op in job.graph.iterate_op_defs() for out in op.output_defs}
    return {
        key
        for key in storing & needed.keys()
        if spark_use_of(needed[key], map(needed.get, needed[key].required_resource_keys)).writes
    }


def node_name(asset: dg.AssetsDefinition) -> str:
    """Return the name under which run configuration addresses the asset's op or graph."""
    return asset.node_def.name


def function_start(asset: dg.AssetsDefinition) -> FrameSummary | None:
    """Return where the asset's function is defined, or None if it is a graph of several."""
    code = getattr(decorated_function(asset.node_def), "__code__", None)
    if code is None:
        return None
    return FrameSummary(code.co_filename, code.co_firstlineno, code.co_name, lookup_line=False)
