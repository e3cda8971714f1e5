"""Gives a script the names that a platform such as Databricks defines before it runs one."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

from pyspark.sql import SQLContext

from invaract_dagster.check.sandbox.sandbox import Sandbox
from invaract_dagster.errors import ConfigurationError

_MADE_UP_SECRET = "stand-in"


def platform_names(script: Path, arguments: Sequence[str], sandbox: Sandbox) -> dict[str, Any]:
    """Return the value of each of those names that the script uses before it defines it.

    A script that builds its own session gets none, so that its builder decides how Spark starts.
    """
    session = sandbox.session
    makers: dict[str, Callable[[], Any]] = {
        "spark": session,
        "sc": lambda: session().sparkContext,
        "sqlContext": lambda: SQLContext(session().sparkContext, session()),
        "dbutils": lambda: _notebook_utilities(arguments),
        "display": lambda: _do_nothing,
        "displayHTML": lambda: _do_nothing,
    }
    try:
        undefined = _undefined_names(ast.parse(script.read_bytes()), frozenset())
    except (OSError, SyntaxError, ValueError):
        return {}
    return {name: make() for name, make in makers.items() if name in undefined}


def _undefined_names(scope: ast.AST, outer: frozenset[str]) -> set[str]:
    """Return the names that a module or a function reads, and that nothing has defined by then."""
    defined, undefined, functions = set(outer), set(), []

    def visit(node: ast.AST) -> None:
        if node is not scope and isinstance(
            node, ast.AsyncFunctionDef | ast.FunctionDef | ast.Lambda
        ):
            defined.add(getattr(node, "name", ""))
            functions.append(node)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            undefined.update({node.id} - defined)
        elif isinstance(node, ast.Name | ast.arg):
            defined.add(node.id if isinstance(node, ast.Name) else node.arg)
        elif isinstance(node, ast.alias):
            defined.add(node.asname or node.name)
        else:
            children = list(ast.iter_child_nodes(node))
            # The value of an assignment is computed before its target is defined.
            for child in reversed(children) if isinstance(node, ast.Assign) else children:
                visit(child)

    visit(scope)
    shared = (
        name for node in ast.walk(scope) if isinstance(node, ast.Global) for name in node.names
    )
    visible = frozenset({*defined, *shared})
    return undefined.union(*(_undefined_names(function, visible) for function in functions))


class _Utilities:
    """A part of `dbutils`, which says so if the job asks for a member that has no stand-in."""

    def __init__(self, name: str, **members: object) -> None:
        vars(self).update(members, _name=name)

    def __getattr__(self, member: str) -> NoReturn:
        if member.startswith("_"):
            raise AttributeError(member)
        raise ConfigurationError(
            f"{self._name}.{member} has no stand-in. Have a widget skip that step in a check."
        )


def _notebook_utilities(arguments: Sequence[str]) -> _Utilities:
    """Return the part of `dbutils` that reaches nothing. Widgets come from `--name value`."""
    words = [part for word in arguments for part in _flag_and_value(word)]
    widgets = {flag[2:]: value for flag, value in pairwise(words) if flag.startswith("--")}

    def declare(name: str, defaultValue: str = "", *_: object, **__: object) -> None:
        widgets.setdefault(name, defaultValue)

    def exit_notebook(_: object = None) -> NoReturn:
        raise SystemExit(0)

    return _Utilities(
        "dbutils",
        widgets=_Utilities(
            "dbutils.widgets",
            **dict.fromkeys(("combobox", "dropdown", "multiselect", "text"), declare),
            get=lambda name: _widget(widgets, name),
            getAll=lambda: dict(widgets),
            remove=_do_nothing,
            removeAll=_do_nothing,
        ),
        secrets=_Utilities("dbutils.secrets", get=lambda *_, **__: _MADE_UP_SECRET),
        notebook=_Utilities("dbutils.notebook", exit=exit_notebook),
    )


def _flag_and_value(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _widget(widgets: Mapping[str, str], name: str) -> str:
    if name not in widgets:
        raise ConfigurationError(
            f"The widget '{name}' has no value. Put --{name} VALUE after the script's path."
        )
    return widgets[name]


def _do_nothing(*_: object, **__: object) -> None:
    return
