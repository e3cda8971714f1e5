import pytest
from pyspark.sql import functions as F

from invaract_dagster.spark import enforce
from tests.spark.support import refused
from tests.writes import contract


def failing(frame):
    """The same columns, in a query that Spark accepts and then fails on."""
    return frame.withColumn("id", F.when(F.col("id") < 9, F.raise_error("bad row")).otherwise(1))


def landed(guard):
    return [report.landed for report in guard.reports]


@pytest.fixture
def guard(lake):
    with enforce(lake.spark, contract()) as guard:
        yield guard


@pytest.fixture
def stream(lake, out):
    def writer(change=lambda rows: rows):
        reader = lake.spark.readStream.schema(lake.orders.schema)
        rows = change(reader.parquet(str(lake.root / "orders")).select("id"))
        return rows.writeStream.option("checkpointLocation", f"{out}_checkpoint")

    return writer


def test_a_write_lands_fails_or_is_refused(lake, guard, out):
    lake.orders.write.parquet(out)
    with pytest.raises(Exception, match="bad row"):
        failing(lake.orders).write.mode("overwrite").parquet(out)
    refused(lambda: lake.orders.write.parquet(f"{out}_undeclared"))
    assert landed(guard) == [True, False, False]


def test_a_stream_that_runs_out_of_data_lands(guard, stream, out):
    for _ in ("with new files", "with none"):
        stream().trigger(availableNow=True).start(out).awaitTermination()
    assert landed(guard) == [True, True]
