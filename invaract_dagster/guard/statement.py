"""What an engine tells the guard of one statement, just before it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from invaract_dagster.guard.backups import Backup
from invaract_dagster.guard.scratch.overlap import FindTable
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.writes.model import ObservedWrite, WrittenQuery
from invaract_dagster.writes.outcome import WriteOutcome

EngineSettings = Callable[[], GuardSettings]
"""Returns what an engine's own configuration asks for, and raises if that cannot be used."""
StreamPart = Literal["start", "batch"]


@dataclass(frozen=True)
class Statement:
    """The writes of one statement, with whatever else its engine can tell or do."""

    writes: Sequence[ObservedWrite]
    """What it would write, drop or rename."""
    outcome: WriteOutcome | None = None
    """The outcome that the engine will end, if it follows the statement that far."""
    configured: EngineSettings = GuardSettings
    find_table: FindTable = lambda _: None
    """Looks up where a declared table keeps its files. It may raise for what is no table's name."""
    query_of_table: Callable[[tuple[str, ...], ObservedWrite], WrittenQuery | None] = lambda *_: (
        None
    )
    """Returns the query that reads a table, as that of the write which its rename stands for."""
    back_up: Callable[[], Backup | None] = lambda: None
    """Keeps the rows that the statement removes. It returns None if the statement loses none."""
    stream_part: StreamPart | None = None
    """Whether it starts a stream, or is one of a stream's batches."""
