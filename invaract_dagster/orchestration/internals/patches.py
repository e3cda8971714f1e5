"""Patches Dagster so that a supervisor can follow each step.

Wrapping an op's function would miss IO managers, and would change the identity of the user's asset.
Dagster has no hook around a whole step, so four of its functions are wrapped instead, and what
`open_pipes_session` calls. A step with no supervisor runs through them unchanged.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from itertools import chain
from types import CodeType, ModuleType
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import dagster as dg
from dagster._core.execution.plan import execute_plan, execute_step
from dagster._core.pipes import utils as pipes_utils

from invaract_dagster.orchestration.internals.step import Step
from invaract_dagster.orchestration.internals.support import DAGSTER, unsupported
from invaract_dagster.orchestration.internals.values import ReturnedOutput
from invaract_dagster.patching import Function, Patch, Patches

Events = Iterator[dg.DagsterEvent]


class PipesListener(Protocol):
    """Follows one Pipes session."""

    def extras(self) -> Mapping[str, Any]: ...

    def message_params(self, reader: dg.PipesMessageReader) -> Mapping[str, Any]: ...

    def handle(self, payload: object) -> bool:
        """Return whether a custom message is ours, and handle it if so. The asset gets the rest.

        It is called on the reader's thread.
        """

    def close(self) -> None:
        """Note that every message has been read."""


class Supervisor(Protocol):
    """Follows one step from before its first input is loaded until its last output is stored."""

    def run(self, events: Events) -> Events: ...

    def store_output(self, key: dg.AssetKey | None, events: Events) -> Events: ...

    def materialize(self, materialization: dg.AssetMaterialization) -> dg.AssetMaterialization:
        return materialization

    def succeed(self) -> None:
        """Finish the step. This is the last moment at which it can still fail."""
        return

    def pipes_listener(self, extras: Mapping[str, Any]) -> PipesListener | None:
        return None


_supervisor_for: Callable[[Step], Sequence[Supervisor]] | None = None
_supervisors: dict[object, Sequence[Supervisor]] = {}
_steps: dict[object, Step] = {}
_opening: ContextVar[PipesListener | None] = ContextVar("invaract_pipes_listener", default=None)
_listeners: WeakKeyDictionary[object, tuple[PipesListener, Mapping[str, Any]]] = WeakKeyDictionary()
"""For each Pipes message handler of a supervised step: its listener, and the parameters to add."""


def supervise_steps(supervisor_for: Callable[[Step], Sequence[Supervisor]]) -> None:
    """Offer every step that this process runs from now on to `supervisor_for`."""
    global _supervisor_for
    if _supervisor_for is None:
        _patch_dagster()
    _supervisor_for = supervisor_for


def _patch_dagster() -> None:
    event, handler, step = dg.DagsterEvent, dg.PipesMessageHandler, "step_context"
    build_context = "build_external_execution_context_data"
    patches_by_caller = {
        execute_plan: [
            Patch(execute_plan, "core_dagster_event_sequence_for_step", (step,), _step_events)
        ],
        execute_step: [
            Patch(execute_step, "_type_check_and_store_output", (step, "output"), _output_events),
            Patch(event, "asset_materialization", (step, "materialization"), _materialization),
            Patch(event, "step_success_event", (step,), _success),
        ],
        pipes_utils: [
            Patch(pipes_utils, build_context, ("context", "extras"), _pipes_context),
            Patch(handler, "handle_messages", ("self",), _handle_messages),
            Patch(handler, "handle_message", ("self", "message"), _handle_message),
        ],
    }
    for caller, patches in patches_by_caller.items():
        # Wrapping a name that is kept but no longer called would leave steps unguarded in silence.
        used = _names_used_in(caller)
        for patch in patches:
            if patch.name not in used:
                raise unsupported(f"{caller.__name__} does not call {patch.name}")
    new_handler = Patch(handler, "__init__", ("self", "context", "message_reader"), _new_handler)
    Patches(DAGSTER, [new_handler, *chain(*patches_by_caller.values())], "steps").install()


def _names_used_in(module: ModuleType) -> set[str]:
    """Return the names that the module's functions use as shipped, whatever has wrapped them."""
    loader: Any = module.__spec__ and module.__spec__.loader
    names: set[str] = set()
    pending = list(loader.get_code(module.__name__).co_consts)
    while pending:
        if isinstance(code := pending.pop(), CodeType):
            names.update(code.co_names)
            pending += code.co_consts
    return names


def _step_events(
    original: Function, context: dg.StepExecutionContext, *more: Any, **kw: Any
) -> Events:
    step = Step(context)
    supervisors = _supervisor_for(step) if _supervisor_for else ()
    _supervisors[context], _steps[context] = supervisors, step
    try:
        events = step.dagsters_events = original(context, *more, **kw)
        for supervisor in supervisors:
            events = supervisor.run(events)
        yield from events
    finally:
        del _supervisors[context], _steps[context]


def _output_events(
    original: Function, context: dg.StepExecutionContext, output: Any, *more: Any, **kw: Any
) -> Events:
    if _supervisors.get(context):
        # A supervisor may replace the value, and the asset's own `Output` must stay as it is.
        output = copy(output)
        _steps[context].returned_output = ReturnedOutput(context, output)
    events: Events = original(context, output, *more, **kw)
    for supervisor in _supervisors.get(context, ()):
        layer = context.job_def.asset_layer
        key = layer.get_asset_key_for_node_output(context.node_handle, output.output_name)
        events = supervisor.store_output(key, events)
    return events


def _materialization(
    original: Function, context: object, made: dg.AssetMaterialization, *more: Any, **kw: Any
) -> Any:
    for supervisor in _supervisors.get(context, ()):
        made = supervisor.materialize(made)
    return original(context, made, *more, **kw)


def _success(original: Function, context: object, *more: Any, **kw: Any) -> Any:
    for supervisor in _supervisors.get(context, ()):
        supervisor.succeed()
    return original(context, *more, **kw)


def _pipes_context(
    original: Function, context: Any, extras: Mapping[str, Any] | None, *more: Any, **kw: Any
) -> Any:
    try:
        supervisors = _supervisors.get(context.get_step_execution_context(), ())
    except dg.DagsterError:  # an asset that is called as a plain function has no step
        supervisors = ()
    # A second supervisor is a dry run, which gets its writes from the first.
    listener = supervisors[0].pipes_listener(extras or {}) if supervisors else None
    _opening.set(listener)
    extras = {**(extras or {}), **listener.extras()} if listener else extras
    return original(context, extras, *more, **kw)


def _new_handler(
    original: Function, handler: object, context: Any, reader: Any, *more: Any, **kw: Any
) -> None:
    original(handler, context, reader, *more, **kw)
    if listener := _opening.get():
        _opening.set(None)
        _listeners[handler] = listener, listener.message_params(reader)


@contextmanager
def _handle_messages(
    original: Function, handler: object, *more: Any, **kw: Any
) -> Iterator[Mapping[str, Any]]:
    listener, added = _listeners.get(handler, (None, {}))
    try:
        with original(handler, *more, **kw) as params:
            yield {**params, **added} if added else params
    finally:
        if listener:
            listener.close()


def _handle_message(
    original: Function, handler: object, message: Any, *more: Any, **kw: Any
) -> Any:
    listener, _ = _listeners.get(handler, (None, {}))
    is_custom = listener and message["method"] == "report_custom_message"
    if listener and is_custom and listener.handle(message["params"]["payload"]):
        return None
    return original(handler, message, *more, **kw)
