"""What the plan proves of a column's values."""

import cProfile
import json
import operator
from functools import reduce
from types import SimpleNamespace

import pyarrow
import pytest
from pyarrow import parquet
from pyspark.sql import functions as F

from invaract_dagster.spark import enforce
from invaract_dagster.spark.written_query import SparkQuery
from tests.support.proof_cases import (
    ASSUMED,
    CASES,
    COLUMNS,
    NO,
    OPAQUE,
    PERCENT,
    POSITIVE,
    UNPROVED,
    YES,
    given,
)
from tests.support.proofs import (
    NOT_NULL,
    ansi_mode,
    between,
    database_table,
    declared,
    length,
    one_of,
    proved,
    summary,
    verdicts_of,
)
from tests.support.random_values import register_udfs
from tests.support.sessions import is_remote
from tests.support.spark import observe, refused, since
from tests.support.writes import cases, contract, types_of

pytestmark = pytest.mark.usefixtures("proofs_may_not_crash")


@pytest.fixture(scope="module")
def data(spark, tmp_path_factory):
    root, frames = tmp_path_factory.mktemp("proofs"), {}
    register_udfs(spark)
    nulls = spark.range(1).selectExpr(
        *(f"CAST(NULL AS {it}) {name}" for name, it in COLUMNS.items())
    )
    for name in ("t", "known"):
        nulls.write.parquet(str(root / name))
        frames[name] = spark.read.parquet(str(root / name))
        frames[name].createOrReplaceTempView(name)
    schema = {"fields": declared(observe(lambda: nulls).target.columns, ASSUMED)}
    inputs = [
        {"name": "known", "location": str(root / "known"), "schema": schema, "optional": True},
        {"name": "t", "location": str(root / "t"), "optional": True},
    ]
    yield SimpleNamespace(inputs=inputs, root=root, **frames)
    for name in frames:
        spark.catalog.dropTempView(name)


def verdict(data, build, promise, field="x"):
    (result,) = proved(observe(build), {field: promise}, data.inputs)
    return summary(result)


def guard(spark, data, fields, location="out", **options):
    """`fields` has each field's type and promises."""
    schema = {"fields": [{"name": name, "type": it, **more} for name, (it, more) in fields.items()]}
    return enforce(spark, contract(data.inputs, location=location, schema=schema), **options)


@pytest.mark.parametrize("case", CASES, ids=lambda it: it.sql)
def test_the_verdict_on_sql(spark, data, case):
    with ansi_mode(spark, case.ansi):
        found = verdict(data, lambda: spark.sql(case.sql), case.promise, case.field)
    assert (case.sql, found) == (case.sql, (is_remote(spark) and case.on_connect) or case.verdict)


def clamped(x):
    return F.when(x < 0, 0).when(x > 100, 100).otherwise(x)


@cases(
    "build, field, promise, expected",
    {
        "isNotNull": (lambda t: t.where(t.s.isNotNull()), "s", NOT_NULL, YES),
        "between": (lambda t: t.where(t.m.between(0, 100)), "m", PERCENT, YES),
        "a float bound": (lambda t: t.where((t.d > 0) & (t.d <= 0.1)), "d", between(0, 0.1), YES),
        "isin": (lambda t: t.where(t.c.isin("a", "b")), "c", one_of("a", "b"), YES),
        "dropna": (lambda t: t.dropna(subset=["i", "d"]), "d", NOT_NULL, YES),
        "dropna of all": (lambda t: t.dropna("all", subset=["i", "d"]), "d", NOT_NULL, UNPROVED),
        "fillna": (lambda t: t.where("d < 100 AND d > 0").fillna(0), "d", PERCENT, YES),
        "clamp": (lambda t: t.withColumn("n", clamped(t.n)), "n", PERCENT, YES),
        "renamed": (lambda t: t.where(t.j > 0).toDF("j", "i", *t.columns[2:]), "i", NOT_NULL, YES),
        "count": (lambda t: t.groupBy("c").count(), "count", between(1), YES),
        "join": (lambda t: t.select("i").join(t.select("i"), "i"), "i", NOT_NULL, YES),
        "by name": (
            lambda t: t.select("i", F.lit(1).alias("j")).unionByName(t.select("j", "i")),
            *("j", NOT_NULL, UNPROVED),
        ),
        "a UDF": (lambda t: t.select(F.udf(str)("i").alias("s")), "s", NOT_NULL, OPAQUE),
        "after a UDF": (
            lambda t: t.select(F.udf(str)("i").alias("s")).where("s IS NOT NULL"),
            *("s", NOT_NULL, OPAQUE),
        ),
        "dropna after a pandas UDF": (
            lambda t: t.select(F.pandas_udf(lambda it: it, "int")("i").alias("i")).dropna(),
            *("i", NOT_NULL, OPAQUE),
        ),
        "a UDF with a function's name": (
            lambda t: t.select(F.udf(abs, "int")("i").alias("i")).dropna(),
            *("i", NOT_NULL, OPAQUE),
        ),
        "dropna of three": (lambda t: t.dropna(subset=["i", "j", "s"]), "i", NOT_NULL, YES),
        "mapInPandas": (
            lambda t: t.where("i > 0").select("i").mapInPandas(lambda it: it, "i int"),
            *("i", NOT_NULL, OPAQUE),
        ),
    },
)
def test_the_verdict_on_a_dataframe(data, build, field, promise, expected):
    assert verdict(data, lambda: build(data.t), promise, field) == expected


