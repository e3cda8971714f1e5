"""What the guard records of each kind of read."""

import pandas as pd
import pytest
from pyspark.sql import functions as F

from invaract_dagster import ContractViolationError
from invaract_dagster.spark import enforce
from tests.support.spark import classic, observe, since
from tests.support.writes import ORDERS, contract


def read_of(build):
    (read,) = observe(build).reads
    return read


def names(read):
    return [column.name for column in read.columns]


@pytest.fixture(scope="module")
def landing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("landing")
    for day in (1, 2):
        (folder / f"orders_{day}.csv").write_text("id\n1\n")
    (folder / "events.json").write_text('{"id": 1}\nbroken\n')
    return folder


class TestAssertedSchemas:
    @pytest.mark.parametrize("file_format", ["parquet", "orc", "json", "csv"])
    def test_only_a_schema_that_the_job_states_is_asserted(self, lake, out, file_format):
        lake.cal.write.save(out, file_format)
        stated = read_of(lambda: lake.spark.read.schema("email string").load(out, file_format))
        assert stated.schema_is_asserted
        assert not read_of(lambda: lake.spark.read.load(out, file_format)).schema_is_asserted

    @pytest.mark.parametrize(("columns", "expected"), [("(email string)", True), ("", False)])
    def test_a_temporary_view_may_state_it(self, lake, columns, expected):
        path = lake.root / "cal"
        lake.sql(
            f"CREATE OR REPLACE TEMP VIEW stated {columns} USING parquet OPTIONS (path '{path}')"
        )
        assert read_of(lambda: lake.spark.table("stated")).schema_is_asserted is expected

    @pytest.mark.parametrize("file_format", ["parquet", "json"])
    def test_a_tables_schema_is_its_own(self, lake, file_format):
        lake.sql(f"CREATE TABLE own_{file_format} (id int) USING {file_format}")
        assert not read_of(lambda: lake.spark.table(f"own_{file_format}")).schema_is_asserted

    def test_a_stream_states_it_and_keeps_its_glob(self, spark, landing, out):
        reader = spark.readStream.schema("id int").option("recursiveFileLookup", "true")
        stream = reader.csv(f"{landing}/orders_*.csv").writeStream
        with enforce(spark, contract([ORDERS])), pytest.raises(ContractViolationError) as refusal:
            stream.option("checkpointLocation", f"{out}_checkpoint").start(out)
        (read,) = refusal.value.report.write.reads
        assert read.schema_is_asserted
        assert read.is_recursive
        assert read.location.endswith("/orders_*.csv")


def nothing(lake):
    return lake.spark.createDataFrame([], "id long")


EMPTY = {
    "a list": nothing,
    "projected": lambda it: nothing(it).where("id > 1").select(F.lit(1).alias("a")).distinct(),
    "limit": lambda it: it.orders.limit(0).orderBy("id"),
    "false": lambda it: it.orders.where(F.lit(False)),
    "1 = 0": lambda it: it.sql("SELECT * FROM orders WHERE 1 = 0"),
    "union": lambda it: nothing(it).union(it.orders.select("id").limit(0)),
    "inner join": lambda it: it.orders.join(nothing(it), "id"),
    "grouped": lambda it: nothing(it).groupBy("id").count(),
    "cte": lambda it: it.sql("WITH none AS (SELECT id FROM orders LIMIT 0) SELECT * FROM none"),
}
NOT_EMPTY = {
    "a row": lambda it: it.spark.createDataFrame([(1,)], "id long"),
    "values": lambda it: it.sql("SELECT * FROM VALUES (1) AS t(id)"),
    "limit": lambda it: it.orders.limit(10),
    "1 = 1": lambda it: it.sql("SELECT * FROM orders WHERE 1 = 1"),
    "union": lambda it: nothing(it).union(it.orders.select("id")),
    "left join": lambda it: it.orders.join(nothing(it), "id", "left"),
    "anti join": lambda it: it.orders.join(nothing(it), "id", "anti"),
    "global aggregate": lambda it: nothing(it).agg(F.count("id").alias("n")),
    "python": lambda it: nothing(it).mapInPandas(lambda batches: batches, "id long"),
    "subquery": lambda it: it.sql("SELECT (SELECT id FROM orders LIMIT 0) AS id"),
}


