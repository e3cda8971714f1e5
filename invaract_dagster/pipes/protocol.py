"""What travels through Pipes: the contracts in the extras, and the job's custom messages.

A long message is cut into parts, since many readers take messages from a container's log, where
Docker splits a line at 16 KB.
"""

import base64
import json
import zlib
from collections import defaultdict
from functools import cache, partial
from importlib import metadata
from typing import Any, Literal, TypeVar

from pydantic import ConfigDict

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.verify import ObservedWrite, VerificationOptions, Violation
from invaract_dagster.verify.options import Mode
from invaract_dagster.writes.outcome import WriteStatistics
from invaract_dagster.writes.own_partitions import OwnPartitions
from invaract_dagster.writes.stored import Value

KEY = "invaract"
"""The key of our entry among the extras, and in a custom message."""
STORE_KEY = "invaract_store"
"""The message parameter that says which store, S3 or GCS, the named bucket is in."""
INTERVAL_KEY = "invaract_interval"
"""The message parameter that gives the seconds which the reader waits between two chunks."""

_M = TypeVar("_M", bound="Payload")
_MOST_CHARACTERS = 12_000


class Payload(Value):
    """What one side sends whole. Both sides are one release, so an unknown key is an error."""

    model_config = ConfigDict(extra="forbid")


class JobContracts(Payload):
    """The contracts and settings that a job is held to. A dry run has no contracts."""

    contracts: tuple[dict[str, Any], ...] = ()
    policy: tuple[dict[str, Any], ...] = ()
    options: VerificationOptions = VerificationOptions()
    mode: Mode = "enforce"
    scratch: tuple[str, ...] = ()
    has_uncontracted_assets: bool = False
    root: str | None = None
    own_partitions: tuple[OwnPartitions, ...] = ()
    protected_inputs: tuple[str, ...] = ()


class ReportedStatement(Value):
    """The writes of one statement, and what the job's guard did with them."""

    writes: tuple[ObservedWrite, ...]
    options: VerificationOptions = VerificationOptions()
    refused_for: tuple[Violation, ...] = ()
    root: str | None = None
    """The job's root, which its own settings may name where Dagster has none."""
    is_followed: bool = False
    """Whether the job will tell how it ends. If not, it counts as landed."""


class StatementOutcome(Value):
    """How a statement that was let through has ended."""

    number: int
    """The number of the message that told of the statement."""
    state: Literal["landed", "failed", "skipped"]
    statistics: WriteStatistics = WriteStatistics()


class JobEnd(Value):
    """How the job ended."""

    failed: bool
    error: str | None = None
    """Why the guard could not load its contracts."""


class JobMessage(Payload):
    """One message of a job. Each guard numbers its own from 0, so a lost or repeated one shows."""

    sender: str
    number: int
    statement: ReportedStatement | None = None
    outcome: StatementOutcome | None = None
    ending: JobEnd | None = None
    undone: tuple[int, ...] = ()
    """The numbers of the messages whose statements were undone, when their table was put back."""


def packed(value: Payload) -> dict[str, Any]:
    """Return the value as JSON, with the release that sends it."""
    return {"release": release(), **value.to_json()}


def unpacked(kind: type[_M], body: object) -> _M:
    """Read what `packed` gave. Refuse damage, and another release, whose verdicts may differ."""
    if isinstance(body, dict):
        body = dict(body)
        ours, theirs = release(), body.pop("release", None)
        if ours and theirs and ours != theirs:
            dagster, job = (theirs, ours) if kind is JobContracts else (ours, theirs)
            raise ConfigurationError(
                f"Dagster has invaract-dagster {dagster} and the job has {job}. "
                "Install the same release on both sides."
            )
    return kind.from_json(body)


@cache
def release() -> str | None:
    """Return the installed version, or None for a copy that was not installed."""
    try:
        return metadata.version("invaract-dagster")
    except metadata.PackageNotFoundError:
        return None


class _Part(Payload):
    """A piece of a message's JSON, which was compressed and encoded as base64."""

    sender: str
    number: int
    index: int
    parts: int
    data: str


def in_parts(message: JobMessage) -> list[dict[str, Any]]:
    """Return the payloads that carry this message. A short one travels as it is."""
    whole = packed(message)
    if len(text := json.dumps(whole)) <= _MOST_CHARACTERS:
        return [whole]
    data = base64.b64encode(zlib.compress(text.encode())).decode()
    pieces = [data[at : at + _MOST_CHARACTERS] for at in range(0, len(data), _MOST_CHARACTERS)]
    part = partial(_Part, sender=message.sender, number=message.number, parts=len(pieces))
    return [packed(part(index=index, data=piece)) for index, piece in enumerate(pieces)]


class PartJoiner:
    """Takes payloads in any order, and any of them more than once."""

    def __init__(self) -> None:
        self._pieces: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)

    def completed_by(self, payload: object) -> JobMessage | None:
        """Return the message of which this payload is the last part to arrive, if it is."""
        if not (isinstance(payload, dict) and "parts" in payload):
            return unpacked(JobMessage, payload)
        part = unpacked(_Part, payload)
        pieces = self._pieces[part.sender, part.number]
        pieces[part.index] = part.data
        if len(pieces) < part.parts:
            return None
        del self._pieces[part.sender, part.number]
        data = "".join(pieces[index] for index in range(part.parts))
        return unpacked(JobMessage, json.loads(zlib.decompress(base64.b64decode(data))))
