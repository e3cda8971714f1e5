"""Sources other than Spark's own files: what their format is called, and what they overwrite."""

import pytest

from invaract_dagster.spark import enforce
from tests.support.spark import refused, spark_is_before
from tests.support.writes import ORDERS, contract, types_of


@pytest.mark.skipif(spark_is_before("4.0"), reason="Python data sources are new in Spark 4")
def test_a_python_data_source_is_known_by_its_name(spark, out):
    from pyspark.sql.datasource import DataSource

    class Ledger(DataSource):
        @classmethod
        def name(cls):
            return "Shop_Ledger"

        def schema(self):
            return "id long"

    spark.dataSource.register(Ledger)
    rows = spark.read.format("Shop_Ledger").load("/lake/orders")
    extra_input = {"name": "other", "location": "lake/other"}
    terms = contract([{**ORDERS, "format": "Shop_Ledger"}, extra_input], format="shop_ledger")
    with enforce(spark, terms):
        report = refused(lambda: rows.write.format("Shop_Ledger").mode("append").save(out))
    assert types_of(report) == ["MISSING_INPUT"]
    assert {it.format for it in (report.write.target, *report.write.reads)} == {"shop_ledger"}


def test_dynamic_mode_does_not_spare_the_rows_of_a_database_or_of_files_with_no_keys(lake, out):
    lake.orders.write.parquet(out)
    writer = lake.orders.write.mode("overwrite").option("partitionOverwriteMode", "dynamic")
    url = "jdbc:postgresql://db.invalid/shop"
    for location, write in (
        (out, lambda: writer.parquet(out)),
        (f"{url}/orders", lambda: writer.jdbc(url, "orders")),
    ):
        with enforce(lake.spark, contract(location=location, partitionOverwriteMode="dynamic")):
            assert types_of(refused(write)) == ["OUTPUT_PARTITIONING_MISMATCH"]
