"""Tells the guard when a job hands Spark a frame, whose rows a plan shows only as local ones."""

import sys
from typing import Any

from invaract_dagster.frames.callers import is_caller_using_frames
from invaract_dagster.frames.libraries import library_of
from invaract_dagster.guard.dispatch import note_frame_as_source
from invaract_dagster.patching import Function, Patch, Patches


def frame_patches(module: str) -> Patches | None:
    """Return the patch of `createDataFrame`, on the session class of this module."""
    session = getattr(sys.modules[module], "SparkSession", None)
    return session and Patches(module, [Patch(session, "createDataFrame", (), _create_data_frame)])


def _create_data_frame(original: Function, *arguments: Any, **keywords: Any) -> Any:
    if any(map(library_of, (*arguments, *keywords.values()))) or is_caller_using_frames():
        note_frame_as_source()
    return original(*arguments, **keywords)
