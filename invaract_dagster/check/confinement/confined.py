"""The start of the confined process: it confines itself, and then runs what it is sent."""

from __future__ import annotations

import os
import resource
import socket
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import NoReturn

from invaract_dagster.check.confinement import audit_hooks, landlock, seccomp, stack_dumps
from invaract_dagster.check.confinement.environment import variables_for
from invaract_dagster.check.confinement.rules import Rules
from invaract_dagster.check.confinement.stops import frames_of
from invaract_dagster.check.confinement.system_calls import SystemCallJudge


def main(rules: Rules, monitor: socket.socket, command: Connection) -> NoReturn:
    """Send the rules that are in force, and call the function that the command answers with.

    The process then ends at once, so no exit handler and no thread of a job runs after it.
    """
    exit_now, status = os._exit, 1
    try:
        rules = _confine(rules, monitor)
        command.send((os.getpid(), rules))
        command.recv()(command, rules)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        exit_now(status)


def _confine(rules: Rules, monitor: socket.socket) -> Rules:
    os.setpgid(0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.dont_write_bytecode = True
    if rules.landlock_version:
        try:
            landlock.restrict(rules)
        except OSError:
            rules = replace(rules, landlock_version=0)
    rules = replace(rules, has_seccomp=monitor.recv(1) == b"\1" and _pause_calls(rules, monitor))
    if rules.has_seccomp:
        stacks = Connection(monitor.detach())
        threading.Thread(target=_send_stacks, args=[stacks], daemon=True).start()
    os.environ.update(variables_for(rules))
    stack_dumps.enable(rules.folder)
    audit_hooks.install(rules)
    return rules


def _pause_calls(rules: Rules, monitor: socket.socket) -> bool:
    """Hand this process's system calls to the monitor, and return whether the kernel let it."""
    # Sending the listener is itself a paused call, but not for a thread that is already running.
    with ThreadPoolExecutor(1) as sender:
        sender.submit(int).result()
        try:
            listeners = [seccomp.pause_calls(SystemCallJudge(rules).watches)]
        except OSError:
            listeners = []
        sender.submit(socket.send_fds, monitor, [b"\0"], listeners).result()
    for listener in listeners:
        os.close(listener)
    return bool(listeners)


def _send_stacks(monitor: Connection) -> None:
    """Tell the monitor where a thread is. For another process's thread, the main one stands in."""
    with suppress(OSError, EOFError):
        while True:
            native_id = monitor.recv()
            asked = (thread for thread in threading.enumerate() if thread.native_id == native_id)
            thread = next(asked, threading.main_thread())
            monitor.send(frames_of(sys._current_frames().get(thread.ident or 0)))
