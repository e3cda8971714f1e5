"""Stores an attempt, which is what one step did to one asset, in the event log and reads it.

A materialization carries its writes. An observation carries an attempt that went wrong, or that a
materialization does not tell in full.

The writes of a step that covers a range of partitions are stored once, as a note in its run's log.
Nothing says which write filled which partition, so every partition's materialization stands on all
of them. Each one names the note, since a copy on each would grow quadratically.
"""

import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import takewhile
from typing import Any

import dagster as dg

from invaract_dagster.guard.environment import environment
from invaract_dagster.orchestration.binding.model import Binding, plain_value
from invaract_dagster.orchestration.internals import storage
from invaract_dagster.verify import RecordedWrite, Report, Violation
from invaract_dagster.verify.refusal import changes_made
from invaract_dagster.writes.outcome import State
from invaract_dagster.writes.stored import Stored, UnreadableRecordError

WRITES_KEY = "invaract/writes"
OUTCOME_KEY = "invaract/outcome"
REASON_KEY = "invaract/reason"
REFUSAL_KEY = "invaract/refusal"
UNVERIFIED_KEY = "invaract/unverified_writes"
INCOMPLETE_KEY = "invaract/left_incomplete"
CHANGES_KEY = "invaract/changes"
NOTHING_TO_WRITE_KEY = "invaract/nothing_to_write"
STAND_INS_KEY = "invaract/on_stand_ins"
_MOST_PHRASES = 20
_NOTE_KEY = "invaract/writes_of_range"


class Outcome(str, Enum):
    """How an attempt ended, if it was not simply materialized. The values are stored."""

    BLOCKED = "blocked"
    FAILED = "write failed"
    UNFINISHED = "write not finished"
    VIOLATED = "written with violations"
    NO_WRITE = "no write observed"
    NOT_WRITTEN = "not written, since another write of its step was refused"
    NOT_MATERIALIZED = "written, but not materialized"
    WRITTEN_LATE = "written after its materialization"
    UNVERIFIED_LATE = "followed by a write that no contract declares"

    @property
    def is_bad(self) -> bool:
        return self.is_bad_write or self is Outcome.NO_WRITE

    @property
    def is_bad_write(self) -> bool:
        return self in (Outcome.BLOCKED, Outcome.FAILED, Outcome.UNFINISHED, Outcome.VIOLATED)


class _Refusal(Stored):
    """The violations that blocked a write, kept since a later contract does not undo a block."""

    violations: tuple[Violation, ...] = ()


@dataclass(frozen=True)
class Attempt:
    """What one step did to one asset or partition, as read from one event."""

    record: dg.EventLogRecord
    writes: tuple[RecordedWrite, ...] | None = None
    """The recorded writes, or None where no guard was watching."""
    outcome: Outcome | None = None
    """How it ended, or None for a materialization."""
    refused_for: tuple[Violation, ...] = ()
    reason: str = ""
    """The first violation, which for an asset that was not written is that of another asset."""
    nothing_to_write: bool = False
    unreadable: str | None = None
    unverified: tuple[str, ...] = ()
    """A few words on each write of the step that no contract was held to."""
    changes: tuple[str, ...] | None = None
    """A few words on each change that the step made, to any dataset. Format 1 kept none."""
    is_left_incomplete: bool = False
    """Whether the step ended with the asset emptied, or with a write to it still running."""
    note: str | None = None
    """The note in the run's log that holds the writes, which a range of partitions shares."""
    on_stand_ins: bool = False
    """Whether it was made in a sandbox, and so did nothing to the asset's real data."""

    @property
    def partition(self) -> str | None:
        return self.record.partition_key

    @property
    def content(self) -> Hashable:
        """A key that is equal for those partitions of a run's range that fared alike."""
        return self.record.run_id, self.outcome, self.nothing_to_write, self.note or self.writes

    @property
    def is_bad(self) -> bool:
        return self.outcome is not None and self.outcome.is_bad

    def wrote(self, binding: Binding) -> bool:
        """Return whether a write landed in the asset's own output, and none is left in doubt."""
        reports = list(map(binding.verify_again, self.writes or ()))
        return bool(binding.landed_writes(reports)) and not binding.unconfirmed_writes(reports)

    def is_idle(self, binding: Binding) -> bool:
        """Return whether a guard saw the step leave the output unwritten, as it was allowed to."""
        if self.writes is None or self.unreadable:
            return False
        if self.outcome and (self.outcome.is_bad_write or self.outcome is Outcome.NOT_WRITTEN):
            return False
        may_be_idle = self.nothing_to_write or binding.output.optional
        return may_be_idle and not any(map(binding.owns, map(binding.verify_again, self.writes)))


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


