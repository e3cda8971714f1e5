"""Reads a condition that a request holds as a `Column`, as far as `is_always_true` needs."""

from datetime import date, timedelta

from invaract_dagster.contract.types import DataType
from invaract_dagster.plan.expressions import Expression, FunctionCall, LiteralValue, boolean
from invaract_dagster.plan.walks import Walk, results_of, run
from invaract_dagster.spark.condition_text import named_column, operation, parse_condition
from invaract_dagster.spark.connect.protos import Proto, messages_in

_NUMBERS = ("byte", "double", "integer", "long", "short")


def condition_of(expression: Proto) -> Expression:
    return run(_lower(expression))


def _lower(expression: Proto) -> Walk[Expression]:
    kind = expression.WhichOneof("expr_type")
    fields = getattr(expression, kind)
    if kind == "unresolved_function":
        operands = yield from results_of(map(_lower, fields.arguments))
        return operation(fields.function_name, operands)
    if kind == "expression_string":
        return parse_condition(fields.expression)
    if kind == "unresolved_attribute":
        return named_column(fields.unparsed_identifier)
    if kind == "literal" and (literal := _literal(fields)):
        return literal
    inner = [part for part in messages_in(fields) if isinstance(part, type(expression))]
    operands = yield from results_of(map(_lower, inner))
    return FunctionCall("cast" if kind == "cast" else "", operands, label=str(fields))


def _literal(literal: Proto) -> LiteralValue | None:
    kind = literal.WhichOneof("literal_type")
    if kind == "null":
        return LiteralValue(None)
    if kind == "boolean":
        return boolean(literal.boolean)
    if kind == "date":
        return LiteralValue(str(date(1970, 1, 1) + timedelta(days=literal.date)), DataType(kind))
    if kind == "string" or kind in _NUMBERS:
        return LiteralValue(str(getattr(literal, kind)), DataType(kind))
    return None
