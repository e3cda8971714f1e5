"""Cuts a long message into parts, and puts them together again.

Many readers take messages from a container's log, where Docker splits a line at 16 KB.
"""

import base64
import json
import zlib
from collections import defaultdict
from typing import Any

from invaract_dagster.pipes.protocol import JobMessage, Payload, packed, unpacked

_MOST_CHARACTERS = 12_000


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
    return [
        packed(
            _Part(
                sender=message.sender, number=message.number, index=i, parts=len(pieces), data=piece
            )
        )
        for i, piece in enumerate(pieces)
    ]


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
