"""Confines the standard library's SQLite, which opens its files from native code.

A database outside the check's folders is opened for reading, and a change to it is stopped.
"""

import os
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from invaract_dagster.check.confinement.private_files import PrivateFiles
from invaract_dagster.check.confinement.rules import Rules
from invaract_dagster.check.confinement.stops import Stop, StopLog
from invaract_dagster.import_hooks import ImportHook
from invaract_dagster.patching import Function, Patch, Patches

# These are SQLite's own codes. Making or dropping a table changes rows of its catalog.
_DELETE, _INSERT, _UPDATE, _ATTACH = 9, 18, 23, 24
_ALLOW, _DENY = 0, 1
_URI_POSITION = 6


def install(rules: Rules) -> None:
    def patch() -> None:
        modules = map(import_module, ("sqlite3", "sqlite3.dbapi2"))
        wrapper = partial(_connect, rules)
        Patches("SQLite", [Patch(module, "connect", (), wrapper) for module in modules]).install()

    ImportHook("sqlite3", patch).install()


def _connect(rules: Rules, original: Function, database: Any, *more: Any, **keywords: Any) -> Any:
    log, stop = StopLog(rules.folder), None
    if (file := _file_of(os.fsdecode(database))) and rules.stop_for_path("write", file):
        database = PrivateFiles(rules).path_to_write(file, keeps_content=True)
        if stop := rules.stop_for_path("write", database):
            if not os.path.exists(file):
                log.enforce(stop)
            # Without `immutable`, even a reader makes files beside a database in WAL mode.
            database = f"file:{quote(stop.target)}?mode=ro&immutable=1"
            more, keywords = more[:_URI_POSITION], keywords | {"uri": True}
    connection = original(database, *more, **keywords)

    def authorize(action: int, name: str | None, _: Any, schema: str | None, *__: Any) -> int:
        refusal: Stop | None = None
        if action == _ATTACH and name is None:
            refusal = Stop("call", "SQLite's ATTACH with a computed name")
        elif action == _ATTACH and (attached := _file_of(name or "")):
            refusal = rules.stop_for_path("write", attached)
        elif action in (_DELETE, _INSERT, _UPDATE) and schema == "main":
            refusal = stop
        if refusal:
            log.add_from_here(replace(refusal, is_incidental=False))
        return _DENY if refusal else _ALLOW

    connection.set_authorizer(authorize)
    return connection


def _file_of(database: str) -> str | None:
    """Return the file that a name or a `file:` URI means, or None for a database in memory."""
    if database.startswith("file:"):
        parts = urlsplit(database)
        database = "" if "mode=memory" in parts.query else unquote(parts.path)
    return None if database in ("", ":memory:") else database
