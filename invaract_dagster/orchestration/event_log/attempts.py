"""Stores an attempt, which is what one step did to one asset, in the event log and reads it.

A materialization carries its writes. An observation carries an attempt that went wrong, or that a
materialization does not tell in full.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import dagster as dg

from invaract_dagster.guard.environment import environment
from invaract_dagster.orchestration.binding.model import Binding, plain_value
from invaract_dagster.orchestration.event_log.range_writes import RangeReader, referenced_note
from invaract_dagster.verify import RecordedWrite, Report, Violation
from invaract_dagster.verify.refusal import changes_made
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
    violations = tuple(
        each for report in reports if report.blocked for each in report.main_violations
    )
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
