"""Lets a command have its say when a job ends the process with `os._exit`."""

import os
from collections.abc import Callable

from invaract_dagster.patching import Function, Patch, Patches


def before_immediate_exit(conclude: Callable[[int], int]) -> None:
    """Have `os._exit` call the function with its status first, and exit with what that returns.

    Jobs use it to get past a driver that hangs at its exit, and it skips every exit handler.
    """
    process = os.getpid()

    def exit_with_conclusion(original: Function, status: int) -> None:
        try:
            # A forked child, such as one of `multiprocessing`, always ends in this way.
            if os.getpid() == process:
                patches.uninstall()
                status = conclude(status)
        except BaseException:
            status = status or 1
        original(status)

    patches = Patches("Python", [Patch(os, "_exit", (), exit_with_conclusion)])
    patches.install()
