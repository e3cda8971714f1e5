"""Which operators provably yield no rows."""

from collections.abc import Callable, Sequence

from invaract_dagster.spark.lineage.conditions import is_always_false
from invaract_dagster.spark.lineage.tree import PlanNode

_Rule = Callable[[Sequence[bool]], bool]


def _first(inputs: Sequence[bool]) -> bool:
    return inputs[0]


_JOINS: dict[str, _Rule] = {
    **dict.fromkeys(["Inner", "Cross", "LeftSemi"], any),
    **dict.fromkeys(["LeftOuter", "LeftAnti"], _first),
    "RightOuter": lambda inputs: inputs[1],
    "FullOuter": all,
}
_ROW_BY_ROW = (
    *("Deduplicate", "Distinct", "Except", "Expand", "Filter", "Generate", "LateralJoin"),
    *("Project", "SubqueryAlias", "Window"),
)
_OPERATORS: dict[str, _Rule] = {
    **dict.fromkeys(_ROW_BY_ROW, _first),
    "Intersect": any,
    "Union": all,
}


def yields_no_rows(node: PlanNode, empty_inputs: Sequence[bool], *, only_shapes_rows: bool) -> bool:
    """Whether an operator's result is empty, given which of its children are.

    An operator that is not listed, such as `mapInPandas`, may make rows out of none.
    """
    if node.kind in ("GlobalLimit", "LocalLimit") and _is_zero(node.fields.get("limitExpr")):
        return True
    if node.kind == "Filter" and is_always_false(node["condition"]):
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
