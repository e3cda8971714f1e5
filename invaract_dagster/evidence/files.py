"""A folder of evidence: one JSON file for each recorded write."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from invaract_dagster.documents.files import whole_bytes
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.evidence.retention import current
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.writes.stored import UnreadableRecordError

_MAX_NAME_PART = 60


@dataclass(frozen=True)
class Skipped:
    """A record that is damaged, or newer than this release."""

    source: str
    """The record's file, or the asset that holds it."""
    reason: str

    @property
    def is_file(self) -> bool:
        return self.source.lower().endswith(".json")

    def may_be_of(self, contract_id: str) -> bool:
        return Path(self.source).name.startswith(f"{_name_part(contract_id)}.")


@dataclass(frozen=True)
class Evidence:
    """The recorded writes that still count, and the records that could not be read."""

    records: tuple[RecordedWrite, ...] = ()
    """The records that no later run has replaced, oldest first.

    Not all of them landed, and those whose write is `on_stand_ins` come from a check.
    """
    skipped: tuple[Skipped, ...] = ()


def load_evidence(folder: str | os.PathLike[str]) -> Evidence:
    """Read the `*.json` files under a folder, and keep the records that no later run replaced.

    Args:
        folder: A folder that `save_record`, `run --evidence` or `export-evidence` has filled.

    Example:
        >>> load_evidence(".")
        Evidence(records=(), skipped=())
    """
    found = [_read(path) for path in _files_under(folder)]
    return Evidence(
        current(record for record in found if isinstance(record, RecordedWrite)),
        tuple(skipped for skipped in found if isinstance(skipped, Skipped)),
    )


def _files_under(folder: str | os.PathLike[str]) -> Iterator[Path]:
    for parent, subfolders, names in os.walk(folder, onerror=_refuse):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(".json") and not name.startswith("."):
                yield Path(parent, name)


def _read(path: Path) -> RecordedWrite | Skipped:
    try:
        return RecordedWrite.from_json(whole_bytes(path))
    except OSError as error:
        return Skipped(str(path), f"the record cannot be read: {error.strerror}")
    except UnreadableRecordError as error:
        return Skipped(str(path), str(error))


def _refuse(error: OSError) -> None:
    raise ConfigurationError(
        f"Evidence cannot be read from {error.filename}: {error.strerror}. Name a folder that "
        "`run --evidence` or `export-evidence` has filled."
    ) from None


def save_record(record: RecordedWrite, folder: str | os.PathLike[str]) -> Path:
    """Save a record atomically, in a file of its own, and return the file's path.

    Args:
        record: The record, as from `Report.to_record`.
        folder: The folder, which is created if need be.

    Example:
        >>> write = {"engine": {"name": "spark"}}
        >>> record = RecordedWrite(contract_id="sales", contract_version="1.0", write=write)
        >>> save_record(record, "evidence").name
        'sales....json'
    """
    path = Path(folder, _file_name(record))
    partial = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_text(json.dumps(record.to_json(), indent=1) + "\n", encoding="utf-8")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigurationError(
            f"Evidence cannot be saved in {folder}: {error.strerror}. Name a writable folder."
        ) from None
    return path


def discard_unconfirmed(landed: RecordedWrite, folder: str | os.PathLike[str]) -> None:
    """Remove the file that was saved before this write landed. If that fails, no harm is done."""
    with suppress(OSError):
        Path(folder, _file_name(landed.model_copy(update={"state": "unknown"}))).unlink()


def _file_name(record: RecordedWrite) -> str:
    """Return a record's file name, which stays the same when its run is saved as finished.

    A write that has not landed has a name of its own, so that it never overwrites one that has.
    """
    run = record.run
    identity = [run.id, run.job, run.position] if run else record.to_json()
    digest = hashlib.sha256(json.dumps([record.contract_id, record.output, identity]).encode())
    contract, output = _name_part(record.contract_id), _name_part(record.output or "")
    mark = ".unconfirmed" if record.is_unconfirmed else ""
    return f"{contract}.{output}.{digest.hexdigest()[:16]}{mark}.json"


def _name_part(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_MAX_NAME_PART] or "_"
