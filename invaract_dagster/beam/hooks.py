"""Putting the guard ahead of `Pipeline.run`, whatever the runner, and taking it out again."""

from __future__ import annotations

import sys
import time
from contextvars import ContextVar
from typing import Any

from apache_beam import Pipeline

from invaract_dagster.beam.pipelines import engine_of, writes_of
from invaract_dagster.beam.results import BEAM, RunningPipeline
from invaract_dagster.guard import submit
from invaract_dagster.guard.faults import faulty_write
from invaract_dagster.interrupts import is_interrupt
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.writes.outcome import WriteOutcome

# For some runners `run` rebuilds the pipeline from its portable form, and runs that in turn.
_is_running: ContextVar[bool] = ContextVar("invaract_beam_running", default=False)


class BeamHooks:
    def __init__(self) -> None:
        self._patches = Patches(BEAM, [Patch(Pipeline, "run", ("self",), self._run)])
        self._running: list[RunningPipeline] = []

    def install(self) -> None:
        self._patches.install()

    def uninstall(self) -> None:
        """Also read the state of each pipeline that the job did not wait for."""
        self._patches.uninstall()
        running, self._running = self._running, []
        if not is_interrupt(sys.exc_info()[1]):
            for each in running:
                each.read_state()

    def _run(self, original: Function, pipeline: Any, *arguments: Any, **keywords: Any) -> Any:
        if _is_running.get():
            return original(pipeline, *arguments, **keywords)
        outcome = WriteOutcome()
        _judge(pipeline, outcome)
        started, token = time.monotonic(), _is_running.set(True)
        try:
            result = original(pipeline, *arguments, **keywords)
        except Exception as error:
            # An interrupt need not stop the pipeline, which may be running on a cluster.
            if not is_interrupt(error):
                outcome.fail()
            raise
        finally:
            _is_running.reset(token)
        running = RunningPipeline(result, outcome, started)
        running.follow()
        self._running = [each for each in (*self._running, running) if not each.has_ended]
        return result


def _judge(pipeline: Any, outcome: WriteOutcome) -> None:
    try:
        writes = writes_of(pipeline)
    except Exception as error:
        writes = [faulty_write(engine_of(pipeline), error)]
    if writes:
        submit(writes, outcome=outcome)
