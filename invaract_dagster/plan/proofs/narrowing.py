"""Decides how much a test that a row has passed says of the value that is then written.

Spark moves a filter below the projection that computes a column, and so computes the column twice.
It also hands filters to sources that take them, and does not test the rows that come back.
"""

from __future__ import annotations

from invaract_dagster.plan import operators as nodes
from invaract_dagster.plan.expressions import Cast, ColumnRef, Expression, without_sharing
from invaract_dagster.plan.proofs.facts import WHOLE, Facts, Narrowing
from invaract_dagster.plan.proofs.numbers import MAX_PRECISION, keeps_value
from invaract_dagster.plan.proofs.row_facts import RowFacts
from invaract_dagster.plan.repeatability import is_repeatable_call
from invaract_dagster.plan.walks import Walk, run

_FILTERED_AS_SPARK_DOES = frozenset(
    {"avro", "binaryfile", "csv", "delta", "hive", "hudi", "iceberg", "image", "json", "kafka"}
    | {"libsvm", "orc", "parquet", "text", "xml"}
)
_NULL_ALIKE_IN_A_DATABASE = frozenset(
    {"abs", "+", "cast", "ceil", "coalesce", "/", "floor", "length", "lower", "*"}
    | {"round", "trim", "ltrim", "rtrim", "substring", "-"}
    | {"date_add", "dayofmonth", "field", "month", "negative", "upper", "year"}
)
"""Where a database finds one of these not null, so does Spark, or else it fails."""
_NEVER_IN_A_PUSHED_FILTER = ("aggregated", "explode", "posexplode", "over")


def narrowing_of_scanned(column: Facts, leaf: nodes.Leaf) -> Narrowing:
    """Return what narrows a leaf's column. A source that is not known counts as a database."""
    if isinstance(leaf, nodes.ScanNode):
        may_apply_filters = leaf.dataset.format not in _FILTERED_AS_SPARK_DOES
    else:
        may_apply_filters = isinstance(leaf, nodes.RowsNode) and leaf.may_apply_filters
    if not may_apply_filters:
        return Narrowing.FULL
    # A database's number with no stated precision is rounded to Spark's widest decimal.
    digits = column.type.parameters[:1] if column.type and column.kind == "decimal" else ()
    is_exact = column.kind in WHOLE or any(int(count) < MAX_PRECISION for count in digits)
    return Narrowing.AS_STORED if is_exact else Narrowing.NOT_NULL


def narrowing_of(expression: Expression, row: RowFacts) -> Narrowing:
    """Return what narrows the value of an expression."""
    return run(_narrowing(expression, row))


def _narrowing(expression: Expression, row: RowFacts) -> Walk[Narrowing]:
    expression = without_sharing(expression)
    if isinstance(expression, ColumnRef):
        return row.column(expression.id).narrowing
    if not is_repeatable_call(expression):
        return Narrowing.NONE
    if expression.certain_function in _NEVER_IN_A_PUSHED_FILTER:
        is_repeatable = all(_is_repeatable(part, row) for part in expression.descendants())
        return Narrowing.FULL if is_repeatable else Narrowing.NONE
    if expression not in row.narrowings:
        weakest = Narrowing.FULL
        for argument in expression.arguments:
            weakest = min(weakest, (yield _narrowing(argument, row)))
        if weakest is not Narrowing.FULL and not _is_its_argument(expression, row):
            is_null_alike = expression.certain_function in _NULL_ALIKE_IN_A_DATABASE
            weakest = min(weakest, Narrowing.NOT_NULL if is_null_alike else Narrowing.NONE)
        row.narrowings[expression] = weakest
    return row.narrowings[expression]


def _is_repeatable(node: Expression, row: RowFacts) -> bool:
    if isinstance(node, ColumnRef):
        return row.column(node.id).narrowing is not Narrowing.NONE
    return is_repeatable_call(node)


def _is_its_argument(call: Expression, row: RowFacts) -> bool:
    """Return whether it only shares values, or casts a column to a type that holds it as it is."""
    match call:
        case Cast([ColumnRef() as column]) if call.is_certain:
            return keeps_value(row.columns.get(column.id) or Facts(), call.type)
    return call.certain_function == "with"
