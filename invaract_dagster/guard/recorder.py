"""The watcher of a dry run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.watcher import EngineHooks, Watcher
from invaract_dagster.verify import ObservedWrite


class Recorder(Watcher):
    """Keeps every write in `writes`, and stops none."""

    def __init__(
        self, engines: Sequence[EngineHooks], settings: GuardSettings | None = None
    ) -> None:
        super().__init__(engines, settings)
        self.writes: list[ObservedWrite] = []

    def declares(self, write: ObservedWrite) -> bool:
        return False

    def judge(self, writes: Sequence[ObservedWrite], settings: GuardSettings) -> None:
        self.writes += writes
        # The root may be set on the session alone, and drafts are relative to it.
        self.settings = replace(self.settings, root=settings.root)

    @property
    def is_dry_run(self) -> bool:
        return True
