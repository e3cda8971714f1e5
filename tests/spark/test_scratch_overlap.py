"""Scratch never reaches declared data: from above, from below or through a link."""

import pytest

from invaract_dagster.spark import enforce
from tests.support.spark import files_under, refused
from tests.support.writes import contract


@pytest.mark.parametrize("declared", ["absolute", "relative", "under a root"])
def test_a_scratch_write_cannot_reach_an_output_folder(spark, tmp_path, declared):
    def overwrite(path):
        spark.range(1).write.mode("overwrite").parquet(f"{tmp_path}/{path}")

    overwrite("gold/orders")
    (tmp_path / "link").symlink_to(tmp_path / "gold")
    before = files_under(tmp_path / "gold")
    location = f"{tmp_path}/gold/orders" if declared == "absolute" else "gold/orders"
    root = str(tmp_path) if declared == "under a root" else None
    with enforce(spark, contract([], location=location), scratch=[str(tmp_path)], root=root):
        for path in ("gold", "gold/orders/batch_7", "link/orders", "link", "tmp/../gold"):
            report = refused(lambda path=path: overwrite(path))
            assert "must not reach declared data" in report.violations[0].message, path
        assert files_under(tmp_path / "gold") == before
        overwrite("gold/orders_work")


def test_scratch_cannot_reach_the_folder_of_a_declared_table(spark, tmp_path):
    spark.sql(f"CREATE DATABASE reach LOCATION '{tmp_path}/db'")
    spark.range(1).write.saveAsTable("reach.orders")
    before = files_under(tmp_path)
    with enforce(spark, contract([], location="reach.orders"), scratch=[str(tmp_path), "reach"]):
        refused(lambda: spark.range(1).write.mode("overwrite").parquet(f"{tmp_path}/db/orders"))
        refused(lambda: spark.range(1).write.mode("overwrite").parquet(f"{tmp_path}/db"))
        refused(lambda: spark.sql("DROP DATABASE reach CASCADE"))
    assert files_under(tmp_path) == before
    spark.sql("DROP DATABASE reach CASCADE")
