"""Makes the Linux system calls that Python has no function for."""

import ctypes
import os

_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 36, 38


def system_call(number: int, *arguments: int | bytes | None) -> int:
    return _call("syscall", number, *arguments)


def adopt_orphans() -> None:
    """Make this process the parent of each descendant whose own parent ends."""
    _call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def give_up_new_privileges() -> None:
    """Make `sudo` and its kind powerless from now on, as Landlock and seccomp both require."""
    _call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)


def _call(name: str, *arguments: int | bytes | None) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    words = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    result: int = function(*words)
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result
