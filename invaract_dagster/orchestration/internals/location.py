"""Reads the code location around a step, and passes values from its first load to its runs."""

from __future__ import annotations

import dagster as dg
from dagster._core.definitions.definitions_load_context import (
    DefinitionsLoadContext,
    DefinitionsLoadType,
)

from invaract_dagster.orchestration.internals.step import Step


def graph_of_location(step: Step) -> dg.AssetGraph | None:
    """Return every asset beside the step. A job of plain ops knows none unless it was launched."""
    context = step._context
    if context.assets_def:
        graph = context.job_def.asset_layer.asset_graph
        return getattr(graph, "source_asset_graph", graph)
    return step.repository.asset_graph if step.repository else None


def tags_of_plain_op(step: Step) -> dict[str, str] | None:
    """Return the op's tags, or None if the step belongs to an asset or an asset check."""
    return None if step._context.assets_def else dict(step._context.op.tags)


def checked_specs(step: Step) -> list[dg.AssetSpec]:
    """Return the assets of the checks that the step is to evaluate."""
    asset, layer = step._context.assets_def, step._context.job_def.asset_layer
    keys = sorted({check.asset_key for check in asset.check_keys}) if asset else []
    return [layer.get(key).to_asset_spec() for key in keys if layer.has(key)]


def value_at_first_load(name: str, value: str) -> str:
    """Return what the code server gave under this name. Where that is this process, give `value`.

    Dagster stores it with each run that it plans from those definitions.
    """
    context = DefinitionsLoadContext.get()
    if context.load_type is DefinitionsLoadType.RECONSTRUCTION:
        return str(context.reconstruction_metadata.get(name, value))
    context.add_to_pending_reconstruction_metadata(name, value)
    return value
