"""Tells what the installed Dagster can do, and words the error for one that is too new."""

import inspect
import re

import dagster as dg

from invaract_dagster import patching

DAGSTER = f"Dagster {dg.__version__}"
_RELEASE = tuple(map(int, re.findall(r"\d+", dg.__version__)))

HAS_PARTITIONED_CHECKS = "partitions_def" in inspect.signature(dg.AssetCheckSpec).parameters
RUNS_PAST_SKIPPED_CHECKS = _RELEASE >= (1, 13, 10)
"""Before that release, a blocking check whose step is skipped skips all that is downstream."""


def unsupported(cause: str) -> patching.UnsupportedLibraryError:
    return patching.unsupported(DAGSTER, cause, "steps")
