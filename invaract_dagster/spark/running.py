"""A write that the guard has let through, on either kind of Spark, until it ends."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from invaract_dagster.writes.model import ObservedWrite
from invaract_dagster.writes.outcome import WriteOutcome, WriteStatistics


@dataclass(eq=False)
class RunningWrite:
    """One statement, which may write to several targets."""

    writes: Sequence[ObservedWrite]
    outcome: WriteOutcome
    started: float = field(default_factory=time.monotonic)

    def finish(self, statistics: WriteStatistics | None = None) -> None:
        """Record that Spark ran the statement with no error.

        In `ignore` mode Spark does nothing if the target exists, and does not say so. Such a
        write has landed only if the target was new, or if Spark counted files.
        """
        statistics = statistics or WriteStatistics()
        if any(map(_may_be_skipped, self.writes)) and not statistics.file_count:
            return
        if statistics.duration_ms is None:
            elapsed = round((time.monotonic() - self.started) * 1000)
            statistics = statistics.model_copy(update={"duration_ms": elapsed})
        self.outcome.land(statistics)


def _may_be_skipped(write: ObservedWrite) -> bool:
    return write.save_mode == "ignore" and write.target_exists is not False
