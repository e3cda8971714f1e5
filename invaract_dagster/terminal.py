"""Exit codes, and writing to a stream that may be a terminal, a pipe or already closed."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from invaract_dagster.errors import ConfigurationError, InvaractError
from invaract_dagster.text import printable, printable_lines

CLEAN = 0
FINDINGS = 1
BAD_USAGE = 2
INTERRUPTED = 130


def is_failing_exit_code(text: str) -> bool:
    """Return whether the text is an exit code that means failure. A shell would see 256 as 0."""
    return text in map(str, range(1, 256))


def wants_colour() -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return sys.stdout is not None and sys.stdout.isatty()


def report_error(program: str, error: InvaractError) -> int:
    """Print an error that a user can fix, and return the exit status for it."""
    write(printable_lines(f"{program}: error: {error}"), sys.stderr)
    return BAD_USAGE if isinstance(error, ConfigurationError) else FINDINGS


def write_note(line: str) -> None:
    """Print one line to standard error, with its control characters escaped."""
    write(printable(line), sys.stderr)


def write(text: str, stream: TextIO | None = None) -> None:
    """Print, escaping what the stream cannot encode. A closed pipe changes no exit code."""
    stream = stream or sys.stdout
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()
    except BrokenPipeError:
        # Python flushes again at exit, and would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C, since that is how a CI server cancels a job."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield
