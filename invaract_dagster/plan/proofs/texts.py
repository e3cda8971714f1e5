"""The facts of the common functions of text. A length counts code points, as Spark's does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import product

from invaract_dagster.contract.types import DataType
from invaract_dagster.plan.expressions import Expression
from invaract_dagster.plan.proofs.facts import Facts, Number, Rule
from invaract_dagster.plan.proofs.literals import alike

_STRING = DataType("string")
_ONE = Facts(DataType("integer"), False, frozenset([Fraction(1)])).but()
_MAX_COMBINATIONS = 256
# `ΐ` becomes three code points in capitals, and nothing becomes more.
_MOST_GROWTH = 3


def _text(arguments: Sequence[Facts], shortest: int = 0, longest: Number = math.inf) -> Facts:
    """Return the facts of a text that is null only if an argument is."""
    may_be_null = any(argument.may_be_null for argument in arguments)
    return Facts(_STRING, may_be_null, shortest=shortest, longest=longest).but()


def _only_on_text(rule: Rule) -> Rule:
    """Apply a rule only to plain text, as the same functions take bytes, arrays and collations."""

    def apply(call: Expression, arguments: Sequence[Facts]) -> Facts:
        if arguments and arguments[0].kind == "string":
            return rule(call, arguments)
        return Facts(
            may_be_null=not arguments or any(argument.may_be_null for argument in arguments)
        )

    return apply


def _case_change(call: Expression, arguments: Sequence[Facts]) -> Facts:
    text = arguments[0]
    result = _text(arguments, min(text.shortest, 1), text.longest * _MOST_GROWTH)
    if (
        text.values is None
        or not all(value.isascii() for value in text.values)
        or call.certain_function == "initcap"
    ):
        return result
    return result.but(
        values=frozenset(
            map(str.upper if call.certain_function == "upper" else str.lower, text.values)
        )
    )


def _trim(call: Expression, arguments: Sequence[Facts]) -> Facts:
    text = arguments[0]
    result = _text(arguments, 0, text.longest)
    if text.values is None or len(arguments) > 1:
        return result
    strip = {"ltrim": str.lstrip, "rtrim": str.rstrip}.get(call.certain_function, str.strip)
    return result.but(values=frozenset(strip(value, " ") for value in text.values))


def _substring(_: Expression, arguments: Sequence[Facts]) -> Facts:
    text, start, count = arguments
    if not (start.is_number and count.is_number) or start.has_no_value or count.has_no_value:
        return _text(arguments, 0, text.longest)
    shortest = 0
    if start.low >= 0:
        shortest = int(min(count.low, text.shortest - max(start.high - 1, 0)))
    elif start.constant is not None and -start.constant <= text.shortest:
        shortest = int(min(count.low, -start.constant))
    return _text(arguments, max(shortest, 0), min(text.longest, max(count.high, Fraction(0))))


def _concat(_: Expression, arguments: Sequence[Facts]) -> Facts:
    if any(part.kind != "string" for part in arguments):
        return _text(arguments)
    result = _text(
        arguments, sum(part.shortest for part in arguments), sum(part.longest for part in arguments)
    )
    listed = [part.values for part in arguments if part.values is not None]
    if len(listed) < len(arguments) or math.prod(map(len, listed)) > _MAX_COMBINATIONS:
        return result
    return result.but(values=frozenset(map("".join, product(*listed))))


def _pad(_: Expression, arguments: Sequence[Facts]) -> Facts:
    _text_to_pad, width, filler = arguments
    if not width.is_number or width.has_no_value:
        return _text(arguments)
    shortest = int(max(width.low, 0)) if filler.shortest else 0
    return _text(arguments, shortest, max(width.high, Fraction(0)))


def _left_or_right(call: Expression, arguments: Sequence[Facts]) -> Facts:
    """Return the facts of `left` or `right`."""
    text, count = arguments
    return _substring(call, [text, _ONE, count])


def length_of(text: Facts) -> Facts:
    number = Facts(DataType("integer"), text.may_be_null)
    if text.kind != "string":
        return number.but(low=Fraction(0))
    values = (
        None if text.values is None else frozenset(Fraction(len(value)) for value in text.values)
    )
    longest = text.longest if text.longest == math.inf else Fraction(text.longest)
    return number.but(values=values, low=Fraction(text.shortest), high=longest)


def _sha2(_: Expression, arguments: Sequence[Facts]) -> Facts:
    bits = arguments[1].constant
    if bits not in (0, 224, 256, 384, 512):
        return Facts(_STRING)
    digits = int(bits or 256) // 4
    return _text(arguments, digits, digits)


def _fixed_length(length: int) -> Rule:
    return lambda _, arguments: _text(arguments, length, length)


TEXT_RULES: dict[str, Rule] = {
    **dict.fromkeys(["initcap", "lower", "upper"], _only_on_text(_case_change)),
    **dict.fromkeys(["trim", "ltrim", "rtrim"], _only_on_text(_trim)),
    **dict.fromkeys(["lpad", "rpad"], _only_on_text(_pad)),
    **dict.fromkeys(
        ["regexp_extract", "regexp_replace", "repeat", "replace", "translate"],
        _only_on_text(lambda _, arguments: _text(arguments)),
    ),
    **dict.fromkeys(["left", "right"], _only_on_text(_left_or_right)),
    "concat": lambda call, arguments: _only_on_text(_concat)(call, alike(arguments)),
    "concat_ws": _only_on_text(lambda _, arguments: _text(arguments[:1])),
    "length": lambda _, arguments: length_of(arguments[0]),
    "md5": _fixed_length(32),
    "reverse": _only_on_text(lambda _, text: _text(text, text[0].shortest, text[0].longest)),
    "sha1": _fixed_length(40),
    "sha2": _sha2,
    "substring": _only_on_text(_substring),
    "uuid": _fixed_length(36),
}
