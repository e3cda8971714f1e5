"""Statements that change what a declared name stands for, with no ordinary write."""

import pytest

from invaract_dagster.spark import enforce
from tests.support.row_checks import POSITIVE, field, refused_for_rows, when_checked
from tests.support.spark import fields, files_under, refused
from tests.support.writes import contract, types_of

TABLE = "defs.orders"


@pytest.fixture
def sql(lake, tmp_path):
    lake.sql(f"CREATE DATABASE defs LOCATION '{tmp_path}/db'")
    yield lake.sql
    lake.sql("DROP DATABASE defs CASCADE")


@pytest.fixture
def guarded(lake, tmp_path):
    def open_guard(*inputs, schema=None, **options):
        other = {"name": "other", "location": f"{tmp_path}/other", "optional": True}
        output = {"name": "orders", "location": TABLE, "schema": schema or fields(id="long")}
        outputs = [output | options.pop("output", {}), other]
        return enforce(lake.spark, contract(inputs, outputs), **options)

    return open_guard


@pytest.fixture
def rows(lake, tmp_path):
    """A folder of rows that no guard saw written."""
    lake.spark.range(2).write.parquet(path := str(tmp_path / "rows"))
    return path


def facts(report):
    return " ".join(each.message for each in report.unproven)


ORDERS = {"name": "source", "location": "lake/orders"}
PARTITIONED = f"CREATE TABLE {TABLE} (id long, day int) USING parquet PARTITIONED BY (day)"


def test_a_table_over_files_of_unknown_origin_is_unproven(sql, guarded, rows):
    with guarded(ORDERS) as guard:
        sql(f"CREATE TABLE {TABLE} (id long) USING parquet LOCATION '{rows}'")
        sql(f"CREATE TABLE IF NOT EXISTS {TABLE} USING parquet LOCATION '{rows}'")
        sql(f"CREATE TABLE defs.undeclared USING parquet LOCATION '{rows}'")
    (report,) = guard.reports
    assert (report.passed, report.landed) == (True, True)
    assert "that input 'source' is behind the files that are already at" in facts(report)


def test_a_new_external_table_is_no_write(sql, guarded, tmp_path):
    with guarded(ORDERS) as guard:
        sql(f"CREATE TABLE {TABLE} (id long) USING parquet LOCATION '{tmp_path}/new'")
        sql(f"INSERT INTO {TABLE} SELECT id FROM orders")
    assert [each.write.save_mode for each in guard.reports] == ["append"]


def test_a_partition_that_was_built_in_scratch_is_verified(lake, sql, guarded, tmp_path):
    sql(PARTITIONED)
    add = f"ALTER TABLE {TABLE} ADD PARTITION (day = {{}}) LOCATION '{tmp_path}/work/{{}}'"
    with guarded(ORDERS, scratch=[str(tmp_path / "work")]) as guard:
        lake.orders.select("id").write.parquet(f"{tmp_path}/work/good")
        lake.cal.selectExpr("batch AS id").write.parquet(f"{tmp_path}/work/bad")
        sql(add.format(1, "good"))
        assert types_of(refused(lambda: sql(add.format(2, "bad")))) == ["MISSING_INPUT"]
    assert guard.reports[0].column_lineage["id"] == ("source.id",)
    assert [row[0] for row in sql(f"SHOW PARTITIONS {TABLE}").collect()] == ["day=1"]


def test_the_rows_of_a_scratch_folder_are_checked_as_it_is_registered(lake, sql, guarded, tmp_path):
    create = f"CREATE TABLE {TABLE} USING {{}} LOCATION '{tmp_path}/work/{{}}'"
    options = {"scratch": [str(tmp_path / "work")], "runtime_data_quality": True}
    with guarded(schema={"fields": [field("id", "long", POSITIVE)]}, **options) as guard:
        lake.spark.range(-1, 1).write.parquet(f"{tmp_path}/work/bad")
        lake.spark.range(1).write.json(f"{tmp_path}/work/text")
        lake.spark.range(1).write.parquet(f"{tmp_path}/work/good")
        refused_for_rows(lambda: sql(create.format("parquet", "bad")))
        (violation,) = refused(lambda: sql(create.format("json", "text"))).violations
        assert "registers a scratch folder" in violation.message
        sql(create.format("parquet", "good"))
    assert when_checked(guard.reports[-1]) == "before_write"


