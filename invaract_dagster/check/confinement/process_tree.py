"""Finds and ends the processes that this one started, however indirectly."""

import os
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path


def descendants() -> list[int]:
    """Return their ids. Only Linux lists them, so elsewhere there are none."""
    children: defaultdict[int, list[int]] = defaultdict(list)
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parent = status.read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(status.parent.name))
    found = list(children[os.getpid()])
    for process in found:
        found += children[process]
    return found


def kill_descendants(process_group: int) -> None:
    """Kill a process group and every other descendant, and wait until no child is left."""
    with suppress(OSError):
        os.killpg(process_group, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            for process in descendants():
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            os.wait()
