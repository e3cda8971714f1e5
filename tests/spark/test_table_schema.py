"""Fitting a query's columns to a table, which needs no session."""

import pytest

from invaract_dagster.plan.lineage.flow import CONSTANT
from invaract_dagster.plan.lineage.trace import Trace
from invaract_dagster.spark.table_schema import TableSchema, fit_to_table
from invaract_dagster.writes.model import Column

CASTS, WIDENS = {"casts": True}, {"casts": True, "widens": True}


@pytest.mark.parametrize(
    ("stored", "given", "writer", "held"),
    [
        ("int", "short", {}, "integer"),
        ("int", "void", {}, "integer"),
        ("int", "long", {}, "long"),
        ("int", "string", {}, "string"),
        ("int", "long", CASTS, "integer"),
        ("int", "long", WIDENS, "long"),
        ("int", "string", WIDENS, "integer"),
        ("decimal(12,2)", "decimal(8,1)", {}, "decimal(12,2)"),
        ("decimal(12,2)", "decimal(8,3)", {}, "decimal(8,3)"),
        ("map<string,int>", "map<string,byte>", {}, "map<string,integer>"),
        (
            "array<struct<a:int,b:date>>",
            "array<struct<c:string,A:short>>",
            {},
            "array<struct<a:integer,b:date,c:string>>",
        ),
    ],
)
def test_the_type_that_a_column_is_held_in(stored, given, writer, held):
    table = TableSchema((Column(name="n", type=stored),), **writer)
    query = [Column(name="N", type=given)]
    (column,) = fit_to_table(table, query, Trace([CONSTANT]), case_sensitive=False)
    assert (column.name, str(column.type)) == ("n", held)
