"""Each way in which a statement names the partition that it replaces is compared with the run's."""

import datetime

import dagster as dg
import pytest
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F

from invaract_dagster.spark.written_query import SparkQuery
from tests.support.partitioned_runs import OTHER, OWN, assert_only_its_own_day_passes
from tests.support.shop import govern_quietly


@pytest.fixture(scope="module")
def table(spark):
    spark.sql("CREATE TABLE by_day (id long, day date) USING parquet PARTITIONED BY (day)")
    spark.sql(f"INSERT INTO by_day VALUES (1, DATE '{OWN}'), (2, DATE '{OTHER}')")
    yield "by_day"
    spark.sql("DROP TABLE by_day")


def dynamically(rows):
    def write(spark, day):
        spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
        try:
            rows(spark.range(1), day).write.insertInto("by_day", overwrite=True)
        finally:
            spark.conf.unset("spark.sql.sources.partitionOverwriteMode")

    return write


def with_any_day(frame):
    return frame.withColumn("day", F.date_add(F.lit(OWN), F.col("id").cast("int")))


WRITES = {
    "PARTITION": "INSERT OVERWRITE {t} PARTITION (day = '{day}') SELECT 7L",
    "TRUNCATE": "TRUNCATE TABLE {t} PARTITION (day = '{day}')",
    "DROP PARTITION": "ALTER TABLE {t} DROP IF EXISTS PARTITION (day = DATE '{day}')",
    "a literal": dynamically(
        lambda it, day: it.withColumn("day", F.lit(datetime.date.fromisoformat(day))).coalesce(1)
    ),
    "a cast": dynamically(lambda it, day: it.withColumn("day", F.lit(day).cast("date"))),
    "to_date": pytest.param(
        dynamically(lambda it, day: it.withColumn("day", F.to_date(F.lit(day)))),
        marks=pytest.mark.classic,
    ),
    "BETWEEN": pytest.param(
        dynamically(lambda it, day: with_any_day(it).where(f"day BETWEEN '{day}' AND '{day}'")),
        marks=pytest.mark.classic,
    ),
    "a filter": dynamically(lambda it, day: with_any_day(it).where(F.col("day").between(day, day))),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_statement_that_names_another_day_is_refused(spark, table, write):
    assert_only_its_own_day_passes(spark, table, write)


@pytest.mark.connect
def test_a_server_that_refuses_the_guards_own_requests_does_not_stop_a_free_asset(
    spark, tmp_path, monkeypatch
):
    def forbidden(_):
        raise AnalysisException("[CONFIG_NOT_AVAILABLE]")

    @dg.asset
    def other() -> None:
        spark.range(2).write.parquet(str(tmp_path / "other"))

    monkeypatch.setattr("invaract_dagster.spark.connect.server.Server._settings", forbidden)
    assert dg.materialize(govern_quietly(dg.Definitions([other])).assets).success
    assert spark.read.parquet(str(tmp_path / "other")).count() == 2


def test_the_write_of_an_asset_that_touches_no_declared_dataset_is_not_traced(
    spark, tmp_path, monkeypatch
):
    @dg.asset
    def other() -> None:
        spark.range(2).write.parquet(str(tmp_path / "other"))

    @dg.asset
    def renamed() -> None:
        spark.range(2).toDF("wrong").write.parquet(str(tmp_path / "gold/orders"))

    traced, init = [], SparkQuery.__init__
    monkeypatch.setattr(SparkQuery, "__init__", lambda *it: traced.append(it) or init(*it))
    assets = govern_quietly(dg.Definitions([other, renamed])).assets
    assert dg.materialize(assets, selection=["other"]).success
    assert not traced
    assert not dg.materialize(assets, selection=["renamed"], raise_on_error=False).success
    assert traced
    assert [each.name for each in tmp_path.iterdir()] == ["other"]
