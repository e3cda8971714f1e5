"""Iceberg in the sandbox: any catalog, under production's names, with production's verdicts."""

from contextlib import suppress

import pytest
from pyspark.sql import functions as F

from invaract_dagster import ContractViolationError
from invaract_dagster.spark import enforce
from invaract_dagster.testing import sandbox
from tests.support.format_builds import PACKAGES
from tests.support.format_tables import any_spark
from tests.support.sandboxes import contract, copying, dataset, ids, silent_server

pytestmark = pytest.mark.skipif("iceberg" not in PACKAGES, reason="no build of Iceberg is listed")

ICEBERG = {"format": "iceberg"}
SPARK_CATALOG = "org.apache.iceberg.spark.SparkCatalog"
SESSION_CATALOG = "org.apache.iceberg.spark.SparkSessionCatalog"
MERGE = """MERGE INTO {} t USING {} s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""


def configure(spark, catalog, kind=SPARK_CATALOG, **options):
    spark.conf.set(f"spark.sql.catalog.{catalog}", kind)
    for key, value in options.items():
        spark.conf.set(f"spark.sql.catalog.{catalog}.{key.replace('_', '-')}", value)


def verdicts(reports):
    return [
        (
            report.write.target.location,
            report.write.target.format,
            report.write.summary,
            report.write.partition_keys,
            sorted(read.location for read in report.write.reads),
            sorted(violation.type for violation in report.violations),
        )
        for report in reports
    ]


def test_each_write_gets_the_verdict_of_a_real_run(lakehouse):
    spark, source, target = lakehouse, "ice.same.orders", "ice.same.out"

    def job():
        orders = spark.table(source)
        for write in (
            orders.writeTo(target).overwritePartitions,
            lambda: orders.write.saveAsTable(target, mode="append"),
            lambda: spark.sql(MERGE.format(target, source)),
            lambda: spark.sql(f"UPDATE {target} SET id = 7 WHERE id IN (SELECT id FROM {source})"),
            lambda: orders.writeTo(target).overwrite(F.lit(True)),
            lambda: orders.write.saveAsTable(target, mode="overwrite", partitionBy="region"),
            orders.drop("amount").writeTo(target).partitionedBy("region").createOrReplace,
            orders.writeTo(target).partitionedBy("id").replace,
            lambda: spark.sql(f"CALL ice.system.rollback_to_snapshot('{target}', 1)"),
        ):
            with suppress(ContractViolationError):
                write()

    output = {**ICEBERG, "keys": ["region"], "partitionOverwriteMode": "dynamic"}
    terms = copying(source, target, ICEBERG, output)
    rows = spark.sql("SELECT 7L id, 1d amount, 'a' region")
    rows.writeTo(source).create()
    rows.writeTo(target).partitionedBy("region").create()
    with enforce(spark, terms) as guard:
        job()
    with sandbox(spark, terms) as lake:
        job()
    assert verdicts(lake.reports) == verdicts(guard.reports)
    assert [report.passed for report in lake.reports] == [True] * 4 + [False] * 5
    assert {report.write.target.format for report in guard.reports[:-1]} == {"iceberg"}
    assert ids(spark.table(target)) == [7, 7]


@any_spark
@pytest.mark.parametrize(
    ("catalog", "options", "source", "target"),
    [
        ("lake", {"type": "rest", "warehouse": "demo"}, "lake.a.b.orders", "lake.out"),
        (
            "glue",
            {
                "catalog_impl": "org.apache.iceberg.aws.glue.GlueCatalog",
                "warehouse": "s3://w.invalid",
            },
            "raw.orders",
            "gold.out",
        ),
        ("spark_catalog", {"kind": SESSION_CATALOG, "type": "hive"}, "raw.orders", "out"),
    ],
)
def test_a_catalog_of_the_job_is_not_contacted(lakehouse, catalog, options, source, target):
    terms = copying(source, target)
    with silent_server() as address, sandbox(lakehouse, terms, rows={"out": [{"id": 9}]}) as lake:
        configure(lakehouse, catalog, uri=f"http://{address}", **options)
        lakehouse.conf.set("spark.sql.defaultCatalog", catalog)
        lakehouse.sql(MERGE.format(target, source))
        assert lakehouse.sql(f"SELECT * FROM {target}.snapshots").count() == 3
        assert ids(lake.read("out")) == [1, 2, 3, 9]
    (report,) = lake.reports
    assert (report.write.target.table[0], report.write.target.format) == (catalog, "iceberg")


def test_a_job_creates_fills_and_maintains_its_table(lakehouse):
    spark, columns = lakehouse, "id long, at timestamp"
    output = dataset("out", "nessie.gold.out", columns, keys=["at"], **ICEBERG)
    terms = contract([dataset("orders", "nessie.raw.orders", columns, **ICEBERG)], [output])
    with sandbox(spark, terms) as lake:
        spark.sql("CREATE BRANCH IF NOT EXISTS etl IN nessie FROM main")
        assert spark.sql("USE REFERENCE etl IN nessie").first().refType == "Branch"
        spark.sql("CREATE NAMESPACE IF NOT EXISTS nessie.gold")
        spark.sql("USE nessie.gold")
        spark.sql("""CREATE TABLE out USING iceberg PARTITIONED BY (days(at))
            TBLPROPERTIES ('format-version' = '2') AS SELECT * FROM raw.orders""")
        spark.sql("ALTER TABLE out WRITE ORDERED BY id")
        spark.sql("DELETE FROM out WHERE id IN (SELECT min(id) FROM raw.orders)")
        spark.sql("CALL nessie.system.rewrite_data_files(table => 'gold.out')")
        spark.sql("CALL system.expire_snapshots('nessie.gold.out', TIMESTAMP '2001-01-01')")
        assert ("gold", "out", False) in spark.sql("SHOW TABLES").collect()
        assert ids(lake.read("out")) == [2, 3]
        with pytest.raises(ContractViolationError, match="MergeBranch"):
            spark.sql("MERGE BRANCH etl INTO main IN nessie")


def test_an_input_has_any_version_that_the_job_asks_for(lakehouse):
    spark, name = lakehouse, "db.orders"
    with sandbox(spark, copying(name, "out", ICEBERG)):
        frames = [
            spark.sql(f"SELECT * FROM {name} VERSION AS OF 10963874102873"),
            spark.sql(f"SELECT * FROM {name} FOR VERSION AS OF 'month_end'"),
            spark.sql(f"SELECT * FROM {name} TIMESTAMP AS OF '2020-01-01'"),
            spark.table(f"{name}.branch_audit"),
            spark.read.option("versionAsOf", 5).table(name),
            spark.read.option("start-snapshot-id", 5).format("iceberg").load(name),
        ]
        assert [ids(frame) for frame in frames] == [[1, 2, 3]] * len(frames)


@any_spark
def test_a_table_may_be_declared_or_named_by_its_folder(lakehouse):
    source, target = "s3://w.invalid/raw/orders", "s3://w.invalid/gold/out"
    with sandbox(lakehouse, copying(source, target, ICEBERG, ICEBERG)) as lake:
        configure(lakehouse, "lake", type="hadoop", warehouse="s3://w.invalid")
        lakehouse.read.format("iceberg").load(source).writeTo("lake.gold.out").append()
        assert ids(lake.read("out")) == [1, 2, 3]


@any_spark
def test_a_streams_batches_see_the_same_tables(lakehouse):
    def upsert(batch, _):
        batch.createOrReplaceTempView("batch")
        batch.sparkSession.sql(MERGE.format("lake.gold.out", "batch"))

    with sandbox(lakehouse, copying("lake.raw.orders", "lake.gold.out", ICEBERG, ICEBERG)) as lake:
        stream = lakehouse.readStream.table("lake.raw.orders").writeStream.foreachBatch(upsert)
        stream.option("checkpointLocation", "s3://w.invalid/state").start().awaitTermination()
        assert ids(lake.read("out")) == [1, 2, 3]


@any_spark
def test_a_table_is_swapped_in_from_scratch(lakehouse):
    output = {**ICEBERG, "saveMode": "overwrite"}
    terms = copying("lake.raw.orders", "lake.gold.out", ICEBERG, output)
    with sandbox(lakehouse, terms, scratch=["lake.gold.staged"]) as lake:
        lakehouse.table("lake.raw.orders").writeTo("lake.gold.staged").createOrReplace()
        lakehouse.sql("DROP TABLE IF EXISTS lake.gold.out")
        lakehouse.sql("ALTER TABLE lake.gold.staged RENAME TO gold.out")
        assert ids(lake.read("out")) == [1, 2, 3]


@pytest.mark.skipif("delta" not in PACKAGES, reason="no build of Delta is listed")
def test_one_catalog_may_have_delta_and_iceberg_tables(lakehouse):
    with sandbox(lakehouse, copying("db.orders", "db.out", {"format": "delta"}, ICEBERG)) as lake:
        lakehouse.sql(MERGE.format("db.out", "db.orders"))
    write = lake.reports[0].write
    assert (write.target.format, write.target.table) == ("iceberg", ("spark_catalog", "db", "out"))
    assert "delta" in [read.format for read in write.reads]
