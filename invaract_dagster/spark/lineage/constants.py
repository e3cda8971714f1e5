"""Works out the value of an expression that is made of literals, where that is certain."""

import re
from decimal import Decimal

from invaract_dagster.spark.lineage.tree import PlanNode

Constant = bool | Decimal | str

COMPARISONS = {
    "EqualNullSafe": (0,),
    "EqualTo": (0,),
    "GreaterThan": (1,),
    "GreaterThanOrEqual": (0, 1),
    "LessThan": (-1,),
    "LessThanOrEqual": (-1, 0),
}
"""The results of `order` for which each comparison holds."""

# Spark Connect's text of a comparison of two literals is read as one literal.
_PRINTED_EQUALITY = re.compile(r"\(?(\d+) = (\d+)\)?")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_NUMBER_TYPE = re.compile(r"byte|short|integer|long|double|decimal.*")
_SMALL_WHOLE_NUMBER = re.compile(r"-?\d{1,9}")
_WIDE_TYPE = re.compile(r"integer|long|double|decimal.*")


def order(left: Constant | int, right: Constant | int) -> int:
    """Return -1, 0 or 1 as the first of two values of one type is less, equal or greater."""
    return (left > right) - (left < right)  # type: ignore[operator]


def constant_value(expression: PlanNode) -> Constant | None:
    """Return the value of a literal, or of a comparison of two. Return None for all else."""
    if expression.kind not in COMPARISONS:
        return _literal_value(expression)
    left, right = map(_literal_value, expression.children)
    if left is None or right is None or type(left) is not type(right):
        return None
    if isinstance(left, str) and isinstance(right, str) and _may_need_collation(left, right):
        return None
    return order(left, right) in COMPARISONS[expression.kind]


def _may_need_collation(left: str, right: str) -> bool:
    """Return whether two texts may compare otherwise under a collation, which no plan shows."""
    folded = order(left.lower().strip(), right.lower().strip())
    return left != right and (folded != order(left, right) or not (left + right).isascii())


def _literal_value(expression: PlanNode) -> Constant | None:
    if expression.kind == "Cast" and _WIDE_TYPE.fullmatch(str(expression.fields.get("dataType"))):
        text = str(expression.children[0].fields.get("value"))
        return Decimal(text) if _SMALL_WHOLE_NUMBER.fullmatch(text) else None
    if expression.kind != "Literal" or expression.fields.get("value") is None:
        return None
    text, data_type = str(expression["value"]), expression.fields.get("dataType")
    if data_type in ("string", "date"):
        return text
    if text in ("true", "false"):
        return text == "true"
    if printed := _PRINTED_EQUALITY.fullmatch(text):
        return printed[1] == printed[2]
    is_number = data_type is None or _NUMBER_TYPE.fullmatch(str(data_type))
    return Decimal(text) if is_number and _NUMBER.fullmatch(text) else None
