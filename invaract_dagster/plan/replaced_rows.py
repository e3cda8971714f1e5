"""Reads which rows a statement replaces, from its condition, its PARTITION clause or its plan."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product

from invaract_dagster.plan import operators as nodes
from invaract_dagster.plan.expressions import (
    Cast,
    ColumnRef,
    Expression,
    LiteralValue,
    SharedValue,
    columns_in,
    without_sharing,
)
from invaract_dagster.writes.selection import LazySelection, Operator, Selection, ValueTest

_OPERATORS: dict[str, Operator] = {
    "<=>": "in",
    "=": "in",
    "in": "in",
    ">": ">",
    ">=": ">=",
    "<": "<",
    "<=": "<=",
}
_MIRRORED: dict[Operator, Operator] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEGATED: dict[Operator, Operator] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "in": "not in"}
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:.*")
_MOST_ALTERNATIVES, _DEEPEST = 256, 200
_UNREAD = ValueTest("", "unknown")

_NameOf = Callable[[ColumnRef], str]


def by_condition(condition: Expression, name_of: _NameOf = lambda column: column.name) -> Selection:
    """Return the rows that a condition may select.

    >>> from invaract_dagster.spark.condition_text import parse_condition
    >>> (tests,) = by_condition(parse_condition("day = DATE '2026-01-05' AND upper(shop) = 'A'"))
    >>> list(map(tuple, tests))
    [('day', 'in', ('2026-01-05',)), ('shop', 'unknown', ())]
    >>> [test.operator for test in by_condition(parse_condition("day BETWEEN 1 AND 2"))[0]]
    ['>=', '<=']
    """
    return _alternatives(condition, name_of, holds=True, depth=0)


def by_partitions(clauses: Iterable[Mapping[str, str | None]]) -> Selection:
    """Return the rows of some PARTITION clauses, given the value of each column that they fix."""
    return [
        [
            ValueTest(column, "unknown") if value is None else ValueTest(column, "in", (value,))
            for column, value in clause.items()
        ]
        for clause in clauses
    ]


def by_written_partitions(
    plan: nodes.Operator | None, keys: Mapping[str, int | None], fixed: LazySelection | None
) -> Selection:
    """Return the rows that a dynamic overwrite may replace, as far as its plan shows their keys.

    `keys` says where each partition key stands among the plan's columns.
    """
    selection = (fixed() if fixed else None) or [[]]
    for name, position in keys.items():
        if plan and position is not None and position < len(plan.output):
            for found in _limits_of(plan, name, plan.output[position].id):
                selection = _intersection(selection, found)
    return selection


def _limits_of(plan: nodes.Operator, name: str, column_id: int) -> Iterator[Selection]:
    """Follow a written column down the plan, and yield each literal and filter that limits it."""
    pending = [(plan, column_id)]
    while pending:
        node, column_id = pending.pop()
        match node:
            case nodes.FilterNode():
                yield _tests_of_column(node.condition, name, column_id)
            case nodes.ProjectNode():
                made = (value for column, value in node.values if column.id == column_id)
                if (value := next(made, None)) is not None:
                    if (text := _literal_text(value)) is not None:
                        yield [[ValueTest(name, "in", (text,))]]
                    if not isinstance(source := _without_casts(value), ColumnRef):
                        continue
                    column_id = source.id
            case (
                nodes.UnionNode() | nodes.SetOperationNode() | nodes.CteNode() | nodes.OpaqueNode()
            ):
                continue
        for below in node.inputs:
            if column_id in (column.id for column in below.output):
                pending.append((below, column_id))


def _tests_of_column(condition: Expression, name: str, column_id: int) -> Selection:
    selection = by_condition(condition, lambda column: name if column.id == column_id else "")
    return [[test for test in tests if test.column] for tests in selection]


def _alternatives(condition: Expression, name_of: _NameOf, holds: bool, depth: int) -> Selection:
    if depth > _DEEPEST:
        return [[_UNREAD]]
    function = condition.certain_function
    if function in ("not", "with"):
        return _alternatives(
            condition.arguments[0], name_of, holds != (function == "not"), depth + 1
        )
    if function not in ("and", "or"):
        return [_tests(condition, name_of, holds)]
    parts = [_alternatives(part, name_of, holds, depth + 1) for part in condition.arguments]
    if (function == "or") == holds:
        return [tests for part in parts for tests in part]
    selection: Selection = [[]]
    for part in parts:
        selection = _intersection(selection, part)
    return selection


def _intersection(one: Selection, other: Selection) -> Selection:
    if len(one) * len(other) > _MOST_ALTERNATIVES:
        other = [[_UNREAD]]
    return [[*first, *second] for first, second in product(one, other)]


def _tests(comparison: Expression, name_of: _NameOf, holds: bool) -> list[ValueTest]:
    if (operator := _OPERATORS.get(comparison.certain_function)) and comparison.arguments[1:]:
        first, *others = comparison.arguments
        if _literal_text(first) is not None and len(others) == 1:
            first, others, operator = others[0], [first], _MIRRORED.get(operator, operator)
        values = [text for other in others if (text := _literal_text(other)) is not None]
        if isinstance(column := _without_casts(first), ColumnRef) and len(values) == len(others):
            operator = operator if holds else _NEGATED[operator]
            return [ValueTest(name_of(column), operator, tuple(values))]
    shared = (part.value for part in comparison.descendants() if isinstance(part, SharedValue))
    columns = (column for part in (comparison, *shared) for column in columns_in(part))
    return [ValueTest(name_of(column), "unknown") for column in columns] or [_UNREAD]


def _without_casts(value: Expression) -> Expression:
    value = without_sharing(value)
    while value.certain_function in ("cast", "to_date") and len(value.arguments) == 1:
        value = without_sharing(value.arguments[0])
    return value


def _literal_text(value: Expression) -> str | None:
    """Return a literal as the job spelt it. Spark prints a timestamp in a time zone of its own."""
    literal = _without_casts(value)
    if not (isinstance(literal, LiteralValue) and literal.is_certain and literal.text is not None):
        return None
    if not _DATE_AND_TIME.fullmatch(literal.text):
        return literal.text
    is_kept = value is literal or (isinstance(value, Cast) and "timestamp" in value.type.name)
    return literal.text if is_kept and literal.type and literal.type.name == "string" else None
