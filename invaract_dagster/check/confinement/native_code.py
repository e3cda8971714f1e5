"""Stops native code before it starts, where the kernel does not watch what it does.

A native library loads only if it is known. Some known ones just compute. The others have functions
that write or connect without Python, and those are judged by their arguments or stopped outright.
"""

import inspect
import os
import re
import sys
from collections.abc import Iterator
from fnmatch import filter as matching
from functools import partial
from importlib import import_module
from typing import Any

from invaract_dagster.check.confinement.callers import calling_packages
from invaract_dagster.check.confinement.rules import Rules
from invaract_dagster.check.confinement.stops import Stop, StopLog
from invaract_dagster.errors import InvaractError
from invaract_dagster.import_hooks import ImportHook
from invaract_dagster.patching import Function, Patch, Patches

_ONLY_COMPUTE = """
PIL _brotli _cffi_backend _ruamel_yaml _watchdog_fsevents aiohttp apache_beam bcrypt bottleneck
charset_normalizer contourpy coverage cryptography fastavro frozenlist google google_crc32c greenlet
jiter kiwisolver lz4 markupsafe matplotlib mmh3 msgpack multidict numexpr numpy orjson pandas
pendulum propcache psutil pydantic pydantic_core regex rpds ruamel scipy simplejson sklearn
snowflake sqlalchemy threadpoolctl tomli tornado ujson watchdog websockets wrapt xxhash yaml yarl
zstandard
"""
_WRITE = {
    "polars": "DataFrame.write_* LazyFrame.sink_*",
    "pyarrow": "create_memory_map output_stream",
    "pyarrow.csv": "write_csv CSVWriter.__init__",
    "pyarrow.dataset": "write_dataset",
    "pyarrow.feather": "write_feather",
    "pyarrow.fs": "Local*.create_dir Local*.delete_* Local*.open_append* Local*.open_output*",
    "pyarrow.ipc": "RecordBatch*Writer.__init__",
    "pyarrow.orc": "ORCWriter.__init__",
    "pyarrow.parquet": "ParquetWriter.__init__",
}
"""The functions of each module that write to the first path among their arguments."""
_MOVE = {"pyarrow.fs": "copy_files Local*.copy_file Local*.move"}
"""The functions that take two paths."""
_OPEN = {"dbm": "open", "pyarrow": "memory_map OSFile.__new__"}
"""The functions that take a path and a mode."""
_READ = {
    "polars": "read_* scan_*",
    "pyarrow.dataset": "dataset",
    "pyarrow.parquet": "ParquetDataset.__init__ ParquetFile.__init__",
}
"""The functions that connect to a server if they are given a URL."""
_NEVER = {
    "MySQLdb": "Connect Connection connect",
    "duckdb": "connect cursor default_connection execute* from_* query* read_* sql table* values",
    "grpc": "*secure_channel",
    "grpc.aio": "*secure_channel",
    "psycopg": "connect *Connection.connect",
    "psycopg2": "connect",
    "pyarrow.fs": "Azure*.__init__ Gcs*.__init__ Hadoop*.__init__ S3*.__init__",
    "pyodbc": "connect",
}
"""The functions whose effect cannot be told from their arguments."""
_NATIVE_PARTS = re.compile(r"_duckdb|_polars_runtime_\w+|psycopg_(binary|c)|\w*__mypyc")
_KNOWN = frozenset(
    {*_ONLY_COMPUTE.split(), *sys.stdlib_module_names}
    | {module.partition(".")[0] for module in (*_WRITE, *_NEVER)}
)
_PATH_KEYWORDS = frozenset(
    {"base_dir", "dest", "destination", "file", "output_file", "path", "sink", "source", "src"}
    | {"target", "where", "workbook"}
)
_IMMUTABLE_TYPE = 1 << 8


class NativeCodeError(ImportError, InvaractError):
    """A native library was not loaded. A package that has a fallback in Python goes on with it."""


def install(rules: Rules) -> None:
    for module in {*_WRITE, *_MOVE, *_OPEN, *_READ, *_NEVER}:
        ImportHook(module, partial(_patch_module, rules, module)).install()


