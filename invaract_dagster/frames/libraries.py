"""Tells which library a frame is from, without importing any."""

import sys
from typing import Literal

FrameLibrary = Literal["pandas", "polars", "pyarrow", "duckdb"]

_FRAME_CLASSES: dict[FrameLibrary, tuple[str, ...]] = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
    "pyarrow": ("Table",),
    "duckdb": ("DuckDBPyRelation",),
}


def library_of(value: object) -> FrameLibrary | None:
    """Return the library that the value is a frame of, or None. Spark's are not frames here."""
    for library, names in _FRAME_CLASSES.items():
        classes = (getattr(sys.modules.get(library), name, None) for name in names)
        if any(isinstance(known, type) and issubclass(type(value), known) for known in classes):
            return library
    return None
