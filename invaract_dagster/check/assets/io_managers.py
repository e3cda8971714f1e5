"""Takes the place of each IO manager of a step, so that none loads or stores anything real."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import dagster as dg
from pyspark.sql import DataFrame

from invaract_dagster.check.assets import upstream_types
from invaract_dagster.check.sandbox import Sandbox
from invaract_dagster.check.sandbox.declarations import inputs_of
from invaract_dagster.check.sandbox.jobs import OPT_OUT
from invaract_dagster.check.sandbox.local_frames import FrameKind
from invaract_dagster.contract import Dataset
from invaract_dagster.frames.libraries import library_of
from invaract_dagster.orchestration.binding.matching import Producers, keys_ending
from invaract_dagster.orchestration.binding.model import (
    Binding,
    binding_of,
    bindings_of,
    plain_value,
)
from invaract_dagster.orchestration.internals import Step

_MOST_PARTITIONS = 31
_NOT_STORED = object()


class StandInIOManager(dg.IOManager):
    """Loads stand-ins and keeps outputs in the sandbox. Other attributes are the real manager's.

    `graph` has the upstream assets as they were defined. `definition` is that of the real manager,
    which a check does not even start unless the asset asks for it as a resource.
    """

    # With no `__dict__` entries, it is not searched for code that hands a frame to Spark.
    __slots__ = ("_definition", "_earlier_writes", "_graph", "_real", "_sandbox", "_step")

    def __init__(
        self,
        sandbox: Sandbox,
        step: dg.StepExecutionContext,
        graph: dg.AssetGraph,
        real: object,
        definition: dg.ResourceDefinition | None,
    ) -> None:
        self._sandbox, self._step, self._graph = sandbox, step, graph
        self._real, self._definition = real, definition
        self._earlier_writes = len(sandbox.current_job.writes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        job, key = self._sandbox.current_job, context.asset_key if context.has_asset_key else None
        job.stored_values[key or _identifier(context)] = obj
        binding = next((each for each in self._bindings() if each.key == key), None)
        if binding is None or (frame := _frame_in(obj)) is None:
            return
        # An asset may write its output itself, and return the frame only for the next asset.
        reports = job.reports[self._earlier_writes :]
        if not (isinstance(frame, DataFrame) and any(map(binding.owns, reports))):
            self._sandbox.store_frame(frame, _rooted_output(binding))

    def load_input(self, context: dg.InputContext) -> Any:
        stored = self._sandbox.current_job.stored_values
        if not context.has_asset_key:
            source = context.upstream_output
            value = stored.get(source and _identifier(source), _NOT_STORED)
            return self._stand_in(context, None) if value is _NOT_STORED else value
        value = stored.get(context.asset_key, _NOT_STORED)
        wanted = upstream_types.kind_named_by(context.dagster_type.typing_type)
        is_other_kind = wanted and not isinstance(value, wanted.frame_class)
        # A Spark frame is loaded anew, since its plan would show the upstream asset's reads.
        needs_loading = is_other_kind or isinstance(value, DataFrame)
        if value is _NOT_STORED or (needs_loading and self._dataset(context, context.asset_key)):
            return self._stand_in(context, context.asset_key)
        return value

    def _stand_in(self, context: dg.InputContext, key: dg.AssetKey | None) -> Any:
        name = key.to_user_string() if key else context.name
        function, upstream = decorated_function(context.op_def), self._function_of(key)
        enforced = context.dagster_type.typing_type
        annotation = upstream_types.annotation_of(function, context.name)
        use, is_free = upstream_types.use_of(function, context.name), enforced is Any
        kind = upstream_types.kind_named_by(enforced)
        dataset = self._dataset(context, key)
        if is_free and not (use.is_used and dataset):
            returns_nothing = upstream_types.annotation_of(upstream, "return") is type(None)
            if returns_nothing or not use.is_used:
                return None
        keys = context.asset_partition_keys if key and context.has_asset_partitions else []
        is_dict = bool(keys) and (
            upstream_types.names_dict(enforced) or (is_free and len(keys) > 1 and use.is_as_dict)
        )
        if not (kind or is_free or is_dict):
            self._sandbox.stop(
                f"it takes '{name}' as a {context.dagster_type.display_name}, and only frames have "
                "stand-ins",
                f"If it needs only the order, name the upstream asset in `deps`. {OPT_OUT}",
            )
        if dataset is None:
            self._sandbox.stop(
                f"it takes the value of '{name}', which no contract declares",
                f"Declare an input named '{key.path[-1] if key else name}', with a schema. If the "
                "asset needs only the order, name the upstream asset in `deps`.",
            )
        if kind is None:
            columns = [field.name for field in self._sandbox.fields_of(dataset)]
            use = upstream_types.ParameterUse() if is_dict else use
            sources = [upstream, self._real_loader()]
            kind = upstream_types.kind_named_by(annotation)
            if not (kind and use.methods <= {*dir(kind.frame_class), *columns}):
                kind = upstream_types.likeliest_kind(use, sources, columns)
        if not is_dict:
            return self._frame(context, dataset, kind)
        return {each: self._frame(context, dataset, kind) for each in keys[-_MOST_PARTITIONS:]}

    def _frame(self, context: dg.InputContext, dataset: Dataset, kind: FrameKind) -> Any:
        """Return the stand-in, with only the `columns` that the `AssetIn` asks for, if it does."""
        frame = self._sandbox.load_frame(dataset, kind)
        columns = plain_value((context.definition_metadata or {}).get("columns"))
        if not (columns and isinstance(columns, list)):
            return frame
        if kind is FrameKind.PANDAS:
            return frame[columns]
        return frame.select(columns) if kind is FrameKind.ARROW else frame.select(*columns)

    def _bindings(self) -> list[Binding]:
        return bindings_of(Step(self._step).selected_specs)

    def _dataset(self, context: dg.InputContext, key: dg.AssetKey | None) -> Dataset | None:
        """Return the input that the upstream asset stands for, or else that asset's own output."""
        bindings = self._bindings()
        own = [each.contract.with_root(each.settings.root) for each in bindings]
        inputs = inputs_of(own or self._sandbox.current_job.contracts)
        producer = None
        if key and self._graph.has(key):
            producer = binding_of(self._graph.get(key).to_asset_spec())
        output = _rooted_output(producer) if producer else None
        written = Producers([(output.location, key)] if output and key else [])
        given = {name for each in bindings for name, fed in each.input_keys.items() if fed == key}
        path = tuple(key.path) if key else ()
        tests: list[Callable[[Dataset], object]] = [
            lambda dataset: written.of(dataset.location),
            lambda dataset: dataset.name in given,
            lambda dataset: path in keys_ending(dataset.location),
            lambda dataset: dataset.name in (*path[-1:], context.name),
            lambda _: not output and len(inputs) == len(context.op_def.input_defs) == 1,
        ]
        return next((dataset for test in tests for dataset in inputs if test(dataset)), output)

    def _function_of(self, key: dg.AssetKey | None) -> Callable[..., Any] | None:
        if not (key and self._graph.has(key)):
            return None
        asset = self._graph.assets_def_for_key(key)
        return decorated_function(asset.node_def) if asset.is_executable else None

    def _real_loader(self) -> Callable[..., Any] | None:
        """Return the real manager's `load_input`, to read its code and annotation."""
        factory = getattr(self._definition, "resource_fn", None)
        named: list[object] = [getattr(self._definition, "configurable_resource_cls", None)]
        if inspect.isfunction(factory):
            variables = inspect.getclosurevars(factory)
            named += [*variables.nonlocals.values(), *variables.globals.values()]
        loaders = (getattr(each, "load_input", None) for each in (*named, self._real))
        return next(filter(None, loaders), None)


def decorated_function(node: object) -> Callable[..., Any] | None:
    """Return the function of an op as its author wrote it, or None for a graph of several."""
    compute = getattr(node, "compute_fn", None)
    function: Callable[..., Any] | None = getattr(compute, "decorated_fn", compute)
    return function and inspect.unwrap(function)


def _rooted_output(binding: Binding) -> Dataset:
    outputs = binding.contract.with_root(binding.settings.root).outputs
    return next(output for output in outputs if output.name == binding.output.name)


def _identifier(context: dg.OutputContext) -> tuple[object, ...]:
    return context.step_key, context.name, context.mapping_key


def _frame_in(value: object) -> Any:
    """Return the value if it is a frame, or the one Spark frame beside a manager's arguments."""
    if isinstance(value, DataFrame) or library_of(value):
        return value
    parts = list(value.values()) if isinstance(value, Mapping) else value
    if not isinstance(parts, tuple | list):
        return None
    frames = [part for part in parts if isinstance(part, DataFrame)]
    return frames[0] if len(frames) == 1 else None
