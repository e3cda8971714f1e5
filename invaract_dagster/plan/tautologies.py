"""Tells whether the condition of a DELETE or an overwrite selects every row, whatever it holds."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from invaract_dagster.plan.conditions import COMPARISONS, Constant, constant_value, order
from invaract_dagster.plan.expressions import (
    ColumnRef,
    Expression,
    FunctionCall,
    LambdaVariable,
    LiteralValue,
    SharedValue,
    columns_in,
    is_null,
)
from invaract_dagster.plan.walks import Walk, run

_CONNECTIVES = ("and", "not", "or")
_MOST_ROWS = 4096


@dataclass(frozen=True)
class _Test:
    """A part of a condition, as a comparison of something about the row with fixed values."""

    subject: Hashable
    orders: tuple[int, ...] = (0,)
    """How the subject must compare with one of the values for the test to hold."""
    values: tuple[Constant, ...] = (True,)


def is_always_true(condition: Expression | None, column_ids: Collection[int] | None = None) -> bool:
    """Return whether a condition is absent, or can be true without telling any rows apart.

    A part that reads no column selects every row or none, so it counts as true unless it is plainly
    false. Rows that escape a comparison only by holding NULL are disregarded. If `column_ids` is
    given, only those columns are the row's.
    """
    if condition is None:
        return True
    tests = {part: _as_test(part, column_ids) for part in _parts(condition)}
    rows = _rows_to_try([test for test in tests.values() if isinstance(test, _Test)])
    return all(run(_has_outcome(condition, True, tests, row)) for row in rows)


_Outcomes = tuple[bool, ...]
"""The outcomes that a part may have, where it has the same one for every row."""
_Row = Mapping[Hashable, tuple[int, Mapping[Constant, int]]]
"""For some subjects, their own rank and the rank of each value that they are compared with."""


def _has_outcome(
    node: Expression, outcome: bool, tests: Mapping[Expression, _Test | _Outcomes], row: _Row
) -> Walk[bool]:
    if node.function == "not":
        return bool((yield _has_outcome(node.arguments[0], not outcome, tests, row)))
    if node.function in _CONNECTIVES:
        needs_all = (node.function == "and") == outcome
        for child in node.arguments:
            if (yield _has_outcome(child, outcome, tests, row)) != needs_all:
                return not needs_all
        return needs_all
    if not isinstance(test := tests[node], _Test):
        return outcome in test
    if test.subject not in row:
        return False
    rank, ranks = row[test.subject]
    return any(order(rank, ranks[value]) in test.orders for value in test.values) == outcome


def _parts(condition: Expression) -> Iterator[Expression]:
    pending = [condition]
    while pending:
        if (node := pending.pop()).function in _CONNECTIVES:
            pending += node.arguments
        else:
            yield node


def _rows_to_try(tests: list[_Test]) -> Iterator[_Row]:
    """Yield a row for each way that the subjects can lie on, between and beyond their values.

    A subject that is tested once can always fail its test, and so is left out.
    """
    by_subject: dict[Hashable, list[_Test]] = defaultdict(list)
    for test in tests:
        by_subject[test.subject].append(test)
    choices, count = {}, 1
    for subject, own in by_subject.items():
        values = sorted({value for test in own for value in test.values})
        places = 2 * len(values) + 1
        if len(own) > 1 and count * places <= _MOST_ROWS:
            count *= places
            ranks = {value: 2 * at + 1 for at, value in enumerate(values)}
            choices[subject] = [(rank, ranks) for rank in range(places)]
    return (dict(zip(choices, chosen, strict=True)) for chosen in product(*choices.values()))


def _as_test(part: Expression, column_ids: Collection[int] | None) -> _Test | _Outcomes:
    if not any(column_ids is None or column.id in column_ids for column in columns_in(part)):
        if is_null(part):
            return ()
        value = constant_value(part)
        return (value,) if isinstance(value, bool) else (True, False)
    match part.function, part.arguments:
        case comparison, [left, right] if comparison in COMPARISONS:
            return _comparison(COMPARISONS[comparison], left, right)
        case "isnull" | "isnotnull", [tested]:
            asks_for_null = part.function == "isnull"
            if isinstance(tested, ColumnRef) and not tested.nullable:
                return (not asks_for_null,)
            return _Test(("null", _identity(tested)), (0,) if asks_for_null else (-1, 1))
        case "like", [_, pattern] if constant_value(pattern) in ("%", "%%"):
            return (True,)
        case "in", [tested, *listed]:
            values = tuple(value for value in map(constant_value, listed) if value is not None)
            if len(values) == len(listed) and len(set(map(type, values))) == 1:
                return _Test((_identity(tested), type(values[0]).__name__), (0,), values)
    return _Test(_identity(part))


def _comparison(orders: tuple[int, ...], left: Expression, right: Expression) -> _Test | _Outcomes:
    first, second = _identity(left), _identity(right)
    if first == second:
        return (0 in orders,)
    mirrored = tuple(-result for result in orders)
    if (value := constant_value(right)) is not None:
        return _Test((first, type(value).__name__), orders, (value,))
    if (value := constant_value(left)) is not None:
        return _Test((second, type(value).__name__), mirrored, (value,))
    return _Test((first, second), orders) if first < second else _Test((second, first), mirrored)


def _identity(expression: Expression) -> str:
    """Return a text that two expressions share only if they are the same."""
    return repr(list(map(_own_identity, expression.descendants())))


def _own_identity(part: Expression) -> object:
    match part:
        case ColumnRef():
            return part.id, part.name.lower()
        case LiteralValue():
            return part.text, part.type
        case FunctionCall():
            return part.function, len(part.arguments), part.label, part.details.logic()
        case SharedValue() | LambdaVariable():
            return type(part)
    return id(part)
