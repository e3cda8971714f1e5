import pytest
from pyspark.sql import functions as F

from invaract_dagster.spark import enforce
from tests.support.spark import refused
from tests.support.writes import contract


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


def test_a_write_that_finds_its_target_there_has_changed_nothing(lake, guard, out):
    lake.orders.write.parquet(out)
    with pytest.raises(Exception, match="already exists"):
        lake.orders.write.parquet(out)
    with pytest.raises(Exception, match="bad row"):
        failing(lake.orders).write.mode("overwrite").parquet(out)
    assert landed(guard) == [True, False, False]
    assert [each.may_have_done_harm for each in guard.reports] == [False, False, True]


def test_a_stream_that_runs_out_of_data_lands(guard, stream, out):
    for _ in ("with new files", "with none"):
        stream().trigger(availableNow=True).start(out).awaitTermination()
    assert landed(guard) == [True, True]


def test_a_stream_is_unknown_while_it_runs(guard, stream, out):
    query = stream().start(out)
    query.processAllAvailable()
    assert landed(guard) == [None]
    query.stop()
    assert landed(guard) == [True]


def test_a_stream_that_fails_has_not_landed(guard, stream, out):
    with pytest.raises(Exception, match="bad row"):
        stream(failing).trigger(availableNow=True).start(out).awaitTermination()
    assert landed(guard) == [False]


def test_a_write_that_spark_ignores_has_not_landed(lake, guard, out):
    for _ in range(2):
        lake.orders.write.mode("ignore").parquet(out)
    assert landed(guard) == [True, None]


def test_explaining_a_write_lands_nothing(lake, guard, out):
    lake.sql(f"EXPLAIN INSERT OVERWRITE DIRECTORY '{out}' USING parquet TABLE orders").collect()
    assert True not in landed(guard)


@pytest.mark.classic
@pytest.mark.parametrize("adaptive", ["true", "false"])
def test_a_write_of_files_has_its_rows_and_bytes(lake, tmp_path, adaptive):
    events = []

    def sink(event):
        events.append(event)

    sink.event_types = ["WRITE"]
    rows = lake.orders.groupBy("id").count()
    lake.spark.conf.set("spark.sql.adaptive.enabled", adaptive)
    try:
        with enforce(lake.spark, contract(), sinks=[sink]):
            rows.write.parquet(str(tmp_path / "out"))
            rows.write.option("path", str(tmp_path / "table" / "out")).saveAsTable("measured")
    finally:
        lake.spark.conf.set("spark.sql.adaptive.enabled", "false")
        lake.sql("DROP TABLE IF EXISTS measured")
    for event, folder in zip(events, ["out", "table/out"], strict=True):
        sizes = [each.stat().st_size for each in (tmp_path / folder).glob("part-*")]
        found = [event[key] for key in ("eventType", "rowCount", "bytesWritten", "fileCount")]
        assert found == ["WRITE", 2, sum(sizes), len(sizes)]
