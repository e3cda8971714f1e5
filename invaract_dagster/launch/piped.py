"""Runs a script whose contracts come from Dagster, through Pipes."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from invaract_dagster.errors import ConfigurationError, InvaractError
from invaract_dagster.guard.settings import JobConfig
from invaract_dagster.launch.messages import print_changes, print_refusals
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.pipes.channel import PIPES_LIBRARY
from invaract_dagster.pipes.job import PipesJob
from invaract_dagster.pipes.parameters import split_parameters
from invaract_dagster.terminal import FINDINGS, report_error

_MENTION = re.compile(rb"dagster.pipes", re.IGNORECASE)


def piped_run(config: JobConfig, script: str, arguments: Sequence[str]) -> PipedRun | None:
    """Return a Pipes run, or None if neither the parameters nor the script suggest Pipes.

    A script that mentions Pipes may have a way of its own to find the parameters.
    """
    parameters, own_arguments = split_parameters(arguments)
    knows_pipes = _mentions_pipes(Path(script))
    if not (parameters or knows_pipes):
        return None
    if not find_spec("dagster_pipes"):
        raise ConfigurationError(
            "The contract is to come through Dagster Pipes. Install dagster-pipes on the driver."
        )
    job = PipesJob(parameters, config.guard_settings(), outlasts_script=True)
    is_unexpected = not knows_pipes and len(own_arguments) < len(arguments)
    return PipedRun(job, own_arguments if is_unexpected else None)


class PipedRun:
    """A script that reports to Dagster.

    `arguments` replace the script's, if Pipes has added some that it would not understand.
    """

    def __init__(self, job: PipesJob, arguments: Sequence[str] | None) -> None:
        self.watcher = job.guard
        self._job = job
        self._arguments = arguments

    def start(self) -> None:
        self._adopt_what_the_script_opens()
        if self._arguments is not None:
            sys.argv[1:] = self._arguments
            # Opened now, since a module of the script's could no longer find the parameters.
            self._job.connect_or_end()

    def conclude(self, status: int) -> int:
        job, guard = self._job, self.watcher
        with suppress(InvaractError):
            job.connect()
        if job.error:
            status = report_error("invaract-dagster", job.error)
        elif guard.refusals:
            print_refusals(guard)
            status = FINDINGS
        elif status:
            print_changes(guard.let_through)
        job.end(failed=status != 0)
        return status

    def _adopt_what_the_script_opens(self) -> None:
        from dagster_pipes import PipesContext

        def adopting(original: Function, context: Any, *arguments: Any, **keywords: Any) -> None:
            original(context, *arguments, **keywords)
            if isinstance(context, PipesContext):
                self._job.adopt(context)

        Patches(PIPES_LIBRARY, [Patch(PipesContext, "set", ("context",), adopting)]).install()


def _mentions_pipes(script: Path) -> bool:
    try:
        return bool(_MENTION.search(script.read_bytes()))
    except OSError:
        return False
