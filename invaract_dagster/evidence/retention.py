"""Decides which records still count, when a contract's job has run many times."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone

from invaract_dagster.verify import RecordedWrite
from invaract_dagster.verify.report import JobRun

# Long enough for a monthly job to show that it still makes its write.
_RETIRED_AFTER = timedelta(days=35)


def current(records: Iterable[RecordedWrite]) -> tuple[RecordedWrite, ...]:
    """Return what each job would write next, and what it last landed if later writes have not."""
    ordered = sorted(records, key=observed_at)
    real = (record for record in ordered if not record.write.on_stand_ins)
    landed = upcoming(record for record in real if record.counts_as_landed)
    kept = {id(record) for record in (*upcoming(ordered), *landed)}
    return tuple(record for record in ordered if id(record) in kept)


def upcoming(records: Iterable[RecordedWrite]) -> list[RecordedWrite]:
    """Return the writes that the jobs can be expected to attempt again, oldest first.

    A check's records and those of real runs never replace each other.
    """
    groups: dict[tuple[str, bool], list[RecordedWrite]] = defaultdict(list)
    for record in sorted(records, key=observed_at, reverse=True):
        groups[record.contract_id, record.write.on_stand_ins].append(record)
    kept = (record for group in groups.values() for record in _records_not_replaced(group))
    return sorted(kept, key=observed_at)


def superseded_by_checks(records: Sequence[RecordedWrite]) -> set[int]:
    """Return the `id` of each real run's record whose job a check saw write the same output.

    The check ran the proposed code, whenever that was. It says nothing of another job that adds to
    that output, and one that was cut short may have missed a write.
    """
    checked: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    for check in records:
        write, run = check.write, _run_of(check)
        if write.on_stand_ins and check.counts_as_landed and write.lands_rows and run.finished:
            is_whole = write.save_mode == "overwrite" and not write.is_partial_overwrite
            checked[check.contract_id, check.output] |= {""} if is_whole else {run.job, *run.parts}

    def is_superseded(record: RecordedWrite) -> bool:
        jobs, job = checked.get((record.contract_id, record.output)), _run_of(record).job
        return bool(jobs and (not job or "" in jobs or job in jobs))

    real = (record for record in records if not record.write.on_stand_ins)
    return set(map(id, filter(is_superseded, real))) if checked else set()


def observed_at(record: RecordedWrite) -> datetime:
    moment = record.write.observed_at
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def _records_not_replaced(newest_first: Sequence[RecordedWrite]) -> list[RecordedWrite]:
    kept: list[RecordedWrite] = []
    for record in newest_first:
        if record not in kept and not any(_replaces(later, record) for later in kept):
            kept.append(record)
    return kept


def _replaces(later: RecordedWrite, earlier: RecordedWrite) -> bool:
    """Return whether a record of a later run makes an earlier one of the same contract obsolete."""
    run, earlier_run = _run_of(later), _run_of(earlier)
    if run.id == earlier_run.id:
        return False
    if later.write.on_stand_ins:
        # A check has no rare days, and another job's result in it mends nothing.
        if run.job == earlier_run.job:
            return True
        if later.contract_digest == earlier.contract_digest:
            return False
    if earlier.output is None:
        return run.finished or (later.output is None and run.job == earlier_run.job)
    if later.output != earlier.output:
        is_removed = later.contract_outputs and earlier.output not in later.contract_outputs
        return run.finished and bool(is_removed)
    if _kind(later) == _kind(earlier) and (run.finished or run.position == earlier_run.position):
        return True
    if earlier.blocked:
        return run.finished or (later.blocked and run.job == earlier_run.job)
    if earlier.is_unconfirmed and run.finished and run.job == earlier_run.job:
        return True
    is_old = observed_at(later) - observed_at(earlier) > _RETIRED_AFTER
    was_edited = later.contract_digest != earlier.contract_digest
    return is_old or (run.finished and (was_edited or earlier.had_violations))


def _kind(record: RecordedWrite) -> tuple[str | None, ...]:
    """Return what two writes must share for one to replace the other.

    That includes the job, since several can add to one dataset, unless the write is an overwrite.
    """
    write = record.write
    job = None if write.save_mode == "overwrite" else _run_of(record).job
    return write.operation, write.save_mode, job


def _run_of(record: RecordedWrite) -> JobRun:
    if record.run:
        return record.run
    run_id = record.write.engine.run_id or observed_at(record).isoformat()
    return JobRun(id=run_id, job="", finished=record.counts_as_landed)
