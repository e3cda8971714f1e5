"""Searches the flow graph for the columns that some columns reach, and prints the paths."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from invaract_dagster.grouping import grouped
from invaract_dagster.lint.flow.edges import ANYWHERE, Doubt, Edge
from invaract_dagster.lint.flow.graph import FlowGraph, Node
from invaract_dagster.lint.flow.jobs import Basis, basis_of
from invaract_dagster.lint.flow.places import ColumnPath, Place

# Printing every path of a long chain in full would take the square of its length.
_ALWAYS_WHOLE = 32

_BLURRED = Doubt(
    "the members of a struct on this path cannot be told apart",
    "Build the struct field by field, or review this by hand.",
)


@dataclass(eq=False, slots=True)
class PathStep:
    """The last step of a path. It holds the whole path's origin, first doubt and evidence."""

    place: Place
    path: ColumnPath
    edge: Edge | None = None
    previous: PathStep | None = None
    first: PathStep | None = None
    hops: int = 0
    doubt: Doubt | None = None
    basis: Basis | None = None

    @property
    def node(self) -> Node:
        return self.place, self.place.key(self.path)

    @property
    def origin(self) -> PathStep:
        return self.first or self

    @property
    def column(self) -> str:
        return ".".join(self.path) or "*"

    def extend(self, edge: Edge) -> PathStep:
        doubt = self.doubt or edge.doubt
        if not doubt and self.edge and self.edge.blurs and len(edge.source_path) > len(self.path):
            doubt = _BLURRED
        basis = basis_of((edge.job,), self.basis) if edge.job else self.basis
        hops = self.hops + 1
        return PathStep(edge.target, edge.target_path, edge, self, self.origin, hops, doubt, basis)

    def __str__(self) -> str:
        return ".".join((self.place.name, *self.path))


Stops = Callable[[Edge], bool]
UNKNOWN_ORIGIN = PathStep(ANYWHERE, ())
"""Where the path of data starts if the evidence does not show its source."""


def columns_reached(
    graph: FlowGraph, origins: Sequence[PathStep], stops: Stops = lambda _: False
) -> dict[Place, list[PathStep]]:
    """Return, by dataset, the path to each column that the origins reach."""
    return grouped((step.place, step) for step in spread(graph, origins, stops).values())


def spread(
    graph: FlowGraph, origins: Sequence[PathStep], stops: Stops = lambda _: False
) -> dict[Node, PathStep]:
    """Return each column that the origins reach, by a proven path where there is one.

    A column's edges are followed at most three times, whatever the cycles and diamonds.
    """
    # Search twice. The first search drops each origin that an earlier one reaches. The second
    # takes the rest backwards, so that every path starts as far upstream as it can.
    firsts = _search(graph, origins, stops)[0] if len(origins) > 1 else origins
    return _search(graph, reversed(firsts), stops, follows_doubts=True)[1]


def _search(
    graph: FlowGraph, origins: Iterable[PathStep], stops: Stops, *, follows_doubts: bool = False
) -> tuple[list[PathStep], dict[Node, PathStep]]:
    """Search breadth first, and follow all the proven edges before any possible one.

    Return the origins that no earlier origin had reached, and the path to each column reached.
    """
    visited: set[Node] = set()
    doubtful: deque[PathStep] = deque()
    reached: dict[Node, PathStep] = {}

    def follow_edges(pending: deque[PathStep]) -> None:
        while pending:
            step = pending.popleft()
            node = step.node
            if step.edge:
                reached.setdefault(node, step)
            if node not in visited:
                visited.add(node)
                for after in map(step.extend, filterfalse(stops, graph.edges_from(node))):
                    (doubtful if after.doubt else pending).append(after)

    unreached = []
    for origin in origins:
        if origin.node not in visited:
            unreached.append(origin)
            follow_edges(deque([origin]))
    if follows_doubts:
        follow_edges(doubtful)
    return unreached, reached


class PathWriter:
    """Prints paths. A very long one refers to an earlier path for its beginning."""

    def __init__(self) -> None:
        self._shown_for: dict[PathStep, PathStep] = {}

    def text(self, end: PathStep) -> str:
        steps = list(self._steps_to_show(end))[::-1]
        first = steps[0]
        opening = str(first)
        if first.previous:
            shown = f"({first.hops} hops, as in the path to {self._shown_for[first]})"
            opening = f"{first.origin} -> ... {shown} -> {first}"
        for step in steps:
            self._shown_for.setdefault(step, end)
        return opening + "".join(map(_hop_text, steps[1:]))

    def _steps_to_show(self, end: PathStep) -> Iterator[PathStep]:
        step: PathStep | None = end
        while step:
            yield step
            if step is not end and step.hops > _ALWAYS_WHOLE and step in self._shown_for:
                return
            step = step.previous


def _hop_text(step: PathStep) -> str:
    edge, previous = step.edge, step.previous
    assert edge
    assert previous
    # Where the path so far ends in a whole dataset or struct, name the part of it that was read.
    part = "".join(f".{name}" for name in edge.source_path[len(previous.path) :])
    return f"{part} {'-?->' if edge.doubt else '->'} {step}"
