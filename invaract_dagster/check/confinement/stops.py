"""What a confined process was stopped from doing, and the file in which that is noted."""

import errno
import json
import os
import sys
import traceback
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from traceback import FrameSummary
from types import FrameType
from typing import Literal

Action = Literal["write", "delete", "connect", "use client", "look up", "start", "signal", "call"]
Frames = tuple[tuple[str, int, str], ...]
"""The file, line and function of each call in a stack, outermost first."""

_VERBS: dict[Action, str] = {
    "write": "writing",
    "delete": "deleting",
    "connect": "connecting to",
    "use client": "connecting with",
    "look up": "looking up",
    "start": "starting",
    "signal": "sending a signal to",
    "call": "calling",
}
# A job that retries in a loop would otherwise fill the disk.
_MAX_LOG_BYTES = 4_000_000


@dataclass(frozen=True)
class Stop:
    """One attempt that was stopped."""

    action: Action
    target: str
    """The path, the `host:port`, the program or the function."""
    is_incidental: bool = False
    """Whether libraries try it by themselves and do without it, as with a cache."""
    frames: Frames = ()

    @property
    def attempt(self) -> str:
        return f"{_VERBS[self.action]} {self.target}"

    @property
    def message(self) -> str:
        return f"A check stops a job from {self.attempt}."

    @property
    def stack(self) -> list[FrameSummary]:
        return [FrameSummary(*frame, lookup_line=False) for frame in self.frames]


class StoppedError(PermissionError):
    """Is raised in place of what was stopped. Libraries treat it as the system's own refusal."""


class StopLog:
    """The stops of all the processes of a check, as lines of JSON in the check's folder."""

    def __init__(self, folder: str) -> None:
        self._file = Path(folder, "stops.jsonl")

    def add(self, stop: Stop) -> None:
        with self._file.open("ab", buffering=0) as log:
            if log.tell() < _MAX_LOG_BYTES:
                log.write(json.dumps(asdict(stop)).encode() + b"\n")

    def add_from_here(self, stop: Stop) -> None:
        self.add(replace(stop, frames=frames_of(sys._getframe())))

    def enforce(self, stop: Stop | None) -> None:
        """Note the stop, if there is one, and raise in place of the call that it is for."""
        if stop:
            self.add_from_here(stop)
            raise StoppedError(errno.EACCES, stop.message)

    def take(self) -> list[Stop]:
        """Return the stops since the last call, each once."""
        if not self._file.exists():
            return []
        # The last item is empty, or a line that is still being written.
        *lines, _ = self._file.read_text().split("\n")
        os.truncate(self._file, 0)
        entries = map(json.loads, dict.fromkeys(lines))
        return [Stop(**entry | {"frames": tuple(map(tuple, entry["frames"]))}) for entry in entries]


def frames_of(frame: FrameType | None) -> Frames:
    calls = traceback.walk_stack(frame) if frame else ()
    return tuple((call.f_code.co_filename, line, call.f_code.co_name) for call, line in calls)[::-1]
