"""Following a pipeline that has started to its end."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any

from apache_beam import __version__
from apache_beam.runners.runner import PipelineState

from invaract_dagster.patching import Function, Patch, Patches, UnsupportedLibraryError
from invaract_dagster.writes.outcome import WriteOutcome, WriteStatistics

BEAM = f"Apache Beam {__version__}"


class RunningPipeline:
    """Ends an outcome once the result of `Pipeline.run` shows that the pipeline has ended."""

    def __init__(self, result: Any, outcome: WriteOutcome, started: float) -> None:
        self._result = result
        self._outcome = outcome
        self._started = started

    @property
    def has_ended(self) -> bool:
        return self._outcome.state != "unknown"

    def follow(self) -> None:
        self.read_state()
        if self.has_ended:
            return
        patches = [
            Patch(self._result, it, (), self._call) for it in ("wait_until_finish", "cancel")
        ]
        # The pipeline is verified and running. A result that cannot be followed stays unknown.
        with suppress(UnsupportedLibraryError, TypeError):
            Patches(BEAM, patches).install()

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
