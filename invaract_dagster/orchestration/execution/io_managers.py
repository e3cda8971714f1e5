"""Tells from an IO manager's code whether it may store a frame through Spark.

Such a manager may cast or add columns first, so only Spark's write shows what is stored.
"""

import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from types import CodeType, FunctionType

_TO_SPARK = frozenset({"createDataFrame", "to_spark"})
_LIBRARIES = sys.stdlib_module_names.union(
    ["duckdb", "invaract_dagster", "numpy", "pandas", "polars", "pyarrow", "pyspark"]
)
_MOST_FUNCTIONS = 500
_MOST_ITEMS = 10


def may_hand_frames_to_spark(manager: object) -> bool:
    """Return whether `handle_output`, or a function that it names, converts a frame for Spark."""
    parts = list(_attribute_values(manager))
    owners = [manager, *parts, *(inner for part in parts for inner in _attribute_values(part))]
    # It may stand in for a manager that it holds, as it does in a check.
    pending = _functions_named("handle_output", owners)
    seen: set[FunctionType] = set()
    while pending and len(seen) < _MOST_FUNCTIONS:
        function = pending.pop(0)
        if function in seen or str(function.__module__).partition(".")[0] in _LIBRARIES:
            continue
        seen.add(function)
        names = set(_names_in(function.__code__))
        if names & _TO_SPARK:
            return True
        used = [function.__globals__.get(name) for name in names] + _closure_values(function)
        pending += _functions_among(used)
        for name in names:
            pending += _functions_named(name, [*owners, *used])
    return False


def _attribute_values(holder: object) -> Iterator[object]:
    """Yield what the object holds, such as resources, and the type handlers in a dict or a list."""
    for value in list(getattr(holder, "__dict__", {}).values()):
        yield value
        if isinstance(value, dict | list | tuple):
            yield from islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS)


def _functions_named(name: str, owners: Sequence[object]) -> list[FunctionType]:
    return _functions_among([inspect.getattr_static(owner, name, None) for owner in owners])


def _functions_among(values: Sequence[object]) -> list[FunctionType]:
    methods = (staticmethod, classmethod)
    plain = (value.__func__ if isinstance(value, methods) else value for value in values)
    return [value for value in plain if isinstance(value, FunctionType)]


def _closure_values(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            values.append(cell.cell_contents)
    return values


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
