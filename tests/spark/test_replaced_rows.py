"""Each way in which a statement names the partition that it replaces is compared with the run's."""

import datetime

import pytest
from pyspark.sql import functions as F

from tests.support.partitioned_runs import OTHER, OWN, assert_only_its_own_day_passes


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
