"""A job that uses JDBC runs with no database and no driver, and gets production's verdict."""

import pytest
from pyspark.errors import AnalysisException, IllegalArgumentException
from pyspark.sql import functions as F

from invaract_dagster import ContractViolationError
from invaract_dagster.check.sandbox import Sandbox
from invaract_dagster.check.sandbox.database_dialects import with_spark_casts
from invaract_dagster.check.sandbox.database_queries import DatabaseQuery
from invaract_dagster.spark import enforce
from invaract_dagster.testing import NotCheckedError, sandbox
from tests.support.sandboxes import contract, copying, dataset, ids, silent_server

SECRET = "hunter2"
URL = f"jdbc:postgresql://db.invalid/shop?user=me&password={SECRET}"
LOGIN = {"user": "me", "password": SECRET, "driver": "org.postgresql.Driver"}
COPY = copying("sales.orders", "mart.out", {"format": "jdbc"}, {"format": "jdbc"})


def query(spark, text, url=URL, **options):
    return spark.read.format("jdbc").options(url=url, query=text, **LOGIN, **options).load()


@pytest.mark.slow
def test_the_guard_sees_the_writes_that_it_sees_with_a_real_database(spark, tmp_path):
    url, columns = f"jdbc:derby:memory:{tmp_path.name};create=true", "ID long, AMOUNT double"
    declared = contract([dataset("orders", "orders", columns)], [dataset("out", "copy", columns)])

    def observed_writes():
        with enforce(spark, declared) as guard:
            spark.read.jdbc(url, "orders").write.jdbc(url, "copy")
            parts = spark.read.jdbc(url, "orders o", "ID", 0, 9, 2).where("ID > 1")
            parts.write.option("truncate", True).jdbc(url, "copy", "overwrite")
            spark.read.jdbc(url, "orders", predicates=["ID > 0"]).write.jdbc(url, "copy", "ignore")
            result = spark.read.jdbc(url, "(SELECT ID, AMOUNT FROM orders WHERE ID > 1) t")
            result.write.format("jdbc").options(url=url, dbtable="copy").mode("append").save()
            for view, source in {
                "v": "query 'SELECT * FROM orders'",
                "w": "dbtable 'copy'",
            }.items():
                spark.sql(f"CREATE TEMP VIEW {view} USING jdbc OPTIONS (url '{url}', {source})")
            spark.sql("INSERT INTO w SELECT * FROM v")
        for view in "vw":
            spark.catalog.dropTempView(view)
        varying = {"observed_at", "on_stand_ins"}
        return [report.write.model_dump(exclude=varying) for report in guard.reports]

    with Sandbox(spark) as opened, opened.job([declared]):
        on_stand_ins = observed_writes()
    spark.sql("SELECT 2L AS ID, 1D AS AMOUNT").write.jdbc(url, "orders")
    assert on_stand_ins == observed_writes()
    assert [write["save_mode"] for write in on_stand_ins] == [
        *("error", "overwrite", "ignore", "append", "append")
    ]


def test_a_later_read_sees_each_mode_of_write_and_no_server_is_reached(spark):
    with silent_server() as address, sandbox(spark, COPY, runtime_data_quality=True) as lake:
        url, (host, port) = f"jdbc:postgresql://{address}/shop", address.split(":")
        orders = spark.read.jdbc(url, "sales.orders", properties=LOGIN)
        writer = orders.write.option("createTableColumnTypes", "region VARCHAR(9)")
        writer.jdbc(url, "mart.out", properties=LOGIN)
        stored = spark.read.jdbc(url, '"mart"."OUT"')
        with pytest.raises(AnalysisException, match="already exists"):
            orders.write.jdbc(url, "mart.out")
        orders.write.jdbc(url, "mart.out", "ignore")
        orders.where("id = 1").write.jdbc(url, "mart.out", "append")
        assert ids(stored) == [1, 1, 2, 3]
        connector = orders.where("id = 2").write.format("postgresql").mode("overwrite")
        connector.save(host=host, port=port, database="shop", dbtable="mart.out", password=SECRET)
        assert ids(lake.read("out")) == [2]
    assert {report.write.target.paths for report in lake.reports} == {(f"jdbc:{url}/mart.out",)}
    assert SECRET not in repr(lake.reports)


def test_a_query_runs_on_the_stand_ins_or_else_takes_the_declared_types(spark):
    rows = {"orders": [{"id": 1, "region": "it's"}, {"id": 2}]}
    with sandbox(spark, COPY, rows=rows):
        exact = query(spark, """SELECT max("id") FROM sales.orders WHERE orders.region = 'it''s'""")
        assert exact.first().asDict() == {"max": 1}
        assert SECRET not in exact._jdf.queryExecution().toString()
        server = "jdbc:sqlserver://db.invalid;databaseName=shop"
        text = "SELECT TOP 5 [id] FROM sales.orders WITH (NOLOCK) WHERE GETUTCDATE() > 1"
        assert ids(query(spark, text, server)) == [1, 2]
        text = "SELECT DISTINCT ON (id) id AS key, own(id) amount, own(id) AS n FROM sales.orders"
        made_up = query(spark, text, customSchema="n INT")
        assert made_up.dtypes == [("key", "bigint"), ("amount", "double"), ("n", "int")]
        with pytest.raises(NotCheckedError, match="type of column 3"):
            query(spark, text)
        with pytest.raises(AnalysisException, match="amuont"):
            query(spark, "SELECT amuont FROM sales.orders")
    with sandbox(spark, COPY):
        assert ids(query(spark, "SELECT * FROM sales.orders WHERE region = 'north'")) == [1, 2, 3]
        assert query(spark, "SELECT max(id) FROM sales.orders WHERE id > 99").collect() == [(1,)]


