"""Unchanged job code finds each declared dataset at its production path or table name."""

from datetime import date, datetime
from decimal import Decimal

import pytest
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F

from invaract_dagster import ContractViolationError
from invaract_dagster.check.sandbox import Sandbox
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.spark.classic.jvm.objects import has_class
from invaract_dagster.testing import NotCheckedError, sandbox, spark_schema
from tests.support.sandboxes import contract, copying, dataset, ids

LAKE = "s3://lake.invalid"
OUT = f"{LAKE}/out"


@pytest.mark.parametrize(
    "top",
    [
        "s3a://lake.invalid",
        "gs://my_lake.invalid",
        "abfss://gold@account.invalid",
        "dbfs:",
        "hdfs://namenode.invalid:8020",
        "/no/such/folder",
        "a relative/folder",
    ],
)
def test_every_kind_of_path_has_a_stand_in(spark, top):
    with sandbox(spark, copying(f"{top}/orders", f"{top}/out"), role_consistency=True) as lake:
        spark.read.parquet(f"{top}/orders").write.parquet(f"{top}/out")
        assert ids(lake.read("out")) == [1, 2, 3]
    [report] = lake.reports
    assert (report.passed, report.landed, report.write.on_stand_ins) == (True, True, True)


@pytest.mark.parametrize(
    ("declared", "more", "read"),
    [
        ("in/orders", {}, lambda it: it.json(f"{LAKE}/in/orders")),
        ("in/orders", {}, lambda it: it.json(f"{LAKE}/in/orders/today.json.gz")),
        ("in/orders", {}, lambda it: it.orc([f"{LAKE}/in/orders"])),
        ("in/orders", {}, lambda it: it.option("path", f"{LAKE}/in/orders").load()),
        ("in/orders", {}, lambda it: it.parquet(f"{LAKE}/in/orders/*/*.parquet")),
        ("in/orders", {"keys": ["region"]}, lambda it: it.parquet(f"{LAKE}/in/orders")),
        (
            "in/orders",
            {"keys": ["region"]},
            lambda it: it.option("basePath", f"{LAKE}/in/orders").parquet(
                f"{LAKE}/in/orders/region=eu"
            ),
        ),
        (
            "in/orders_*.csv",
            {"format": "csv"},
            lambda it: it.csv(f"{LAKE}/in/orders_*.csv", header=True, inferSchema=True, sep=";"),
        ),
        (
            "in/orders_*.csv",
            {"format": "csv"},
            lambda it: it.csv(f"{LAKE}/in/orders_7.csv", "region string, amount double, id long"),
        ),
    ],
)
def test_a_reader_finds_rows_however_it_names_them(spark, declared, more, read):
    with sandbox(spark, copying(declared, "out", more), root=LAKE) as lake:
        read(spark.read).write.parquet(OUT)
        assert ids(lake.read("out")) == [1, 2, 3]


@pytest.mark.parametrize(
    "job",
    [
        lambda s: s.table("raw.shop.orders").write.saveAsTable("`my-gold`.shop.orders"),
        lambda s: s.read.table("RAW.shop.orders").write.insertInto("`my-gold`.shop.orders"),
        lambda s: (
            s.table("raw.shop.orders").writeTo("`my-gold`.shop.orders").using("parquet").create()
        ),
        lambda s: s.sql("INSERT OVERWRITE `my-gold`.shop.orders SELECT * FROM raw.shop.orders"),
        lambda s: s.sql(
            "CREATE TABLE IF NOT EXISTS IDENTIFIER('`my-gold`.shop.orders') AS "
            "WITH o AS (SELECT raw.shop.orders.* FROM raw.shop.orders) SELECT * FROM o"
        ),
        lambda s: s.sql(
            "INSERT INTO IDENTIFIER(:out) SELECT * FROM IDENTIFIER(:db || '.orders') WHERE id > :n",
            {"out": "`my-gold`.shop.orders", "db": "raw.shop", "n": 0},
        ),
        lambda s: (
            s.sql("USE CATALOG `my-gold`"),
            s.sql("CREATE SCHEMA IF NOT EXISTS shop"),
            s.sql("INSERT INTO shop.orders SELECT o.* FROM range(1), raw.shop.orders o"),
        ),
        lambda s: (
            s.sql("USE raw.shop"),
            s.table("orders").write.mode("append").saveAsTable("`my-gold`.shop.orders"),
        ),
        lambda s: (
            s.conf.set("spark.sql.defaultCatalog", "raw"),
            s.catalog.tableExists("shop.orders") or 1 / 0,
            s.table("shop.orders").write.mode("overwrite").saveAsTable("`my-gold`.shop.orders"),
        ),
    ],
)
def test_tables_of_the_same_name_in_two_catalogs_are_told_apart(spark, job):
    registered = {"catalog": {"required": True, "technology": "glue", "catalogName": "my-gold"}}
    with sandbox(spark, copying("raw.shop.orders", "my-gold.shop.orders", {}, registered)) as lake:
        job(spark)
        assert ids(lake.read("out")) == [1, 2, 3]
    write = lake.reports[-1].write
    assert (write.target.location, write.reads[-1].location.lower()) == (
        "my-gold.shop.orders",
        "raw.shop.orders",
    )


