"""Reads which rows a statement replaces, from its condition, its PARTITION clause or its plan."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product

from invaract_dagster.spark.condition_text import parse_partition_clause
from invaract_dagster.spark.lineage.trace import TracedPlan
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.spark.written_query import SparkQuery
from invaract_dagster.writes.selection import LazySelection, Operator, Selection, ValueTest

_OPERATORS: dict[str, Operator] = {
    "EqualNullSafe": "in",
    "EqualTo": "in",
    "GreaterThan": ">",
    "GreaterThanOrEqual": ">=",
    "In": "in",
    "LessThan": "<",
    "LessThanOrEqual": "<=",
}
_MIRRORED: dict[Operator, Operator] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEGATED: dict[Operator, Operator] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "in": "not in"}
_CONVERSIONS = ("cast", "parsetodate", "to_date")
_TYPED_TEXT = re.compile(r"(?:date|timestamp|to_date|to_timestamp|cast)\(?'([^'\\]*)'(?:as\w+)?\)?")
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:.*")
_KEEPS_COLUMNS = re.compile(
    r"Aggregate|Deduplicate|Distinct|Filter|Generate|(Global|Local)Limit|Join|Project|Rebalance\w*"
    r"|Repartition\w*|ResolvedHint|Sample|Sort|SubqueryAlias|View|Window"
)
_MOST_ALTERNATIVES, _DEEPEST = 256, 200
_UNREAD = ValueTest("", "unknown")

_NameOf = Callable[[PlanNode], str]


def _own_name(column: PlanNode) -> str:
    return str(column.fields.get("name") or column["exprId"]).strip("`")


def by_condition(condition: PlanNode, name_of: _NameOf = _own_name) -> Selection:
    """Return the rows that a condition may select.

    >>> from invaract_dagster.spark.condition_text import parse_condition
    >>> (tests,) = by_condition(parse_condition("day = DATE '2026-01-05' AND upper(shop) = 'A'"))
    >>> list(map(tuple, tests))
    [('day', 'in', ('2026-01-05',)), ('shop', 'unknown', ())]
    >>> [it.operator for it in by_condition(parse_condition("day BETWEEN 1 AND 2"))[0]]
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


def by_partition_texts(clauses: Iterable[str]) -> Selection:
    """Return the rows of some PARTITION clauses, given the text within the parentheses of each."""
    return [
        tests for each in clauses if each for tests in by_condition(parse_partition_clause(each))
    ]


def by_written_partitions(
    query: SparkQuery, keys: Sequence[str], fixed: LazySelection | None
) -> Selection:
    """Return the rows that a dynamic overwrite may replace, as far as its plan shows their keys."""
    selection, plan = (fixed() if fixed else None) or [[]], query.trace.plan
    folded = set(map(str.lower, keys))
    for column, position in zip(query.columns, query.positions(), strict=True):
        if plan and position is not None and column.name.lower() in folded:
            for found in _limits_of(plan, column.name, position):
                selection = _both(selection, found)
    return selection


def _limits_of(plan: TracedPlan, name: str, position: int) -> Iterator[Selection]:
    """Follow a written column down the plan, and yield each literal and filter that limits it."""
    pending: list[tuple[PlanNode, int | None]] = [(plan.root, None)]
    while pending:
        node, column_id = pending.pop()
        if not _KEEPS_COLUMNS.fullmatch(node.kind) or (node.kind == "Join" and column_id is None):
            continue
        if node.kind == "Filter":
            yield _filtered(plan.source.with_values(node)["condition"], name, column_id)
        elif node.kind in ("Project", "Aggregate"):
            field = "projectList" if node.kind == "Project" else "aggregateExpressions"
            made = plan.source.with_values(node)[field]
            if column_id is None:
                made = made[position : position + 1]
            else:
                made = [it for it in made if "exprId" in it.fields and it.id == column_id]
            if not made:
                continue
            value = made[0].children[0] if made[0].kind == "Alias" else made[0]
            if (text := _literal_text(value)) is not None:
                yield [[ValueTest(name, "in", (text,))]]
            if (source := _unconverted(value)).kind != "AttributeReference":
                continue
            column_id = source.id
        pending += [(child, column_id) for child in node.children]


