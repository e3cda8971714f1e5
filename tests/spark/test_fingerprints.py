"""What moves a fingerprint and what does not, on real plans."""

import datetime
import json

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

from invaract_dagster.spark import enforce, written_query
from invaract_dagster.verify.report import RecordedWrite
from invaract_dagster.writes.fingerprints import HASH_VERSION, compare
from tests.support.spark import classic, observe
from tests.support.writes import contract

ROWS = "<rows>"
DATES = "the query's dates and UUIDs, which may be the run's own"
ZONE, ANSI = "the session's time zone", "the session's ANSI mode"


def fingerprints(lake, query):
    def build():
        return lake.sql(query) if isinstance(query, str) else query(lake.orders)

    write = observe(build, compute_fingerprint=True)
    assert write.fingerprints, write.unknown("lineage")
    return write.fingerprints


def moved(before, after):
    change = compare(before, after)
    assert change.not_compared is None
    return {*change.changed, *([ROWS] if change.rows_changed else [])}


def times(factor):
    return F.udf(lambda value: value * factor, "long")


def scaling(factor):
    def scale(batches):
        for batch in batches:
            yield batch[["id"]] * factor

    return lambda df: df.mapInPandas(scale, "id long")


def select(value):
    return lambda df: df.select("id", value().alias("x"))


def sql(value, rest=""):
    return f"SELECT id, {value} AS x FROM orders {rest}"


SELF_JOIN = "SELECT a.id, {} x FROM orders a JOIN orders b ON a.cust = b.cust"
SAME = {
    "steps, aliases and order": (
        lambda df: df.select("id", ((F.col("amt") + 1) * 2).alias("x")),
        lambda df: (
            df.alias("o")
            .withColumn("more", F.col("o.amt") + 1)
            .withColumnRenamed("more", "step")
            .select((F.col("step") * 2).alias("x"), F.upper("cust").alias("other"), "id")
        ),
    ),
    "a CTE": (
        sql("upper(trim(cust))", "WHERE id > 1"),
        "WITH t AS (SELECT id k, trim(cust) c FROM orders) "
        "SELECT upper(c) x, k id FROM t WHERE k > 1",
    ),
    "filters in steps": (
        lambda df: df.where((F.col("id") > 1) & (F.col("cust") == "a")),
        lambda df: df.where(F.col("cust") == "a").repartition(2).where(F.col("id") > 1).sort("id"),
    ),
    "the order of keys": (
        "SELECT id, cust, sum(amt) x FROM orders GROUP BY id, cust",
        "SELECT id, cust, sum(amt) x FROM orders GROUP BY cust, id",
    ),
    "a run's date": (
        lambda df: df.where("day = '2026-01-01'").withColumn("x", F.lit(datetime.date(2026, 1, 1))),
        lambda df: df.where("day = '2026-02-03'").withColumn("x", F.lit(datetime.date(2026, 2, 3))),
    ),
    "a run's time, in a batch's name": (
        sql("'load_20260101-010203 2026_01_01 2026-01-01T01-02-03'"),
        sql("'load_20260203-040506 2026_02_03 2026-02-03T04-05-06'"),
    ),
    "seeds that Spark draws, binary literals and lambdas": 2
    * (
        lambda df: df.sample(0.5).select(
            F.rand().alias("a"),
            F.expr("uuid()").alias("b"),
            F.shuffle(F.array("id")).alias("c"),
            F.lit(b"ab").alias("d"),
            F.transform(F.array("id"), lambda it: it + 1).alias("e"),
            times(2)("id").alias("f"),
        ),
    ),
    "subqueries, rollups and windows": 2
    * (
        """SELECT cust, sum(amt) s, rank() OVER (ORDER BY sum(amt)) r,
        (SELECT max(batch) FROM cal) m FROM orders o
        WHERE EXISTS (SELECT 1 FROM cal WHERE cal.day = o.day) AND id BETWEEN 1 AND 5
        AND id IN (SELECT id FROM range(3)) GROUP BY ROLLUP (cust)""",
    ),
    "mapInPandas": (scaling(2), scaling(2)),
}
MOVES = {
    "an operator": (sql("id + 1"), sql("id - 1"), {"x"}),
    "a function": (sql("upper(cust)"), sql("lower(cust)"), {"x"}),
    "a cast": (sql("CAST(amt AS int)"), sql("CAST(amt AS long)"), {"x"}),
    "try_cast": (sql("CAST(cust AS int)"), sql("TRY_CAST(cust AS int)"), {"x"}),
    "a branch": (sql("IF(id > 1, 'a', 'b')"), sql("IF(id > 1, 'a', 'c')"), {"x"}),
    "a sentinel date": (sql("DATE'9999-12-31'"), sql("DATE'1900-01-01'"), {"x"}),
    "a seed": (select(lambda: F.rand(1)), select(lambda: F.rand(2)), {"x"}),
    "a window": (
        select(lambda: F.lag("amt").over(Window.partitionBy("cust").orderBy("id"))),
        select(lambda: F.lag("amt").over(Window.partitionBy("cust").orderBy(F.desc("id")))),
        {"x"},
    ),
    "a union's second branch": (
        f"{sql(1)} UNION ALL {sql(2)}",
        f"{sql(1)} UNION ALL {sql(3)}",
        {"x"},
    ),
    "a side of a self-join": (SELF_JOIN.format("a.amt"), SELF_JOIN.format("b.amt"), {"x"}),
    "a subquery's filter": (
        sql("(SELECT max(batch) FROM cal WHERE batch > 1)"),
        sql("(SELECT max(batch) FROM cal WHERE batch > 2)"),
        {"x"},
    ),
    "a closure": (select(lambda: times(2)("id")), select(lambda: times(3)("id")), {"x"}),
    "mapInPandas": (scaling(2), scaling(3), {"id", ROWS}),
    "a pandas UDF": (
        select(lambda: F.pandas_udf(lambda it: it + 1, "long")("id")),
        select(lambda: F.pandas_udf(lambda it: it - 1, "long")("id")),
        {"x"},
    ),
    "applyInPandas": (
        lambda df: df.groupBy("cust").applyInPandas(lambda it: it.head(1), "id long"),
        lambda df: df.groupBy("cust").applyInPandas(lambda it: it.tail(1), "id long"),
        {"id", ROWS},
    ),
    "a filter": (sql(1, "WHERE id > 1"), sql(1, "WHERE id > 2"), {ROWS}),
    "the patterns of LIKE ANY": (
        sql("cust LIKE ANY ('a%', 'b%')"),
        sql("cust LIKE ANY ('a%', 'c%')"),
        {"x"},
    ),
    "how many nulls drop a row": (lambda df: df.dropna("any"), lambda df: df.dropna("all"), {ROWS}),
    "a join": (sql(1, "JOIN cal USING (day)"), sql(1, "LEFT JOIN cal USING (day)"), {ROWS}),
    "a grouping": (sql("sum(amt)", "GROUP BY id"), sql("sum(amt)", "GROUP BY id, cust"), {ROWS}),
    "the order of a limit": (sql(1, "ORDER BY id LIMIT 1"), sql(1, "ORDER BY amt LIMIT 1"), {ROWS}),
    "the keys of a deduplication": (
        lambda df: df.dropDuplicates(["id"]),
        lambda df: df.dropDuplicates(["cust"]),
        {ROWS},
    ),
}


