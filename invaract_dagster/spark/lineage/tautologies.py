"""Tells whether the condition of a DELETE or an overwrite selects every row, whatever it holds."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from invaract_dagster.spark.lineage.constants import COMPARISONS, Constant, constant_value, order
from invaract_dagster.spark.lineage.tree import PlanNode, Walk, run

_CONNECTIVES = ("And", "Not", "Or")
_MOST_ROWS = 4096


@dataclass(frozen=True)
class _Test:
    """A part of a condition, as a comparison of something about the row with fixed values."""

    subject: Hashable
    orders: tuple[int, ...] = (0,)
    """How the subject must compare with one of the values for the test to hold."""
    values: tuple[Constant, ...] = (True,)


def is_always_true(condition: PlanNode | None, column_ids: Collection[int] | None = None) -> bool:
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
    node: PlanNode, outcome: bool, tests: Mapping[PlanNode, _Test | _Outcomes], row: _Row
) -> Walk[bool]:
    if node.kind == "Not":
        return bool((yield _has_outcome(node.children[0], not outcome, tests, row)))
    if node.kind in _CONNECTIVES:
        needs_all = (node.kind == "And") == outcome
        for child in node.children:
            if (yield _has_outcome(child, outcome, tests, row)) != needs_all:
                return not needs_all
        return needs_all
    if not isinstance(test := tests[node], _Test):
        return outcome in test
    if test.subject not in row:
        return False
    rank, ranks = row[test.subject]
    return any(order(rank, ranks[value]) in test.orders for value in test.values) == outcome


def _parts(condition: PlanNode) -> Iterator[PlanNode]:
    pending = [condition]
    while pending:
        if (node := pending.pop()).kind in _CONNECTIVES:
            pending += node.children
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


def _as_test(part: PlanNode, column_ids: Collection[int] | None) -> _Test | _Outcomes:
    if not _reads_row(part, column_ids):
        if part.kind == "Literal" and part.fields.get("value") is None:
            return ()
        value = constant_value(part)
        return (value,) if isinstance(value, bool) else (True, False)
    if part.kind in COMPARISONS:
        return _comparison(COMPARISONS[part.kind], *part.children)
    if part.kind in ("IsNull", "IsNotNull"):
        (tested,), asks_for_null = part.children, part.kind == "IsNull"
        if tested.fields.get("nullable") is False:
            return (not asks_for_null,)
        return _Test(("null", _identity(tested)), (0,) if asks_for_null else (-1, 1))
    if part.kind == "Like" and constant_value(part.children[1]) in ("%", "%%"):
        return (True,)
    if part.kind == "In":
        listed = [constant_value(each) for each in part.children[1:]]
        values = tuple(value for value in listed if value is not None)
        if len(values) == len(listed) and len(set(map(type, values))) == 1:
            return _Test((_identity(part.children[0]), type(values[0]).__name__), (0,), values)
    return _Test(_identity(part))


def _comparison(orders: tuple[int, ...], left: PlanNode, right: PlanNode) -> _Test | _Outcomes:
    first, second = _identity(left), _identity(right)
    if first == second:
        return (0 in orders,)
    mirrored = tuple(-each for each in orders)
    if (value := constant_value(right)) is not None:
        return _Test((first, type(value).__name__), orders, (value,))
    if (value := constant_value(left)) is not None:
        return _Test((second, type(value).__name__), mirrored, (value,))
    return _Test((first, second), orders) if first < second else _Test((second, first), mirrored)


def _reads_row(expression: PlanNode, column_ids: Collection[int] | None) -> bool:
    nodes = (
        each["e"] if each.kind == "OuterReference" else each for each in expression.descendants()
    )
    columns = (node for node in nodes if node.kind == "AttributeReference")
    return any(column_ids is None or column.id in column_ids for column in columns)


def _identity(expression: PlanNode) -> str:
    """Return a text that two expressions share only if they are the same."""
    return repr(
        [
            node.fields["exprId"]
            if node.kind == "AttributeReference"
            else (node.kind, len(node.children), node.fields)
            for node in expression.descendants()
        ]
    )
