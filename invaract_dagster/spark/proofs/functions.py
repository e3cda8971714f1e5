"""Gives the facts of a function's result, from the facts of its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from invaract_dagster.contract.types import DataType
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.spark.proofs import literals, numbers
from invaract_dagster.spark.proofs.facts import Facts, Rule, compared_with_itself, either, opaque
from invaract_dagster.spark.proofs.texts import TEXT_RULES
from invaract_dagster.spark.schema import data_type as type_of

ORDERINGS = {
    "GreaterThanOrEqual": "gte",
    "GreaterThan": "gt",
    "LessThanOrEqual": "lte",
    "LessThan": "lt",
}
TESTS = {*ORDERINGS, "Contains", "EndsWith", "EqualTo", "Like", "Not", "RLike", "StartsWith"}
"""Each of these is null exactly when an argument is."""
NEVER_NULL_TESTS = {"AtLeastNNonNulls", "EqualNullSafe", "IsNaN", "IsNotNull", "IsNull"}

_BOOLEAN, _INTEGER = DataType("boolean"), DataType("integer")
_NEVER_NULL = {
    **dict.fromkeys([*NEVER_NULL_TESTS, "Exists"], _BOOLEAN),
    "Murmur3Hash": _INTEGER,
    "XxHash64": DataType("long"),
}
_NULL_ONLY_FOR_NULL = (
    *("AddMonths", "CurrentDate", "CurrentTimestamp", "DateAdd", "DateDiff", "DateFormatClass"),
    *("DateSub", "LastDay", "MonotonicallyIncreasingID", "Now", "Year"),
)
_PARTS_OF_DATES = {
    "DayOfMonth": (1, 31),
    "DayOfWeek": (1, 7),
    "DayOfYear": (1, 366),
    "Hour": (0, 23),
    "Minute": (0, 59),
    "Month": (1, 12),
    "Quarter": (1, 4),
    "Second": (0, 59),
    "WeekOfYear": (1, 53),
}


def of_call(call: PlanNode, arguments: Sequence[Facts]) -> Facts:
    rule = _RULES.get(call.kind)
    if call.kind in ("Lower", "Upper") and has_collation(call):
        rule = _null_only_for_null(None)
    return (rule(call, arguments) if rule else opaque()).resting_on(arguments)


def has_collation(expression: PlanNode) -> bool:
    """Return whether it may involve text that compares, or changes case, by a language's rules."""
    return any(
        "may_be_collated" in it.fields
        or "collat" in str(it.fields.get("dataType", it.kind)).lower()
        for it in expression.descendants()
    )


def member_name(access: PlanNode, struct: Facts) -> str | None:
    """Return which member of the struct a `GetStructField` takes, if that is certain."""
    names = list(struct.members or ()) if struct.kind == "struct" else []
    if (position := access.fields.get("ordinal")) is not None:
        return names[position] if position < len(names) else None
    # A printed plan has only the name, as the job spelt it, and no mark of where it ends.
    found = [it for it in names if it.lower() == access["name"].lower()]
    return found[0] if len(found) == 1 and all(map(str.isidentifier, names)) else None


def _null_only_for_null(data_type: DataType | None, *ends: int) -> Rule:
    bounds = dict(zip(("low", "high"), map(Fraction, ends), strict=False))
    return lambda _, arguments: Facts(data_type, any(it.may_be_null for it in arguments)).but(
        **bounds
    )


def _cast(call: PlanNode, arguments: Sequence[Facts]) -> Facts:
    value, target = arguments[0], type_of(call["dataType"])
    if value.type is None and value.values:
        return literals.cast_printed(value, target)
    return numbers.cast(value, target, call)


def _extreme(call: PlanNode, given: Sequence[Facts]) -> Facts:
    """Return the facts of `greatest` or `least`, which skip nulls."""
    arguments = literals.alike(given)
    certain = [it for it in arguments if not it.may_be_null]
    result = either(arguments).but(may_be_null=not certain, identity=object())
    if not result.is_number:
        return result
    key = "gte" if call.kind == "Greatest" else "lte"
    order = {(key, it.identity) for it in arguments}
    order |= {pair for it in certain for pair in compared_with_itself(it) if pair[0][0] == key[0]}
    result = result.but(order=result.order | order)
    for each in certain:
        result = result.ordered(key, each)
    return result


def _without_nan(_: PlanNode, arguments: Sequence[Facts]) -> Facts:
    """Return the facts of `nanvl`, which `fillna` uses."""
    value, instead = literals.alike(arguments)
    return either([value.but(may_be_nan=False), instead]) if value.may_be_nan else value


def _struct(call: PlanNode, arguments: Sequence[Facts]) -> Facts:
    names = [str(it.fields.get("value")) for it in call.children[::2]]
    members = dict(zip(names, arguments[1::2], strict=True))
    return Facts(DataType("struct"), False, members=members if len(members) == len(names) else None)


def _array(_: PlanNode, arguments: Sequence[Facts]) -> Facts:
    element = either(literals.alike(arguments)).of_another_row() if arguments else opaque()
    return Facts(DataType("array"), False, members={"element": element})


def _field(call: PlanNode, arguments: Sequence[Facts]) -> Facts:
    struct = arguments[0]
    if (name := member_name(call, struct)) is None:
        return opaque()
    member = (struct.members or {})[name]
    return member.or_null() if struct.may_be_null else member


def _on_operands(rule: Rule) -> Rule:
    return lambda call, arguments: rule(call, literals.as_operands(arguments))


def _never_null(call: PlanNode, _: Sequence[Facts]) -> Facts:
    return Facts(_NEVER_NULL[call.kind], False).but()


_RULES: dict[str, Rule] = {
    **TEXT_RULES,
    **dict.fromkeys(["Add", "Multiply", "Subtract"], _on_operands(numbers.arithmetic)),
    **dict.fromkeys(["Divide", "Pmod", "Remainder"], _on_operands(numbers.quotient)),
    **dict.fromkeys(["Abs", "UnaryMinus"], numbers.negated),
    **dict.fromkeys(["BRound", "Ceil", "Floor", "Round"], numbers.rounded),
    **dict.fromkeys(["Greatest", "Least"], _extreme),
    **dict.fromkeys([*TESTS, "And", "In", "Or"], _null_only_for_null(_BOOLEAN)),
    **dict.fromkeys(_NULL_ONLY_FOR_NULL, _null_only_for_null(None)),
    **dict.fromkeys(_NEVER_NULL, _never_null),
    **{kind: _null_only_for_null(_INTEGER, *ends) for kind, ends in _PARTS_OF_DATES.items()},
    "AssertNotNull": lambda _, arguments: arguments[0].but(may_be_null=False),
    "Cast": _cast,
    "CreateArray": _array,
    "CreateNamedStruct": _struct,
    "GetStructField": _field,
    "TypedNullLiteral": lambda _, arguments: Facts(arguments[0].type, values=frozenset()).but(),
    "NaNvl": _without_nan,
}