@pytest.fixture(scope="module")
def database(spark):
    return database_table(spark)


@pytest.mark.parametrize(
    ("expression", "test", "promise", "expected"),
    [
        ("s", "x = 'gbp'", one_of("gbp"), UNPROVED),
        ("s", "x = 'gbp'", one_of("GBP"), UNPROVED),
        ("s", "x IN ('a', 'b') OR x <=> 'c'", one_of("a", "b", "c"), UNPROVED),
        ("s", "length(x) = 3", length(exact=3), UNPROVED),
        ("s", "x = 'gbp'", NOT_NULL, YES),
        ("s", "concat(x, 'a') IS NOT NULL", NOT_NULL, UNPROVED),
        ("upper(s)", "x = 'GBP'", one_of("GBP"), UNPROVED),
        ("trim(s)", "x IS NOT NULL", NOT_NULL, YES),
        ("CASE WHEN s = 'gbp' THEN 1 END", "x = 1", NOT_NULL, UNPROVED),
        ("CAST(m AS int)", "x >= 1", between(1), UNPROVED),
        ("f", "x >= 0 AND x <= 100", PERCENT, UNPROVED),
        ("i", "x >= 0", POSITIVE, YES),
        ("m", "x >= 0", POSITIVE, YES),
        ("sum(i)", "x >= 0", POSITIVE, YES),
    ],
)
def test_a_database_may_test_by_its_own_rules(data, database, expression, test, promise, expected):
    rows = database.selectExpr(f"{expression} x").where(test)
    assert verdict(data, lambda: rows, promise) == expected


def test_one_branch_from_a_database_keeps_a_union_from_being_narrowed(data, database):
    rows = data.t.select("s").union(database.select("s")).where("s = 'gbp'")
    assert verdict(data, lambda: rows, one_of("gbp"), "s") == UNPROVED


def test_a_filter_after_a_view_of_a_udf_proves_nothing(spark, data):
    data.t.selectExpr("any_int(i) x").createOrReplaceTempView("called")
    try:
        assert verdict(data, lambda: spark.table("called").dropna(), NOT_NULL) == OPAQUE
    finally:
        spark.catalog.dropTempView("called")


@pytest.mark.parametrize(
    "is_eager", [pytest.param(True, marks=pytest.mark.classic), since("4.0", False)]
)
def test_a_filter_after_a_checkpoint_of_a_udf_counts(spark, data, out, is_eager):
    with guard(spark, data, {"x": ("int", NOT_NULL)}, static_data_quality=True) as open_guard:
        data.t.selectExpr("any_int(i) x").localCheckpoint(is_eager).dropna().write.parquet(out)
    assert verdicts_of(open_guard.reports[0]) == {"x NOT NULL": YES}


def test_an_assumption_covers_only_the_rows_of_its_input(spark, data):
    paths = [str(data.root / name) for name in ("known", "t")]
    assert verdict(data, lambda: spark.read.parquet(paths[0]), PERCENT, "i") == given("i")
    assert verdict(data, lambda: spark.read.parquet(*paths), PERCENT, "i") == UNPROVED
    everything = spark.read.option("recursiveFileLookup", "true").parquet(str(data.root))
    assert verdict(data, lambda: everything, PERCENT, "i") == UNPROVED
    whole = {**data.inputs[0], "location": str(data.root)}
    (result,) = proved(observe(lambda: everything), {"i": PERCENT}, [whole, data.inputs[1]])
    assert summary(result) == UNPROVED


@pytest.mark.parametrize("column", [since("4.0", "k"), since("4.0", "st.k")])
def test_a_collation_makes_other_texts_equal(spark, data, tmp_path, column):
    text = "'A' COLLATE UTF8_LCASE"
    spark.sql(f"SELECT {text} k, named_struct('k', {text}) st").write.parquet(str(tmp_path / "k"))
    rows = spark.read.parquet(str(tmp_path / "k")).where(f"{column} = 'a'")
    rows = rows.selectExpr(f"{column} x")
    assert rows.first().x == "A"
    assert verdict(data, lambda: rows, one_of("a")) in (UNPROVED, OPAQUE)


