"""Collects and saves the records of one run of a job."""

import logging
import tempfile
import threading
import uuid
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.evidence.files import discard_unconfirmed, save_record
from invaract_dagster.evidence.retention import observed_at
from invaract_dagster.verify import RecordedWrite, Report
from invaract_dagster.verify.report import JobRun

_Key = tuple[str | None, JobRun | None]
"""A write's output, and its position among the run's writes to that output."""

_log = logging.getLogger("invaract_dagster")


class RunRecords:
    """Numbers a run's writes. One that it repeats, as for each partition, is kept once.

    A repeat that has not landed is kept beside the one that did, until a later repeat lands.
    """

    def __init__(self, run_id: str, job: str, parts: tuple[str, ...] = ()) -> None:
        self._run = JobRun(id=run_id, job=job, parts=parts)
        self._runs: dict[str, JobRun] = {}
        self._counts: Counter[str | None] = Counter()
        self._landed_or_refused: dict[_Key, RecordedWrite] = {}
        self._unconfirmed: dict[_Key, RecordedWrite] = {}

    def add(self, record: RecordedWrite) -> RecordedWrite:
        content = record.model_dump_json(
            exclude={"state": True, "statistics": True, "write": {"observed_at"}}
        )
        if content not in self._runs:
            self._counts[record.output] += 1
            position = self._counts[record.output]
            self._runs[content] = self._run.model_copy(update={"position": position})
        record = record.model_copy(update={"run": self._runs[content]})
        key = record.output, record.run
        if record.is_unconfirmed:
            self._unconfirmed[key] = record
        else:
            self._landed_or_refused[key] = record
            repeat = self._unconfirmed.get(key)
            if repeat and observed_at(repeat) <= observed_at(record):
                del self._unconfirmed[key]
        return record

    def has_unconfirmed_repeat(self, record: RecordedWrite) -> bool:
        """Return whether a write like this one, which `add` has numbered, has yet to land."""
        return (record.output, record.run) in self._unconfirmed

    def records(self, *, finished: bool) -> list[RecordedWrite]:
        """Return the run's records, marked as finished or not.

        If a write to an output did not land, the others to it stay unfinished, since they are not
        all that it holds. They then replace only earlier writes of the same kind.
        """
        incomplete = {output for output, _ in self._unconfirmed}
        settled = (
            _mark_finished(record, finished and record.output not in incomplete)
            for record in self._landed_or_refused.values()
        )
        return [*settled, *(_mark_finished(each, finished) for each in self._unconfirmed.values())]


def _mark_finished(record: RecordedWrite, finished: bool) -> RecordedWrite:
    run = record.run and record.run.model_copy(update={"finished": finished})
    return record.model_copy(update={"run": run})


class EvidenceSaver:
    """Saves each write when it is verified, and again when it ends.

    So a job that is killed still leaves its records, and the last one does not count as landed.
    """

    def __init__(self, folder: str, job: str) -> None:
        self._folder = writable_folder(folder)
        self._run = RunRecords(uuid.uuid4().hex, job)
        self._lock = threading.Lock()

    def save(self, report: Report) -> None:
        if report.write.operation != "start":
            with self._lock:
                self._save(self._run.add(report.to_record()))

    def finish(self) -> None:
        """Mark the run as having made all its writes, so that it replaces the runs before it."""
        with self._lock:
            for record in self._run.records(finished=True):
                self._save(record)

    def _save(self, record: RecordedWrite) -> None:
        _save(record, self._folder, keeps_unconfirmed=self._run.has_unconfirmed_repeat(record))


def save_run(records: Iterable[RecordedWrite], folder: Path) -> None:
    """Save the records of a run that has ended, as `RunRecords.records` returns them."""
    for record in records:
        if record.write.operation != "start":
            _save(record, folder, keeps_unconfirmed=True)


def _save(record: RecordedWrite, folder: Path, *, keeps_unconfirmed: bool) -> None:
    """Save a record. A failure, such as a full disk, is logged and does not stop the job."""
    try:
        save_record(record, folder)
        if record.landed and not keeps_unconfirmed:
            discard_unconfirmed(record, folder)
    except ConfigurationError as error:
        _log.error("%s", error)


def writable_folder(folder: str) -> Path:
    """Check the folder before the job starts. Return it absolute, as the job may change folder."""
    if "://" in (local := folder.removeprefix("file://")):
        raise ConfigurationError(
            "Evidence is saved in a folder on the driver, not at an address. "
            "Name a local or mounted folder, and upload it after the job."
        )
    try:
        Path(local).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=local).close()
    except OSError as error:
        raise ConfigurationError(
            f"Evidence cannot be saved in {folder}: {error.strerror}. Name a writable folder."
        ) from None
    return Path(local).absolute()