@pytest.mark.parametrize(
    ("declared", "more", "query"),
    [
        ("shop.orders", {}, "shop.orders"),
        ("shop/orders", {"keys": ["region"]}, "main.shop.orders"),
        ("shop.orders", {"format": "view"}, "shop.orders"),
        (f"{LAKE}/orders", {}, f"parquet.`{LAKE}/orders`"),
        (
            f"{LAKE}/orders",
            {"keys": ["region"], "catalog": {"required": True, "table": "orders"}},
            "shop.orders",
        ),
    ],
)
def test_sql_finds_rows_however_it_names_them(spark, declared, more, query):
    with sandbox(spark, copying(declared, OUT, more)) as lake:
        spark.sql(f"SELECT * FROM {query}").write.parquet(OUT)
        assert ids(lake.read("out")) == [1, 2, 3]


@pytest.mark.parametrize("location", [f"{LAKE}/orders", "shop.orders"])
def test_nested_and_temporal_types_reach_spark_whole(spark, location):
    columns = "id long, price decimal(9,2), at timestamp, raw binary, tags map<string,array<int>>"
    row = {"price": Decimal("1.25"), "at": datetime(2026, 1, 5, 9), "raw": b"x", "tags": {"a": [4]}}
    declared = contract([dataset("orders", location, columns)], [dataset("out", OUT)])
    with sandbox(spark, declared, rows={"orders": [row]}):
        read = spark.read.parquet if "/" in location else spark.table
        assert read(location).first().asDict() == {"id": 1, **row}


@pytest.mark.parametrize("header", [True, False])
def test_a_reader_that_infers_types_gets_the_declared_ones(spark, header):
    with sandbox(spark, copying(f"{LAKE}/orders", OUT)) as lake:
        orders = spark.read.csv(f"{LAKE}/orders", header=header, inferSchema=True)
        assert orders.columns[0] == ("id" if header else "_c0")
        orders.toDF("id", "amount", "region").write.parquet(OUT)
        assert ids(lake.read("out")) == [1, 2, 3]


@pytest.mark.parametrize(
    "job", [lambda s: s.table("shop.orders"), lambda s: s.range(1).write.save(OUT, "delta")]
)
def test_a_session_without_delta_says_how_to_load_it(spark, job):
    if has_class("org.apache.spark.sql.delta.DeltaLog", spark._jsparkSession):
        pytest.skip("this session has Delta Lake")
    declared = copying("shop.orders", OUT, {"format": "delta"})
    with sandbox(spark, declared), pytest.raises(NotCheckedError, match="without Delta Lake"):
        job(spark)


def test_a_watermark_lies_before_some_of_the_rows(spark):
    inputs = [
        dataset("orders", f"{LAKE}/orders", "id long, day date"),
        dataset("marks", "ops.marks", "until date", type="CONTROL"),
    ]
    declared = contract(inputs, [dataset("out", OUT, "id long, day date")])
    with sandbox(spark, declared, day=date(2026, 1, 5), role_consistency=True) as lake:
        until = spark.table("ops.marks").first().until
        spark.read.parquet(f"{LAKE}/orders").where(F.col("day") > until).write.parquet(OUT)
        assert [str(it.day) for it in lake.read("out").collect()] == ["2026-01-04", "2026-01-05"]


def test_given_rows_are_completed_and_an_output_may_have_some_too(spark):
    rows = {"orders": [{"id": 7}], "out": [{"id": 4, "region": "eu"}]}
    with sandbox(spark, copying(f"{LAKE}/orders", OUT), rows=rows) as lake:
        assert ids(lake.read("out")) == [4]
        spark.read.parquet(f"{LAKE}/orders").write.mode("append").parquet(OUT)
        out = lake.read("out")
    assert (ids(out), out.dropna().count()) == ([4, 7], 2)
    with pytest.raises(ConfigurationError, match="inside the block"):
        lake.read("out")


def test_text_outputs_are_read_with_their_types_from_every_folder(spark):
    with sandbox(spark, copying(f"{LAKE}/orders", f"{OUT}_*")) as lake:
        for batch in (1, 2):
            spark.read.parquet(f"{LAKE}/orders").write.csv(f"{OUT}_{batch}", header=True, sep="|")
        assert ids(lake.read("out")) == [1, 1, 2, 2, 3, 3]


