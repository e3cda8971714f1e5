"""Decides how much a test that a row has passed says of the value that is then written.

Spark moves a filter below the projection that computes a column, and so computes the column twice.
It also hands filters to sources that take them, and does not test the rows that come back.
"""

from __future__ import annotations

from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.lineage.tree import PlanNode, Walk, run
from invaract_dagster.spark.proofs.facts import WHOLE, Facts, Narrowing
from invaract_dagster.spark.proofs.numbers import MAX_PRECISION, keeps_value
from invaract_dagster.spark.proofs.rows import RowFacts
from invaract_dagster.spark.row_checks.repeatability import is_repeatable_call
from invaract_dagster.spark.schema import data_type as type_of

RDD_SCANS = ("ExternalRDD", "LogicalRDD")
_FILTERED_AS_SPARK_DOES = frozenset(
    {"avro", "binaryfile", "csv", "delta", "hive", "hudi", "iceberg", "image", "json", "kafka"}
    | {"libsvm", "orc", "parquet", "text", "xml"}
)
_NULL_ALIKE_IN_A_DATABASE = frozenset(
    {"Abs", "Add", "Cast", "Ceil", "Coalesce", "Divide", "Floor", "Length", "Lower", "Multiply"}
    | {"Round", "StringTrim", "StringTrimLeft", "StringTrimRight", "Substring", "Subtract"}
    | {"DateAdd", "DayOfMonth", "GetStructField", "Month", "UnaryMinus", "Upper", "Year"}
)
"""Where a database finds one of these not null, so does Spark, or else it fails."""
_NEVER_IN_A_PUSHED_FILTER = ("AggregateExpression", "Explode", "PosExplode", "WindowExpression")


def narrowing_of_scanned(column: Facts, node: PlanNode, leaf: Trace) -> Narrowing:
    """Return what narrows a leaf's column. A source that is not known counts as a database."""
    is_files = all(read.dataset.format in _FILTERED_AS_SPARK_DOES for read in leaf.reads)
    if node.kind in RDD_SCANS or (is_files and not leaf.may_hide_reads):
        return Narrowing.FULL
    # A database's number with no stated precision is rounded to Spark's widest decimal.
    digits = column.type.parameters[:1] if column.type and column.kind == "decimal" else ()
    is_exact = column.kind in WHOLE or any(int(each) < MAX_PRECISION for each in digits)
    return Narrowing.AS_STORED if is_exact else Narrowing.NOT_NULL


def narrowing_of(expression: PlanNode, row: RowFacts) -> Narrowing:
    """Return what narrows the value of an expression."""
    return run(_narrowing(expression, row))


def _narrowing(expression: PlanNode, row: RowFacts) -> Walk[Narrowing]:
    if not _is_repeatable(expression, row):
        return Narrowing.NONE
    if expression.kind == "AttributeReference":
        return row.column(expression.id).narrowing
    if expression.kind in _NEVER_IN_A_PUSHED_FILTER:
        is_repeatable = all(_is_repeatable(each, row) for each in expression.descendants())
        return Narrowing.FULL if is_repeatable else Narrowing.NONE
    if expression not in row.narrowings:
        weakest = Narrowing.FULL
        is_shared = expression.kind == "CommonExpressionRef"
        shared = row.shared.get(expression.shared_id) if is_shared else None
        for argument in [shared] if shared else expression.children:
            weakest = min(weakest, (yield _narrowing(argument, row)))
        if weakest is not Narrowing.FULL and not _is_its_argument(expression, row):
            is_null_alike = expression.kind in _NULL_ALIKE_IN_A_DATABASE
            weakest = min(weakest, Narrowing.NOT_NULL if is_null_alike else Narrowing.NONE)
        row.narrowings[expression] = weakest
    return row.narrowings[expression]


def _is_repeatable(node: PlanNode, row: RowFacts) -> bool:
    if node.kind == "AttributeReference":
        return row.column(node.id).narrowing is not Narrowing.NONE
    return is_repeatable_call(node)


def _is_its_argument(call: PlanNode, row: RowFacts) -> bool:
    """Return whether it only names a value, or casts a column to a type that holds it as it is."""
    if call.kind != "Cast":
        return call.kind in ("Alias", "CommonExpressionDef", "CommonExpressionRef", "With")
    (value,) = call.children
    is_column = value.kind == "AttributeReference"
    return is_column and keeps_value(
        row.columns.get(value.id) or Facts(), type_of(call["dataType"])
    )