@pytest.mark.parametrize("case", SAME)
def test_the_same_logic_has_the_same_hashes(lake, case):
    before, after = (fingerprints(lake, query) for query in SAME[case])
    assert moved(before, after) == set()
    assert set(after.not_covered) - {ZONE, ANSI} == ({DATES} if "a run's" in case else set())


@pytest.mark.parametrize(
    ("value", "settings"),
    [
        ("upper(cust)", set()),
        ("id + 1", {ANSI}),
        ("hour(timestamp_seconds(id))", {ZONE}),
        ("CAST(timestamp_seconds(id) AS date)", {ZONE, ANSI}),
    ],
)
def test_a_setting_that_decides_a_value_is_listed_as_not_covered(lake, value, settings):
    assert set(fingerprints(lake, sql(value)).not_covered) == settings


def test_a_readers_options_are_listed_as_not_covered(lake, tmp_path):
    (tmp_path / "a.csv").write_text("1\n")
    read, listed = lake.spark.read, ("the options and the schema given to a reader",)
    assert fingerprints(lake, lambda _: read.csv(str(tmp_path))).not_covered == listed
    some_files = read.parquet(str(lake.root / "cal"), pathGlobFilter="*.parquet")
    assert fingerprints(lake, lambda _: some_files).not_covered == listed


@pytest.mark.parametrize("cut_off", ["day > '2026-01-01'", "id > 20260101"])
def test_a_cut_off_that_may_be_the_runs_date_is_listed_as_not_covered(lake, cut_off):
    assert DATES in fingerprints(lake, sql(1, f"WHERE {cut_off}")).not_covered


def test_what_a_udfs_hash_cannot_see_is_listed_with_its_name(lake):
    rates = bytearray(b"ab")

    def priced(value):
        return rates[value]

    hashed = fingerprints(lake, select(lambda: F.udf(priced, "long")("id")))
    assert hashed.not_covered == ("the value of rates in the function priced",)


@pytest.mark.parametrize("case", MOVES)
def test_a_change_moves_its_own_hash_and_no_other(lake, case):
    before, after, expected = MOVES[case]
    assert moved(fingerprints(lake, before), fingerprints(lake, after)) == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from_json(cust, 'k int')", "from_json(cust, 'k int', map('mode', 'FAILFAST'))"),
        classic("X'01'", "X'02'"),
        ("named_struct('a', id, 'b', 1).a", "named_struct('a', id, 'b', 1).b"),
        ("sum(id) OVER ()", "try_sum(id) OVER ()"),
    ],
)
def test_what_the_plans_json_leaves_out_counts_too(lake, before, after):
    assert moved(fingerprints(lake, sql(before)), fingerprints(lake, sql(after))) == {"x"}


