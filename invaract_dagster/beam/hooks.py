"""Patches Beam to verify each pipeline, whatever the runner, and records how it ended."""

import sys
import time
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from apache_beam import Pipeline, __version__
from apache_beam.runners.runner import PipelineRunner, PipelineState

from invaract_dagster.beam.pipelines import engine_of, writes_of
from invaract_dagster.context_values import value_set
from invaract_dagster.errors import is_interrupt
from invaract_dagster.guard.dispatch import submit
from invaract_dagster.guard.faults import faulty_write
from invaract_dagster.guard.statement import Statement
from invaract_dagster.patching import Function, Patch, Patches, UnsupportedLibraryError
from invaract_dagster.writes.outcome import WriteOutcome, WriteStatistics

# For some runners `run` rebuilds the pipeline from its portable form, and runs that in turn.
_is_running: ContextVar[bool] = ContextVar("invaract_beam_running", default=False)
_BEAM = f"Apache Beam {__version__}"


class BeamHooks:
    def __init__(self) -> None:
        run = Patch(Pipeline, "run", ("self",), self._run)
        # Each runner has its own `run_pipeline`, and its class may be imported only later.
        look_up = Patch(PipelineRunner, "__getattribute__", (), self._attribute_of_runner)
        self._patches = Patches(_BEAM, [run, look_up])
        self._running: list[_RunningPipeline] = []

    def install(self) -> None:
        self._patches.install()

    def uninstall(self) -> None:
        """Remove the patches, and read the state of each pipeline that the job did not wait for."""
        self._patches.uninstall()
        running, self._running = self._running, []
        if not is_interrupt(sys.exc_info()[1]):
            for pipeline in running:
                pipeline.read_state()

    def _attribute_of_runner(self, original: Function, runner: Any, name: str) -> Any:
        found = original(runner, name)
        return partial(self._run, found) if name == "run_pipeline" else found

    def _run(self, original: Function, pipeline: Any, *arguments: Any, **keywords: Any) -> Any:
        if _is_running.get():
            return original(pipeline, *arguments, **keywords)
        outcome = WriteOutcome()
        _submit(pipeline, outcome)
        started = time.monotonic()
        try:
            with value_set(_is_running, True):
                result = original(pipeline, *arguments, **keywords)
        except Exception as error:
            # An interrupt need not stop the pipeline, which may be running on a cluster.
            if not is_interrupt(error):
                outcome.fail()
            raise
        running = _RunningPipeline(result, outcome, started)
        running.follow()
        self._running = [each for each in (*self._running, running) if not each.has_ended]
        return result


def _submit(pipeline: Any, outcome: WriteOutcome) -> None:
    try:
        writes = writes_of(pipeline)
    except Exception as error:
        writes = [faulty_write(engine_of(pipeline), error)]
    if writes:
        submit(Statement(writes, outcome))


class _RunningPipeline:
    """Ends an outcome once the result of `Pipeline.run` shows that the pipeline has ended."""

    def __init__(self, result: Any, outcome: WriteOutcome, started: float) -> None:
        self._result, self._outcome, self._started = result, outcome, started

    @property
    def has_ended(self) -> bool:
        return self._outcome.state != "unknown"

    def follow(self) -> None:
        self.read_state()
        if self.has_ended:
            return
        methods = ("wait_until_finish", "cancel")
        patches = [Patch(self._result, method, (), self._call) for method in methods]
        # The pipeline is verified and running. A result that cannot be followed stays unknown.
        with suppress(UnsupportedLibraryError, TypeError):
            Patches(_BEAM, patches).install()

    def read_state(self) -> None:
        # Dataflow calls a pipeline DONE when it only saved a template, and ran nothing.
        if self.has_ended or not getattr(self._result, "has_job", True):
            return
        # `state` may ask a job server, which some runners stop as soon as the pipeline ends.
        state = getattr(self._result, "_state", None)
        if not PipelineState.is_terminal(state):
            with suppress(Exception):
                state = self._result.state
        if state in (PipelineState.DONE, PipelineState.DRAINED):
            elapsed = time.monotonic() - self._started
            self._outcome.land(WriteStatistics(duration_ms=round(elapsed * 1000)))
        elif state in (PipelineState.FAILED, PipelineState.CANCELLED):
            self._outcome.fail()

    def _call(self, original: Function, *arguments: Any, **keywords: Any) -> Any:
        try:
            returned = original(*arguments, **keywords)
        except Exception:
            self.read_state()
            raise
        self.read_state()
        return returned
