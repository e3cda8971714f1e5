"""Tells from an error of pandas, Polars, Arrow or DuckDB which column was missing."""

from __future__ import annotations

import re
import traceback
from itertools import takewhile
from types import FrameType
from typing import Any

from invaract_dagster.frames.libraries import library_of

NameAndChoices = tuple[str, tuple[str, ...]]

_MESSAGES = {
    "polars": (
        r'unable to find column "(?P<name>.+?)"; valid columns: \[(?P<choices>.*)\]',
        r'"(?P<name>.+?)" not found',
        r'(?:not found: )?"?(?P<name>[^\n"]+)"?(?:\n|$)',
    ),
    "duckdb": (
        r'Referenced column "(?P<name>.+?)" (?:was )?not found'
        r"(?:.*\s*Candidate bindings: (?P<choices>.*))?",
        r'does not have a column (?:named|with name) "(?P<name>.+?)"',
        r'Column "(?P<name>.+?)" (?:does not exist on|in \w+ list not found)',
        r"does not contain a column by the name of '(?P<name>.+?)'",
    ),
    "pyarrow": (
        r"""(?:Field|Column) \\?["'](?P<name>.+?)\\?["'] (?:does not exist|not found)""",
        r"Column (?P<name>.+?) does not exist in schema",
        r"No match for FieldRef\.Name\((?P<name>.+?)\)",
    ),
}
# A method of pandas may be wrapped by a decorator, which has no `self`.
_ENTRY_CALLS = 2
_POLARS_ERRORS = ("ColumnNotFoundError", "StructFieldNotFoundError")
_PANDAS_LIST = re.compile(
    r"(?:None of \[Index\(|Columns not found: |(?:Column|Label)\(s\) |None of |Index\()?"
    r"\[?(?P<listed>'.*')"
)
_PANDAS_ONE = re.compile(r"(?:Column not found: |name ')(.+?)(?:' is not defined)?")


def missing_frame_column(error: BaseException) -> NameAndChoices | None:
    """Return the name that the error says is no column, and those that it shows are columns."""
    calls = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    is_lookup = isinstance(error, KeyError) or type(error).__name__ == "UndefinedVariableError"
    if is_lookup and (found := _missing_in_pandas(error, calls)):
        return found
    library = type(error).__module__.partition(".")[0].lstrip("_")
    if library == "polars" and type(error).__name__ not in _POLARS_ERRORS:
        return None
    # Arrow's and DuckDB's native code also raises Python's own errors.
    is_plain = type(error) in (KeyError, AttributeError)
    patterns = (
        _MESSAGES["pyarrow"] + _MESSAGES["duckdb"] if is_plain else _MESSAGES.get(library, ())
    )
    for pattern in patterns:
        if match := re.search(pattern, str(error)):
            listed = re.findall(r'"(.+?)"', match.groupdict().get("choices") or "")
            return match["name"], tuple(listed)
    return None


def pandas_columns(holder: Any) -> tuple[str, ...] | None:
    """Return the columns of a pandas frame, of its groups or of one of its rows.

    It is None for anything else, and for a pivot, whose columns are named after made-up values.
    """
    if type(holder).__module__.partition(".")[0] != "pandas":
        return None
    if type(holder).__name__.endswith("GroupBy"):
        holder = holder.obj
    if library_of(holder) == "pandas":
        labels = holder.columns
    elif type(holder).__name__ == "Series" and not isinstance(holder.name, str | None):
        labels = holder.index
    else:
        return None
    return None if any(labels.names) else tuple(map(str, labels))


def _missing_in_pandas(error: BaseException, calls: list[FrameType]) -> NameAndChoices | None:
    """Look at the last call that the job made into pandas, whose `self` lacks the name."""
    in_pandas = list(takewhile(_is_in_pandas, reversed(calls)))
    holders = (pandas_columns(_holder_of(call)) for call in in_pandas[-_ENTRY_CALLS:][::-1])
    columns = next((found for found in holders if found is not None), None)
    name = _name_in(error.args[0]) if error.args else None
    return (name, columns) if name and columns is not None else None


def _is_in_pandas(call: FrameType) -> bool:
    return str(call.f_globals.get("__name__")).startswith("pandas.")


def _holder_of(call: FrameType) -> Any:
    """Return the object that a call of pandas looks for a column in, if it looks for one."""
    holder: Any = call.f_locals.get("self", call.f_locals.get("left"))
    if type(holder).__name__ in ("_LocIndexer", "_AtIndexer"):
        # With one key, `loc` looks for a row.
        return holder.obj if isinstance(call.f_locals.get("key"), tuple) else None
    return holder


def _name_in(key: Any) -> str | None:
    """Return the first name in what pandas gives a `KeyError`: a label, labels or a sentence."""
    if not isinstance(key, str):
        first = next(iter(key), None) if hasattr(key, "__iter__") else None
        return first if isinstance(first, str) else None
    if listed := _PANDAS_LIST.match(key):
        return listed["listed"].split("'")[1]
    return one[1] if (one := _PANDAS_ONE.fullmatch(key)) else key
