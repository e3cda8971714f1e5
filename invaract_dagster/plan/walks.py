"""Runs a recursive function on a stack of its own, since a plan can be deeper than Python's."""

from collections.abc import Generator, Iterable
from typing import Any, TypeVar

_T = TypeVar("_T")

Walk = Generator[Any, Any, _T]
"""A recursive function that yields its recursive calls to `run`, and is sent their results."""


def run(walk: Walk[_T]) -> _T:
    """Run a walk to its end, and return its result."""
    stack, result = [walk], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result  # type: ignore[return-value]


def results_of(walks: Iterable[Walk[_T]]) -> Walk[list[_T]]:
    """Run walks one after another, and return their results."""
    results = []
    for walk in walks:
        results.append((yield walk))
    return results
