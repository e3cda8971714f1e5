"""Reads and copies definitions, and passes values from their first load to their runs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeGuard, TypeVar

import dagster as dg
from dagster._core.definitions.assets.definition.cacheable_assets_definition import (
    CacheableAssetsDefinition,
)
from dagster._core.definitions.definitions_load_context import (
    DefinitionsLoadContext,
    DefinitionsLoadType,
)
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition
from dagster._record import replace

from invaract_dagster.errors import ConfigurationError

_Instigator = TypeVar("_Instigator", dg.SensorDefinition, dg.ScheduleDefinition)


def definitions_below(context: dg.ComponentLoadContext) -> dg.Definitions:
    """Return what Dagster would load from a component's folder without that component."""
    from dagster.components.core.decl import build_component_decls_from_directory_items

    if not context.path.is_dir():
        raise ConfigurationError(
            f"{context.path} holds a component that governs its folder, so it must be declared "
            "in a defs.yaml. From Python, call govern instead."
        )
    children = build_component_decls_from_directory_items(context, None).values()
    build = _build_by_place if hasattr(context, "component_loc") else _build_by_path
    return dg.Definitions.merge(dg.Definitions(), *build(context, list(children)))


def _build_by_place(context: Any, children: Sequence[Any]) -> list[dg.Definitions]:
    """Build the children, after telling the tree of them: it looks no lower than a defs.yaml."""
    for each in (below for child in children for below in child.iterate_all_component_decls()):
        context.component_tree.state_tracker.set_cache_data(each.loc, component_decl=each)
    return [context.build_defs(child.loc) for child in children]


def _build_by_path(context: Any, children: Sequence[Any]) -> list[dg.Definitions]:
    """Build the children on Dagster 1.12, whose tree takes only components that are loaded."""
    below = [each for child in children for each in child.iterate_all_component_decls()]
    for each in reversed(below):
        loaded = {"component": each._load_component(), "component_decl": each}
        context.component_tree.state_tracker.set_cache_data(each.path, **loaded)
    return [context.build_defs_at_path(child.path) for child in children]


def is_one_op(asset: dg.AssetsDefinition) -> bool:
    return asset.is_executable and isinstance(asset.node_def, dg.OpDefinition)


def may_leave_out_outputs(asset: dg.AssetsDefinition) -> bool:
    return not all(asset.op.output_def_named(key).is_required for key in asset.keys_by_output_name)


def set_blocking(
    asset: dg.AssetsDefinition, blocking: Mapping[dg.AssetCheckKey, bool]
) -> dg.AssetsDefinition:
    """Return the asset, with these checks of its own made blocking or not."""
    specs = asset.node_check_specs_by_output_name
    changed = {
        name: replace(spec, blocking=blocking[spec.key])
        for name, spec in specs.items()
        if blocking.get(spec.key, spec.blocking) != spec.blocking
    }
    if not changed:
        return asset
    attributes = {**asset.get_attributes_dict(), "check_specs_by_output_name": {**specs, **changed}}
    return type(asset).dagster_internal_init(**attributes)


def _targets(defs: dg.Definitions) -> list[dg.AutomationTarget]:
    targets = [target for sensor in defs.sensors or () for target in sensor.targets]
    schedules = defs.schedules or ()
    targets += [each.target for each in schedules if isinstance(each, dg.ScheduleDefinition)]
    return targets


def all_jobs(defs: dg.Definitions) -> list[Any]:
    """Return the jobs that are listed, and those that a sensor or a schedule targets."""
    return [*(defs.jobs or ()), *(each.job_def for each in _targets(defs) if each.has_job_def)]


def targeted_assets(defs: dg.Definitions) -> Iterator[dg.AssetsDefinition]:
    for target in _targets(defs):
        yield from (each for each in target.assets_defs if isinstance(each, dg.AssetsDefinition))


def specs_in_resolved_job(job: object) -> list[dg.AssetSpec]:
    """Return what a job materializes from its own copies of assets. An unresolved one has none."""
    layer = job.asset_layer if isinstance(job, dg.JobDefinition) else None
    assets = (each.assets_def for each in layer.data) if layer else ()
    materializable = (each for each in assets if each.is_materializable)
    return [spec for each in materializable for spec in each.specs if spec.key in each.keys]


def is_cacheable(asset: object) -> TypeGuard[CacheableAssetsDefinition]:
    return isinstance(asset, CacheableAssetsDefinition)


def change_when_built(
    cacheable: CacheableAssetsDefinition, change: Callable[[Sequence[Any]], Sequence[Any]]
) -> CacheableAssetsDefinition:
    """Return cacheable assets that get `change` once Dagster builds them, and they have keys."""

    class Changed(CacheableAssetsDefinition):
        def compute_cacheable_data(self) -> Sequence[Any]:
            return cacheable.compute_cacheable_data()

        def build_definitions(self, data: Sequence[Any]) -> Sequence[dg.AssetsDefinition]:
            return change(cacheable.build_definitions(data))

    return Changed(cacheable.unique_id)


def prevent_copies(definition: _Instigator) -> _Instigator:
    """Keep components from copying the definition to add metadata, as two copies would collide."""
    copy_with: Any = definition.with_attributes

    def with_attributes(**changes: Any) -> Any:
        return definition if changes.keys() <= {"metadata"} else copy_with(**changes)

    vars(definition)["with_attributes"] = with_attributes
    return definition


def replace_fields(defs: dg.Definitions, **fields: list[Any]) -> dg.Definitions:
    return replace(defs, **fields)


def specs_in_graph(graph: dg.AssetGraph) -> list[dg.AssetSpec]:
    return [node.to_asset_spec() for node in graph.asset_nodes]


def job_over_asset_graph(
    name: str, build: Callable[[Sequence[dg.AssetSpec], Collection[dg.AssetKey]], dg.JobDefinition]
) -> UnresolvedAssetJobDefinition:
    """Return a job that is built late, from a code location's specs and materializable keys."""

    class LateJob(UnresolvedAssetJobDefinition):
        def resolve(self, asset_graph: dg.AssetGraph, *_: Any, **__: Any) -> dg.JobDefinition:
            return build(specs_in_graph(asset_graph), asset_graph.materializable_asset_keys)

        def with_metadata(self, metadata: Mapping[str, Any]) -> UnresolvedAssetJobDefinition:
            return self  # for the reason given in `prevent_copies`

    return LateJob(name, dg.AssetSelection.assets())


def source_asset_spec(asset: dg.SourceAsset) -> dg.AssetSpec:
    return dg.AssetSpec(
        asset.key, description=asset.description, metadata=asset.raw_metadata, tags=asset.tags
    )


def replace_source_asset_spec(asset: dg.SourceAsset, spec: dg.AssetSpec) -> dg.SourceAsset:
    """Return a copy of a `SourceAsset` with this spec's text. `map_asset_specs` refuses one."""
    described = dg.SourceAsset(
        spec.key, description=spec.description, metadata=spec.metadata, tags=spec.tags
    )
    updated = copy.copy(asset)
    for name in ("description", "metadata", "raw_metadata", "tags"):
        setattr(updated, name, getattr(described, name))
    return updated


def value_at_first_load(name: str, value: str) -> str:
    """Return what the code server gave under this name. Where that is this process, give `value`.

    Dagster stores it with each run that it plans from those definitions.
    """
    context = DefinitionsLoadContext.get()
    if context.load_type is DefinitionsLoadType.RECONSTRUCTION:
        return str(context.reconstruction_metadata.get(name, value))
    context.add_to_pending_reconstruction_metadata(name, value)
    return value
