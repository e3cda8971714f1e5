"""Decides what kind of value an asset's parameter gets from its upstream asset.

Dagster enforces a parameter's annotation, so that settles it. With none, the candidates are what
the upstream asset and its IO manager name, and the first that has all the methods which the asset
calls on the parameter is taken.
"""

from __future__ import annotations

import ast
import inspect
import sys
import textwrap
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from invaract_dagster.check.sandbox.local_frames import FrameKind

_Function = Callable[..., Any]
_KINDS_THAT_SPARK_CONVERTS = (FrameKind.PANDAS, FrameKind.ARROW)
_DICT_METHODS = {"get", "items", "keys", "values"}


@dataclass(frozen=True)
class ParameterUse:
    """What a function's own body does with one of its parameters."""

    is_used: bool = True
    methods: frozenset[str] = frozenset()
    """The attributes that it takes from the value, which may also be columns."""
    goes_to_spark: bool = False
    """Whether it hands the value to `createDataFrame`."""

    @property
    def is_used_as_dict(self) -> bool:
        return bool(self.methods) and self.methods <= _DICT_METHODS


def kind_named_by(annotation: object) -> FrameKind | None:
    """Return the first kind of frame in an annotation, such as `Output[DataFrame] | None`."""
    for part in _parts_of(annotation):
        for kind in _imported_kinds():
            if isinstance(part, type) and issubclass(part, kind.frame_class):
                return kind
    return None


def names_dict(annotation: object) -> bool:
    return any(
        isinstance(part, type) and issubclass(part, Mapping) for part in _parts_of(annotation)
    )


def annotation_of(function: _Function | None, name: str) -> object:
    """Return the annotation of a parameter or of `return`, with a string resolved, or `Any`."""
    function = function and inspect.unwrap(function)
    written = getattr(function, "__annotations__", {}).get(name, Any)
    holder = ModuleType("annotated")
    holder.__annotations__ = {name: written}
    with suppress(Exception):  # A string may name what is imported only for type checkers.
        return typing.get_type_hints(holder, getattr(function, "__globals__", {}))[name]
    return Any


def use_of(function: _Function | None, parameter: str) -> ParameterUse:
    """Return what the function does with the parameter, until it gives the name another value."""
    try:
        source = inspect.getsource(function) if function else ""
        tree = ast.parse(textwrap.dedent(source))
    except (OSError, SyntaxError, TypeError):
        return ParameterUse()
    nodes = list(ast.walk(tree))

    def is_parameter(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == parameter

    if not any(isinstance(node, ast.arg) and node.arg == parameter for node in nodes):
        return ParameterUse()
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    ends = [node.end_lineno or 0 for node in assignments if any(map(is_parameter, node.targets))]
    own = [node for node in nodes if getattr(node, "lineno", 0) <= min(ends, default=sys.maxsize)]
    attributes = (node for node in own if isinstance(node, ast.Attribute))
    return ParameterUse(
        any(map(is_parameter, own)),
        frozenset(node.attr for node in attributes if is_parameter(node.value)),
        any(
            getattr(node.func, "attr", "") == "createDataFrame"
            and any(map(is_parameter, node.args))
            for node in own
            if isinstance(node, ast.Call)
        ),
    )


def likeliest_kind(
    use: ParameterUse, sources: Sequence[_Function | None], columns: Sequence[str]
) -> FrameKind:
    """Return the kind of frame that fits the use best, of those that the sources point to.

    The sources are the upstream asset's function and the `load_input` of its IO manager.
    """
    annotated = [kind_named_by(annotation_of(source, "return")) for source in sources]
    mentioned = [kind for source in reversed(sources) for kind in _kinds_used_in(source)]
    candidates = [*filter(None, annotated), *mentioned, *_imported_kinds()]
    if use.goes_to_spark:
        candidates = [
            *(kind for kind in candidates if kind in _KINDS_THAT_SPARK_CONVERTS),
            FrameKind.PANDAS,
        ]
    methods = use.methods - set(columns)
    return min(candidates, key=lambda kind: len(methods - set(dir(kind.frame_class))))


def _imported_kinds() -> list[FrameKind]:
    return [kind for kind in FrameKind if kind.module in sys.modules]


def _parts_of(annotation: object) -> Iterator[object]:
    yield typing.get_origin(annotation) or annotation
    for argument in typing.get_args(annotation):
        yield from _parts_of(argument)


def _kinds_used_in(function: _Function | None) -> list[FrameKind]:
    """Return the kinds of frame whose libraries the function's code names."""
    function = function and inspect.unwrap(function)
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    values = (getattr(function, "__globals__", {}).get(name) for name in names)
    modules = (value.__name__ if inspect.ismodule(value) else None for value in values)
    libraries = {module.partition(".")[0] for module in modules if module}
    if {"SparkSession", "createDataFrame", "spark", "spark_session"} & set(names):
        libraries.add("pyspark")
    if "toPandas" in names:
        return [FrameKind.PANDAS]
    return [kind for kind in _imported_kinds() if kind.library in libraries]