def test_a_bad_write_is_refused_and_scratch_is_free(spark):
    with sandbox(spark, copying(f"{LAKE}/orders", OUT), scratch="main.tmp") as lake:
        spark.read.parquet(f"{LAKE}/orders").write.saveAsTable("main.tmp.staged")
        with pytest.raises(ContractViolationError, match="OUTPUT_FIELD_TYPE_MISMATCH"):
            spark.table("main.tmp.staged").withColumn("id", F.lit("a")).write.parquet(OUT)
        spark.table("main.tmp.staged").write.parquet(OUT)
    assert [it.passed for it in lake.reports] == [False, True]


def test_a_stream_ends_once_it_has_read_its_stand_in(spark):
    declared = copying(f"{LAKE}/orders", OUT)
    with sandbox(spark, declared) as lake:
        orders = spark.readStream.schema(spark_schema(declared, "orders")).parquet(f"{LAKE}/orders")
        writer = orders.writeStream.option("checkpointLocation", f"{LAKE}/checkpoints")
        writer.start(OUT).awaitTermination()
        assert ids(lake.read("out")) == [1, 2, 3]


@pytest.mark.parametrize(
    ("rows", "message"),
    [({"ordrs": []}, "Did you mean 'orders'"), ({"orders": [{"idd": 1}]}, "Did you mean 'id'")],
)
def test_a_mistake_in_the_rows_is_raised_before_the_job(spark, rows, message):
    with pytest.raises(ConfigurationError, match=message):
        sandbox(spark, copying("orders", "out"), rows=rows).__enter__()


def test_each_job_has_its_own_lake_and_only_the_stand_ins_that_it_names(spark):
    producer = contract([], [dataset("all", f"{LAKE}/orders", "id long, extra int")], "producer")
    inputs = [
        dataset("orders", "orders", "id long"),
        dataset("bare", "bare", ""),
        dataset("x", "x"),
    ]
    consumer = contract(inputs, [dataset("out", "main.gold.out", "id long")])
    with Sandbox(spark) as opened:
        opened.declare([producer, consumer])
        for _ in range(2):
            with opened.job([consumer]) as job:
                orders = spark.read.parquet(f"{LAKE}/orders")
                orders.write.saveAsTable("main.gold.out")
                for path in (f"{LAKE}/bare", f"{LAKE}/other"):
                    with pytest.raises(AnalysisException):
                        spark.read.parquet(path)
            assert (orders.columns, job.stand_ins) == (["id", "extra"], [f"{LAKE}/orders"])
            assert [it.name for it in job.gaps] == ["bare"]
            assert [it for it, _ in job.undeclared] == [f"{LAKE}/other"]


@pytest.mark.parametrize(
    ("folders", "day"),
    [
        ("year=*/region=*/day=*", date(2026, 3, 9)),
        ("year=20*/region=*/day=2025-11-*", date(2025, 11, 1)),
    ],
)
def test_a_glob_over_partitions_gives_each_its_declared_type(spark, folders, day):
    columns = "id long, year integer, region string, day date"
    logs = dataset("logs", f"{LAKE}/logs", columns, ["year", "region", "day"])
    with sandbox(spark, contract([logs], [dataset("out", OUT, columns)]), day=date(2026, 3, 9)):
        found = spark.read.option("basePath", f"{LAKE}/logs").parquet(f"{LAKE}/logs/{folders}")
        assert {(it.year, it.day) for it in found.collect()} == {(2026, day)}
        found.write.parquet(OUT)


def test_partitions_by_year_month_and_day_hold_the_date(spark):
    columns, keys = "id long, year integer, month integer, day integer", ["year", "month", "day"]
    job = contract([dataset("logs", f"{LAKE}/logs", columns, keys)], [dataset("out", OUT)])
    with sandbox(spark, job, day=date(2026, 3, 1)):
        rows = sorted(map(tuple, spark.read.parquet(f"{LAKE}/logs").collect()))
    assert rows == [(1, 2026, 2, 27), (2, 2026, 2, 28), (3, 2026, 3, 1)]


@pytest.mark.parametrize("first", ["exists", "list", "text"])
def test_a_job_may_look_at_files_before_it_says_how_to_parse_them(spark, first):
    path = f"{LAKE}/orders"
    with sandbox(spark, copying(path, OUT)):
        folder = spark._jvm.org.apache.hadoop.fs.Path(path)
        files = folder.getFileSystem(spark._jsc.hadoopConfiguration())
        if first == "exists":
            assert files.exists(folder)
        elif first == "list":
            [path] = [it.getPath().toString() for it in files.listStatus(folder)]
        else:
            assert spark.read.text(path).count() == 3
        assert ids(spark.read.csv(path, header=True, inferSchema=True, sep=";")) == [1, 2, 3]


def test_a_csv_schema_may_have_columns_that_no_contract_declares(spark):
    with sandbox(spark, copying(f"{LAKE}/orders", OUT)):
        schema = "note string, id long, due date, amount double, region string"
        rows = spark.read.csv(f"{LAKE}/orders", schema, mode="FAILFAST").collect()
    assert tuple(rows[0]) == (None, 1, None, 1.0, "1")
