"""Runs the script of a Pipes asset in this process, where its client would have launched it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import dagster as dg
from dagster_pipes import PipesContext

from invaract_dagster.check.sandbox import Sandbox
from invaract_dagster.check.scripts import run_as_main
from invaract_dagster.guard.guard import current_guards
from invaract_dagster.launch import LAUNCHER
from invaract_dagster.orchestration.binding.model import CHECK_KEY, plain_value
from invaract_dagster.orchestration.internals import step_of
from invaract_dagster.pipes.job import PipesJob
from invaract_dagster.pipes.parameters import open_pipes
from invaract_dagster.pipes.protocol import KEY

SCRIPT_KEY = "invaract/script"

_OPTIONS_WITH_FILES = ("--archives", "--files", "--py-files")
_SHELLS = ("bash", "sh")
# What the clients of EMR, Databricks, Dataproc and Glue call a script's arguments.
_ARGUMENT_KEYS = ("entryPointArguments", "parameters", "args", "Arguments")
_NAME_THE_SCRIPT = (
    f'Name its script in the repository with metadata={{"{SCRIPT_KEY}": "jobs/orders.py"}}, or '
    f'give the asset the metadata "{CHECK_KEY}": False.'
)


@dataclass(frozen=True)
class _ScriptCall:
    """A script in the repository, and how its command would have started it."""

    file: Path
    arguments: Sequence[str] = ()
    launcher_words: Sequence[str] = ()
    """The words of the command that come before the script."""
    module: str | None = None
    """The name that `python -m` is given, if it is run in that way."""


class StandInPipesClient:
    """Takes the place of a Pipes client. `folder` is the project's."""

    def __init__(self, sandbox: Sandbox, folder: Path, real: object = None) -> None:
        self._sandbox, self._folder, self._real = sandbox, folder, real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def run(
        self, *, context: Any, extras: Mapping[str, Any] | None = None, **launch: Any
    ) -> dg.PipesClientCompletedInvocation:
        """Run the script with a real Pipes context, and return what it reported."""
        given_folder = launch.get("cwd") or getattr(self._real, "cwd", None)
        is_exempt = (extras or {}).get(KEY) is False
        call = None if is_exempt else self._script_call(context, launch, given_folder)
        variables = _variables(getattr(self._real, "env", None)) | _variables(launch.get("env"))
        injector, reader = dg.PipesTempFileContextInjector(), dg.PipesTempFileMessageReader()
        with dg.open_pipes_session(context, injector, reader, extras) as session:
            if call:
                self._run_script(
                    call, {**variables, **session.get_bootstrap_env_vars()}, given_folder
                )
        return dg.PipesClientCompletedInvocation(session)

    def _run_script(
        self, call: _ScriptCall, variables: Mapping[str, str], folder: str | None
    ) -> None:
        options = (value for flag, value in pairwise(call.launcher_words) if flag == "--conf")
        if settings := dict(option.split("=", 1) for option in options if "=" in option):
            self._sandbox.session(settings)
        # The step's guard sees the script's writes, so `enforce_pipes` must open no second one.
        guarded = SimpleNamespace(
            has_ended=False, connect_or_end=lambda: None, guard=next(iter(current_guards()), None)
        )
        with ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ, variables))
            stack.enter_context(mock.patch.object(PipesJob, "of_process", guarded))
            # A process has one context, and each script needs its own.
            stack.enter_context(mock.patch.object(PipesContext, "_instance", None))
            # `open_dagster_pipes` returns the open context, whatever loaders the script gives it.
            stack.enter_context(open_pipes(variables))
            try:
                working = folder if folder and Path(folder).is_dir() else None
                run_as_main(str(call.file), call.arguments, self._sandbox, call.module, working)
            except SystemExit as stop:
                if stop.code:
                    raise

    def _script_call(
        self, context: Any, launch: Mapping[str, Any], given_folder: str | None
    ) -> _ScriptCall:
        calls = list(_calls_in(launch))
        if named := self._named_script(context):
            same = (call for call in calls if call.file.name == named.name)
            shown = next(same, None) or next(iter(calls), None)
            if shown is None:
                return _ScriptCall(named, _arguments_in(launch))
            return _ScriptCall(named, shown.arguments, shown.launcher_words)
        for call in calls:
            for folder in (Path(given_folder or ".").absolute(), self._folder):
                if (file := folder / call.file).is_file():
                    return _ScriptCall(file, call.arguments, call.launcher_words, call.module)
        return self._sandbox.stop(
            "it launches a job through Pipes, whose command shows no Python script that is here",
            _NAME_THE_SCRIPT,
        )

    def _named_script(self, context: Any) -> Path | None:
        values = (spec.metadata.get(SCRIPT_KEY) for spec in step_of(context).selected_specs)
        if (named := plain_value(next(filter(None, values), None))) is None:
            return None
        if not (file := self._folder / str(named)).is_file():
            self._sandbox.stop(
                f"its metadata \"{SCRIPT_KEY}\" names '{named}', and there is no such file",
                "Give the script's path from the project's folder.",
            )
        return file.absolute()


