"""Keeps Python's garbage collector from slowing down work that makes many objects."""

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


@contextmanager
def without_collections() -> Iterator[None]:
    """Put off all garbage collections until the block ends, for a block that makes no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def as_long_lived() -> Iterator[None]:
    """Put the objects that the block makes in the oldest generation, with no collection.

    Definitions live as long as their process. Aged in the usual way, so many new objects would set
    off a full collection as soon as the block ends.
    """
    with without_collections():
        yield
        # Unfreezing would also release the objects that the program has frozen itself.
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
