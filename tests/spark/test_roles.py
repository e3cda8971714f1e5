"""The three role verdicts, on real plans. `orders` is a SOURCE and `cal` is CONTROL."""

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

from invaract_dagster.spark import enforce
from tests.support.spark import judged, refused, verdicts
from tests.support.writes import CAL, ORDERS, contract, types_of


def joined(lake):
    return lake.orders.join(lake.cal, "day")


def self_joined_checkpoint(lake):
    saved = joined(lake).localCheckpoint()
    return saved.alias("a").join(saved.alias("b"), "id")


def cached_join(lake):
    return lake.orders.join(lake.cal, lake.orders["day"] == lake.cal["day"]).cache()


def passthrough(batches):
    yield from batches


def shout(column):
    return F.udf(lambda value: f"{value}!")(column)


CONFORMS = {
    "join": lambda it: joined(it).select("id"),
    "the other side's file name": lambda it: it.orders.withColumn("f", F.input_file_name()).join(
        it.cal, "day", "semi"
    ),
    "alias": lambda it: it.orders.join(it.cal.alias("calendar"), "day").select("id"),
    "self-join": lambda it: joined(it).join(it.cal.alias("again"), "day").select("id"),
    "renamed before the filter": lambda it: (
        joined(it).withColumnRenamed("batch", "b").where("b > 1").select("id")
    ),
    "except all": lambda it: it.orders.select("id").exceptAll(it.cal.select("batch")),
    "intersect": lambda it: it.orders.select("id").intersect(it.cal.select("batch")),
    "exists": "SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM cal c WHERE c.day = o.day)",
    "in": "SELECT id FROM orders WHERE day IN (SELECT day FROM cal)",
    "scalar filter": "SELECT id FROM orders WHERE day = (SELECT max(day) FROM cal)",
    "cte": "WITH c AS (SELECT * FROM cal) SELECT id FROM orders JOIN c USING (day)",
    "inner using": lambda it: it.orders.join(it.cal, "day", "inner").select("id", "day"),
    "left using": lambda it: it.orders.join(it.cal, "day", "left").select("id", "day"),
    "semi using": lambda it: it.orders.join(it.cal, "day", "semi").select("id", "day"),
    "exploded, then dropped": lambda it: (
        joined(it).select("id", F.explode(F.array("batch")).alias("b")).drop("b")
    ),
    "rollup key": "SELECT cust, count(DISTINCT id) n FROM orders JOIN cal USING (day) "
    "GROUP BY ROLLUP (cust, batch)",
    "sort key": lambda it: joined(it).orderBy("batch").select("id"),
    "count(*)": "SELECT id, (SELECT count(*) FROM cal) n FROM orders",
    "other struct field": lambda it: (
        joined(it).select(F.struct("id", "batch").alias("s")).select("s.id")
    ),
    "checkpoint": lambda it: joined(it).localCheckpoint().select("id"),
    "self-joined checkpoint": lambda it: self_joined_checkpoint(it).select("b.cust"),
    "cache": lambda it: cached_join(it).select(it.orders["day"]),
    "filter before pandas": lambda it: (
        joined(it)
        .select("id", "amt")
        .join(it.orders.select("id").mapInPandas(passthrough, "id long"), "id")
    ),
    "counted on the driver": lambda it: it.orders.limit(it.cal.count()),
}
CONTRADICTS = {
    "copied": lambda it: joined(it).select("id", "batch"),
    "computed": lambda it: joined(it).select((F.col("id") + F.col("batch")).alias("id")),
    "aggregated": lambda it: joined(it).groupBy("id").agg(F.max("batch").alias("b")),
    "udf": lambda it: joined(it).select("id", shout("batch").alias("b")),
    "case condition": lambda it: joined(it).select(F.when(F.col("batch") > 1, F.col("id"))),
    "union right": lambda it: it.orders.select("id").union(it.cal.select("batch")),
    "union left": lambda it: it.cal.select("batch").union(it.orders.select("id")),
    "union under one alias": lambda it: (
        it.orders.alias("t").select("t.id").union(it.cal.alias("t").select("t.batch"))
    ),
    "scalar subquery": "SELECT id, (SELECT max(batch) FROM cal) b FROM orders",
    "cte": "WITH c AS (SELECT batch b FROM cal) SELECT id, y.b FROM orders, c x, c y",
    "right using": lambda it: it.orders.join(it.cal, "day", "right").select("id", "day"),
    "full using": lambda it: it.orders.join(it.cal, "day", "full").select("id", "day"),
    "exploded": lambda it: joined(it).select("id", F.explode(F.array("batch")).alias("b")),
    "window argument": lambda it: joined(it).select(
        "id", F.sum("batch").over(Window.partitionBy("id")).alias("b")
    ),
    "checkpoint": lambda it: joined(it).select("id", "batch").localCheckpoint(),
    "self-joined checkpoint": lambda it: self_joined_checkpoint(it).select("id", "b.batch"),
    "cache": lambda it: cached_join(it).select("id", it.cal["day"]),
    "file metadata": lambda it: it.orders.crossJoin(it.cal.select("_metadata.file_size")),
}
CANNOT_DETERMINE = {
    "file name": lambda it: it.orders.crossJoin(it.cal.select(F.input_file_name())),
    "file block": "WITH c AS (SELECT 1 FROM cal) SELECT id, n FROM orders, "
    "(SELECT input_file_block_start() + input_file_block_length() n FROM c)",
    "window key": lambda it: joined(it).select(
        F.sum("amt").over(Window.partitionBy("batch")).alias("s")
    ),
    "rank order": lambda it: joined(it).select(
        "id", F.rank().over(Window.orderBy("batch")).alias("r")
    ),
    "pandas": lambda it: joined(it).select("id", "batch").mapInPandas(passthrough, "id long"),
    "written exists": "SELECT id, EXISTS (SELECT 1 FROM cal c WHERE c.day = o.day) e FROM orders o",
    "local rows": lambda it: joined(it).select("id").union(it.spark.createDataFrame([(1,)])),
    "watermark": lambda it: it.orders.where(F.col("day") >= it.cal.first().day),
    "collected": lambda it: joined(it).select("id", F.lit(it.cal.collect()[0].batch).alias("b")),
    "to pandas": lambda it: it.orders.limit(len(it.cal.toPandas())),
}


