"""The errors that this package raises, and how it treats the errors of others.

An interrupt must end a job at once. The text of another library's error stays out of our log, since
it may quote a plan or a row.
"""

import logging
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class InvaractError(Exception):
    """An error that a user can fix. Its message names the cause and the fix."""


class ConfigurationError(InvaractError):
    """An argument or setting that cannot be used."""


def is_interrupt(error: BaseException | None) -> bool:
    """Return whether the error, or one that it was raised during, asks the job to stop now.

    That is true of `KeyboardInterrupt`, of Dagster's interrupt, and of whatever the handler of
    SIGINT or SIGTERM raised, such as `SystemExit`. It is not true of an ordinary `sys.exit`.
    """
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        if not isinstance(error, Exception | SystemExit | GeneratorExit) or _is_from_handler(error):
            return True
        seen.add(id(error))
        error = error.__context__
    return False


def _is_from_handler(error: BaseException) -> bool:
    handlers = map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))
    codes = [getattr(each, "__code__", None) for each in handlers]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def error_summary(error: BaseException) -> str:
    """Return the error's type, with its text only if this package wrote it."""
    name = type(error).__name__
    return f"{name}: {error}" if isinstance(error, InvaractError) else name


@contextmanager
def logged_and_ignored(message: str) -> Iterator[None]:
    """End the block on an error, and log that for debugging. The job goes on without the result."""
    try:
        yield
    except Exception:
        logging.getLogger("invaract_dagster").debug(message, exc_info=True)


def without_error_text(record: logging.LogRecord) -> bool:
    """Replace a log record's exception by its frames and type. This is a logging filter.

    The exception itself is taken off the record, because handlers such as Dagster's store it.
    """
    error = record.exc_info[1] if record.exc_info else None
    if error is not None:
        frames = (
            f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
            for frame, line in traceback.walk_tb(error.__traceback__)
        )
        lines = [record.getMessage(), "Traceback (most recent call last):", *frames]
        record.msg, record.args = "\n".join([*lines, error_summary(error)]), ()
        record.exc_info = None
    return True