def test_a_view_is_seen_into_as_far_as_its_literals_are_known(spark, data):
    data.t.where("s IS NOT NULL").where("c IN ('a,b')").createOrReplaceTempView("filtered")
    try:
        assert verdict(data, lambda: spark.table("filtered"), NOT_NULL, "s") == YES
        found = verdict(data, lambda: spark.table("filtered"), one_of("a", "b"), "c")
        assert found == (OPAQUE if is_remote(spark) else NO)
    finally:
        spark.catalog.dropTempView("filtered")


def test_the_report_and_the_event_have_each_result(spark, data, out):
    fields = {
        "i": ("int", NOT_NULL | PERCENT),
        "j": ("int", POSITIVE),
        "s": ("string", length(max=4)),
    }
    with guard(spark, data, fields, static_data_quality=True) as open_guard:
        data.known.where("i IS NOT NULL").selectExpr("i", "j", "soundex(s) s").write.parquet(out)
    (report,) = open_guard.reports
    assert verdicts_of(report) == {
        "i NOT NULL": YES,
        "i >= 0 and <= 100": given("i"),
        "j >= 0": UNPROVED,
        "s LENGTH <= 4": OPAQUE,
    }
    results = json.loads(json.dumps(report.to_event()))["dataQuality"]
    assert [it["verdict"] for it in results] == [YES, YES, UNPROVED, OPAQUE]
    assumed = {"input": "known", "field": "i", "constraint": ">= 0 and <= 100"}
    assert assumed in results[1]["assumptions"]


def test_a_violated_constraint_refuses_the_write(spark, data, tmp_path, out):
    rows = data.known.selectExpr("-1 - i x")
    with guard(spark, data, {"x": ("int", POSITIVE)}, static_data_quality=True):
        report = refused(lambda: rows.write.parquet(out))
        assert not (tmp_path / "out").exists()
        rows.limit(0).write.mode("append").parquet(out)
    assert types_of(report) == ["DATA_QUALITY_VIOLATION"]
    assert "known.i is >= 0 and <= 100" in report.violations[0].message


def test_strict_nullability_accepts_a_column_that_is_proved_not_null(spark, data, out):
    with guard(spark, data, {"j": ("int", NOT_NULL)}, strict_nullability=True):
        report = refused(lambda: data.t.select("j").write.parquet(out))
        data.t.where("j IS NOT NULL").select("j").write.parquet(out)
    assert types_of(report) == ["OUTPUT_FIELD_NULLABILITY_MISMATCH"]


def test_a_broken_constraint_that_no_option_refuses_is_listed_as_unproven(spark, data, out):
    with guard(spark, data, {"x": ("int", POSITIVE)}, strict_nullability=True) as open_guard:
        data.t.selectExpr("-1 x").write.parquet(out)
    assert any("range on 'x'" in it.message for it in open_guard.reports[0].unproven)


def test_nothing_is_proved_while_the_options_are_off(spark, data, out, monkeypatch):
    monkeypatch.setattr(SparkQuery, "prove", lambda *_, **__: pytest.fail("it was asked"))
    with guard(spark, data, {"x": ("int", POSITIVE)}) as open_guard:
        data.t.selectExpr("-1 x").write.parquet(out)
    assert open_guard.reports[0].constraints == ()


@pytest.fixture
def table(spark):
    columns = "a int, m decimal(4,1), st struct<p:int,q:int>, part string"
    spark.sql(f"CREATE TABLE proved ({columns}) USING parquet PARTITIONED BY (part)")
    yield "proved"
    spark.sql("DROP TABLE proved")


ROW = "1 a, 0.5 m, named_struct('p', 1, 'q', -1) st"


@cases(
    "statement, field, expected",
    {
        "by position": ("SELECT 1 z, -1, NULL, 'x' FROM t", "a", YES),
        "by position, wrongly": ("SELECT -1 z, 1, NULL, 'x' FROM t", "a", NO),
        "by a list": ("(m, a, part) SELECT -1, 1, 'x' FROM t", "a", YES),
        "by name": ("BY NAME SELECT -1 m, 'x' part, NULL st, 1 a FROM t", "a", YES),
        "cast to a smaller type": ("SELECT n, 1, NULL, 'x' FROM t WHERE n > 0 AND n < 9", "a", YES),
        "rounded to zero": ("SELECT 1, m, NULL, 'x' FROM t WHERE m > 0 AND m < 9", "m", UNPROVED),
        "not rounded to zero": ("SELECT 1, m, NULL, 'x' FROM t WHERE m > 1 AND m < 9", "m", YES),
        "a static partition": (f"PARTITION (part = 'x') SELECT {ROW} FROM t", "a", YES),
    },
)
def test_a_table_takes_columns_in_its_own_order_and_types(
    spark, data, table, statement, field, expected
):
    above_zero = {"constraints": [{"type": "range", "gt": 0}]}
    fields = {field: ("int" if field == "a" else "decimal(4,1)", above_zero)}
    with guard(spark, data, fields, table, static_data_quality=True, mode="warn") as open_guard:
        spark.sql(f"INSERT INTO {table} {statement}")
    assert verdicts_of(open_guard.reports[0]) == {f"{field} > 0": expected}


