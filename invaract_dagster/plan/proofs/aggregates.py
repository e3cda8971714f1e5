"""The facts of aggregate and window functions, whose group or frame may have no rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from invaract_dagster.contract.types import DataType
from invaract_dagster.plan.expressions import Expression
from invaract_dagster.plan.proofs.facts import ANY_DECIMAL, WHOLE, Facts, either, opaque
from invaract_dagster.plan.proofs.literals import alike

_PICKS_A_VALUE = frozenset({"any_value", "first", "last", "max", "min"})
_MAY_PICK_NONE = frozenset({"max_by", "min_by", "mode", "nth_value"})
_LONG, _DOUBLE = DataType("long"), DataType("double")
# Up to this, a sum of eight billion whole numbers neither overflows nor is rounded in a double.
_SMALL = 2**20


def facts_of_aggregate(call: Expression, arguments: Sequence[Facts], *, has_rows: bool) -> Facts:
    """Return the facts of a function over a group. `has_rows` says that the group is not empty."""
    function = call.certain_function
    has_value = has_rows and not any(argument.may_be_null for argument in arguments)
    if function in ("count", "approx_count_distinct"):
        return Facts(_LONG, False, low=Fraction(has_value and function == "count")).but()
    if function in ("collect_list", "collect_set"):
        element = arguments[0].of_another_row()
        return Facts(DataType("array"), False, members={"element": element})
    if function in _PICKS_A_VALUE | _MAY_PICK_NONE:
        may_be_null = function in _MAY_PICK_NONE or not has_rows or arguments[0].may_be_null
        return arguments[0].of_another_row().but(may_be_null=may_be_null)
    if function in ("sum", "avg") and arguments[0].is_number:
        return _total(call, arguments[0], has_value)
    return opaque()


def facts_of_window(call: Expression, arguments: Sequence[Facts]) -> Facts:
    if call.certain_function in ("dense_rank", "ntile", "rank", "row_number"):
        return Facts(DataType("integer"), False, low=Fraction(1)).but()
    if call.certain_function in ("cume_dist", "percent_rank"):
        return Facts(_DOUBLE, False, None, Fraction(0), Fraction(1), False)
    if call.certain_function in ("lag", "lead") and len(arguments) == 3:
        return either(alike(arguments[::2])).of_another_row()
    return facts_of_aggregate(call, arguments, has_rows=False)


def _total(call: Expression, value: Facts, has_value: bool) -> Facts:
    """Return the facts of a sum or an average."""
    overflow, is_sum = call.details.on_overflow(), call.certain_function == "sum"
    is_small = max(-value.low, value.high) <= _SMALL
    if value.kind == "decimal":
        result = Facts(ANY_DECIMAL, not has_value or overflow != "fail")
    elif is_sum and value.kind in WHOLE:
        result = Facts(_LONG, not has_value or overflow == "null")
        if overflow not in ("fail", "null") and not is_small:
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
