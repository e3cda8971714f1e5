"""Has Linux pause chosen system calls of a process tree, until another process answers them."""

import ctypes
import errno
import fcntl
import os
import platform
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from invaract_dagster.check.confinement.libc import give_up_new_privileges, system_call

_PROCESSORS = ("x86_64", "aarch64")
Numbers = tuple[int, int | None]
"""A system call's number on each of the processors. ARM lacks the oldest calls."""

_ARCHITECTURES: Numbers = (0xC000003E, 0xC00000B7)
_SECCOMP: Numbers = (317, 277)
# With openat2 and io_uring a call's arguments are out of a filter's sight. Libraries do without.
_WITHHELD: tuple[Numbers, ...] = ((437, 437), (425, 425))
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_ALLOW, _PAUSE, _NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | errno.ENOSYS
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_RECEIVE, _ANSWER, _LET_THROUGH = 0xC0502100, 0xC0182101, 1
_REQUEST, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_FIRST_KERNEL_THAT_LETS_THROUGH = (5, 5)


@dataclass(frozen=True)
class Watch:
    """A system call to pause. With `argument`, only if that argument has one of the `bits`."""

    numbers: Numbers
    argument: int | None = None
    bits: int = 0xFFFFFFFF


@dataclass(frozen=True)
class PausedCall:
    """A system call that waits for its answer."""

    id: int
    thread: int
    number: int
    arguments: tuple[int, ...]

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def memory(self, address: int, size: int) -> bytes:
        """Return the caller's bytes at an address, or fewer if its memory ends before."""
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, address)
        finally:
            os.close(descriptor)


def is_supported() -> bool:
    if sys.platform != "linux" or platform.machine() not in _PROCESSORS or sys.maxsize < 2**32:
        return False
    release = tuple(int(part) for part in platform.release().split("-")[0].split(".")[:2])
    return release >= _FIRST_KERNEL_THAT_LETS_THROUGH


def number_here(numbers: Numbers) -> int | None:
    return numbers[_PROCESSORS.index(platform.machine())]


def pause_calls(watches: Iterable[Watch]) -> int:
    """Pause these calls of this thread, and of all that it starts. Return where they arrive.

    Once nobody listens there, each of them fails.
    """
    code = b"".join(struct.pack("=HBBI", *instruction) for instruction in _filter(watches))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    give_up_new_privileges()
    seccomp = number_here(_SECCOMP) or 0
    # Before Linux 5.19, a signal may interrupt a paused call.
    with suppress(OSError):
        return system_call(seccomp, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, program)
    return system_call(seccomp, _SET_FILTER, _NEW_LISTENER, program)


def receive(listener: int) -> PausedCall | None:
    """Return the next paused call, or None if its caller has gone."""
    request = bytearray(_REQUEST.size)
    try:
        fcntl.ioctl(listener, _RECEIVE, request)
    except (FileNotFoundError, InterruptedError):
        return None
    call_id, thread, _, number, _, _, *arguments = _REQUEST.unpack(request)
    return PausedCall(call_id, thread, number, tuple(arguments))


def answer(listener: int, call: PausedCall, *, lets_through: bool) -> None:
    error, flags = (0, _LET_THROUGH) if lets_through else (-errno.EACCES, 0)
    with suppress(FileNotFoundError):
        fcntl.ioctl(listener, _ANSWER, _RESPONSE.pack(call.id, 0, error, flags))


def _filter(watches: Iterable[Watch]) -> list[tuple[int, int, int, int]]:
    """Return a BPF program. Each instruction has its code, two jumps, and its operand."""
    allow, pause, refuse = ((_RETURN, 0, 0, result) for result in (_ALLOW, _PAUSE, _NO_SUCH_CALL))
    branches = {number_here(numbers): [refuse] for numbers in _WITHHELD}
    for watch in watches:
        branch = branches[number_here(watch.numbers)] = [pause]
        if watch.argument is not None:
            load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * watch.argument)
            branch[:] = [load, (_IF_ANY_BIT, 0, 1, watch.bits), pause, allow]
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 1, 0, number_here(_ARCHITECTURES) or 0),
        refuse,
        (_LOAD, 0, 0, _NUMBER_AT),
    ]
    for number, branch in branches.items():
        if number is not None:
            program += [(_IF_EQUAL, 0, len(branch), number), *branch]
    return [*program, allow]
