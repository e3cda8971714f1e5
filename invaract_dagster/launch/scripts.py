"""Runs a script in this process, as `python script.py` would."""

import atexit
import os
import runpy
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from invaract_dagster.errors import ConfigurationError, is_interrupt
from invaract_dagster.guard import Guard
from invaract_dagster.launch.exits import before_immediate_exit
from invaract_dagster.launch.jobs import ScriptRun
from invaract_dagster.terminal import FINDINGS, INTERRUPTED, write
from invaract_dagster.verify.refusal import ContractViolationError

# A platform such as Databricks defines these for the file that it runs, which is the launcher.
_PLATFORM_NAMES = ("dbutils", "display", "displayHTML", "sc", "spark", "sqlContext")


def run_script(job: ScriptRun, script: str, arguments: Sequence[str]) -> int:
    """Run the script with the job's watcher open, and return the exit status."""
    require_script(script)
    earlier_threads = set(threading.enumerate())
    ending = _ScriptEnd(job)
    # Registered first, so that it comes after all that the script itself leaves for the exit.
    atexit.register(ending.at_exit)
    before_immediate_exit(ending.at_immediate_exit)
    sys.argv = [script, *arguments]
    job.watcher.open()
    try:
        job.start()
        ending.status = _execute(job, script)
    except ContractViolationError:
        ending.status = FINDINGS
    except BaseException:
        atexit.unregister(ending.at_exit)
        job.watcher.close()
        raise
    if any(not thread.daemon for thread in set(threading.enumerate()) - earlier_threads):
        return ending.status
    return ending.now()


def require_script(script: str) -> None:
    if not Path(script).exists():
        raise ConfigurationError(f"There is no script at {script}. Give a Python file's path.")


class _ScriptEnd:
    """Concludes a run. If the script left threads, that waits for the exit, as they may write."""

    def __init__(self, job: ScriptRun) -> None:
        self.status = 0
        self._job = job
        self._concluded_status: int | None = None

    def now(self) -> int:
        atexit.unregister(self.at_exit)
        status = self._conclude()
        atexit.register(self._job.watcher.open)
        return status

    def at_exit(self) -> None:
        if (status := self._conclude()) != self.status:
            os._exit(status)

    def at_immediate_exit(self, status: int) -> int:
        if self._concluded_status is None:
            self.status = status or self.status
            return self._conclude()
        return self._concluded_status or status

    def _conclude(self) -> int:
        self._job.watcher.close()
        self._concluded_status = self._job.conclude(self.status)
        sys.stdout.flush()
        return self._concluded_status


def _execute(job: ScriptRun, script: str) -> int:
    sys.path.insert(0, str(Path(script).resolve().parent))
    given = vars(sys.modules["__main__"])
    try:
        names = {name: given[name] for name in _PLATFORM_NAMES if name in given}
        runpy.run_path(script, names, "__main__")
    except BaseException as error:
        # The guard closes after the error has been dealt with, and so cannot see it.
        if isinstance(job.watcher, Guard):
            job.watcher.was_interrupted = is_interrupt(error)
        if isinstance(error, SystemExit):
            return _exit_status(error.code)
        if isinstance(error, KeyboardInterrupt):
            return INTERRUPTED
        if not isinstance(error, Exception):
            raise
        # The job's own refusal is printed once, at its end, with no traceback to wade through.
        if error not in getattr(job.watcher, "refusals", ()):
            frames = _script_frames(error.__traceback__)
            sys.excepthook(type(error), error.with_traceback(frames), frames)
        return FINDINGS
    return 0


def _exit_status(code: object) -> int:
    if code is None or isinstance(code, int):
        return code or 0
    write(str(code), sys.stderr)
    return 1


def _script_frames(frames: TracebackType | None) -> TracebackType | None:
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    return frames