class TestEmptiness:
    @pytest.mark.parametrize("case", EMPTY)
    def test_a_plan_with_no_rows_is_empty(self, lake, case):
        assert observe(lambda: EMPTY[case](lake)).is_empty

    @pytest.mark.parametrize("case", NOT_EMPTY)
    def test_a_plan_that_may_have_rows_is_not(self, lake, case):
        assert not observe(lambda: NOT_EMPTY[case](lake)).is_empty

    @pytest.mark.parametrize("arrow", ["true", "false"])
    @pytest.mark.parametrize("ids", [[], [1]])
    def test_a_pandas_frame_with_or_without_arrow(self, spark, arrow, ids):
        spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", arrow)
        try:
            frame = spark.createDataFrame(pd.DataFrame({"id": ids}, dtype="int64"), "id long")
        finally:
            spark.conf.unset("spark.sql.execution.arrow.pyspark.enabled")
        assert observe(lambda: frame).is_empty is (not ids)

    @pytest.mark.classic
    def test_an_rdd_is_empty_unless_the_job_can_make_rows_in_it(self, spark):
        context = spark.sparkContext
        assert observe(lambda: spark.createDataFrame(context.emptyRDD(), "id long")).is_empty
        made = context.parallelize([], 1).mapPartitions(lambda _: [(1,)])
        assert not observe(lambda: spark.createDataFrame(made, "id long")).is_empty


class TestFiles:
    @pytest.mark.parametrize("column", ["_corrupt_record", "bad"])
    def test_columns_that_the_reader_adds_are_only_in_the_lineage(self, spark, landing, column):
        options = {"columnNameOfCorruptRecord": column} if column == "bad" else {}
        events = spark.read.options(**options).json(str(landing / "events.json"))
        write = observe(lambda: events.select(column, "_metadata.file_name"))
        assert names(write.reads[0]) == ["id"]
        assert [each.sources[0].path[0] for each in write.lineage] == [column, "_metadata"]

    def test_a_stored_column_may_have_such_a_name(self, lake, out):
        lake.sql("SELECT 'a' _change_type, 'b' _corrupt_record").write.parquet(out)
        read = read_of(lambda: lake.spark.read.parquet(out))
        assert names(read) == ["_change_type", "_corrupt_record"]

    @pytest.mark.parametrize("file_format", ["text", "csv"])
    @pytest.mark.parametrize("is_recursive", [True, False])
    def test_a_recursive_read_says_so(self, spark, landing, file_format, is_recursive):
        reader = spark.read.option("recursiveFileLookup", is_recursive)
        assert read_of(lambda: reader.load(str(landing), file_format)).is_recursive is is_recursive

    @pytest.mark.parametrize("is_set", [True, False])
    def test_a_temporary_view_keeps_its_readers_schema_and_recursion(self, spark, landing, is_set):
        def build():
            reader = spark.read.option("recursiveFileLookup", is_set)
            frame = reader.csv(f"{landing}/orders_*.csv", "id int" if is_set else None)
            frame.createOrReplaceTempView("Landed")
            return spark.sql("SELECT * FROM landed")

        read = read_of(build)
        assert (read.is_recursive, read.schema_is_asserted) == (is_set, is_set)

    def test_a_glob_reads_the_files_that_it_finds(self, spark, landing):
        read = read_of(lambda: spark.read.csv(f"{landing}/orders_*.csv"))
        assert sorted(it.rpartition("/")[2] for it in read.paths) == [
            "orders_1.csv",
            "orders_2.csv",
        ]

    @pytest.mark.parametrize(
        ("file_format", "options"),
        [
            ("binaryFile", {}),
            ("image", {}),
            ("libsvm", {"numFeatures": 1}),
            since("4.0", "xml", {"rowTag": "row"}),
        ],
    )
    def test_a_format_has_its_short_name(self, spark, tmp_path, file_format, options):
        (tmp_path / "file").write_text("<row><id>1</id></row>")
        frame = spark.read.load(str(tmp_path), file_format, **options)
        assert read_of(lambda: frame.select(F.lit(1).alias("one"))).format == file_format.lower()


