import pytest
from pyspark.errors import StreamingQueryException

from invaract_dagster.spark import enforce
from tests.support.spark import refused, verdicts
from tests.support.writes import CAL, ORDERS, contract, types_of


@pytest.fixture
def stream(lake, tmp_path):
    """A writer for some columns of the orders, joined with the calendar."""
    orders = lake.spark.readStream.schema(lake.orders.schema).parquet(str(lake.root / "orders"))

    def writer(*columns):
        rows = orders.join(lake.cal, "day").select(*columns)
        checkpoint = str(tmp_path / f"checkpoint_{'_'.join(columns)}")
        return rows.writeStream.option("checkpointLocation", checkpoint).trigger(availableNow=True)

    return writer


def guarded(lake, **output):
    return enforce(lake.spark, contract([ORDERS, CAL], **output), role_consistency=True)


@pytest.mark.parametrize(
    "start", [lambda it, path: it.start(path), lambda it, path: it.option("path", path).start()]
)
def test_a_stream_to_files_is_judged_once_before_it_starts(lake, stream, out, tmp_path, start):
    with guarded(lake, format="parquet", saveMode="append") as guard:
        report = refused(lambda: start(stream("id", "batch"), out))
        assert types_of(report) == ["ROLE_CONSISTENCY_VIOLATION"]
        assert list(tmp_path.iterdir()) == []
        start(stream("id"), out).awaitTermination()
    assert [report.passed for report in guard.reports] == [False, True]
    assert lake.spark.read.parquet(out).collect() == [(1,)]


@pytest.mark.parametrize("exists", [False, True])
def test_a_stream_to_a_table(lake, stream, exists):
    spark, table = lake.spark, f"streamed_{exists}".lower()
    if exists:
        spark.sql(f"CREATE TABLE {table} (id long) USING parquet")
    with guarded(lake, location=table, format="parquet") as guard:
        refused(lambda: stream("id", "batch").toTable(table))
        assert spark.catalog.tableExists(table) == exists
        stream("id").toTable(table).awaitTermination()
    assert [report.passed for report in guard.reports] == [False, True]
    assert spark.table(table).collect() == [(1,)]


@pytest.mark.classic
def test_foreach_batch_is_traced_back_to_the_stream(lake, stream, out, tmp_path):
    def run(*columns):
        writer = stream(*columns).foreachBatch(lambda batch, _: batch.write.parquet(out, "append"))
        writer.start().awaitTermination()

    with guarded(lake) as guard:
        with pytest.raises(StreamingQueryException, match="ROLE_CONSISTENCY_VIOLATION"):
            run("id", "batch")
        assert not (tmp_path / "out").exists()
        run("id")
    _, report = guard.reports
    assert report.column_lineage == {"id": ("orders.id",)}
    assert verdicts(report) == {"orders": "Conforms", "cal": "Conforms"}
    assert lake.spark.read.parquet(out).collect() == [(1,)]


@pytest.mark.classic
def test_sql_in_foreach_batch_is_guarded(lake, stream):
    lake.sql("CREATE TABLE by_batch (id long) USING parquet")

    def insert(batch, _):
        batch.createOrReplaceTempView("arrived")
        batch.sparkSession.sql("INSERT INTO by_batch SELECT batch FROM arrived")

    with guarded(lake, location="by_batch") as guard, pytest.raises(StreamingQueryException):
        stream("batch").foreachBatch(insert).start().awaitTermination()
    assert types_of(guard.reports[0]) == ["ROLE_CONSISTENCY_VIOLATION"]
    assert lake.spark.table("by_batch").isEmpty()


@pytest.mark.parametrize(
    "sink",
    [
        lambda it: it.format("console"),
        lambda it: it.format("memory").queryName("m"),
        lambda it: it.foreach(print),
    ],
)
def test_a_sink_with_no_location_is_refused(lake, stream, sink):
    with guarded(lake):
        assert types_of(refused(sink(stream("id")).start)) == ["UNVERIFIABLE_WRITE"]
    assert lake.spark.streams.active == []
