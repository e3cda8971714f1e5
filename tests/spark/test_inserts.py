"""Inserts into the session catalog's own tables: where columns land, and what is replaced."""

import itertools
from logging.handlers import BufferingHandler

import pytest

from invaract_dagster.spark import enforce
from tests.support.sessions import is_remote
from tests.support.spark import refused, since
from tests.support.writes import contract, types_of

_numbers = itertools.count()


@pytest.fixture
def table(lake):
    name = f"inserted_{next(_numbers)}"
    columns = "id long, amt long, note string DEFAULT 'none', cust string"
    lake.sql(f"CREATE TABLE {name} ({columns}) USING parquet PARTITIONED BY (cust)")
    yield name
    lake.sql(f"DROP TABLE {name}")


def report_of(lake, write, **output):
    with enforce(lake.spark, contract(**output)) as guard:
        write()
    (report,) = guard.reports
    return report


def not_null(*names):
    return {"fields": [{"name": it, "type": "string", "nullable": False} for it in names]}


@pytest.mark.parametrize("by_sql", [True, False])
@pytest.mark.parametrize(
    ("columns", "is_mixed_up"),
    [
        ("amt, id, 'x' note", True),
        ("amt id, id amt, 'x' note", False),
        ("id order_id, amt total, 'x'", False),
        ("id, id, 'x' note", False),
    ],
)
def test_a_column_that_lands_under_another_name_is_unproven(
    lake, table, by_sql, columns, is_mixed_up
):
    def insert():
        if by_sql:
            lake.sql(f"INSERT INTO {table} SELECT {columns}, cust FROM orders")
        else:
            lake.orders.selectExpr(*columns.split(", "), "cust").write.insertInto(table)

    unproven = report_of(lake, insert, location=table).unproven
    said = ["'amt' lands in 'id', 'id' lands in 'amt'" in each.message for each in unproven]
    assert said == [True] * is_mixed_up


def test_a_column_list_leaves_the_other_columns_null_or_at_their_default(lake, table):
    def insert():
        lake.sql(f"INSERT INTO {table} (amt, id) SELECT amt, id FROM orders")

    found = refused(lambda: report_of(lake, insert, location=table, schema=not_null("cust")))
    assert types_of(found) == ["OUTPUT_FIELD_NULLABILITY_MISMATCH"]
    report = report_of(lake, insert, location=table, schema=not_null("note"))
    assert report.write.misplaced_columns == ()


@pytest.mark.parametrize("declared", [None, "dynamic"])
def test_an_overwrite_of_one_partition_meets_either_mode(lake, table, out, declared):
    def by_clause():
        query = "SELECT id, amt, 'x' FROM orders"
        lake.sql(f"INSERT OVERWRITE {table} PARTITION (cust = 'ann') {query}")

    def by_folder():
        lake.orders.drop("cust").write.parquet(f"{out}/cust=ann", "overwrite", partitionBy="day")

    for write, location in ((by_clause, table), (by_folder, out)):
        terms = {"partitionOverwriteMode": declared, "schema": not_null("cust")}
        assert report_of(lake, write, location=location, **terms).write.is_selective_overwrite


def test_spark_ignores_an_option_that_asks_insert_into_for_a_dynamic_overwrite(lake):
    lake.sql("CREATE TABLE wiped USING parquet PARTITIONED BY (cust) AS SELECT 0L id, 'old' cust")
    writer = lake.orders.select("id", "cust").write.option("partitionOverwriteMode", "dynamic")
    with enforce(lake.spark, contract(location="wiped")) as guard:
        writer.insertInto("wiped", overwrite=True)
    assert guard.reports[0].write.partition_overwrite_mode == "static"
    assert lake.spark.table("wiped").where("cust = 'old'").isEmpty()


def test_a_declared_column_that_an_insert_leaves_null_is_missing(lake, table):
    declared = [{"name": "amt", "type": "long"}, {"name": "note", "type": "string"}]
    output = {"location": table, "schema": {"fields": declared}}
    insert = f"INSERT INTO {table} (id, cust) SELECT id, cust FROM orders"
    report = refused(lambda: report_of(lake, lambda: lake.sql(insert), **output))
    assert [(it.type, it.column) for it in report.violations] == [("MISSING_OUTPUT_FIELD", "amt")]
    insert = f"INSERT INTO {table} (id, amt, cust) SELECT id, NULL, cust FROM orders"
    assert report_of(lake, lambda: lake.sql(insert), **output).passed
    rows = lake.sql("WITH o AS (TABLE orders) TABLE o")
    rows = rows.selectExpr("id", "NULL amt", "CAST(NULL AS string) note", "cust")
    assert report_of(lake, lambda: rows.write.insertInto(table), **output).passed


@pytest.mark.parametrize(
    "script",
    [since("4.1", "BEGIN DECLARE s = 'INSERT INTO {} (id) VALUES (1)'; EXECUTE IMMEDIATE s; END")],
)
def test_a_correct_script_leaves_no_error_in_the_log(lake, table, script, monkeypatch):
    if is_remote(lake.spark):
        pytest.skip("a script is refused over Connect")
    from pyspark.logger import PySparkLogger

    logged = BufferingHandler(capacity=100)
    monkeypatch.setattr(PySparkLogger.getLogger("SQLQueryContextLogger"), "handlers", [logged])
    report_of(lake, lambda: lake.spark.sql(script.format(table)), inputs=[], location=table)
    assert (lake.spark.table(table).count(), logged.buffer) == (1, [])
