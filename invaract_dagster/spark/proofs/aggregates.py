"""The facts of aggregate and window functions, whose group or frame may have no rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from invaract_dagster.contract.types import DataType
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.spark.proofs.facts import ANY_DECIMAL, WHOLE, Facts, either, opaque
from invaract_dagster.spark.proofs.literals import alike

_PICKS_A_VALUE = frozenset({"AnyValue", "First", "Last", "Max", "Min"})
_MAY_PICK_NONE = frozenset({"MaxBy", "MinBy", "Mode", "NthValue"})
_LONG, _DOUBLE = DataType("long"), DataType("double")
# Up to this, a sum of eight billion whole numbers neither overflows nor is rounded in a double.
_SMALL = 2**20


def aggregated(call: PlanNode, arguments: Sequence[Facts], *, has_rows: bool) -> Facts:
    """Return the facts of a function over a group. `has_rows` says that the group is not empty."""
    kind = call.kind
    has_value = has_rows and not any(it.may_be_null for it in arguments)
    if kind in ("Count", "HyperLogLogPlusPlus"):
        return Facts(_LONG, False, low=Fraction(has_value and kind == "Count")).but()
    if kind in ("CollectList", "CollectSet"):
        element = arguments[0].of_another_row()
        return Facts(DataType("array"), False, members={"element": element})
    if kind in _PICKS_A_VALUE | _MAY_PICK_NONE:
        may_be_null = kind in _MAY_PICK_NONE or not has_rows or arguments[0].may_be_null
        return arguments[0].of_another_row().but(may_be_null=may_be_null)
    if kind in ("Sum", "Average") and arguments[0].is_number:
        return _total(call, arguments[0], has_value)
    return opaque()


def windowed(call: PlanNode, arguments: Sequence[Facts]) -> Facts:
    if call.kind in ("DenseRank", "NTile", "Rank", "RowNumber"):
        return Facts(DataType("integer"), False, low=Fraction(1)).but()
    if call.kind in ("CumeDist", "PercentRank"):
        return Facts(_DOUBLE, False, None, Fraction(0), Fraction(1), False)
    if call.kind in ("Lag", "Lead") and len(arguments) == 3:
        return either(alike(arguments[::2])).of_another_row()
    return aggregated(call, arguments, has_rows=False)


def _total(call: PlanNode, value: Facts, has_value: bool) -> Facts:
    """Return the facts of a sum or an average."""
    mode, is_sum = call.eval_mode, call.kind == "Sum"
    is_small = max(-value.low, value.high) <= _SMALL
    if value.kind == "decimal":
        result = Facts(ANY_DECIMAL, not has_value or mode != "ANSI")
    elif is_sum and value.kind in WHOLE:
        result = Facts(_LONG, not has_value or mode == "TRY")
        if mode not in ("ANSI", "TRY") and not is_small:
            return result.but()
    else:
        # Sums that overflow in both directions give infinities, whose own sum is NaN.
        may_be_nan = value.may_be_nan or not (value.low >= 0 or value.high <= 0 or is_small)
        result = Facts(_DOUBLE, not has_value, may_be_nan=may_be_nan)
    if value.has_no_value:
        return result.but(values=frozenset(), may_be_null=True)
    if is_sum:
        limit = Fraction(2**53) if is_small else math.inf
        low = value.low if value.low >= 0 else -limit
        return result.but(low=low, high=value.high if value.high <= 0 else limit)
    low = Fraction(math.floor(min(value.low, _SMALL))) if value.low >= -_SMALL else -math.inf
    high = Fraction(math.ceil(max(value.high, -_SMALL))) if value.high <= _SMALL else math.inf
    return result.but(low=low, high=high)
