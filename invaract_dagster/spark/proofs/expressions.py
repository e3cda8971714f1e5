"""Works out the facts of an expression, and what a condition says of the columns that it tests."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from fractions import Fraction
from typing import Any

from invaract_dagster.contract.constraints import comparable
from invaract_dagster.contract.types import DataType
from invaract_dagster.contract.values import typed_value
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.spark.proofs import numbers
from invaract_dagster.spark.proofs.aggregates import aggregated, windowed
from invaract_dagster.spark.proofs.facts import Facts, compared_with_itself, either, opaque
from invaract_dagster.spark.proofs.texts import TEXT_RULES
from invaract_dagster.spark.schema import data_type as type_of

Changes = dict[int, Facts]
"""The columns of which a condition says more, by id."""

_BOOLEAN = DataType("boolean")
_SAME_VALUE = frozenset(
    [
        "Alias",
        "Between",
        "IfNull",
        "KnownNotNull",
        "KnownNullable",
        "Left",
        "Nvl",
        "Nvl2",
        "NullIf",
        "Right",
        "UnaryPositive",
        "ZeroIfNull",
    ]
)
"""With one child, each of these has that child's value: the child is Spark's rewrite of the call."""
_ORDERINGS = {
    "GreaterThanOrEqual": "gte",
    "GreaterThan": "gt",
    "LessThanOrEqual": "lte",
    "LessThan": "lt",
}
MIRRORED = {"gte": "lte", "gt": "lt", "lte": "gte", "lt": "gt"}
NEGATED = {"gte": "lt", "gt": "lte", "lte": "gt", "lt": "gte"}
_TESTS = frozenset(
    {*_ORDERINGS, *["Contains", "EndsWith", "EqualTo", "Like", "Not", "RLike", "StartsWith"]}
)
_NULL_ONLY_FOR_NULL = frozenset(
    [
        "AddMonths",
        "CurrentDate",
        "CurrentTimestamp",
        "DateAdd",
        "DateDiff",
        "DateFormatClass",
        "DateSub",
        "DayOfMonth",
        "DayOfWeek",
        "DayOfYear",
        "Hour",
        "LastDay",
        "Minute",
        "Month",
        "MonotonicallyIncreasingID",
        "Now",
        "Quarter",
        "Second",
        "WeekOfYear",
        "Year",
    ]
)
_NEVER_NULL = {
    **dict.fromkeys(["EqualNullSafe", "Exists", "IsNaN", "IsNotNull", "IsNull"], _BOOLEAN),
    "Murmur3Hash": DataType("integer"),
    "XxHash64": DataType("long"),
}
_NULL_FOR_NULL = _TESTS | frozenset(
    [
        "Abs",
        "Add",
        "Cast",
        "Concat",
        "Divide",
        "Length",
        "Lower",
        "Multiply",
        "StringTrim",
        "Substring",
        "Subtract",
        "UnaryMinus",
        "Upper",
    ]
)
"""Each of these is null whenever an argument is."""
_PARTS_OF_DATES = {
    "DayOfMonth": (1, 31),
    "DayOfWeek": (1, 7),
    "Hour": (0, 23),
    "Minute": (0, 59),
    "Month": (1, 12),
    "Quarter": (1, 4),
}
_RULES: dict[str, Callable[[PlanNode, Sequence[Facts]], Facts]] = {
    **TEXT_RULES,
    **dict.fromkeys(["Add", "Multiply", "Subtract"], numbers.arithmetic),
    **dict.fromkeys(["Abs", "UnaryMinus"], numbers.negated),
    **dict.fromkeys(["Divide", "Pmod", "Remainder"], numbers.quotient),
    **dict.fromkeys(["BRound", "Ceil", "Floor", "Round"], numbers.rounded),
}


@dataclass(frozen=True)
class RowFacts:
    """The facts of the columns of a row, by id, from which those of any expression follow."""

    columns: Mapping[int, Facts]
    fold: Callable[[str], str]
    groups_have_rows: bool = False
    """Whether an aggregate here has grouping keys, so that each of its groups has a row."""

    def of(self, expression: PlanNode) -> Facts:
        kind, children = expression.kind, expression.children
        if kind == "AttributeReference":
            return self.columns.get(expression.id) or opaque()
        if kind == "Literal":
            return _literal(expression)
        if kind in _SAME_VALUE and len(children) == 1:
            return self.of(children[0])
        if kind in _CHOICES:
            return _CHOICES[kind](self, expression)
        arguments = [] if kind == "Exists" else list(map(self.of, children))
        return self._call(expression, arguments).resting_on(arguments)

    def given(self, condition: PlanNode, truth: bool = True, *, or_null: bool = False) -> RowFacts:
        """Return the facts of the rows in which the condition is `truth`, or else perhaps null."""
        return self._with(self._changes(condition, truth, or_null))

    def _with(self, changes: Changes) -> RowFacts:
        if not changes:
            return self
        maps = self.columns.maps if isinstance(self.columns, ChainMap) else [self.columns]
        *earlier, base = maps
        merged = {**earlier[0], **changes} if earlier else changes
        return replace(self, columns=ChainMap(merged, base))  # type: ignore[arg-type]

    def _call(self, call: PlanNode, arguments: Sequence[Facts]) -> Facts:
        kind, may_be_null = call.kind, any(it.may_be_null for it in arguments)
        if kind in ("Lower", "Upper") and _has_collation(call):
            return Facts(None, may_be_null)
        if kind in _RULES:
            return _RULES[kind](call, arguments)
        if kind in ("Cast", "CheckOverflowInTableWrite"):
            target = type_of(call["dataType"]) if kind == "Cast" else None
            return numbers.cast(arguments[0], target, call) if target else arguments[0]
        if kind in ("AssertNotNull", "CheckOverflowInTableInsert"):
            return arguments[0].but(may_be_null=may_be_null and kind != "AssertNotNull")
        if kind in ("Greatest", "Least"):
            return _extreme(kind, arguments)
        if kind in _NEVER_NULL:
            return Facts(_NEVER_NULL[kind], False).but()
        if kind in _TESTS or kind in ("And", "Or"):
            return Facts(_BOOLEAN, may_be_null).but()
        if kind in _PARTS_OF_DATES:
            low, high = map(Fraction, _PARTS_OF_DATES[kind])
            return Facts(DataType("integer"), may_be_null, low=low, high=high).but()
        return (
            Facts(None, may_be_null)
            if kind in _NULL_ONLY_FOR_NULL
            else self._nested(call, arguments)
        )

    def _nested(self, call: PlanNode, arguments: Sequence[Facts]) -> Facts:
        if call.kind == "CreateNamedStruct":
            names = [str(it.fields.get("value")) for it in call.children[::2]]
            members = dict(zip(names, arguments[1::2], strict=True))
            return Facts(
                DataType("struct"), False, members=members if len(members) == len(names) else None
            )
        if call.kind == "CreateArray" and arguments:
            element = either(arguments).of_another_row()
            return Facts(DataType("array"), False, members={"element": element})
        if call.kind == "GetStructField" and (name := _member_name(call, arguments[0], self.fold)):
            struct = arguments[0]
            member = (struct.members or {})[name]
            return member.but(may_be_null=member.may_be_null or struct.may_be_null)
        return opaque()

    def _case(self, call: PlanNode) -> Facts:
        rest, options, tested = self, [], []
        for condition, value in zip(call.children[::2], call.children[1::2], strict=False):
            options.append(rest.given(condition).of(value))
            tested.append(test := rest.of(condition))
            if test.constant is True:
                break
            rest = rest.given(condition, False, or_null=True)
        else:
            has_else = len(call.children) % 2
            options.append(rest.of(call.children[-1]) if has_else else Facts(values=frozenset()))
        assumed = frozenset().union(*(it.assumptions for it in (*options, *tested)))
        return replace(either(options), assumptions=assumed)

    def _coalesce(self, call: PlanNode) -> Facts:
        options = []
        for child in call.children:
            options.append(option := self.of(child))
            if not option.may_be_null:
                break
        return either(options).but(may_be_null=options[-1].may_be_null, identity=object())

    def _with_common_expressions(self, call: PlanNode) -> Facts:
        return self.of(_inlined(call))

    def _aggregate(self, call: PlanNode) -> Facts:
        function, *kept = call.children
        arguments = list(map((self.given(kept[0]) if kept else self).of, function.children))
        has_rows = self.groups_have_rows and not kept
        return aggregated(function, arguments, has_rows=has_rows).resting_on(arguments)

    def _window(self, call: PlanNode) -> Facts:
        function = call.children[0]
        if function.kind == "AggregateExpression":
            return replace(self, groups_have_rows=False).of(function)
        arguments = list(map(self.of, function.children))
        return windowed(function, arguments).resting_on(arguments)

    def _changes(self, condition: PlanNode, truth: bool, or_null: bool) -> Changes:
        kind, children = condition.kind, condition.children
        if kind == "With":
            return self._changes(_inlined(condition), truth, or_null)
        if kind == "Not" or (kind in _SAME_VALUE and len(children) == 1):
            return self._changes(children[0], truth != (kind == "Not"), or_null)
        if kind in ("And", "Or"):
            return self._of_both(children, truth, or_null, must_all=truth == (kind == "And"))
        if kind in ("IsNull", "IsNotNull"):
            if truth == (kind == "IsNotNull"):
                return self._not_null(children[0])
            return self._narrowed(children[0], lambda it: it.but(values=frozenset()))
        if kind == "IsNaN" and not truth:
            return self._narrowed(children[0], lambda it: it.but(may_be_nan=False))
        if kind == "EqualNullSafe":
            is_plain = truth and any(not self.of(it).may_be_null for it in children)
            equal = PlanNode("EqualTo", children=children)
            return self._changes(equal, True, False) if is_plain else {}
        changes = {} if or_null else self._not_null(condition)
        return changes | self._with(changes)._of_values(condition, truth, or_null)

    def _of_both(
        self, parts: Sequence[PlanNode], truth: bool, or_null: bool, *, must_all: bool
    ) -> Changes:
        if must_all:
            changes: Changes = {}
            for part in parts:
                changes |= self._with(changes)._changes(part, truth, or_null)
            return changes
        first, *rest = (self._changes(part, truth, or_null) for part in parts)
        shared = [column for column in first if all(column in it for it in rest)]
        return {column: either([it[column] for it in (first, *rest)]) for column in shared}

    def _of_values(self, test: PlanNode, truth: bool, or_null: bool) -> Changes:
        """Return what a comparison says of each side's values, in the rows where it has one."""
        if _has_collation(test):
            return {}
        if test.kind == "In":
            listed = [self.of(it) for it in test.children[1:]]
            if not listed or (or_null and any(it.may_be_null for it in listed)):
                return {}
            others = [either(listed).of_another_row()] if truth else listed
            changes: Changes = {}
            for other in others:
                narrow = _comparing("eq" if truth else "ne", other)
                changes |= self._with(changes)._narrowed(test.children[0], narrow)
            return changes
        if test.kind not in _ORDERINGS and test.kind != "EqualTo":
            return {}
        key = _ORDERINGS.get(test.kind, "eq")
        key = key if truth else NEGATED.get(key, "ne")
        left, right = test.children
        changes = {}
        for own, other_side, own_key in ((left, right, key), (right, left, MIRRORED.get(key, key))):
            other = self.of(other_side)
            if not (or_null and other.may_be_null):
                changes |= self._with(changes)._narrowed(own, _comparing(own_key, other))
        return changes

    def _not_null(self, expression: PlanNode) -> Changes:
        """Return the columns that cannot be null where the expression is not."""
        if expression.kind == "AttributeReference":
            return self._narrowed(expression, lambda it: it.but(may_be_null=False))
        changes: Changes = {}
        if expression.kind == "GetStructField":
            changes = self._narrowed(expression, lambda it: it.but(may_be_null=False))
        is_strict = expression.kind in _NULL_FOR_NULL or expression.kind == "GetStructField"
        has_list = expression.kind == "In" and len(expression.children) > 1
        for child in expression.children if is_strict else expression.children[:has_list]:
            changes |= self._with(changes)._not_null(child)
        return changes

    def _narrowed(self, expression: PlanNode, narrow: Callable[[Facts], Facts]) -> Changes:
        """Apply what is known of an expression to its column, if it is one or a field of one."""
        if expression.kind == "AttributeReference":
            return {expression.id: narrow(self.of(expression))}
        if expression.kind not in ("Cast", "GetStructField"):
            return {}
        inner = expression.children[0]
        facts = self.of(inner)
        if expression.kind == "Cast":
            target = type_of(expression["dataType"])
            if not numbers.keeps_value(facts, target):
                return {}
            return self._narrowed(
                inner, lambda it: narrow(it.but(type=target)).but(type=it.type).resting_on([it])
            )
        if (name := _member_name(expression, facts, self.fold)) is None:
            return {}
        members = dict(facts.members or {})
        members[name] = narrow(members[name])
        return self._narrowed(inner, lambda it: it.but(members=members))


