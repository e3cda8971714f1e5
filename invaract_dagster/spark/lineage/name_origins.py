"""Finds the columns of a plan that Spark named after a value, and the structs that it parses."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, cast

from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.spark.schema import data_type
from invaract_dagster.writes.model import NameOrigins

_PARSERS = frozenset({"JsonToStructs", "XmlToStructs"})
# How Spark starts the name of the array that holds one aggregate for each value of a pivot.
_PIVOTED = "__pivot_"
TRANSPOSED_KEY = "key"
"""The one column of a transposed table that is not named after a value."""


def name_origins_in(plan: PlanNode) -> NameOrigins:
    """Search a plan of classic Spark. Over Spark Connect its text is searched instead."""
    values: list[str] = []
    types, pivoted, pivot_values = [], [], set[str]()
    for operator, expression in _expressions_in(plan):
        kind, fields = expression.kind, expression.fields
        if operator.kind == "Transpose" and fields.get("name", TRANSPOSED_KEY) != TRANSPOSED_KEY:
            values.append(fields["name"])
        elif kind in _PARSERS and fields.get("schema"):
            types.append(data_type(fields["schema"]))
        elif kind == "PivotFirst":
            pivot_values.update(
                cast(Any, expression).jvm.pivotColumnValues().mkString("\0").split("\0")
            )
        elif kind == "Alias" and expression.children:
            name, value = fields["name"], expression.children[0]
            if value.kind == "Literal" and is_named_after_literal(name, value.fields.get("value")):
                values.append(name)
            elif value.kind == "GetArrayItem" and _is_pivoted(value.children[0]):
                pivoted.append(name)
            elif operator.kind == "Aggregate":
                values += named_after([name], set(_compared_literals(value)))
    values += named_after(pivoted, pivot_values)
    return NameOrigins(values=tuple(values), parsed_types=tuple(dict.fromkeys(types)))


def is_named_after_literal(name: str, literal: object) -> bool:
    """Return whether a literal's column has its text as a name. One letter tells nothing."""
    return name == literal and len(name) > 1


def named_after(names: Iterable[str], values: Collection[str]) -> Iterator[str]:
    """Yield the names that a pivot on these values gives: `value`, or `value_aggregate`."""
    for name in names if values else ():
        ends = (at for at, character in enumerate(f"{name}_") if character in "_,")
        if any(name[:end] in values for end in ends):
            yield name


def _expressions_in(plan: PlanNode) -> Iterator[tuple[PlanNode, PlanNode]]:
    """Yield each expression at any depth, subqueries included, after the operator that holds it."""
    plans = [plan]
    while plans:
        for operator in plans.pop().descendants():
            for tree in operator.expressions():
                for expression in tree.descendants():
                    if isinstance(subquery := expression.fields.get("plan"), PlanNode):
                        plans.append(subquery)
                    yield operator, expression


def _is_pivoted(array: PlanNode) -> bool:
    return str(array.fields.get("name")).startswith(_PIVOTED)


def _compared_literals(aggregate: PlanNode) -> Iterator[str]:
    """Yield the value in each `if(key <=> cast(value), ...)`, which is how a pivot picks rows."""
    for node in aggregate.descendants():
        if node.kind == "If" and node.children[0].kind == "EqualNullSafe":
            compared = node.children[0].children[1].descendants()
            yield from (str(it.fields.get("value")) for it in compared if it.kind == "Literal")
