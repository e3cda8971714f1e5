"""A job that leaves its writes behind as evidence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from invaract_dagster.evidence.runs import EvidenceSaver
from invaract_dagster.guard import Guard

if TYPE_CHECKING:
    from invaract_dagster.launch.jobs import Job


class RecordingRun:
    """`guard` is the watcher of `job`."""

    def __init__(self, job: Job, guard: Guard, saver: EvidenceSaver) -> None:
        self.watcher = guard
        self._job = job
        self._saver = saver
        guard.on_judged = guard.on_ended = saver.save

    def start(self) -> None:
        self._job.start()

    def conclude(self, status: int) -> int:
        status = self._job.conclude(status)
        if status == 0:
            self._saver.finish()
        return status
