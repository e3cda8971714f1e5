"""The watcher of a dry run, which keeps writes so that a contract can be drafted from them."""

from collections.abc import Sequence
from dataclasses import replace

from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.statement import Statement
from invaract_dagster.guard.watcher import EngineHooks, Watcher
from invaract_dagster.verify import ObservedWrite
from invaract_dagster.writes.outcome import WriteOutcome


class Recorder(Watcher):
    """Keeps every write in `writes`, and stops none.

    It keeps those that then fail too: the job's next run will attempt them, under the contract.
    """

    def __init__(
        self, engines: Sequence[EngineHooks], settings: GuardSettings | None = None
    ) -> None:
        super().__init__(engines, settings)
        self.writes: list[ObservedWrite] = []
        self._outcomes: list[tuple[ObservedWrite, WriteOutcome | None]] = []

    @property
    def failed_writes(self) -> list[ObservedWrite]:
        return [write for write, outcome in self._outcomes if outcome and outcome.state == "failed"]

    def judge(
        self, writes: Sequence[ObservedWrite], statement: Statement, settings: GuardSettings
    ) -> None:
        writes = [write.with_query(None) for write in writes]
        self.writes += writes
        self._outcomes += [(write, statement.outcome) for write in writes]
        # The root may be set on the session alone, and drafts are relative to it.
        self.settings = replace(self.settings, root=settings.root)

    @property
    def is_dry_run(self) -> bool:
        return True