def test_a_view_under_a_declared_name_is_verified_as_its_query(lake, sql, guarded):
    source = f"parquet.`{lake.root}/orders`"
    with guarded(ORDERS) as guard:
        sql(f"CREATE VIEW {TABLE} (id) COMMENT 'as is' AS SELECT id AS key FROM {source}")
        for change in (f"CREATE OR REPLACE VIEW {TABLE}", f"ALTER VIEW {TABLE}"):
            report = refused(lambda change=change: sql(f"{change} AS SELECT 1L AS id"))
            assert types_of(report) == ["MISSING_INPUT"]
        assert types_of(refused(lambda: sql(f"DROP VIEW {TABLE}"))) == ["OUTPUT_SAVE_MODE_MISMATCH"]
    assert guard.reports[0].column_lineage == {"id": ("source.id",)}
    assert sql(f"SELECT * FROM {TABLE}").count() == 2


@pytest.mark.parametrize("name", ["IDENTIFIER('defs.' || '{}')", "${{defs_schema}}.{}"])
def test_a_view_is_verified_though_its_name_is_computed(sql, guarded, name):
    sql("SET defs_schema = defs")
    create = f"CREATE OR REPLACE VIEW {name} AS SELECT 'text' AS id"
    with guarded():
        sql(create.format("undeclared"))
        report = refused(lambda: sql(create.format("orders")))
    sql("RESET defs_schema")
    assert types_of(report) == ["OUTPUT_FIELD_TYPE_MISMATCH"]


def test_a_view_that_is_renamed_to_a_declared_name_is_unproven(sql, guarded):
    with guarded(ORDERS) as guard:
        sql("CREATE VIEW defs.draft AS SELECT 1L AS id")
        sql(f"ALTER VIEW defs.draft RENAME TO {TABLE}")
    assert "behind the renamed view" in facts(guard.reports[0])


def test_an_added_column_is_held_to_the_schema(lake, sql, guarded):
    sql(f"CREATE TABLE {TABLE} (id long) USING parquet")
    schema, add = (
        fields(id="long", tags="map<string,int>", note="string"),
        f"ALTER TABLE {TABLE} ADD",
    )
    with guarded(schema=schema, reject_undeclared_fields=True) as guard:
        report = refused(lambda: sql(f"{add} COLUMNS (note string, email string)"))
        assert types_of(report) == ["UNDECLARED_OUTPUT_COLUMN"]
        assert types_of(refused(lambda: sql(f"{add} COLUMN note int"))) == [
            "OUTPUT_FIELD_TYPE_MISMATCH"
        ]
        sql(f"{add} COLUMNS (tags map<string, int> COMMENT 'a, b', note string)")
    assert lake.spark.table(TABLE).columns == ["id", "tags", "note"]
    assert not any(each.landed for each in guard.reports)


def test_a_partition_outside_the_tables_folder_is_not_replaced(lake, sql, guarded, rows, tmp_path):
    sql(PARTITIONED)
    sql(f"ALTER TABLE {TABLE} ADD PARTITION (day = 1) LOCATION '{rows}'")
    before = files_under(tmp_path / "rows")
    with guarded(output={"saveMode": "overwrite"}):
        for statement in (
            f"INSERT OVERWRITE {TABLE} PARTITION (day = 1) SELECT 5L",
            f"INSERT OVERWRITE {TABLE} SELECT 5L, 1",
            f"TRUNCATE TABLE {TABLE}",
            f"ALTER TABLE {TABLE} DROP PARTITION (day = 1)",
            f"DROP TABLE {TABLE}",
        ):
            report = refused(lambda statement=statement: sql(statement))
            assert "lies outside the table's folder" in report.violations[0].message
        refused(lambda: lake.spark.range(1).write.mode("overwrite").saveAsTable(TABLE))
        sql(f"INSERT OVERWRITE {TABLE} PARTITION (day = 2) SELECT 5L")
    assert files_under(tmp_path / "rows") == before


def test_a_table_cannot_be_pointed_at_other_data(lake, sql, guarded, rows, tmp_path):
    def save(path):
        lake.spark.range(1).write.mode("overwrite").option("path", path).saveAsTable(TABLE)

    before = files_under(tmp_path / "rows")
    with guarded({"name": "rows", "location": rows, "optional": True}):
        for path in (rows, f"{tmp_path}/other", str(tmp_path)):
            assert "OUTPUT_LOCATION_MISMATCH" in types_of(refused(lambda path=path: save(path)))
    with guarded(root=str(tmp_path / "root")) as guard:
        assert "outside the root" in refused(lambda: save(rows)).violations[0].message
        save(f"{tmp_path}/root/orders")
    assert "is a folder of output 'orders'" in facts(guard.reports[-1])
    assert files_under(tmp_path / "rows") == before
