"""Sets aside the settings that a job's call names, and leaves the same text alone in its data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from invaract_dagster.check.sandbox.settings import set_aside
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.calls import JvmCall, own_calls
from invaract_dagster.spark.classic.jvm.objects import class_name, is_jvm_object
from invaract_dagster.spark.sql.properties import properties_at
from invaract_dagster.spark.sql.statement import SqlStatement

_TAKES_KEY = re.compile(r"(contains|get|isModifiable|remove|set|unset)\w*")
_HOLDS_SETTINGS = re.compile(r"Conf|Context|Properties|System")
_TAKES_OPTION = frozenset({"config", "option", "property", "tableProperty"})
_TAKES_MAP_OF_DATA = frozenset({"fill", "replace", "sampleBy", "sql", "toScalaMap"})
_BEFORE_PROPERTIES = frozenset(
    {"DBPROPERTIES", "OPTIONS", "PROPERTIES", "SERDEPROPERTIES", "TBLPROPERTIES", "WITH"}
)
_VARIABLE = re.compile(r"\$\{[^}]*\}")


def set_aside_variables(call: JvmCall) -> None:
    """Make each `${setting}` in a statement name the setting as the sandbox keeps it."""
    if call.method == "sql" and call.arguments and isinstance(text := call.arguments[0], str):
        call.arguments[0] = _VARIABLE.sub(lambda variable: set_aside(variable[0]), text)


def set_aside_keys(call: JvmCall) -> None:
    """Rename each setting that the call sets or reads, if it is one that Spark must ignore."""
    if call.method not in _TAKES_MAP_OF_DATA:
        call.arguments = [_with_keys_set_aside(call, value) for value in call.arguments]
    first = next(iter(call.arguments), None)
    if not isinstance(first, str) or set_aside(first) == first:
        return
    if call.method == "sql":
        call.arguments[0] = _statement_with_keys_set_aside(SqlStatement(first))
    elif call.method in _TAKES_OPTION or _is_on_settings(call):
        call.arguments[0] = set_aside(first)


def _is_on_settings(call: JvmCall) -> bool:
    with own_calls():
        return bool(_TAKES_KEY.fullmatch(call.method) and _HOLDS_SETTINGS.search(call.full_class))


def _with_keys_set_aside(call: JvmCall, argument: Any) -> Any:
    """Return the argument, or a copy with other keys if it is a map that names such a setting."""
    entries = argument
    if call.method == "options" and is_jvm_object(argument):
        with own_calls():
            is_scala = class_name(argument).startswith("scala.")
            is_java = isinstance(argument, Mapping)
            entries = scala.text_map(argument) if is_scala else dict(argument) if is_java else {}
    if not isinstance(entries, dict):
        return argument
    renamed = {
        set_aside(key) if isinstance(key, str) else key: value for key, value in entries.items()
    }
    return argument if renamed.keys() == entries.keys() else renamed


def _statement_with_keys_set_aside(statement: SqlStatement) -> str:
    text = statement.text
    if statement.starts_with("SET", "RESET"):
        equals = next((token.start for token in statement.tokens if token.text == "="), len(text))
        return set_aside(text[:equals]) + text[equals:]
    keys = [
        (entry.key_start, entry.key_end)
        for at, keyword in enumerate(statement.keywords)
        if keyword in _BEFORE_PROPERTIES and statement.opens_brackets(at + 1)
        for entry in properties_at(statement, at + 1)
    ]
    for start, end in sorted(keys, reverse=True):
        text = text[:start] + set_aside(text[start:end]) + text[end:]
    return text
