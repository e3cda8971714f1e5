"""Tells from a job's error which column was missing, or that a type did not fit."""

from __future__ import annotations

import re
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, Row
from pyspark.sql.types import StructType

from invaract_dagster.frames.missing_columns import missing_frame_column, pandas_columns
from invaract_dagster.text import nearest

_MISSING_MEMBER = "FIELD_NOT_FOUND"
_NAME_AND_CHOICES = {
    "UNRESOLVED_COLUMN": ("objectName", "proposal"),
    "UNRESOLVED_USING_COLUMN_FOR_JOIN": ("colName", "suggestion"),
    "UNRESOLVED_COLUMN_AMONG_FIELD_NAMES": ("colName", "fieldNames"),
    "_LEGACY_ERROR_TEMP_1201": ("colName", "fieldNames"),  # the same, on Spark 3.5
    "_LEGACY_ERROR_TEMP_1155": ("col", ""),  # in partitionBy
    "DELTA_MERGE_UNRESOLVED_EXPRESSION": ("sqlExpr", "cols"),
    _MISSING_MEMBER: ("fieldName", "fields"),
}
_TYPE_ERRORS = (
    "DATATYPE_MISMATCH",
    "INCOMPATIBLE_COLUMN_TYPE",
    "INVALID_EXTRACT_BASE_FIELD_TYPE",
    "INVALID_EXTRACT_FIELD_TYPE",
    "_LEGACY_ERROR_TEMP_1323",  # a sum or a mean of a column that is not numeric
)
_NAME_PART = re.compile(r"`((?:[^`]|``)*)`|([^.,`\s][^.,`]*)|(,)")
_LOOKUPS = (Row.__getitem__.__code__, StructType.__getitem__.__code__)


@dataclass(frozen=True)
class MissingColumn:
    """A name that the job used, and some of the names that it could have used there."""

    name: str
    choices: tuple[str, ...]
    is_member: bool = False
    """Whether it was looked for in a struct."""


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and then each that it was raised from."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or _error_being_handled(error)


def _error_being_handled(error: BaseException) -> BaseException | None:
    """Return the error whose `except` block raised this one, or exited, with no `from`.

    An error from a function that the block called is of another attempt, and has its own cause.
    """
    handled = None if error.__suppress_context__ else error.__context__
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_direct = (
        handled and handled.__traceback__ and frames[-1:] == [handled.__traceback__.tb_frame]
    )
    return handled if is_direct else None


def missing_column(error: BaseException) -> MissingColumn | None:
    """Return the column or struct member that the error says is not there, if it says that."""
    if isinstance(error, AnalysisException):
        return _unresolved_column(error)
    if in_frame := missing_frame_column(error):
        return MissingColumn(*in_frame)
    if isinstance(error, AttributeError) and error.name:
        is_mistyped_method = nearest(error.name, dir(type(error.obj)))
        missing = _missing_from(error.obj, error.name)
        if missing and (nearest(missing.name, missing.choices) or not is_mistyped_method):
            return missing
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code in _LOOKUPS:
            holder, name = (frame.f_locals[variable] for variable in frame.f_code.co_varnames[:2])
            return _missing_from(holder, name) if isinstance(name, str) else None
    return None


def is_type_error(error: BaseException) -> bool:
    return isinstance(error, AnalysisException) and _condition(error) in _TYPE_ERRORS


def _unresolved_column(error: AnalysisException) -> MissingColumn | None:
    if (condition := _condition(error)) not in _NAME_AND_CHOICES:
        return None
    parameters = error.getMessageParameters() or {}
    names, choices = (_names(parameters.get(key) or "") for key in _NAME_AND_CHOICES[condition])
    return MissingColumn(names[0], choices, condition == _MISSING_MEMBER) if names else None


def _missing_from(holder: object, name: str) -> MissingColumn | None:
    if isinstance(holder, Row):
        return MissingColumn(name, tuple(getattr(holder, "__fields__", ())))
    if isinstance(holder, DataFrame):
        return MissingColumn(name, tuple(holder.columns))
    if (columns := pandas_columns(holder)) is not None:
        return MissingColumn(name, columns)
    return MissingColumn(name, tuple(holder.names)) if isinstance(holder, StructType) else None


def _condition(error: AnalysisException) -> str:
    """Return the error's class, without its subclass."""
    return condition_of(error).partition(".")[0]


def condition_of(error: PySparkException) -> str:
    """Return the error's class, such as `DATATYPE_MISMATCH.DATA_DIFF_TYPES`, if it has one."""
    with warnings.catch_warnings():
        # Spark 4 prefers another name for the method, which Spark 3.5 does not have.
        warnings.simplefilter("ignore", FutureWarning)
        return error.getErrorClass() or ""


def _names(listed: str) -> tuple[str, ...]:
    """Return the last part of each name in a list such as "`o`.`id`, total"."""
    names = [""]
    for quoted, bare, comma in _NAME_PART.findall(listed):
        if comma:
            names.append("")
        else:
            names[-1] = quoted.replace("``", "`") or bare.strip()
    return tuple(filter(None, names))
