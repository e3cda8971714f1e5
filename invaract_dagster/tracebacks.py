"""Keeps the text of other libraries' errors out of our log, since it may quote a plan or a row."""

import logging
import traceback

from invaract_dagster.errors import InvaractError


def error_summary(error: BaseException) -> str:
    """Return the error's type, with its text only if this package wrote it."""
    name = type(error).__name__
    return f"{name}: {error}" if isinstance(error, InvaractError) else name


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
