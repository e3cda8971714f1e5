"""Loading leaves the garbage collector as it found it."""

import gc
import weakref

import pytest

from invaract_dagster.garbage_collection import as_long_lived


class Circle:
    def __init__(self):
        self.itself = self


def test_garbage_of_a_block_that_fails_is_still_collected():
    frozen = gc.get_freeze_count()
    with pytest.raises(ZeroDivisionError), as_long_lived():  # noqa: PT012
        circle = weakref.ref(Circle())
        raise ZeroDivisionError
    assert (gc.isenabled(), gc.get_freeze_count()) == (True, frozen)
    gc.collect()
    assert circle() is None


def test_a_programs_own_settings_stay():
    gc.disable()
    gc.freeze()
    try:
        with as_long_lived():
            pass
        assert not gc.isenabled()
        assert gc.get_freeze_count()
    finally:
        gc.unfreeze()
        gc.enable()
