"""Reads simple facts from a condition: its value if that is fixed, and the keys that it equates."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from invaract_dagster.contract.types import NUMERIC
from invaract_dagster.plan.expressions import Cast, ColumnRef, Expression, LiteralValue, columns_in

Constant = bool | Decimal | str

COMPARISONS = {"<=>": (0,), "=": (0,), ">": (1,), ">=": (0, 1), "<": (-1,), "<=": (-1, 0)}
"""The results of `order` for which each comparison holds."""

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_SMALL_WHOLE_NUMBER = re.compile(r"-?\d{1,9}")
_WIDE_TYPES = ("integer", "long", "double", "decimal")


def order(left: Constant | int, right: Constant | int) -> int:
    """Return -1, 0 or 1 as the first of two values of one type is less, equal or greater."""
    return (left > right) - (left < right)  # type: ignore[operator]


def constant_value(expression: Expression) -> Constant | None:
    """Return the value of a literal, or of a comparison of two. Return None for all else."""
    if expression.function not in COMPARISONS:
        return _literal_value(expression)
    match expression.arguments:
        case [LiteralValue(str(first), None), LiteralValue(str(second), None)]:
            # With no types, they may be numbers or texts, which only equal digits compare alike as.
            are_digits = expression.function == "=" and (first + second).isdigit()
            return first == second if are_digits else None
    left, right = map(_literal_value, expression.arguments)
    if left is None or right is None or type(left) is not type(right):
        return None
    if isinstance(left, str) and isinstance(right, str) and _may_need_collation(left, right):
        return None
    return order(left, right) in COMPARISONS[expression.function]


def _may_need_collation(left: str, right: str) -> bool:
    """Return whether two texts may compare otherwise under a collation, which no plan shows."""
    folded = order(left.lower().strip(), right.lower().strip())
    return left != right and (folded != order(left, right) or not (left + right).isascii())


def _literal_value(expression: Expression) -> Constant | None:
    match expression:
        case Cast([LiteralValue(str(text))]) if expression.type.name in _WIDE_TYPES:
            return Decimal(text) if _SMALL_WHOLE_NUMBER.fullmatch(text) else None
        case LiteralValue(str(text), data_type):
            if data_type and data_type.name in ("string", "date"):
                return None if expression.is_collated else text
            if text in ("true", "false"):
                return text == "true"
            is_number = data_type and data_type.name in NUMERIC and data_type.name != "float"
            return Decimal(text) if is_number and _NUMBER.fullmatch(text) else None
    return None


def required_equalities(condition: Expression | None) -> Iterator[tuple[ColumnRef, ColumnRef]]:
    """Yield the pairs of bare columns that must be equal for the condition to hold."""
    pending = [(condition, True)] if condition else []
    while pending:
        part, holds = pending.pop()
        match part.function, part.arguments:
            case "not", [negated]:
                pending.append((negated, not holds))
            case "and" | "or", parts if holds == (part.function == "and"):
                pending += [(inner, holds) for inner in reversed(parts)]
            case "=" | "<=>", [ColumnRef() as left, ColumnRef() as right] if holds:
                yield left, right


def column_names(expressions: Iterable[Expression]) -> tuple[str, ...]:
    """Return the name of each column that the expressions take from their own query."""
    columns = (column for expression in expressions for column in columns_in(expression))
    return tuple(dict.fromkeys(column.name for column in columns if not column.is_outer))
