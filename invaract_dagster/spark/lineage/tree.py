"""Represents an analyzed plan in plain Python, and walks it at any depth."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from copy import copy as copy_of
from typing import Any, TypeVar

_T = TypeVar("_T")

Walk = Generator[Any, Any, _T]
"""A recursive function that yields its recursive calls to `run` instead of making them."""


class UntraceablePlanError(Exception):
    """The plan holds something that lineage cannot be traced through."""


class PlanNode:
    """An operator or an expression, under Catalyst's own class and field names."""

    __slots__ = ("children", "fields", "kind")

    def __init__(
        self,
        kind: str,
        fields: dict[str, Any] | None = None,
        children: list[PlanNode] | None = None,
    ) -> None:
        self.kind = kind
        self.fields = fields or {}
        self.children = children or []

    def __getitem__(self, name: str) -> Any:
        value = self.fields.get(name)
        if value is None:
            raise UntraceablePlanError(f"Spark did not give the {name} of a {self.kind}")
        return value

    @property
    def id(self) -> int:
        """Return the column's id, which no renaming changes and no two columns share."""
        return int(self["exprId"]["id"])

    @property
    def eval_mode(self) -> str | None:
        """Return `ANSI`, `LEGACY` or `TRY`: what a cast or a sum does on an overflow.

        None stands for either of the first two.
        """
        return self.fields.get("eval_mode")

    @property
    def shared_id(self) -> int:
        """Return what ties a `CommonExpressionRef` to the `CommonExpressionDef` of its value."""
        return int(self["id"])

    def with_children(self, children: list[PlanNode]) -> PlanNode:
        copy = copy_of(self)
        copy.children = children
        return copy

    def expressions(self) -> Iterator[PlanNode]:
        """Yield the trees held in fields, as opposed to the children."""
        pending = list(self.fields.values())
        while pending:
            value = pending.pop()
            if isinstance(value, PlanNode):
                yield value
            elif isinstance(value, list):
                pending += value

    def descendants(self) -> Iterator[PlanNode]:
        """Yield this node and all below it, parents first."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)


def run(walk: Walk[_T]) -> _T:
    """Run a walk on an explicit stack, since plans can be far deeper than Python's allows."""
    stack, result = [walk], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result  # type: ignore[return-value]
