"""Tells where a process was when it crashed or was ended, even from within native code."""

import faulthandler
import os
import re
import signal
from pathlib import Path
from traceback import FrameSummary

DUMP_AND_END = signal.SIGUSR2
"""The signal on which the process saves its stacks, and then ends."""

_FILE = "stacks.txt"
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


def enable(folder: str) -> None:
    descriptor = os.open(Path(folder, _FILE), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    faulthandler.enable(descriptor)
    for number in (DUMP_AND_END, signal.SIGTERM):
        faulthandler.register(number, descriptor, chain=True)


def saved_stacks(folder: str) -> list[list[FrameSummary]]:
    """Return the stack of each thread, with the main thread and the outermost call first."""
    file = Path(folder, _FILE)
    text = file.read_bytes().decode("unicode_escape", "replace") if file.exists() else ""
    return [
        [
            FrameSummary(path, int(line), function, lookup_line=False)
            for path, line, function in reversed(_FRAME.findall(thread))
        ]
        for thread in reversed(text.split("\n\n"))
    ]
