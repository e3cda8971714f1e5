"""The error for a Dagster whose private API has moved."""

from __future__ import annotations

import dagster as dg

from invaract_dagster import patching

DAGSTER = f"Dagster {dg.__version__}"


def unsupported(cause: str) -> patching.UnsupportedLibraryError:
    return patching.unsupported(DAGSTER, cause, "steps")