_CHOICES: dict[str, Callable[[RowFacts, PlanNode], Facts]] = {
    "AggregateExpression": RowFacts._aggregate,
    "CaseWhen": RowFacts._case,
    "Coalesce": RowFacts._coalesce,
    "If": RowFacts._case,
    "WindowExpression": RowFacts._window,
    "With": RowFacts._with_common_expressions,
}
"""The expressions that do not evaluate each of their children once, in the same row."""


def _comparing(key: str, other: Facts) -> Callable[[Facts], Facts]:
    """Return what narrows a value that compares so with another. Spark puts NaN above all else."""

    def narrow(own: Facts) -> Facts:
        if not own.is_compared_exactly or own.kind != other.kind:
            return own
        if key == "ne":
            narrowed = _without(own, other.constant)
        elif key == "eq":
            narrowed = _equal(own, other)
        else:
            narrowed = _ordered(own, key, other) if own.is_number else own
        assumed = own.assumptions | other.assumptions
        return replace(narrowed, assumptions=assumed)

    return narrow


def _without(own: Facts, value: Any) -> Facts:
    if value is None:
        return own
    if own.values is not None:
        return own.but(values=own.values - {value})
    if own.is_number and value in (own.low, own.high):
        return own.bounded("gt" if value == own.low else "lt", value)
    return own.but(shortest=max(own.shortest, 1)) if value == "" else own


