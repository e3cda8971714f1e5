"""How a statement ended once the guard had let it through."""

import logging
import threading
from collections.abc import Callable
from typing import Literal

from invaract_dagster.writes.stored import Value

State = Literal["unknown", "landed", "failed", "skipped"]
"""`unknown` is the state of a write that is still running, or whose end nobody saw.
`skipped` is that of an idempotent write which the table had already, and so did not commit."""

_log = logging.getLogger("invaract_dagster")


class WriteStatistics(Value):
    """What the engine reports of a write that landed. What it does not report is None."""

    duration_ms: int | None = None
    row_count: int | None = None
    bytes_written: int | None = None
    file_count: int | None = None
    delta_version: int | None = None
    iceberg_snapshot_id: int | None = None


class WriteOutcome:
    """The outcome of one statement, which its engine sets once, when the statement ends.

    A report is made before its write runs, so it holds this object and not a value.
    """

    def __init__(self, state: State = "unknown", statistics: WriteStatistics | None = None) -> None:
        self.state = state
        self.statistics = statistics or WriteStatistics()
        self._listeners: list[Callable[[], None]] = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.state, self.statistics)

    def land(self, statistics: WriteStatistics | None = None) -> None:
        self._end("landed", statistics or self.statistics)

    def fail(self, statistics: WriteStatistics | None = None) -> None:
        """Record that the engine failed. Unless it counts 0 files, the target may have changed."""
        self._end("failed", statistics or self.statistics)

    def skip(self) -> None:
        """Record that the statement ended with no error, and that the engine committed nothing."""
        self._end("skipped", self.statistics)

    def when_ended(self, listener: Callable[[], None]) -> None:
        """Call `listener` when the statement ends, or now if it already has."""
        with self._lock:
            if self.state == "unknown":
                self._listeners.append(listener)
                return
        _notify(listener)

    def when(self, state: State, listener: Callable[[], None]) -> None:
        """Call `listener` if the statement ends, or has ended, in this state."""
        self.when_ended(lambda: listener() if self.state == state else None)

    def _end(self, state: State, statistics: WriteStatistics) -> None:
        with self._lock:
            if self.state != "unknown":
                return
            self.statistics, self.state = statistics, state
            listeners, self._listeners = self._listeners, []
        for listener in listeners:
            _notify(listener)


def _notify(listener: Callable[[], None]) -> None:
    """Call a listener and log any error, which the job would mistake for a failed write."""
    try:
        listener()
    except Exception:
        _log.exception("could not record how a write ended")