def read_attempt(record: dg.EventLogRecord, ranges: RangeReader) -> Attempt | None:
    """Return the attempt in an event, or None for an observation that someone else made."""
    event = record.asset_materialization or record.asset_observation
    metadata = event.metadata if event else {}
    attempt = Attempt(
        record,
        nothing_to_write=has_nothing_to_write(metadata),
        unverified=_read_phrases(metadata, UNVERIFIED_KEY) or (),
        changes=_read_phrases(metadata, CHANGES_KEY),
        is_left_incomplete=plain_value(metadata.get(INCOMPLETE_KEY)) is True,
        on_stand_ins=plain_value(metadata.get(STAND_INS_KEY)) is True,
    )
    if not record.asset_materialization:
        if OUTCOME_KEY not in metadata:
            return None
        # An outcome from a newer release is not known to be good.
        known = {outcome.value: outcome for outcome in Outcome}
        outcome = known.get(str(metadata[OUTCOME_KEY].value), Outcome.VIOLATED)
        reason = str(plain_value(metadata.get(REASON_KEY, "")))
        attempt = replace(attempt, outcome=outcome, reason=reason)
    if WRITES_KEY not in metadata:
        return attempt
    try:
        refusal = metadata.get(REFUSAL_KEY)
        refused_for = _Refusal.from_json(refusal.value).violations if refusal else ()
        stored = metadata[WRITES_KEY].value
        note = referenced_note(stored)
        writes = ranges.writes(record.run_id, note) if note else read_writes(stored)
    except UnreadableRecordError as error:
        return replace(attempt, writes=(), unreadable=str(error))
    return replace(attempt, writes=writes, refused_for=refused_for, note=note)


def _read_phrases(metadata: Mapping[str, Any], key: str) -> tuple[str, ...] | None:
    phrases = plain_value(metadata.get(key))
    return tuple(map(str, phrases)) if isinstance(phrases, list) else None


def read_writes(stored: object) -> tuple[RecordedWrite, ...]:
    if not isinstance(stored, list):
        raise UnreadableRecordError("the record is damaged: it is not a list of writes")
    return tuple(map(RecordedWrite.from_json, stored))


def stored_writes(reports: Sequence[Report]) -> list[dict[str, Any]]:
    return [report.to_record().to_json() for report in reports]


def has_nothing_to_write(metadata: Mapping[str, Any]) -> bool:
    return plain_value(metadata.get(NOTHING_TO_WRITE_KEY)) is True


def sandbox_metadata() -> dict[str, bool]:
    """Mark an event that is made in a sandbox, since it may hold no write that says so."""
    return {STAND_INS_KEY: True} if environment().has_stand_ins else {}


def observation_metadata(
    outcome: Outcome, reports: Sequence[Report], changes: Sequence[Report]
) -> dict[str, Any]:
    """Return an observation's metadata, from the asset's writes and all the step's changes."""
    first = first_violation(reports)
    metadata = {
        OUTCOME_KEY: outcome.value,
        **changes_metadata(changes),
        **sandbox_metadata(),
        **({REASON_KEY: f"{first.type}: {first.message}"} if first else {}),
    }
    if outcome is not Outcome.BLOCKED:
        return metadata
    blocked = (report for report in reports if report.blocked)
    violations = tuple(each for report in blocked for each in report.main_violations)
    return {**metadata, REFUSAL_KEY: _Refusal(violations=violations).to_json()}


def first_violation(reports: Sequence[Report]) -> Violation | None:
    """Return the violation that an observation leads with: one that blocked a write, if any did."""
    blocked_first = sorted(reports, key=lambda report: not report.blocked)
    return next((each for report in blocked_first for each in report.main_violations), None)


def changes_metadata(changes: Sequence[Report]) -> dict[str, Any]:
    return {CHANGES_KEY: dg.MetadataValue.json(_shorten(changes_made(changes)))}


def unverified_metadata(summaries: Sequence[str]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(summaries))
    return {UNVERIFIED_KEY: dg.MetadataValue.json(_shorten(distinct))} if distinct else {}


def _shorten(phrases: Sequence[str]) -> list[str]:
    """Shorten a list that each partition of a range would repeat."""
    more = len(phrases) - _MOST_PHRASES
    return [*phrases[:_MOST_PHRASES], *([f"{more} more"] if more > 0 else [])]
