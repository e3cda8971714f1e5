"""Stores the writes of a step that covers a range of partitions once, in the log of its run.

Nothing says which write filled which partition, so every partition's materialization stands on all
of them. Each one names a note in the run's log, since a copy on each would grow quadratically.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import dagster as dg

from invaract_dagster.orchestration.internals import storage
from invaract_dagster.verify import RecordedWrite, Report
from invaract_dagster.writes.outcome import State
from invaract_dagster.writes.stored import Stored, UnreadableRecordError

_NOTE_KEY = "invaract/writes_of_range"


class _Note(Stored):
    """The first `kept` writes of the note that it `follows`, and then its own."""

    id: str
    follows: str | None = None
    kept: int = 0
    writes: tuple[RecordedWrite, ...] = ()


class _NoteReference(Stored):
    note: str | None = None


class RangeWriter:
    """Logs one asset's writes, each again only if its state has changed."""

    def __init__(self, log_note: Callable[[str, Mapping[str, Any]], None]) -> None:
        self._log_note = log_note
        self._last_id: str | None = None
        self._logged: list[tuple[Report, State | None]] = []

    def log_writes(self, reports: Sequence[Report]) -> list[dict[str, Any]]:
        """Log what is new, and return the value that an event stores in place of the writes."""
        pairs = zip(self._logged, reports, strict=False)
        unchanged = (old is new and state == new.state for (old, state), new in pairs)
        kept = sum(takewhile(bool, unchanged))
        if not kept == len(reports) == len(self._logged):
            self._logged[kept:] = [(each, each.state) for each in reports[kept:]]
            writes = tuple(each.to_record() for each in reports[kept:])
            note = _Note(id=uuid.uuid4().hex, follows=self._last_id, kept=kept, writes=writes)
            self._last_id = note.id
            metadata = {_NOTE_KEY: dg.MetadataValue.json(note.to_json())}
            self._log_note("Recorded the writes of this range of partitions.", metadata)
        return [_NoteReference(note=self._last_id).to_json()]


def referenced_note(stored: object) -> str | None:
    """Return the id of the note that an event stores in place of its writes, if it stores one."""
    first = stored[0] if isinstance(stored, list) and stored else None
    is_reference = isinstance(first, dict) and "note" in first
    return _NoteReference.from_json(first).note if is_reference else None


class RangeReader:
    """Reads the notes of each run once."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self._notes: dict[str, _Note] = {}
        self._writes: dict[str, tuple[RecordedWrite, ...]] = {}

    def writes(self, run_id: str, note_id: str) -> tuple[RecordedWrite, ...]:
        if note_id not in self._notes:
            stored = storage.notes_of_run(self._instance, run_id, _NOTE_KEY)
            self._notes |= {note.id: note for note in (_Note.from_json(each) for _, each in stored)}
        if note_id not in self._writes:
            writes: list[RecordedWrite] = []
            for note in reversed(self._chain(note_id)):
                writes[note.kept :] = note.writes
            self._writes[note_id] = tuple(writes)
        return self._writes[note_id]

    def _chain(self, note_id: str | None) -> list[_Note]:
        chain = []
        while note_id:
            if note_id not in self._notes:
                raise UnreadableRecordError("the log of the run that holds its writes is gone")
            chain.append(self._notes[note_id])
            note_id = chain[-1].follows
        return chain