def test_no_insert_is_refused_for_a_partition_or_a_field_that_its_query_does_not_show(
    spark, data, table
):
    inner = {"properties": [{"name": "p", "type": "int", **POSITIVE}, {"name": "q", "type": "int"}]}
    fields = {"part": ("string", NOT_NULL | one_of("x")), "st": ("struct", inner)}
    row = "1, 1, named_struct('q', 1, 'p', -1)"
    with guard(spark, data, fields, table, static_data_quality=True) as open_guard:
        spark.sql(f"INSERT INTO {table} PARTITION (part = 'x') SELECT {row} FROM t")
    assert spark.table(table).first().st.p == 1
    assert set(verdicts_of(open_guard.reports[0]).values()) <= {YES, OPAQUE}


def test_an_append_is_judged_as_the_table_rounds_it(spark, data, table):
    rows = data.t.where("m > 0 AND m < 9").groupBy("c").agg(F.sum("m").alias("m"))
    rows = rows.selectExpr("1 a", "m", "named_struct('p', 1, 'q', 1) st", "c part")
    fields = {"m": ("decimal(4,1)", {"constraints": [{"type": "range", "gt": 0}]})}
    with guard(spark, data, fields, table, static_data_quality=True, mode="warn") as open_guard:
        rows.write.partitionBy("part").mode("append").saveAsTable(table)
    assert verdicts_of(open_guard.reports[0]) == {"m > 0": UNPROVED}


@pytest.mark.parametrize("steps", [pytest.param(1, marks=pytest.mark.classic), since("4.0", 3)])
def test_a_checkpoint_keeps_what_was_proved_before_it(spark, data, out, steps):
    with guard(spark, data, {"i": ("int", PERCENT)}, static_data_quality=True) as open_guard:
        rows = data.known.select("i")
        for _ in range(steps):
            rows = rows.union(rows).localCheckpoint()
        rows.write.parquet(out)
    assert verdicts_of(open_guard.reports[0]) == {"i >= 0 and <= 100": given("i")}


@pytest.mark.classic
@pytest.mark.parametrize(("is_on", "kept"), [(False, 0), (True, 8)])
def test_few_plans_keep_earlier_checkpoints_in_storage(spark, data, is_on, kept):
    from invaract_dagster.spark.classic.plans.rdds import CHECKPOINTS

    with guard(spark, data, {"i": ("int", PERCENT)}, static_data_quality=is_on):
        reduce(lambda rows, _: rows.localCheckpoint(eager=False), range(10), data.t)
        assert sum(it.plan is not None for it in CHECKPOINTS._traces.values()) == kept


def test_two_ranges_are_not_taken_for_each_other(spark, data):
    small, large = spark.range(3), spark.range(100, 200)
    rows = small.join(large, large.id > small.id).select(small.id.alias("x"))
    assert verdict(data, lambda: rows, between(100)) != YES


def test_a_null_is_not_in_an_empty_subquery(spark, data):
    rows = spark.sql("SELECT i x FROM t WHERE i NOT IN (SELECT j FROM t WHERE j > 0)")
    assert rows.collect() == [(None,)]
    assert verdict(data, lambda: rows, NOT_NULL) != YES


def test_a_long_expression_is_proved(data):
    total = reduce(operator.add, [F.col("i")] * 25).alias("x")
    assert verdict(data, lambda: data.known.select(total), between(0, 2500)) == given("i")


def test_ten_times_the_columns_take_ten_times_the_calls(spark, tmp_path):
    def calls_to_prove(width):
        names, folder = [f"c{at}" for at in range(width)], tmp_path / str(width)
        parquet.write_to_dataset(pyarrow.table(dict.fromkeys(names, (1,))), folder)
        write = observe(lambda: spark.read.parquet(str(folder)).dropna())
        promises = dict.fromkeys(names, NOT_NULL | POSITIVE)
        schema = {"fields": declared(write.target.columns, promises)}
        inputs = [{"name": "wide", "location": str(folder), "schema": schema}]
        with cProfile.Profile() as profile:
            results = proved(write, promises, inputs)
        assert {it.verdict for it in results} == {YES}
        return sum(it.callcount for it in profile.getstats())

    assert calls_to_prove(200) < 10.5 * calls_to_prove(20)
