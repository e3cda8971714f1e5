"""Loads the Python code that a policy names."""

import hashlib
import importlib
import importlib.util
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from invaract_dagster.errors import InvaractError

_REFERENCE = re.compile(r"(\w+(?:\.\w+)*)(?::(\w+(?:\.\w+)*)|\.(\w+))")
_JVM_CLASS = re.compile(r"(?:[a-z]\w*\.){2,}[A-Z][\w$]*")
_SEARCH_PATH_LOCK = threading.RLock()


class ExtensionPoint(NamedTuple):
    group: str
    method: str
    parameters: str

    @property
    def expected_shape(self) -> str:
        return (
            f"It must be a function of ({self.parameters}), or a class that takes no arguments "
            f"and has {self.method}({self.parameters})."
        )


POLICY_TYPE = ExtensionPoint("invaract_dagster.policy_types", "evaluate", "contract, policy")
TYPE_GUARANTEE = ExtensionPoint("invaract_dagster.type_guarantees", "check", "contracts")


class ExtensionError(InvaractError):
    """Raised when code that a policy names does not load."""

    def __init__(self, message: str, remediation: str) -> None:
        super().__init__(message, remediation)
        self.message, self.remediation = message, remediation

    def __str__(self) -> str:
        return f"{self.message}. {self.remediation}"


def load_extension(reference: str, point: ExtensionPoint, folder: Path | None) -> Any:
    """Load the named code as an object with the point's method. `folder` is the policy's."""
    try:
        with _extended_search_path(folder):
            found = _resolve(reference.strip(), point, folder)
            loaded = found() if isinstance(found, type) else found
    except (Exception, SystemExit) as error:
        message = f"{reference!r} does not load: {describe_error(error)}"
        raise ExtensionError(message, _remediation(reference, point, error)) from error
    if callable(getattr(loaded, point.method, None)):
        return loaded
    if callable(loaded):
        return SimpleNamespace(**{point.method: loaded})
    raise ExtensionError(f"{reference!r} has no method {point.method!r}", point.expected_shape)


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _resolve(reference: str, point: ExtensionPoint, folder: Path | None) -> Any:
    for entry_point in entry_points(group=point.group, name=reference):
        return entry_point.load()
    if not (parts := _REFERENCE.fullmatch(reference)):
        raise ModuleNotFoundError("it is neither package.module:Name nor an entry point")
    package, dot, rest = parts[1].partition(".")
    module = importlib.import_module(_import_name(package, folder) + dot + rest)
    return reduce(getattr, (parts[2] or parts[3]).split("."), module)


def _import_name(package: str, folder: Path | None) -> str:
    """Return the name to import. A module beside the policy wins, under an alias if need be."""
    beside = PathFinder.find_spec(package, [str(folder)]) if folder else None
    if beside is None or beside.origin is None:
        return package
    usual = importlib.util.find_spec(package)
    if usual and usual.origin and Path(usual.origin).resolve() == Path(beside.origin).resolve():
        return package
    alias = f"{package}_{hashlib.sha256(beside.origin.encode()).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(alias, beside.origin)
    if alias not in sys.modules and spec and spec.loader:
        sys.modules[alias] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[alias])
        except BaseException:
            del sys.modules[alias]
            raise
    return alias


@contextmanager
def _extended_search_path(folder: Path | None) -> Iterator[None]:
    """Put the policy's folder and the working one on `sys.path`, as a command has neither."""
    with _SEARCH_PATH_LOCK:
        added = [str(path) for path in (folder, Path.cwd()) if path and str(path) not in sys.path]
        sys.path.extend(added)
        importlib.invalidate_caches()
        try:
            yield
        finally:
            sys.path[:] = [path for path in sys.path if path not in added]


def _remediation(reference: str, point: ExtensionPoint, error: BaseException) -> str:
    if not isinstance(error, ModuleNotFoundError):
        return f"Fix the code or its name. {point.expected_shape}"
    where = (
        "Name it as package.module:Name (installed, beside this file or in the working "
        f"directory), or as an entry point in the group {point.group}."
    )
    if _JVM_CLASS.fullmatch(reference):
        return f"A JVM class cannot be loaded: if this is one, port it to Python. {where}"
    return where
