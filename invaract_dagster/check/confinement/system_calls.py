"""Judges each paused system call by the rules.

Landlock alone would not do. It does not say what it stopped, it lets a file's mode and times be
changed, and it tells connections apart by port and not by address.
"""

import os
import re
import socket
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from invaract_dagster.check.confinement.process_tree import descendants
from invaract_dagster.check.confinement.rules import (
    WRITE_FLAGS,
    Effect,
    Rules,
    ip_address,
    is_loopback,
)
from invaract_dagster.check.confinement.seccomp import Numbers, PausedCall, Watch, number_here
from invaract_dagster.check.confinement.stops import Stop

_Target = tuple[Effect, int | None, int | None]
"""An effect, the argument that is a file descriptor, and the one that is a path from there."""

_FILE_CALLS: dict[tuple[_Target, ...], dict[str, Numbers]] = {
    (("write", None, 0),): {
        "creat": (85, None),
        "truncate": (76, 45),
        "chmod": (90, None),
        "chown": (92, None),
        "utime": (132, None),
        "utimes": (235, None),
        "setxattr": (188, 5),
        "removexattr": (197, 14),
    },
    (("write", 0, 1),): {
        "fchmodat": (268, 53),
        "fchmodat2": (452, 452),
        "fchownat": (260, 54),
        "futimesat": (261, None),
        "utimensat": (280, 88),
        "setxattrat": (463, 463),
        "removexattrat": (466, 466),
    },
    (("write", 0, None),): {
        "fchmod": (91, 52),
        "fchown": (93, 55),
        "fsetxattr": (190, 7),
        "fremovexattr": (199, 16),
    },
    (("replace", None, 0),): {
        "lchown": (94, None),
        "lsetxattr": (189, 6),
        "lremovexattr": (198, 15),
    },
    (("create", None, 0),): {"mkdir": (83, None), "mknod": (133, None)},
    (("create", 0, 1),): {"mkdirat": (258, 34), "mknodat": (259, 33)},
    (("create", None, 1),): {"symlink": (88, None)},
    (("create", 1, 2),): {"symlinkat": (266, 36)},
    (("create", None, 1), ("write", None, 0)): {"link": (86, None)},
    (("create", 2, 3), ("write", 0, 1)): {"linkat": (265, 37)},
    (("delete", None, 0),): {"unlink": (87, None), "rmdir": (84, None)},
    (("delete", 0, 1),): {"unlinkat": (263, 35)},
    (("replace", None, 1), ("delete", None, 0)): {"rename": (82, None)},
    (("replace", 2, 3), ("delete", 0, 1)): {"renameat": (264, 38), "renameat2": (316, 276)},
}
_OPEN, _OPENAT = Watch((2, None), 1, WRITE_FLAGS), Watch((257, 56), 2, WRITE_FLAGS)
_CURRENT_FOLDER = -100
_MAX_PATH_BYTES, _MAX_ADDRESS_BYTES = 4096, 128
_MESSAGE_HEADER_BYTES = 64
_OWN_PROCESS = re.compile(r"/proc/(self|thread-self)(?=/)|/dev(?=/fd/)")
_STREAMS = {"/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}
_LISTENING = "0A"
_DNS_PORT = 53
_NAME_SERVICES = re.compile(r"/run/(nscd|systemd/(resolve|userdb)|avahi-daemon)/|/var/lib/sss/")


class SystemCallJudge:
    """Finds what is wrong with a call, and remembers which servers the process tree started."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._own_listeners: set[str] = set()
        self._own_ports: set[int] = set()
        self._needs_names = not all(map(ip_address, rules.allowed_ports.keys() - {"localhost"}))
        judges: dict[Watch, Callable[[PausedCall], Stop | None]] = {
            _OPEN: partial(self._file_call, (("write", None, 0),)),
            _OPENAT: partial(self._file_call, (("write", 0, 1),)),
            Watch((42, 203)): self._connect,
            Watch((44, 206), argument=5): self._sendto,
            Watch((46, 211)): partial(self._send_messages, False),
            Watch((307, 269)): partial(self._send_messages, True),
            Watch((50, 201)): self._listen,
            Watch((62, 129), argument=1): self._kill,
        }
        for targets, calls in _FILE_CALLS.items():
            judges |= dict.fromkeys(map(Watch, calls.values()), partial(self._file_call, targets))
        self.watches = list(judges)
        self._judges = {number_here(watch.numbers): judge for watch, judge in judges.items()}

    def stop_for(self, call: PausedCall) -> Stop | None:
        try:
            return self._judges[call.number](call)
        except (OSError, OverflowError, struct.error):
            # The caller has gone, gave a bad argument, or hides its memory.
            return Stop("call", "the system in a way that could not be read", is_incidental=True)

    def _file_call(self, targets: tuple[_Target, ...], call: PausedCall) -> Stop | None:
        stops = (
            self._rules.stop_for_path(effect, _path(call, *places)) for effect, *places in targets
        )
        return next(filter(None, stops), None)

    def _connect(self, call: PausedCall) -> Stop | None:
        stop = self._stop_for_address(call, call.arguments[1], call.integer(2))
        if stop and _protocol(call).startswith(b"UDP"):
            # This sends nothing yet, and libraries do it to learn their own address.
            return replace(stop, is_incidental=True)
        return stop

    def _sendto(self, call: PausedCall) -> Stop | None:
        return self._stop_for_address(call, call.arguments[4], call.integer(5))

    def _send_messages(self, is_batch: bool, call: PausedCall) -> Stop | None:
        size = _MESSAGE_HEADER_BYTES
        headers = call.memory(call.arguments[1], size * (call.integer(2) if is_batch else 1))
        stops = (
            self._stop_for_address(call, *struct.unpack_from("=QI", headers, start))
            for start in range(0, len(headers), size)
        )
        return next(filter(None, stops), None)

    def _listen(self, call: PausedCall) -> None:
        self._own_listeners.add(os.readlink(_descriptor_link(call, 0)))

    def _kill(self, call: PausedCall) -> Stop | None:
        process = abs(call.integer(0))
        has_ended = not os.path.exists(f"/proc/{process}")
        if has_ended or process in descendants():
            return None
        return Stop("signal", "a process that it did not start")

    def _stop_for_address(self, call: PausedCall, pointer: int, size: int) -> Stop | None:
        if not (pointer and size):
            return None
        address = call.memory(pointer, min(size, _MAX_ADDRESS_BYTES))
        (family,), port = struct.unpack_from("=H", address), int.from_bytes(address[2:4], "big")
        if family in (socket.AF_UNSPEC, socket.AF_NETLINK):
            return None
        if family == socket.AF_UNIX:
            return self._stop_for_socket_file(call, os.fsdecode(address[2:]))
        if family not in (socket.AF_INET, socket.AF_INET6):
            return Stop("connect", f"an address of family {family}")
        packed = address[4:8] if family == socket.AF_INET else address[8:24]
        host = str(ip_address(socket.inet_ntop(family, packed)))
        if is_loopback(host) and _protocol(call).startswith(b"TCP") and self._is_own_port(port):
            return None
        if port == _DNS_PORT:
            return self._stop_for_lookup()
        return self._rules.stop_for_server(host, port)

    def _stop_for_socket_file(self, call: PausedCall, name: str) -> Stop | None:
        if not name.startswith("\0"):
            name = os.path.join(f"/proc/{call.thread}/cwd", name.partition("\0")[0])
        stop = self._rules.stop_for_socket_file(name)
        return self._stop_for_lookup() if stop and _NAME_SERVICES.match(stop.target) else stop

    def _stop_for_lookup(self) -> Stop | None:
        return None if self._needs_names else Stop("look up", "a host's name", is_incidental=True)

    def _is_own_port(self, port: int) -> bool:
        """Return whether the process tree, and nobody else, listens on a port or last did."""
        listeners = {name for listened, name in _tcp_listeners() if listened == port}
        if listeners and listeners <= self._own_listeners:
            self._own_ports.add(port)
        elif listeners:
            self._own_ports.discard(port)
        return port in self._own_ports


def _path(call: PausedCall, descriptor_at: int | None, path_at: int | None) -> str:
    """Return a path by which this process finds what the call names."""
    given = ""
    if path_at is not None and call.arguments[path_at]:
        given = os.fsdecode(call.memory(call.arguments[path_at], _MAX_PATH_BYTES).split(b"\0")[0])
    given = _STREAMS.get(given, given)
    if own := _OWN_PROCESS.match(given):
        return f"/proc/{call.thread}{given[own.end() :]}"
    if descriptor_at is None or call.integer(descriptor_at) == _CURRENT_FOLDER:
        return os.path.join(f"/proc/{call.thread}/cwd", given)
    return os.path.join(_descriptor_link(call, descriptor_at), given)


def _descriptor_link(call: PausedCall, index: int) -> str:
    return f"/proc/{call.thread}/fd/{call.integer(index)}"


def _protocol(call: PausedCall) -> bytes:
    return os.getxattr(_descriptor_link(call, 0), "system.sockprotoname")


def _tcp_listeners() -> Iterator[tuple[int, str]]:
    """Yield the port and the name of each listening socket. The kernel lists those first."""
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table) as rows:
            next(rows)
            for fields in map(str.split, rows):
                if fields[3] != _LISTENING:
                    break
                yield int(fields[1].rpartition(":")[2], 16), f"socket:[{fields[9]}]"
