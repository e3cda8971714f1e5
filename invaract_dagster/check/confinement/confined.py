"""The start of the confined process: it confines itself, and then runs what it is sent."""

import os
import resource
import signal
import socket
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from invaract_dagster.check.confinement import audit_hooks, landlock, seccomp, stack_dumps
from invaract_dagster.check.confinement.rules import Rules
from invaract_dagster.check.confinement.stops import frames_of
from invaract_dagster.check.confinement.system_calls import SystemCallJudge

_FOLDER_VARIABLES = ("TMPDIR", "TEMP", "TMP", "SPARK_LOCAL_DIRS", "JOBLIB_TEMP_FOLDER")
_SITECUSTOMIZE = """\
import importlib, sys, types

if sys.version_info >= (3, 10):
    # The package's own __init__ is slow to import, and needs libraries that this Python may lack.
    package = sys.modules["invaract_dagster"] = types.ModuleType("invaract_dagster")
    package.__path__ = [{package!r}]
    from invaract_dagster.check.confinement import audit_hooks, rules

    audit_hooks.install(rules.Rules(**{rules!r}))
    for name in [name for name in sys.modules if name.split(".")[0] == "invaract_dagster"]:
        del sys.modules[name]

# Any sitecustomize that this one hides still runs.
sys.path[:] = [folder for folder in sys.path if folder != {folder!r}]
this = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = this
"""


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
    # A background shell ignores SIGINT, and Dagster then ignores SIGTERM too. A job that inherited
    # that would wait for ever to end its own pool of processes.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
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
    os.environ.update(_variables_for(rules))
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


def _variables_for(rules: Rules) -> dict[str, str]:
    """Return the variables that keep children to the folder, and write the files they name."""
    Path(rules.temporary_folder).mkdir()
    return {
        **dict.fromkeys(_FOLDER_VARIABLES, rules.temporary_folder),
        "JAVA_TOOL_OPTIONS": _joined(" ", os.getenv("JAVA_TOOL_OPTIONS"), *_java_options(rules)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": _joined(os.pathsep, _folder_with_hooks(rules), os.getenv("PYTHONPATH")),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }


def _folder_with_hooks(rules: Rules) -> str:
    """Return a folder whose `sitecustomize` gives each new Python process the audit hooks."""
    (folder := Path(rules.folder, "python")).mkdir()
    package = str(Path(__file__).parents[2])
    source = _SITECUSTOMIZE.format(package=package, rules=asdict(rules), folder=str(folder))
    (folder / "sitecustomize.py").write_text(source, "utf-8", "backslashreplace")
    return str(folder)


def _java_options(rules: Rules) -> list[str]:
    """Keep the JVM's own files in the folder, and give it a list of hosts in place of DNS."""
    addresses = {**rules.addresses, "localhost": ["127.0.0.1"], socket.gethostname(): ["127.0.0.1"]}
    hosts = Path(rules.folder, "hosts")
    hosts.write_text("".join(f"{ip} {name}\n" for name in addresses for ip in addresses[name]))
    return [
        f'"-Djava.io.tmpdir={rules.temporary_folder}"',
        f'"-Djdk.net.hosts.file={hosts}"',
        f'"-XX:ErrorFile={rules.temporary_folder}/jvm-crash.log"',
        "-XX:-UsePerfData",
    ]


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
