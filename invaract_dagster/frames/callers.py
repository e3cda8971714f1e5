"""Tells whether the code that hands Spark a list of rows may have taken them out of a frame.

A list does not show where it is from, so this looks at the calls that are in progress.
"""

import inspect
from itertools import islice
from traceback import walk_stack
from types import CodeType, FunctionType, ModuleType
from typing import Any, get_args

from invaract_dagster.frames.libraries import FrameLibrary, library_of

_FRAME_LIBRARIES = frozenset(get_args(FrameLibrary))
_NOT_THE_JOB = ("_pytest", "dagster", "invaract_dagster", "pluggy", "pyspark")
_CALLERS_READ = 3
_HELPER_DEPTH = 2


def is_caller_using_frames() -> bool:
    """Return whether one of the job's innermost calls holds a frame, or uses a frame's library."""
    calls = (call for call, _ in walk_stack(inspect.currentframe()))
    own = (call for call in calls if _package(call.f_globals.get("__name__")) not in _NOT_THE_JOB)
    return any(
        any(map(library_of, list(call.f_locals.values())))
        or _uses_frame_library(call.f_code, call.f_globals, _HELPER_DEPTH)
        for call in islice(own, _CALLERS_READ)
    )


def _uses_frame_library(code: CodeType, variables: dict[str, Any], depth: int) -> bool:
    """Return whether the code names such a library, or a function that does, `depth` calls down."""
    for name in code.co_names:
        value: Any = variables.get(name)
        is_function = type(value) is FunctionType
        module = value.__name__ if type(value) is ModuleType else name
        package = _package(value.__module__ if is_function else module)
        if package in _FRAME_LIBRARIES or library_of(value):
            return True
        is_helper = is_function and depth > 0 and package not in _NOT_THE_JOB
        if is_helper and _uses_frame_library(value.__code__, value.__globals__, depth - 1):
            return True
    return False


def _package(module: object) -> str:
    return str(module).partition(".")[0]
