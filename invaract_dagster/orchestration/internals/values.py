"""Reads the values that Dagster passes into and out of a running step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import dagster as dg
from dagster._core.execution.plan.outputs import StepOutputHandle


class LoadedInput(NamedTuple):
    """The value of one of the op's parameters, and the upstream asset that it is, if any."""

    name: str
    key: dg.AssetKey | None
    value: object
    graph: dg.AssetGraph
    """The assets that the step's job knows, which include the upstream ones."""
    is_only_parameter: bool


def loaded_inputs(context: dg.StepExecutionContext, events: Any) -> list[LoadedInput]:
    """Return the inputs that are loaded so far. `events` is Dagster's generator for the step.

    No event or context has the values. They are only in that generator's variable `inputs`.
    """
    layer = context.job_def.asset_layer
    while frame := getattr(events, "gi_frame", None):
        if frame.f_code.co_name == "core_dagster_event_sequence_for_step":
            return [
                LoadedInput(
                    name,
                    layer.get_asset_key_for_node_input(context.node_handle, name),
                    value,
                    layer.asset_graph,
                    len(context.op_def.input_defs) == 1,
                )
                for name, value in frame.f_locals.get("inputs", {}).items()
            ]
        events = events.gi_yieldfrom  # Another library has wrapped it.
    return []


class ReturnedOutput:
    """An output that the op has returned, and that its IO manager has not been given yet."""

    def __init__(self, context: dg.StepExecutionContext, output: dg.Output[Any]) -> None:
        self._context, self._output = context, output

    @property
    def value(self) -> Any:
        """What the IO manager will be given."""
        return self._output.value

    @value.setter
    def value(self, value: Any) -> None:
        self._output._value = value

    @property
    def metadata(self) -> Mapping[str, Any]:
        added = self._context.get_output_metadata(self._output.output_name) or {}
        return {**added, **self._output.metadata}

    @property
    def io_manager(self) -> dg.IOManager:
        handle = StepOutputHandle(self._context.step.key, self._output.output_name)
        return self._context.get_io_manager(handle)

    def has_passed_type_check(self, event: dg.DagsterEvent) -> bool:
        """Return whether this is the last event before Dagster calls the IO manager."""
        checked = event.step_output_data.type_check_data if event.is_successful_output else None
        return bool(checked and checked.success)
