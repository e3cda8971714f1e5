"""Proves simple facts about joins and filters: equal keys and empty results."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from invaract_dagster.spark.lineage.constants import constant_value
from invaract_dagster.spark.lineage.tree import PlanNode

_Rule = Callable[[Sequence[bool]], bool]
_ROW_BY_ROW = (
    *("Deduplicate", "Distinct", "Except", "Expand", "Filter", "Generate", "LateralJoin"),
    *("Project", "SubqueryAlias", "Window"),
)


def required_equalities(condition: PlanNode | None) -> Iterator[tuple[PlanNode, PlanNode]]:
    """Yield the pairs of bare columns that must be equal for the condition to hold."""
    pending = [(condition, True)] if condition else []
    while pending:
        node, holds = pending.pop()
        if node.kind == "Not":
            pending.append((node.children[0], not holds))
        elif node.kind == ("And" if holds else "Or"):
            pending += [(child, holds) for child in reversed(node.children)]
        elif holds and node.kind in ("EqualTo", "EqualNullSafe"):
            left, right = (_bare(child) for child in node.children)
            if left and right:
                yield left, right


def _bare(expression: PlanNode) -> PlanNode | None:
    if expression.kind == "OuterReference":
        expression = expression["e"]
    return expression if expression.kind == "AttributeReference" else None


def column_names(expressions: Iterable[PlanNode]) -> tuple[str, ...]:
    nodes = (node for expression in expressions for node in expression.descendants())
    return tuple(dict.fromkeys(node["name"] for node in nodes if node.kind == "AttributeReference"))


def _first(inputs: Sequence[bool]) -> bool:
    return inputs[0]


_JOINS: dict[str, _Rule] = {
    **dict.fromkeys(["Inner", "Cross", "LeftSemi"], any),
    **dict.fromkeys(["LeftOuter", "LeftAnti"], _first),
    "RightOuter": lambda inputs: inputs[1],
    "FullOuter": all,
}
_OPERATORS: dict[str, _Rule] = {
    **dict.fromkeys(_ROW_BY_ROW, _first),
    "Intersect": any,
    "MergeRows": lambda inputs: any(inputs[1:]),
    "Union": all,
}


def yields_no_rows(node: PlanNode, empty_inputs: Sequence[bool], *, only_shapes_rows: bool) -> bool:
    """Return whether an operator's result is empty, given which of its children are.

    An operator that is not listed, such as `mapInPandas`, may make rows out of none.
    """
    if node.kind in ("GlobalLimit", "LocalLimit") and _is_zero(node.fields.get("limitExpr")):
        return True
    if node.kind == "Filter" and constant_value(node["condition"]) is False:
        return True
    if not any(empty_inputs):
        return False
    if node.kind == "Aggregate":
        # With no keys, it has one row even where its input has none.
        return bool(node["groupingExpressions"])
    rule = _JOINS.get(node["joinType"]) if node.kind == "Join" else _OPERATORS.get(node.kind)
    return rule(empty_inputs) if rule else only_shapes_rows


def _is_zero(limit: PlanNode | None) -> bool:
    return limit is not None and limit.kind == "Literal" and limit.fields.get("value") == "0"