def _filtered(condition: PlanNode, name: str, column_id: int | None) -> Selection:
    """Return what a filter says of one column, which is known by its name until it has an id."""

    def name_of(column: PlanNode) -> str:
        is_by_name = column_id is None and _own_name(column).lower() == name.lower()
        return name if is_by_name or column.id == column_id else ""

    return [[it for it in tests if it.column] for tests in by_condition(condition, name_of)]


def _alternatives(node: PlanNode, name_of: _NameOf, holds: bool, depth: int) -> Selection:
    if depth > _DEEPEST:
        return [[_UNREAD]]
    if node.kind == "Between" and len(node.children) == 1:
        node = _inlined(node.children[0], {})
    if node.kind == "Not":
        return _alternatives(node.children[0], name_of, not holds, depth + 1)
    if node.kind not in ("And", "Or"):
        return _comparison(node, name_of, holds)
    parts = [_alternatives(each, name_of, holds, depth + 1) for each in node.children]
    if (node.kind == "Or") == holds:
        return [tests for part in parts for tests in part]
    selection: Selection = [[]]
    for part in parts:
        selection = _both(selection, part)
    return selection


def _inlined(node: PlanNode, shared: Mapping[int, PlanNode]) -> PlanNode:
    """Return an expression with each part that a `With` shares written out, as in a BETWEEN."""
    if node.kind == "With":
        body, *parts = node.children
        return _inlined(body, {**shared, **{it.shared_id: it.children[0] for it in parts}})
    if node.kind == "CommonExpressionRef":
        return shared[node.shared_id]
    return node.with_children([_inlined(each, shared) for each in node.children])


def _both(one: Selection, other: Selection) -> Selection:
    if len(one) * len(other) > _MOST_ALTERNATIVES:
        other = [[_UNREAD]]
    return [[*first, *second] for first, second in product(one, other)]


def _comparison(node: PlanNode, name_of: _NameOf, holds: bool) -> Selection:
    if node.kind.lower() == "between" and len(node.children) == 3:
        tested, low, high = node.children
        ends = [("GreaterThanOrEqual", low), ("LessThanOrEqual", high)]
        both = [PlanNode(kind, children=[tested, end]) for kind, end in ends]
        return _alternatives(PlanNode("And", children=both), name_of, holds, 0)
    if (operator := _OPERATORS.get(node.kind)) and len(node.children) > 1:
        first, *others = node.children
        if _literal_text(first) is not None and len(others) == 1:
            first, others, operator = others[0], [first], _MIRRORED.get(operator, operator)
        values = [text for each in others if (text := _literal_text(each)) is not None]
        if (column := _unconverted(first)).kind == "AttributeReference" and len(values) == len(
            others
        ):
            operator = operator if holds else _NEGATED[operator]
            return [[ValueTest(name_of(column), operator, tuple(values))]]
    columns = (each for each in node.descendants() if each.kind == "AttributeReference")
    return [[ValueTest(name_of(each), "unknown") for each in columns] or [_UNREAD]]


def _unconverted(node: PlanNode) -> PlanNode:
    while node.kind.lower() in _CONVERSIONS and len(node.children) == 1:
        node = node.children[0]
    return node


def _literal_text(node: PlanNode) -> str | None:
    """Return a literal as the job spelt it. Spark prints a timestamp in a time zone of its own."""
    literal = _unconverted(node)
    if literal.kind == "Unknown":
        typed = _TYPED_TEXT.fullmatch(str(literal.fields.get("text")))
        return typed[1] if typed else None
    if literal.kind != "Literal" or literal.fields.get("value") is None:
        return None
    text = str(literal["value"])
    if not _DATE_AND_TIME.fullmatch(text):
        return text
    is_kept = node is literal or str(node.fields.get("dataType")).startswith("timestamp")
    return text if is_kept and literal.fields.get("dataType") == "string" else None