def report_for(lake, job):
    return judged(lambda: lake.sql(job) if isinstance(job, str) else job(lake))


@pytest.fixture(autouse=True, scope="module")
def forget_cached_joins(spark):
    yield
    spark.catalog.clearCache()


@pytest.mark.parametrize("job", CONFORMS.values(), ids=CONFORMS)
def test_control_that_only_shapes_rows_conforms(lake, job):
    report = report_for(lake, job)
    assert verdicts(report) == {"orders": "Conforms", "cal": "Conforms"}
    assert report.passed


@pytest.mark.parametrize("job", CONTRADICTS.values(), ids=CONTRADICTS)
def test_control_that_reaches_a_column_contradicts(lake, job):
    report = report_for(lake, job)
    assert verdicts(report)["cal"] == "Contradicts"
    assert types_of(report) == ["ROLE_CONSISTENCY_VIOLATION"]


@pytest.mark.parametrize("job", CANNOT_DETERMINE.values(), ids=CANNOT_DETERMINE)
def test_an_unproven_path_is_neither_verdict(lake, job):
    report = report_for(lake, job)
    assert verdicts(report)["cal"] == "CannotDetermine"
    assert report.passed


@pytest.mark.parametrize("role", ["DATA_ASSET", "SOURCE"])
def test_business_data_that_only_gates_rows_is_undetermined(lake, role):
    report = judged(lambda: joined(lake).select("id"), contract([ORDERS, {**CAL, "type": role}]))
    assert verdicts(report) == {"orders": "Conforms", "cal": "CannotDetermine"}
    assert report.passed


def test_untyped_and_unread_inputs_get_no_verdict(lake):
    report = judged(lambda: lake.orders, contract([{**ORDERS, "type": None}, CAL]))
    assert verdicts(report) == {}
    assert types_of(report) == ["MISSING_INPUT"]


def test_a_contradiction_names_its_path_alone(lake):
    (violation,) = report_for(lake, CONTRADICTS["exploded"]).violations
    assert violation.message.endswith("cal.batch -> b")
    assert violation.column == "b"


def test_a_leaked_join_key_is_told_which_side_to_select(lake):
    (violation,) = report_for(lake, CONTRADICTS["right using"]).violations
    assert "select the other side's orders.day" in violation.remediation


@pytest.mark.classic
def test_a_value_taken_through_an_rdd_is_unproven(lake):
    def job():
        return joined(lake).select("id", F.lit(lake.cal.select("batch").rdd.first()[0]))

    assert verdicts(judged(job))["cal"] == "CannotDetermine"


@pytest.mark.classic
def test_the_inputs_of_a_frame_rebuilt_from_an_rdd_are_unproven(lake):
    def job():
        indexed = joined(lake).select("id", "batch").rdd.zipWithIndex()
        return indexed.map(lambda pair: (*pair[0], pair[1])).toDF()

    report = judged(job)
    assert report.passed
    assert verdicts(report) == {"orders": "CannotDetermine", "cal": "CannotDetermine"}
    assert "the job took it to an RDD" in report.unproven[0].message


def test_an_input_that_comes_back_from_pandas_is_unproven(lake):
    report = judged(
        lambda: lake.spark.createDataFrame(lake.orders.select("id").toPandas()), contract()
    )
    assert (report.passed, verdicts(report)) == (True, {"orders": "CannotDetermine"})
    assert "the job took it to the driver" in report.unproven[0].message


def test_only_control_counts_as_read_on_the_driver(lake):
    against = contract([ORDERS, {**CAL, "type": "SOURCE"}])
    (violation,) = judged(lambda: CANNOT_DETERMINE["watermark"](lake), against).violations
    assert violation.type == "MISSING_INPUT"
    assert "took it to the driver" in violation.remediation


def test_a_driver_read_is_never_undeclared(lake):
    job = CANNOT_DETERMINE["watermark"]
    assert judged(lambda: job(lake), contract(), reject_undeclared_inputs=True).passed


def test_the_check_is_off_until_the_session_turns_it_on(lake, out):
    leak = joined(lake).select("id", "batch").write.mode("overwrite")
    with enforce(lake.spark, contract([ORDERS, CAL])) as guard:
        leak.parquet(out)
        lake.spark.conf.set("spark.invaract.roleConsistency", "TRUE")
        try:
            refused(lambda: leak.parquet(out))
        finally:
            lake.spark.conf.unset("spark.invaract.roleConsistency")
    off, on = (report.to_event() for report in guard.reports)
    assert (off["status"], off["roleConformance"]) == ("PASSED", [])
    assert on["status"] == "FAILED"
    assert [(it["dataset"], it["datasetType"], it["verdict"]) for it in on["roleConformance"]] == [
        ("orders", "SOURCE", "Conforms"),
        ("cal", "CONTROL", "Contradicts"),
    ]
    assert on["columnLineage"] == {"id": ["orders.id"], "batch": ["cal.batch"]}
