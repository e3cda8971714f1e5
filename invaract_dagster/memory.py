"""Keeps Python's garbage collector from slowing down the loading of many contracts."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 1_000_000


@contextmanager
def without_full_collections() -> Iterator[None]:
    """Put off full garbage collections until the block ends. Young objects are still collected.

    Loaded contracts stay alive, so searching them for garbage again and again finds none.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        yield
    finally:
        # If another thread had put them off already, that thread restores them.
        if thresholds[2] != _NEVER:
            gc.set_threshold(*thresholds)
