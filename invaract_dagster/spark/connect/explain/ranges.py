"""Finds the id of the column of each range, which Spark prints only where the column is used."""

import re
from collections.abc import Container, Iterator

from invaract_dagster.plan.expressions import ColumnRef
from invaract_dagster.plan.operators import UntraceablePlanError
from invaract_dagster.spark.catalyst import form_of
from invaract_dagster.spark.connect.explain.outline import Line

_RANGE_COLUMN = re.compile(r"\bid#(\d+)L", re.IGNORECASE)


class RangeColumns:
    def __init__(self) -> None:
        self._unnumbered: dict[Line, ColumnRef] = {}
        self._count = 0

    def add(self, line: Line) -> ColumnRef:
        """Return a range's column, which has an id of our own until `number` has found Spark's."""
        self._count += 1
        self._unnumbered[line] = ColumnRef(-self._count, "id")
        return self._unnumbered[line]

    def number(self, line: Line, known: Container[int]) -> Iterator[ColumnRef]:
        """Give each unknown `id` on a line to the first range below it, and yield that column."""
        for match in _RANGE_COLUMN.finditer(line.arguments) if self._unnumbered else ():
            if int(match[1]) in known or line.arguments.endswith(" AS ", 0, match.start()):
                continue
            visible = list(self._visible_ranges(line))
            if len(visible) > 1 and any(_is_in_a_union(other, line) for other in visible):
                raise UntraceablePlanError("the ranges of the plan cannot be told apart")
            for other in visible:
                self._unnumbered[other].is_certain &= len(visible) == 1
            if visible:
                column = self._unnumbered.pop(visible[0])
                column.id = int(match[1])
                yield column

    def _visible_ranges(self, line: Line) -> Iterator[Line]:
        """Yield the ranges whose column reaches this operator, or an operator that encloses it."""
        owners = (inner.parent for inner in (line, *line.ancestors()) if _is_subquery(inner))
        for viewer in (line, *filter(None, owners)):
            pending = list(reversed(viewer.children))
            while pending:
                if (below := pending.pop()) in self._unnumbered:
                    yield below
                pending += reversed(_shown_inputs(below))


def _is_subquery(line: Line) -> bool:
    return line.parent is not None and line in line.parent.subqueries


def _is_in_a_union(line: Line, below: Line) -> bool:
    for ancestor in line.ancestors():
        if ancestor is below or form_of(ancestor.kind) == "union":
            return ancestor is not below
    return False


def _shown_inputs(line: Line) -> list[Line]:
    """Return the children whose columns are among this operator's."""
    form = form_of(line.kind)
    if form in ("aggregate", "expand", "project", "python_code"):
        return []
    if form == "with_ctes":
        return line.children[-1:]
    is_filtering = form == "join" and line.arguments.startswith(("LeftSemi", "LeftAnti"))
    return (
        line.children[:1]
        if is_filtering or form in ("union", "except", "intersect")
        else line.children
    )