def _calls_in(launch: object) -> Iterator[_ScriptCall]:
    """Yield each script that a client's parameters name, at any depth, with its arguments."""
    launch = _plain(launch)
    if isinstance(launch, Mapping):
        for key, value in launch.items():
            if key != "env":
                for call in _calls_in(value):
                    arguments = call.arguments or _arguments_under(launch)
                    yield _ScriptCall(call.file, arguments, call.launcher_words, call.module)
    elif isinstance(launch, str | Path):
        yield from _calls_in_command(_words_of(str(launch)))
    elif isinstance(launch, list | tuple):
        if all(isinstance(word, str | Path | int | float) for word in launch):
            yield from _calls_in_command(list(map(str, launch)))
        else:
            yield from (call for part in launch for call in _calls_in(part))


def _calls_in_command(words: Sequence[str]) -> Iterator[_ScriptCall]:
    """Yield the script of a command such as `spark-submit --py-files lib.py job.py --day 1`."""
    for at, (before, word) in enumerate(pairwise(["", *words])):
        earlier, later = words[:at], words[at + 1 :]
        if before in ("-c", "-lc") and Path(words[0]).name in _SHELLS:
            yield from _calls_in_command(_words_of(word))
            return
        is_ours = Path(word).name == LAUNCHER.name or word.startswith("invaract_dagster")
        if is_ours or before in _OPTIONS_WITH_FILES or word.startswith("-"):
            continue
        if before == "-m" and (file := _file_of_module(word)):
            yield _ScriptCall(file, later, earlier, word)
            return
        if word.endswith(".py"):
            yield _ScriptCall(Path(word.removeprefix("file://")), later, earlier)
            return


def _file_of_module(name: str) -> Path | None:
    try:
        spec = find_spec(name)
        if spec and spec.submodule_search_locations is not None:
            spec = find_spec(f"{name}.__main__")
    except (ImportError, ValueError):
        return None
    return Path(spec.origin) if spec and spec.origin else None


def _arguments_in(launch: object) -> list[str]:
    """Return the first list of a script's arguments in a client's parameters, at any depth."""
    if not isinstance(launch := _plain(launch), Mapping):
        return []
    nested = filter(None, map(_arguments_in, launch.values()))
    return _arguments_under(launch) or next(nested, [])


def _arguments_under(parameters: Mapping[str, Any]) -> list[str]:
    given = next(filter(None, map(parameters.get, _ARGUMENT_KEYS)), ())
    if isinstance(given, Mapping):
        return [str(word) for pair in given.items() for word in pair]
    return list(map(str, given)) if isinstance(given, list | tuple) else []


def _plain(value: Any) -> object:
    """Return a task of the Databricks SDK as a mapping, and anything else as it is."""
    return value.as_dict() if hasattr(type(value), "as_dict") else value


def _words_of(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _variables(given: object) -> dict[str, str]:
    pairs = given.items() if isinstance(given, Mapping) else ()
    return {str(name): str(value) for name, value in pairs}