def _equal(own: Facts, other: Facts) -> Facts:
    listed = [it.values for it in (own, other) if it.values is not None]
    return own.but(
        values=frozenset.intersection(*listed) if listed else None,
        low=max(own.low, other.low),
        high=min(own.high, other.high),
        may_be_nan=own.may_be_nan and other.may_be_nan,
        shortest=max(own.shortest, other.shortest),
        longest=min(own.longest, other.longest),
        order=own.order | {("gte", other.identity), ("lte", other.identity)},
    )


def _ordered(own: Facts, key: str, other: Facts) -> Facts:
    own = own.but(order=own.order | {(key, other.identity)})
    if key.startswith("g"):
        return own.bounded(key, other.low)
    return own if other.may_be_nan else own.bounded(key, other.high).but(may_be_nan=False)


def _extreme(kind: str, arguments: Sequence[Facts]) -> Facts:
    """Return the facts of `greatest` or `least`, which skip nulls."""
    certain = [it for it in arguments if not it.may_be_null]
    result = either(arguments).but(may_be_null=not certain, identity=object())
    if not result.is_number:
        return result
    key = "gte" if kind == "Greatest" else "lte"
    order = {(key, it.identity) for it in arguments}
    order |= {pair for it in certain for pair in compared_with_itself(it) if pair[0][0] == key[0]}
    result = result.but(order=result.order | order)
    for each in certain:
        result = _ordered(result, key, each)
    return result