def test_views_and_checkpoints_leave_no_mark(lake):
    lake.sql("CREATE OR REPLACE TEMP VIEW trimmed AS SELECT id, trim(cust) c FROM orders")
    direct = fingerprints(lake, sql("upper(trim(cust))"))
    assert fingerprints(lake, "SELECT id, upper(c) x FROM trimmed") == direct

    def checkpointed(df):
        return df.selectExpr("id", "trim(cust) c").localCheckpoint().selectExpr("id", "upper(c) x")

    assert fingerprints(lake, checkpointed) == direct


@pytest.mark.classic
def test_a_formula_that_doubles_with_each_step_is_never_inlined(lake):
    def doubling(first):
        def build(df):
            df = df.select((F.col("id") + first).alias("x"))
            for _ in range(40):
                df = df.select((F.col("x") + F.col("x")).alias("x"))
            return df

        return build

    assert moved(fingerprints(lake, doubling(1)), fingerprints(lake, doubling(2))) == {"x"}


def test_rows_from_the_driver_are_listed_as_not_covered(lake):
    assert fingerprints(lake, "SELECT * FROM VALUES (1) t(id)").not_covered == ("local rows",)


@pytest.mark.classic
def test_a_broadcast_variable_is_listed_as_not_covered(lake):
    rates = lake.spark.sparkContext.broadcast({1: 2})
    hashed = fingerprints(lake, select(lambda: F.udf(lambda it: rates.value[it], "long")("id")))
    assert hashed.not_covered == ("the value of a broadcast variable in the function <lambda>",)


def test_no_hash_spells_out_a_literal(lake):
    stored = fingerprints(lake, f"SELECT 'secret' a, '{'ab' * 32}' b").model_dump_json()
    assert b"secret".hex() not in stored
    assert "ab" * 32 not in stored


def test_a_view_that_is_an_input_counts_by_its_name_alone(lake, tmp_path):
    declared = contract([{"name": "ids", "location": "default.fingerprinted"}], location="out")

    def defined_as(value, folder):
        lake.sql(f"CREATE OR REPLACE VIEW fingerprinted AS SELECT {value} id FROM range(2)")
        with enforce(lake.spark, declared, compute_fingerprint=True) as guard:
            lake.spark.table("fingerprinted").write.parquet(str(tmp_path / folder / "out"))
        return guard.reports[0].write.fingerprints

    try:
        assert moved(defined_as("id", "a"), defined_as("id + 1", "b")) == set()
    finally:
        lake.sql("DROP VIEW IF EXISTS fingerprinted")


def test_nothing_is_hashed_while_the_option_is_off(lake):
    assert observe(lambda: lake.orders).fingerprints is None


def run_job(lake, folder, factor, *more_columns):
    """Copy the orders to a folder of their own, and write from there by way of scratch."""
    lake.orders.selectExpr("*", *more_columns).write.parquet(str(folder / "in"))
    declared = contract(
        [{"name": "orders", "location": str(folder / "in"), "schema": {"fields": FIELDS}}],
        [{"name": "out", "location": str(folder / "out")}],
    )
    with enforce(
        lake.spark, declared, compute_fingerprint=True, scratch=[str(folder / "tmp")]
    ) as guard:
        orders = lake.spark.read.parquet(str(folder / "in")).distinct()
        orders.select("id", (F.col("id") * factor).alias("x")).write.parquet(str(folder / "tmp"))
        lake.spark.read.parquet(str(folder / "tmp")).write.parquet(str(folder / "out"))
    return guard.reports[0]


FIELDS = [{"name": "id", "type": "long"}]


def test_a_read_is_known_by_its_input_and_scratch_by_what_filled_it(lake, tmp_path):
    first = run_job(lake, tmp_path / "a", 2)
    changed = run_job(lake, tmp_path / "b", 3, "1 AS unrelated")
    assert moved(first.write.fingerprints, changed.write.fingerprints) == {"x"}
    stored = json.loads(json.dumps(first.to_record().to_json()))
    assert RecordedWrite.from_json(stored).write.fingerprints == first.write.fingerprints
    event, other = (it.to_event()["fingerprints"] for it in (first, changed))
    assert event["outputs"]["x"]["expression"] == {
        "version": HASH_VERSION,
        "algorithm": "SHA-256",
        "value": first.write.fingerprints.by_column["x"],
    }
    assert event["overall"] != other["overall"]
    assert (event["rows"], event["outputs"]["id"]) == (other["rows"], other["outputs"]["id"])
    assert not [it for it in first.unproven if "computeFingerprint" in it.message]


def test_a_fault_in_hashing_refuses_nothing(lake, tmp_path, monkeypatch):
    monkeypatch.setattr(written_query, "fingerprints_of", None)
    report = run_job(lake, tmp_path, 2)
    assert report.landed
    assert report.to_event()["fingerprints"] is None
    assert [it for it in report.unproven if "computeFingerprint" in it.message]