def require_known_module(rules: Rules, module: str, file: str | None, *_: Any) -> None:
    """Act on the `import` event, which has a file only if the module is native."""
    if file is None or _is_known(package := module.partition(".")[0]):
        return
    if not rules.allows_unconfined(path := _library_path(module, file)):
        raise NativeCodeError(
            f"{package} has native code, which a check cannot confine on this system. Run the "
            f"check on Linux, or let it load with --allow {path}."
        )


def _library_path(module: str, file: str) -> str:
    """Return the folder of the module's top-level package, or its own file if it is in none."""
    real = os.path.realpath(file)
    parent, package, _ = real.rpartition(f"/{module.partition('.')[0]}/")
    return parent + package.rstrip("/") if package else real


def stop_for_foreign_function(_library: Any, name: Any) -> Stop | None:
    caller = next((package for package in calling_packages() if package != "ctypes"), "")
    return None if _is_known(caller) else Stop("call", f"the C function {name}")


def _is_known(package: str) -> bool:
    return package in _KNOWN or _NATIVE_PARTS.fullmatch(package) is not None


def _patch_module(rules: Rules, name: str) -> None:
    module = import_module(name)
    if rules.allows_unconfined(_library_path(name, module.__file__ or "")):
        return
    guards: list[tuple[dict[str, str], Function]] = [
        (_WRITE, partial(_write, _first_path)),
        (_MOVE, partial(_write, _paths_among)),
        (_OPEN, partial(_write, _path_opened_to_write)),
        (_READ, _read),
        (_NEVER, _never),
    ]
    patches = [
        Patch(owner, function, (), partial(guard, rules, f"{name}.{label}"))
        for table, guard in guards
        for pattern in table.get(name, "").split()
        for owner, function, label in _functions(module, pattern)
    ]
    Patches(name, patches, "a check").install()


def _functions(module: Any, pattern: str) -> Iterator[tuple[Any, str, str]]:
    """Yield the owner, the name and a label of each function or method that the pattern matches."""
    classes, _, functions = pattern.rpartition(".")
    for name in matching(list(vars(module)), classes or functions):
        owner = getattr(module, name)
        if not classes:
            if callable(owner):
                yield module, name, name
            continue
        if owner.__flags__ & _IMMUTABLE_TYPE:
            setattr(module, name, owner := type(name, (owner,), {}))
        for method in matching(dir(owner), functions):
            if inspect.isroutine(getattr(owner, method)):
                yield owner, method, name if method.startswith("__") else f"{name}.{method}"


def _write(
    written: Function, rules: Rules, label: str, original: Function, *more: Any, **keywords: Any
) -> Any:
    for path in written(more, keywords):
        stop = _stop_for_url(label, path) or rules.stop_for_path("write", path)
        StopLog(rules.folder).enforce(stop)
    return original(*more, **keywords)


def _read(rules: Rules, label: str, original: Function, *arguments: Any, **keywords: Any) -> Any:
    for path in _paths_among(arguments, keywords):
        StopLog(rules.folder).enforce(_stop_for_url(label, path))
    return original(*arguments, **keywords)


def _never(rules: Rules, label: str, *_: Any, **__: Any) -> None:
    StopLog(rules.folder).enforce(Stop("call", label))


def _stop_for_url(label: str, path: str) -> Stop | None:
    return Stop("call", f"{label} with a URL") if "://" in path else None


def _first_path(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[str]:
    return _paths_among(arguments, keywords)[:1]


def _path_opened_to_write(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[str]:
    texts = _paths_among(arguments, keywords)
    mode = texts[1] if texts[1:] else keywords.get("mode", keywords.get("flag", "r"))
    return [] if mode in ("r", "rb") else texts[:1]


def _paths_among(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[str]:
    given = [*arguments, *(keywords[key] for key in keywords if key in _PATH_KEYWORDS)]
    values = (item for value in given for item in (value if isinstance(value, list) else [value]))
    return [os.fsdecode(value) for value in values if isinstance(value, str | os.PathLike)]