DATABASE = "jdbc:derby:memory:reads"


@pytest.fixture(scope="module")
def read(lake):
    lake.cal.write.jdbc(f"{DATABASE};create=true", "APP.SALES")
    return lambda **options: lake.spark.read.load(format="jdbc", url=DATABASE, **options)


class TestJdbc:
    @pytest.mark.parametrize("table", ["APP.SALES", "APP.SALES s", "APP.SALES AS s"])
    def test_an_alias_is_not_part_of_the_name(self, read, table):
        assert read_of(lambda: read(dbtable=table)).paths == (f"jdbc:{DATABASE}/APP.SALES",)

    @pytest.mark.parametrize(
        "options",
        [
            {"dbtable": "(SELECT * FROM APP.SALES WHERE 'hidden' <> 'x') s"},
            {"query": "SELECT * FROM APP.SALES WHERE 'hidden' <> 'x'"},
        ],
    )
    def test_a_query_names_only_its_database(self, read, options):
        write = observe(lambda: read(**options))
        assert (write.reads, write.queried_databases) == ((), (f"jdbc:{DATABASE}",))
        assert "hidden" not in write.model_dump_json()

    @pytest.mark.classic
    @pytest.mark.parametrize(("kind", "name"), [("TEMP VIEW", "asked"), ("TABLE", "kept")])
    def test_so_does_a_query_behind_a_name(self, lake, read, kind, name):
        options = f"url '{DATABASE}', query 'SELECT * FROM APP.SALES'"
        lake.sql(f"CREATE {kind} {name} USING jdbc OPTIONS ({options})")
        assert observe(lambda: lake.spark.table(name)).queried_databases == (f"jdbc:{DATABASE}",)

    def test_a_fetch_through_a_query_is_a_driver_read(self, lake, read):
        def build():
            read(query="SELECT * FROM APP.SALES").collect()
            return lake.orders

        assert [it.queried_database for it in observe(build).driver_reads] == [f"jdbc:{DATABASE}"]


@pytest.mark.parametrize(
    "round_trip",
    [
        classic(lambda spark, it: it.rdd.zipWithIndex().map(lambda pair: pair[0]).toDF(it.schema)),
        lambda spark, it: spark.createDataFrame(it.toPandas()),
        lambda spark, it: spark.createDataFrame(it.collect()),
        lambda spark, it: spark.createDataFrame(list(it.toLocalIterator())),
        since("4.0", lambda spark, it: spark.createDataFrame(it.toArrow())),
    ],
    ids=["rdd", "toPandas", "collect", "toLocalIterator", "toArrow"],
)
def test_rows_that_leave_the_plan_are_a_driver_read_and_an_opaque_source(lake, round_trip):
    write = observe(lambda: round_trip(lake.spark, lake.cal.select("*")))
    assert {(it.dataset.location, it.values_taken) for it in write.driver_reads} == {
        (str(lake.root / "cal"), True)
    }
    assert (write.reads, bool(write.opaque_sources), write.is_empty) == ((), True, False)


def test_an_input_that_was_not_seen_is_unproven_only_behind_a_frame(spark, tmp_path):
    terms = contract([ORDERS], location=f"{tmp_path}/out")
    with enforce(spark, terms, mode="warn") as guard:
        for rows in (lambda: [(1,)], lambda: pd.DataFrame({"id": [1]})):
            spark.createDataFrame(rows()).write.mode("append").parquet(f"{tmp_path}/out")
        spark.range(1).write.mode("append").parquet(f"{tmp_path}/out")
    assert [report.passed for report in guard.reports] == [False, True, False]
    assert "rows from a frame" in guard.reports[1].unproven[0].message


def test_a_list_that_is_taken_from_a_frame_may_hold_an_input(spark, tmp_path):
    with enforce(spark, contract([ORDERS], location=f"{tmp_path}/out")) as guard:
        rows = pd.DataFrame({"id": [1]}).to_dict("records")
        spark.createDataFrame(rows).write.parquet(f"{tmp_path}/out")
    assert "rows from a frame" in guard.reports[0].unproven[0].message
