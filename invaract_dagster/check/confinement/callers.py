"""Tells which libraries led to the current call."""

import sys
import traceback
from collections.abc import Iterator


def calling_packages() -> Iterator[str]:
    """Yield the top-level package of each caller, innermost first, less this package's own."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        # A module that is run with `python -m` has its real name only in its spec.
        spec = frame.f_globals.get("__spec__")
        name = str(spec.name if spec else frame.f_globals.get("__name__"))
        if (package := name.partition(".")[0]) != "invaract_dagster":
            yield package
