"""A job that uses Hive tables runs with no metastore, and the guard sees them as Hive's."""

from pyspark.sql import SparkSession

from invaract_dagster.testing import sandbox
from tests.support.sandboxes import contract, dataset, ids, silent_server


def test_a_declared_hive_table_keeps_the_partitions_that_get_no_rows(spark):
    with silent_server() as address:
        catalog = {"required": True, "technology": "hive", "location": f"thrift://{address}"}
        hive = {"format": "hive", "catalog": catalog, "keys": ["region"]}
        declared = contract(
            [dataset("orders", "raw.orders", **hive)],
            [dataset("out", "gold.out", partitionOverwriteMode="dynamic", **hive)],
        )
        with sandbox(spark, declared) as lake:
            builder = SparkSession.builder.config("hive.metastore.uris", f"thrift://{address}")
            builder.enableHiveSupport().getOrCreate()
            spark.sql("SET hive.exec.dynamic.partition.mode=nonstrict")
            orders = spark.table("raw.orders")
            orders.write.format("hive").partitionBy("region").saveAsTable("gold.out", mode="append")
            orders.where("id = 1").write.insertInto("gold.out", overwrite=True)
            assert ids(lake.read("out")) == [1, 2, 3]
    writes = [report.write for report in lake.reports]
    assert {each.format for write in writes for each in (write.target, *write.reads)} == {"hive"}
    assert writes[1].partition_overwrite_mode == "dynamic"


def test_each_way_to_make_a_hive_table_shows_what_it_is_stored_as(spark):
    names = ("a", "b", "c", "d", "e", "/lake/f")
    declared = contract([], [dataset(f"out{at}", name, "id long") for at, name in enumerate(names)])
    with sandbox(spark, declared) as lake:
        rows = spark.sql("SELECT stored AS id FROM (SELECT 1L AS stored)")
        rows.write.format("hive").option("fileFormat", "orc").saveAsTable("a")
        spark.sql("CREATE TABLE b STORED AS PARQUET AS SELECT 1L AS id")
        spark.sql("""CREATE EXTERNAL TABLE IF NOT EXISTS c (id BIGINT) COMMENT 'one'
            ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' NULL DEFINED AS ''
            STORED AS TEXTFILE LOCATION '/lake/c'""")
        spark.sql("CREATE TABLE d LIKE b USING hive")
        for table in "cd":
            rows.write.insertInto(table)
        rows.writeTo("e").using("hive").create()
        spark.sql("INSERT OVERWRITE LOCAL DIRECTORY '/lake/f' STORED AS orc SELECT 1L AS id")
    targets = [report.write.target for report in lake.reports if report.write.operation == "write"]
    text = ("hive", "text", "textfile")
    assert [(target.format, *target.other_formats) for target in targets] == [
        *(("hive", "orc"), ("hive", "parquet"), text, text, text, ("orc",))
    ]
