"""Reads a condition that a request holds as a `Column`, as far as `is_always_true` needs."""

from datetime import date, timedelta

from invaract_dagster.spark.condition_text import named_column, operation, parse_condition
from invaract_dagster.spark.connect.protos import Proto, messages_in
from invaract_dagster.spark.lineage.tree import PlanNode, Walk, run

_PLAIN_LITERALS = ("boolean", "byte", "double", "integer", "long", "short")


def condition_of(expression: Proto) -> PlanNode:
    return run(_node(expression))


def _node(expression: Proto) -> Walk[PlanNode]:
    kind = expression.WhichOneof("expr_type")
    if kind == "unresolved_function":
        operands = []
        for argument in expression.unresolved_function.arguments:
            operands.append((yield _node(argument)))
        return operation(expression.unresolved_function.function_name, operands)
    if kind == "expression_string":
        return parse_condition(expression.expression_string.expression)
    if kind == "unresolved_attribute":
        return named_column(expression.unresolved_attribute.unparsed_identifier)
    if kind == "literal" and (literal := _literal(expression.literal)):
        return literal
    operands = []
    for inner in messages_in(getattr(expression, kind)):
        if isinstance(inner, type(expression)):
            operands.append((yield _node(inner)))
    return PlanNode(
        "Cast" if kind == "cast" else "Unknown", {"text": str(getattr(expression, kind))}, operands
    )


def _literal(literal: Proto) -> PlanNode | None:
    data_type = literal.WhichOneof("literal_type")
    if data_type == "null":
        return PlanNode("Literal")
    if data_type == "string":
        return PlanNode("Literal", {"value": literal.string, "dataType": "string"})
    if data_type == "date":
        day = date(1970, 1, 1) + timedelta(days=literal.date)
        return PlanNode("Literal", {"value": day.isoformat(), "dataType": "date"})
    if data_type in _PLAIN_LITERALS:
        return PlanNode("Literal", {"value": str(getattr(literal, data_type)).lower()})
    return None