def _has_collation(expression: PlanNode) -> bool:
    """Return whether it involves a text that compares, or changes case, by a language's rules."""
    types = (str(it.fields.get("dataType", it.kind)) for it in expression.descendants())
    return any("collat" in it.lower() for it in types)


def _literal(literal: PlanNode) -> Facts:
    text, spelled = literal.fields.get("value"), literal.fields.get("dataType")
    data_type = type_of(spelled) if spelled else None
    if text is None:
        return Facts(data_type, values=frozenset())
    facts = Facts(data_type, False)
    if not (data_type and facts.is_compared_exactly):
        return facts
    try:
        value = date.fromisoformat(text) if facts.kind == "date" else typed_value(text, data_type)
        return facts.but(values=frozenset([comparable(value) if facts.is_number else value]))
    except ValueError:
        return facts.but()


def _member_name(access: PlanNode, struct: Facts, fold: Callable[[str], str]) -> str | None:
    names = list(struct.members or ()) if struct.kind == "struct" else []
    if (position := access.fields.get("ordinal")) is not None:
        return names[position] if position < len(names) else None
    found = [it for it in names if fold(it) == fold(access.fields.get("name") or "")]
    return found[0] if len(found) == 1 else None


def _inlined(call: PlanNode) -> PlanNode:
    """Return the body of a `With`, with each reference replaced by what it refers to."""
    body, *definitions = call.children
    values = {it.shared_id: it.children[0] for it in definitions}

    def inline(node: PlanNode) -> PlanNode:
        if node.kind == "CommonExpressionRef":
            return values.get(node.shared_id, node)
        return node.with_children(list(map(inline, node.children))) if node.children else node

    return inline(body)
