"""The facts of the common functions of text. A length counts code points, as Spark's does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import product

from invaract_dagster.contract.types import DataType
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.spark.proofs.facts import Facts, Number, Rule
from invaract_dagster.spark.proofs.literals import alike

_STRING = DataType("string")
_ONE = Facts(DataType("integer"), False, frozenset([Fraction(1)])).but()
_MAX_COMBINATIONS = 256
# `ΐ` becomes three code points in capitals, and nothing becomes more.
_MOST_GROWTH = 3


def _text(arguments: Sequence[Facts], shortest: int = 0, longest: Number = math.inf) -> Facts:
    """Return the facts of a text that is null only if an argument is."""
    may_be_null = any(it.may_be_null for it in arguments)
    return Facts(_STRING, may_be_null, shortest=shortest, longest=longest).but()


def _of_text(
    rule: Rule,
) -> Rule:
    """Apply a rule only to plain text, as the same functions take bytes, arrays and collations."""

    def apply(call: PlanNode, arguments: Sequence[Facts]) -> Facts:
        if arguments and arguments[0].kind == "string":
            return rule(call, arguments)
        return Facts(may_be_null=not arguments or any(it.may_be_null for it in arguments))

    return apply


def _with_case(call: PlanNode, arguments: Sequence[Facts]) -> Facts:
    text = arguments[0]
    result = _text(arguments, min(text.shortest, 1), text.longest * _MOST_GROWTH)
    if text.values is None or not all(it.isascii() for it in text.values) or call.kind == "InitCap":
        return result
    return result.but(
        values=frozenset(map(str.upper if call.kind == "Upper" else str.lower, text.values))
    )


def _trimmed(call: PlanNode, arguments: Sequence[Facts]) -> Facts:
    text = arguments[0]
    result = _text(arguments, 0, text.longest)
    if text.values is None or len(arguments) > 1:
        return result
    strip = {"StringTrimLeft": str.lstrip, "StringTrimRight": str.rstrip}.get(call.kind, str.strip)
    return result.but(values=frozenset(strip(it, " ") for it in text.values))


def _substring(_: PlanNode, arguments: Sequence[Facts]) -> Facts:
    text, start, count = arguments
    if not (start.is_number and count.is_number) or start.has_no_value or count.has_no_value:
        return _text(arguments, 0, text.longest)
    shortest = 0
    if start.low >= 0:
        shortest = int(min(count.low, text.shortest - max(start.high - 1, 0)))
    elif start.constant is not None and -start.constant <= text.shortest:
        shortest = int(min(count.low, -start.constant))
    return _text(arguments, max(shortest, 0), min(text.longest, max(count.high, Fraction(0))))


def _concatenated(_: PlanNode, arguments: Sequence[Facts]) -> Facts:
    if any(it.kind != "string" for it in arguments):
        return _text(arguments)
    result = _text(
        arguments, sum(it.shortest for it in arguments), sum(it.longest for it in arguments)
    )
    listed = [it.values for it in arguments if it.values is not None]
    if len(listed) < len(arguments) or math.prod(map(len, listed)) > _MAX_COMBINATIONS:
        return result
    return result.but(values=frozenset(map("".join, product(*listed))))


def _padded(_: PlanNode, arguments: Sequence[Facts]) -> Facts:
    _text_to_pad, width, filler = arguments
    if not width.is_number or width.has_no_value:
        return _text(arguments)
    shortest = int(max(width.low, 0)) if filler.shortest else 0
    return _text(arguments, shortest, max(width.high, Fraction(0)))


def _end(call: PlanNode, arguments: Sequence[Facts]) -> Facts:
    """Return the facts of `left` or `right`."""
    text, count = arguments
    return _substring(call, [text, _ONE, count])


def length_of(text: Facts) -> Facts:
    number = Facts(DataType("integer"), text.may_be_null)
    if text.kind != "string":
        return number.but(low=Fraction(0))
    values = None if text.values is None else frozenset(Fraction(len(it)) for it in text.values)
    longest = text.longest if text.longest == math.inf else Fraction(text.longest)
    return number.but(values=values, low=Fraction(text.shortest), high=longest)


def _sha2(_: PlanNode, arguments: Sequence[Facts]) -> Facts:
    bits = arguments[1].constant
    if bits not in (0, 224, 256, 384, 512):
        return Facts(_STRING)
    digits = int(bits or 256) // 4
    return _text(arguments, digits, digits)


def _of_length(length: int) -> Rule:
    return lambda _, arguments: _text(arguments, length, length)


TEXT_RULES: dict[str, Rule] = {
    **dict.fromkeys(["InitCap", "Lower", "Upper"], _of_text(_with_case)),
    **dict.fromkeys(["StringTrim", "StringTrimLeft", "StringTrimRight"], _of_text(_trimmed)),
    **dict.fromkeys(["StringLPad", "StringRPad"], _of_text(_padded)),
    **dict.fromkeys(
        ["RegExpExtract", "RegExpReplace", "StringRepeat", "StringReplace", "StringTranslate"],
        _of_text(lambda _, arguments: _text(arguments)),
    ),
    **dict.fromkeys(["Left", "Right"], _of_text(_end)),
    "Concat": lambda call, arguments: _of_text(_concatenated)(call, alike(arguments)),
    "ConcatWs": _of_text(lambda _, arguments: _text(arguments[:1])),
    "Length": lambda _, arguments: length_of(arguments[0]),
    "Md5": _of_length(32),
    "Reverse": _of_text(lambda _, it: _text(it, it[0].shortest, it[0].longest)),
    "Sha1": _of_length(40),
    "Sha2": _sha2,
    "Substring": _of_text(_substring),
    "Uuid": _of_length(36),
}
