"""Real Dagster processes for a test: on loopback, with a home of their own, and always stopped."""

import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import dagster as dg

_SETTINGS = "telemetry: {enabled: false}\nnux: {enabled: false}\n"


def dagster_home(folder):
    """A new DAGSTER_HOME, with telemetry and the welcome dialog off."""
    folder.mkdir(parents=True)
    (folder / "dagster.yaml").write_text(_SETTINGS)
    # Two processes that each create the databases would race.
    dg.DagsterInstance.from_config(str(folder)).dispose()
    return folder


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, what, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(0.5)
    return value


@contextmanager
def daemon(home, workspace, env=None):
    with _running("dagster-daemon", ["run", "-w", workspace], home, env) as process:
        yield process


@contextmanager
def webserver(home, workspace, port=None, env=None):
    """Yields its URL once it answers."""
    port = port or free_port()
    url = f"http://127.0.0.1:{port}"
    arguments = ["-w", workspace, "-h", "127.0.0.1", "-p", port]
    with _running("dagster-webserver", arguments, home, env) as process:
        wait_for(lambda: _answers(url, process), "the webserver")
        yield url


@contextmanager
def code_server(home, file):
    """Serves one file's definitions, as in production. Yields its entry for a workspace."""
    port = free_port()
    arguments = ["api", "grpc", "-f", file, "-d", file.parent, "-h", "127.0.0.1", "-p", port]
    with _running("dagster", arguments, home, None):
        wait_for(lambda: _listens(port), "the code server")
        yield {"grpc_server": {"host": "127.0.0.1", "port": port, "location_name": file.stem}}


def launch_job(home, workspace, job):
    """Queues a run for the daemon and its run launcher, and returns the run's id."""
    run_id = str(uuid.uuid4())
    command = [_program("dagster"), "job", "launch", "-w", workspace, "-j", job, "--run-id", run_id]
    subprocess.run(command, env={**os.environ, "DAGSTER_HOME": str(home)}, check=True, timeout=120)
    return run_id


def _program(name):
    return Path(sys.executable).with_name(name)


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def _answers(url, process):
    assert process.poll() is None, "The webserver has exited"
    with suppress(OSError), urlopen(f"{url}/server_info", timeout=5):
        return True
    return False


@contextmanager
def _running(program, arguments, home, env):
    log = home / f"{program}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [_program(program), *map(str, arguments)],
            cwd=home,
            env={**os.environ, **(env or {}), "DAGSTER_HOME": str(home)},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            # Under a background shell SIGINT is ignored, and Dagster would then ignore SIGTERM too.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        _stop(process)
        print(log.read_text())


def _stop(process):
    """Its process group holds all that it started: code servers and runs."""
    process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout=20)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
