"""Converts the lines of a printed plan to operator nodes, and traces their lineage."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from invaract_dagster.spark.connect.explain.calls import named
from invaract_dagster.spark.connect.explain.expressions import ExpressionText
from invaract_dagster.spark.connect.explain.outline import (
    Attribute,
    Line,
    attributes_at,
    last_attributes,
)
from invaract_dagster.spark.lineage.operators import SHAPES_ROWS_ONLY, trace_plan
from invaract_dagster.spark.lineage.trace import PlanSource, Trace
from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError, Walk, run

Fields = dict[str, Any]
_JOIN_TYPE = re.compile(r"(Inner|Cross|(?:Left|Right|Full)Outer|LeftSemi|LeftAnti)(?:, |$)")
_RUNS_PYTHON = re.compile(r"(FlatMap(Co)?Groups|Map)In(Pandas|Arrow)\w*|ScriptTransformation")
_HAS_NO_FIELDS = frozenset({"Distinct", "Except", "Intersect", "Union", "WithCTE"})
_RANGE_COLUMN = re.compile(r"\bid#(\d+)L", re.IGNORECASE)


def trace_lines(root: Line, source: PlanSource) -> Trace:
    try:
        return trace_plan(as_nodes(root), source)
    except (RecursionError, LookupError, ValueError) as error:
        # Lineage trusts a node to have its kind's arguments, which misread text need not give it.
        raise UntraceablePlanError("the text of the plan cannot be read") from error


def leaf_columns(line: Line) -> list[Attribute]:
    text = line.arguments
    if line.operator in ("Relation", "RelationV2", "LogicalRDD", "Transpose"):
        return attributes_at(text, text.find("["))
    if line.operator == "HiveTableRelation":
        openings = re.finditer(r", (?:Data|Partition) Cols: (?=\[)", text)
        return [column for each in openings for column in attributes_at(text, each.end())]
    return last_attributes(text)


def as_nodes(root: Line) -> PlanNode:
    """Build the tree. Each node keeps its `line`; a leaf or a Python operator has an `output`."""
    return run(_Builder().build(root))


class _Builder:
    def __init__(self) -> None:
        self._names: dict[int, list[str]] = {}
        self._nodes: dict[Line, PlanNode] = {}
        self._unnumbered_ranges: list[Line] = []

    def names_of(self, column: int) -> list[str]:
        return self._names.get(column, [])

    def build(self, line: Line) -> Walk[PlanNode]:
        children, subqueries = [], []
        for child in line.children:
            children.append((yield self.build(child)))
        for subquery in line.subqueries:
            subqueries.append((yield self.build(subquery)))
        self._number_ranges(line)
        unused = iter(subqueries)
        is_condition = line.operator in ("Filter", "Join")
        text = ExpressionText(line.arguments, self, lambda: _next(unused), is_condition)
        fields = operator_fields(line, text) if children else self._leaf(line)
        if next(unused, None):
            raise UntraceablePlanError("a subquery is hidden in a function of the plan")
        node = self._nodes[line] = PlanNode(line.operator, {**fields, "line": line}, children)
        for expression in node.expressions():
            if expression.kind == "Alias" or "is_new" in expression.fields:
                self._define(expression["name"], expression.id)
        return node

    def _define(self, name: str, column: int) -> None:
        # Where a literal ends in " AS x", the real name is what follows a later " AS ".
        pieces = name.split(" AS ")
        spellings = [" AS ".join(pieces[start:]) for start in range(len(pieces))]
        self._names[column] = sorted({*spellings, *self.names_of(column)}, key=len, reverse=True)

    def _leaf(self, line: Line) -> Fields:
        if line.operator == "Range":
            self._unnumbered_ranges.append(line)
            return {"output": _new([Attribute("id", -len(self._nodes) - 1)])}
        fields: Fields = {"output": _new(leaf_columns(line))}
        if line.operator == "CTERelationRef":
            fields["cteId"] = _leading_number(line)
        return fields

    def _number_ranges(self, line: Line) -> None:
        """Give each range's column the first unknown `id` above it, since Spark prints it none."""
        if not self._unnumbered_ranges or not line.children:
            return
        for match in _RANGE_COLUMN.finditer(line.arguments):
            column = int(match[1])
            if column in self._names or line.arguments.endswith(" AS ", 0, match.start()):
                continue
            visible = list(self._visible_ranges(line))
            if len(visible) > 1 and any(_is_in_a_union(each, line) for each in visible):
                raise UntraceablePlanError("the ranges of the plan cannot be told apart")
            if visible:
                self._unnumbered_ranges.remove(visible[0])
                self._nodes[visible[0]].fields["output"] = _new([Attribute("id", column)])
                self._define("id", column)

    def _visible_ranges(self, line: Line) -> Iterator[Line]:
        """Yield the ranges whose column reaches this operator, or an operator that encloses it."""
        owners = (it.parent for it in (line, *line.ancestors()) if _is_subquery(it))
        for viewer in (line, *filter(None, owners)):
            pending = list(reversed(viewer.children))
            while pending:
                below = pending.pop()
                if below in self._unnumbered_ranges:
                    yield below
                pending += reversed(_shown_inputs(below))