def test_a_query_may_use_the_casts_and_the_functions_of_its_database(spark):
    server = "jdbc:sqlserver://db.invalid;databaseName=shop"
    changes = dataset("changes", "audit.changes_since", "id long, change$kind int", format="jdbc")
    inputs = [changes, dataset("more", "sales.more", "n int")]
    with sandbox(spark, contract(inputs, [dataset("out", "mart.out")])):
        text = "SELECT CONVERT(varchar(20), audit.position(), 1) AS position"
        assert query(spark, text, server).collect() == [("1",)]
        call = "audit.changes_since(audit.next(0x01), 'all')"
        assert query(spark, f"SELECT * FROM {call}", server).columns == ["id", "change$kind"]
        assert ids(query(spark, f"SELECT c.id FROM {call} c WHERE change$kind = 2", server)) == [2]
        with pytest.raises(AnalysisException, match="stamp"):
            query(spark, f"SELECT id FROM {call} WHERE stamp > CAST('2020' AS DATETIME2)", server)
        with pytest.raises(NotCheckedError, match="a function of the database"):
            query(spark, "SELECT * FROM audit.other(1)", server)
        text = (
            "WITH few AS (SELECT n FROM sales.more WHERE date_trunc('day', now()) <= now())"
            " SELECT c.*, {} AS label FROM few LEFT JOIN audit.changes_since c ON c.id = few.n"
        )
        for label in ("n::text", "own(n)::text"):
            joined = query(spark, text.format(label))
            assert joined.dtypes == [("id", "bigint"), ("change$kind", "int"), ("label", "string")]


def test_a_mistake_fails_as_in_production(spark):
    with sandbox(spark, COPY) as lake:
        orders = spark.read.jdbc(URL, "sales.orders")
        with pytest.raises(ContractViolationError, match="other") as refusal:
            orders.write.jdbc(URL, "mart.other")
        with pytest.raises(IllegalArgumentException, match="JDBC type"):
            orders.withColumn("more", F.struct("id")).write.jdbc(URL, "mart.out", "overwrite")
        with pytest.raises(IllegalArgumentException, match="dbtable"):
            spark.read.format("jdbc").load(url=URL)
        with pytest.raises(AnalysisException, match="No contract") as undeclared:
            spark.read.jdbc(URL, "sales.other")
    assert [report.landed for report in lake.reports] == [False, False]
    assert SECRET not in f"{refusal.value} {undeclared.value}"


@pytest.mark.parametrize(
    ("dialect", "text", "names"),
    [
        ("oracle", 'SELECT a.id, sum(x) total, y "Y z" FROM t a', ["id", "TOTAL", "Y z"]),
        (
            "mysql",
            "SELECT COUNT(*), a + b, CASE WHEN a THEN b END c FROM t",
            ["COUNT(*)", "a + b", "c"],
        ),
        ("postgresql", "SELECT * FROM (SELECT id::text, t.* FROM t) q", ["id", "*"]),
        ("postgresql", "WITH c AS (SELECT a FROM t) SELECT a AS B -- it's\nFROM c", ["b"]),
    ],
)
def test_a_result_has_the_names_that_its_database_gives(dialect, text, names):
    assert [column.name for column in DatabaseQuery.of(text, dialect).selected_columns()] == names


@pytest.mark.parametrize(
    ("dialect", "text", "tables"),
    [
        (
            "postgresql",
            "SELECT * FROM (WITH c AS (SELECT id FROM a) SELECT x.* FROM c JOIN s.b x ON f(1)) b",
            [("s", "b")],
        ),
        ("postgresql", "WITH a AS (SELECT * FROM a) SELECT * FROM a, b AS y", [("a",), ("b",)]),
        ("sqlserver", "SELECT * FROM a CROSS APPLY parts(a.id) p ORDER BY 1, 2", [("a",), None]),
    ],
)
def test_a_star_stands_for_the_tables_behind_it(dialect, text, tables):
    assert [column.table for column in DatabaseQuery.of(text, dialect).selected_columns()] == tables


@pytest.mark.parametrize(
    ("text", "in_spark"),
    [
        ("cast(a AS DATETIME2(3))", "CAST(a AS timestamp)"),
        ("CONVERT(nvarchar(max), CONVERT(a, signed))", "CAST(CAST(a AS bigint) AS string)"),
        ("t.a::text::numeric(9, 2)", "CAST(CAST(t.a AS string) AS decimal(9, 2))"),
        ("max(a)::timestamptz OR (b)::bool", "CAST(max(a) AS timestamp) OR CAST((b) AS boolean)"),
        ("CONVERT(char(8), a, 112), a::int[], '::text', CAST(a AS own), CAST(", None),
    ],
)
def test_a_cast_is_translated_if_spark_has_one_of_the_same_effect(text, in_spark):
    assert with_spark_casts(f"SELECT {text}") == f"SELECT {in_spark or text}"
