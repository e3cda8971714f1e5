"""The parent of the confined process. It answers paused system calls, and ends the whole tree.

It is a process of its own, so that it still does so if the command itself is killed.
"""

import os
import select
import shutil
import signal
import socket
import sys
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection

from invaract_dagster.check.confinement import confined, libc, seccomp
from invaract_dagster.check.confinement.process_tree import kill_descendants
from invaract_dagster.check.confinement.rules import Rules
from invaract_dagster.check.confinement.stops import Frames, StopLog
from invaract_dagster.check.confinement.system_calls import SystemCallJudge

_SECONDS_FOR_A_STACK = 0.5


def main(control_descriptor: int, messages_descriptor: int) -> None:
    """Start the confined process, and send its exit status over the control connection."""
    control = Connection(control_descriptor)
    rules: Rules = control.recv()
    if sys.platform == "linux":
        libc.adopt_orphans()
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        control.close()
        ours.close()
        confined.main(rules, theirs, Connection(messages_descriptor))
    os.close(messages_descriptor)
    theirs.close()
    try:
        status = _Monitor(rules, child, ours, control).run()
    finally:
        kill_descendants(child)
    with suppress(OSError, EOFError):
        control.send(status)
        while True:
            control.recv()
    shutil.rmtree(rules.folder, ignore_errors=True)
    os._exit(0)


class _Monitor:
    def __init__(self, rules: Rules, child: int, link: socket.socket, control: Connection) -> None:
        self._child, self._control = child, control
        self._log = StopLog(rules.folder)
        self._listener: int | None = None
        uses_seccomp = rules.has_seccomp and _can_read_memory(child)
        link.send(bytes([uses_seccomp]))
        if uses_seccomp:
            self._judge = SystemCallJudge(rules)
            self._listener = next(iter(socket.recv_fds(link, 1, 1)[1]), None)
        self._stacks = Connection(link.detach())

    def run(self) -> int | None:
        """Return the child's exit status, or None once the command says anything or is gone."""
        child_ended, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # The child may have ended before the handler was set.
        os.write(wakeup, b"\0")
        events = select.poll()
        for descriptor in filter(None, (child_ended, self._control.fileno(), self._listener)):
            events.register(descriptor, select.POLLIN)
        while True:
            for descriptor, event in events.poll():
                if descriptor == self._control.fileno():
                    return None
                if descriptor == child_ended:
                    os.read(child_ended, 4096)
                    if (status := self._exit_status()) is not None:
                        return status
                elif event & select.POLLIN:
                    self._answer(descriptor)

    def _exit_status(self) -> int | None:
        """Collect the children that have ended, and return the confined one's status if it has."""
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == self._child:
                return os.waitstatus_to_exitcode(ended[1])
        return None

    def _answer(self, listener: int) -> None:
        if call := seccomp.receive(listener):
            if stop := self._judge.stop_for(call):
                self._log.add(replace(stop, frames=self._frames_of(call.thread)))
            seccomp.answer(listener, call, lets_through=stop is None)

    def _frames_of(self, thread: int) -> Frames:
        """Ask the child where it is. It cannot answer while native code holds Python's lock."""
        with suppress(OSError, EOFError):
            while self._stacks.poll():
                self._stacks.recv()
            self._stacks.send(thread)
            if self._stacks.poll(_SECONDS_FOR_A_STACK):
                frames: Frames = self._stacks.recv()
                return frames
        return ()


def _can_read_memory(process: int) -> bool:
    """A call's arguments are in its caller's memory, which a hardened kernel hides."""
    try:
        os.close(os.open(f"/proc/{process}/mem", os.O_RDONLY))
    except OSError:
        return False
    return True
