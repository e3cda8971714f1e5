"""Finds the lines of a job's own code in a stack, among those of the libraries that it calls."""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from traceback import FrameSummary

import pyspark

from invaract_dagster.lint import Subject

_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_OURS = Path(__file__).parents[1]
# A Spark distribution keeps PySpark and py4j in one folder, outside any site-packages.
_PYSPARK = Path(pyspark.__file__).parent
_LIBRARIES = (_OURS, _PYSPARK, Path(sysconfig.get_path("stdlib")))
_RUNNER = str(Path(__file__).with_name("checker.py"))


def places_in(stack: Iterable[FrameSummary], start: FrameSummary | None) -> tuple[Subject, ...]:
    """Return the innermost line of the job's own code, and then the line that led there.

    `start` is where the job's function is defined. The second line tells which job it was when
    the first is in a helper or an IO manager that many jobs share.
    """
    frames: list[FrameSummary] = []
    for frame in stack:
        if frame.filename == _RUNNER:
            frames.clear()
        elif is_own(frame.filename, start.filename if start else ""):
            frames.append(frame)
    if [each.name for each in frames[:2]] == ["<module>", "main"]:
        del frames[0]
    outermost = frames[:1]
    if start and start.lineno:
        within = (it for it in frames if (it.filename, it.name) == (start.filename, start.name))
        outermost = [next(within, start)]
    chosen = [*frames[-1:], *outermost] or ([start] if start else [])
    return tuple(dict.fromkeys(Subject(file=shown(it.filename), line=it.lineno) for it in chosen))


def is_own(file: str, job_file: str) -> bool:
    """Return whether the file is of no library. A job may itself be installed as a package."""
    return _library_of(file) in (None, _library_of(job_file))


def shown(file: str | Path) -> Path:
    """Return the path from the working directory, if the file lies below it."""
    path = Path(file).absolute()
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


@cache
def _library_of(file: str) -> Path | None:
    path = Path(file)
    # Spark puts a package's jar on the path, and Delta Lake's holds its Python API.
    if file.startswith("<") or f".zip{os.sep}py4j" in file or f".jar{os.sep}" in file:
        return path
    installed = (it for it in (path, *path.parents) if it.parent.name in _PACKAGE_FOLDERS)
    return next(installed, None) or next(filter(path.is_relative_to, _LIBRARIES), None)