def _is_subquery(line: Line) -> bool:
    return line.parent is not None and line in line.parent.subqueries


def _is_in_a_union(line: Line, below: Line) -> bool:
    for ancestor in line.ancestors():
        if ancestor is below or ancestor.operator == "Union":
            return ancestor is not below
    return False


def _shown_inputs(line: Line) -> list[Line]:
    """Return the children whose columns are among this operator's."""
    if line.operator in ("Aggregate", "Expand", "Project") or _RUNS_PYTHON.fullmatch(line.operator):
        return []
    if line.operator == "WithCTE":
        return line.children[-1:]
    is_filtering = line.operator == "Join" and line.arguments.startswith(("LeftSemi", "LeftAnti"))
    is_set_operation = line.operator in ("Union", "Except", "Intersect")
    return line.children[:1] if is_filtering or is_set_operation else line.children


def _next(subqueries: Iterator[PlanNode]) -> PlanNode:
    if (subquery := next(subqueries, None)) is None:
        raise UntraceablePlanError("a subquery of the plan is not printed")
    return subquery


def _new(attributes: list[Attribute]) -> list[PlanNode]:
    nodes = [named("AttributeReference", *attribute) for attribute in attributes]
    for node in nodes:
        node.fields["is_new"] = True
    return nodes


def _leading_number(line: Line) -> int:
    return int(line.arguments.partition(",")[0])


def operator_fields(line: Line, text: ExpressionText) -> Fields:
    if read := _READERS.get(line.operator):
        return read(line, text)
    if line.operator in _HAS_NO_FIELDS:
        return {}
    if line.operator in SHAPES_ROWS_ONLY:
        return {"arguments": _rest(text, 0)} if line.subqueries else {}
    if _RUNS_PYTHON.fullmatch(line.operator):
        return {"output": _new(last_attributes(line.arguments))}
    raise UntraceablePlanError(f"the text of the operator {line.operator} cannot be read")


def _rest(text: ExpressionText, start: int) -> PlanNode:
    return text.expression((start, len(text.text)))


def _project(_: Line, text: ExpressionText) -> Fields:
    return {"projectList": text.named_list(0)[0] if text.text else []}


def _aggregate(_: Line, text: ExpressionText) -> Fields:
    # With no keys there is one list, whose names may leave its brackets unbalanced.
    try:
        end = text.closing(0)
    except UntraceablePlanError:
        end = len(text.text)
    has_keys = text.text.startswith("], [", end)
    return {
        "groupingExpressions": text.expressions((1, end)) if has_keys else [],
        "aggregateExpressions": text.named_list(end + len("], ") if has_keys else 0)[0],
    }


def _expand(_: Line, text: ExpressionText) -> Fields:
    end = text.closing(0)
    rows = [text.expressions((start + 1, stop - 1)) for start, stop in text.split((1, end))]
    output = attributes_at(text.text, end + len("], "))
    if any(len(row) != len(output) for row in rows):
        raise UntraceablePlanError("a literal makes the columns of an Expand ambiguous")
    return {"projections": rows, "output": _new(output)}


def _generate(_: Line, text: ExpressionText) -> Fields:
    end = text.text.find(",", text.closing(text.text.find("(")))
    output = _new(last_attributes(text.text[end:]))
    return {"generator": text.expression((0, end)), "generatorOutput": output}


def _join(_: Line, text: ExpressionText, start: int = 0) -> Fields:
    if not (kind := _JOIN_TYPE.match(text.text, start)):
        raise UntraceablePlanError("the type of a join in the plan is not known")
    has_condition = kind.end() < len(text.text)
    return {"joinType": kind[1], "condition": _rest(text, kind.end()) if has_condition else None}


def _lateral_join(line: Line, text: ExpressionText) -> Fields:
    end = text.closing(text.text.find("[")) + 1
    return {"right": text.expression((0, end)), **_join(line, text, end + len(", "))}


def _limit(line: Line, text: ExpressionText) -> Fields:
    is_number = line.arguments.isdigit()
    return {
        "limitExpr": PlanNode("Literal", {"value": line.arguments}) if is_number else _rest(text, 0)
    }


def _keys(_: Line, text: ExpressionText) -> Fields:
    return {"keys": text.named_list(0)[0] if text.text.startswith("[") else []}


_READERS: dict[str, Callable[[Line, ExpressionText], Fields]] = {
    "Aggregate": _aggregate,
    "CTERelationDef": lambda line, _: {"id": _leading_number(line)},
    "Deduplicate": _keys,
    "DeduplicateWithinWatermark": _keys,
    "Expand": _expand,
    "Filter": lambda _, text: {"condition": _rest(text, 0)},
    "Generate": _generate,
    "GlobalLimit": _limit,
    "Join": _join,
    "LateralJoin": _lateral_join,
    "Project": _project,
    "SubqueryAlias": lambda line, _: {"identifier": {"name": line.arguments}},
    "Window": lambda _, text: {"windowExpressions": text.named_list(0)[0]},
}
