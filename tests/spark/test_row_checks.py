import json
import math
from datetime import date
from decimal import Decimal
from itertools import count
from pathlib import Path

import pytest
from pyarrow import parquet
from pyspark.sql import functions as F

from invaract_dagster.contract.constraints import constraints_of
from invaract_dagster.contract.constraints.kinds import KINDS
from invaract_dagster.evidence.replay import verify_record
from invaract_dagster.policy import parse_policy
from invaract_dagster.spark import enforce
from invaract_dagster.verify import RecordedWrite, VerificationOptions
from tests.support.prefix_kind import PrefixKind
from tests.support.row_checks import (
    BAD_ROWS,
    POSITIVE,
    UNSUPPORTED,
    checking,
    field,
    refused_for_rows,
    when_checked,
)
from tests.support.sessions import is_remote
from tests.support.spark import files_under, refused
from tests.support.writes import cases, contract, types_of

N = field("n", "long", POSITIVE)
INSIDE, FIRST = "in_write", "before_write"
ALGORITHM = "mapreduce.fileoutputcommitter.algorithm.version"
_numbers = count()


@pytest.fixture(scope="module")
def rows(spark, tmp_path_factory):
    """The views `good` and `bad`, of files. The bad row is in the last of two tasks."""
    folder = tmp_path_factory.mktemp("rows")
    for name, last in (("good", 3), ("bad", -987654)):
        made = spark.range(0, 4, 1, 2).selectExpr(f"if(id = 3, {last}L, id) n", "'d1' day")
        made.write.parquet(str(folder / name))
        reader = spark.read.schema("n long, day string")
        reader.parquet(str(folder / name)).createOrReplaceTempView(name)
    return spark.table


class Target:
    """A table that is partitioned by day, with one old row."""

    def __init__(self, spark, folder):
        self.spark, self.path, self.name = spark, str(folder), f"checked_{next(_numbers)}"
        spark.sql(
            f"CREATE TABLE {self.name} USING parquet PARTITIONED BY (day) LOCATION '{folder}' "
            "AS SELECT 100L n, 'd1' day"
        )

    def run(self, write, view):
        if isinstance(write, str):
            return self.spark.sql(write.format(t=self.name, rows=view, path=self.path))
        return write(self.spark.table(view).write, self)

    def state(self):
        return files_under(Path(self.path)), self.spark.catalog.tableExists(self.name)

    def values(self):
        return sorted(row.n for row in self.spark.read.parquet(self.path).collect())


@pytest.fixture
def target(spark, rows, tmp_path):
    made = Target(spark, tmp_path / "out")
    yield made
    spark.sql(f"DROP TABLE IF EXISTS {made.name}")


def by_day(writer, target, mode, **options):
    writer.partitionBy("day").options(**options).mode(mode).parquet(target.path)


def append(writer, target):
    by_day(writer, target, "append")


@cases(
    ("write", "when", "keeps_old"),
    {
        "append": (append, INSIDE, True),
        "overwrite": (lambda w, t: by_day(w, t, "overwrite"), FIRST, False),
        "dynamic overwrite": (
            lambda w, t: by_day(w, t, "overwrite", partitionOverwriteMode="dynamic"),
            INSIDE,
            False,
        ),
        "tasks commit alone": (lambda w, t: by_day(w, t, "append", **{ALGORITHM: 2}), FIRST, True),
        "insertInto": (lambda w, t: w.insertInto(t.name), INSIDE, True),
        "saveAsTable append": (
            lambda w, t: w.partitionBy("day").mode("append").saveAsTable(t.name),
            INSIDE,
            True,
        ),
        "saveAsTable overwrite": (
            lambda w, t: w.option("path", t.path).mode("overwrite").saveAsTable(t.name),
            FIRST,
            False,
        ),
        "INSERT": ("WITH r AS (SELECT * FROM {rows}) INSERT INTO {t} TABLE r", INSIDE, True),
        "INSERT by position, with a cast": (
            "INSERT INTO {t} PARTITION (day = 'd2') SELECT int(n) day FROM {rows}",
            INSIDE,
            True,
        ),
        "INSERT OVERWRITE": ("INSERT OVERWRITE {t} SELECT * FROM {rows}", FIRST, False),
        "INSERT OVERWRITE DIRECTORY": (
            "INSERT OVERWRITE DIRECTORY '{path}' USING parquet SELECT * FROM {rows}",
            FIRST,
            False,
        ),
    },
)
def test_a_bad_row_leaves_the_target_whole_and_good_rows_land(
    spark, target, write, when, keeps_old
):
    before, events = target.state(), []
    day = field("day", "string", {"type": "length", "exact": 2})
    with checking(spark, target.path, N, day, sinks=events.append) as guard:
        refusal = refused_for_rows(lambda: target.run(write, "bad"))
        assert target.state() == before
        target.run(write, "good")
    _, landed = guard.reports
    assert target.values() == [0, 1, 2, 3] + [100] * keeps_old
    assert when_checked(refusal) == when_checked(landed) == (FIRST if is_remote(spark) else when)
    assert (landed.landed, landed.constraints[0].bad_rows) == (True, 0)
    assert not [each for each in landed.unproven if "constraints" in each.message]
    assert landed.write.driver_reads == ()
    assert [(each.path, each.read) for each in landed.write.lineage[0].sources] == [(("n",), 0)]
    (violation,) = refusal.violations
    assert (violation.column, violation.expected) == ("n", ">= 0")
    assert violation.actual == ("1 row" if when_checked(refusal) == FIRST else "at least 1 row")
    assert [each["status"] for each in events] == ["FAILED", "PASSED"]
    assert "987654" not in json.dumps([events, refusal.to_record().to_json()])


@pytest.mark.parametrize("write", ["append", "CTAS"])
def test_no_new_folder_or_table_is_left_behind(spark, rows, out, write):
    def run():
        if write == "append":
            return rows("bad").write.mode("append").parquet(out)
        return spark.sql(f"CREATE TABLE never USING parquet LOCATION '{out}' AS TABLE bad")

    with checking(spark, out, N):
        refused_for_rows(run)
    assert not Path(out).exists()
    assert not spark.catalog.tableExists("never")


@pytest.mark.parametrize("name", ["m", "price.usd", "a `b"])
def test_the_check_leaves_the_written_schema_as_it_is(spark, rows, out, name):
    frame = rows("good").select("n", F.lit(1).alias(name, metadata={"comment": "kept"}))
    Path(out).mkdir()
    with checking(spark, out, N):
        frame.write.mode("append").parquet(out)
    footer = parquet.read_metadata(next(Path(out).glob("*.parquet"))).metadata
    written = json.loads(footer[b"org.apache.spark.sql.parquet.row.metadata"])
    assert written == frame.schema.jsonValue()


def test_rows_that_the_query_drops_are_not_checked(spark, rows, target):
    kept = rows("bad").join(rows("good").select("n"), "n")
    last = rows("bad").orderBy("n").offset(1).limit(2)
    with checking(spark, target.path, N):
        append(kept.write, target)
        append(last.write, target)
    assert target.values() == [0, 0, 1, 1, 2, 100]


@pytest.mark.classic
def test_the_writer_is_left_as_it_was_and_an_explain_writes_nothing(spark, rows, target):
    writer = rows("bad").write.partitionBy("day").mode("append")
    with checking(spark, target.path, N):
        refused_for_rows(lambda: writer.parquet(target.path))
        spark.sql(f"EXPLAIN INSERT INTO {target.name} TABLE good")
    writer.parquet(target.path)
    assert target.values() == [-987654, 0, 1, 2, 100]


@pytest.mark.classic
def test_only_a_check_that_runs_first_costs_jobs(spark, rows, target):
    def jobs(frame, mode):
        context, group = spark.sparkContext, f"rows_{next(_numbers)}"
        context.setJobGroup(group, group)
        with checking(spark, target.path, N):
            by_day(frame.write, target, mode)
        context.setLocalProperty("spark.jobGroup.id", None)
        return len(context.statusTracker().getJobIdsForGroup(group))

    good, proved = rows("good"), rows("bad").where("n >= 0")
    assert jobs(good, "append") == jobs(proved, "overwrite") == 1 < jobs(good, "overwrite")


def test_what_rests_on_an_inputs_promise_is_checked(spark, rows, target):
    source = {"name": "bad", "location": "bad", "schema": {"fields": [N]}}
    with checking(spark, target.path, N, inputs=[source]):
        refused_for_rows(lambda: append(rows("bad").write, target))


def test_warn_mode_counts_the_rows_unless_a_policy_asks_for_the_check(spark, rows, target):
    inject = {"minVerificationOptions": {"runtimeDataQuality": True}}
    policy = parse_policy({"version": "1.0", "inject": inject})
    with checking(spark, target.path, N, mode="warn", org_policy=policy):
        refused_for_rows(lambda: append(rows("bad").write, target))
    with checking(spark, target.path, N, mode="warn") as guard:
        append(rows("bad").union(rows("bad")).write, target)
    (report,) = guard.reports
    assert (types_of(report), report.violations[0].actual) == (BAD_ROWS, "2 rows")
    assert (report.landed, target.values().count(-987654)) == (True, 2)


def test_a_record_gives_the_same_verdict_and_none_on_a_newer_constraint(spark, rows, target):
    with checking(spark, target.path, N) as guard:
        refused_for_rows(lambda: append(rows("bad").write, target))
        append(rows("good").write, target)

    def again(report, terms):
        record = RecordedWrite.from_json(report.to_record().to_json())
        return verify_record(record, terms, None, VerificationOptions())

    for report in guard.reports:
        replayed = again(report, report.contract)
        assert (replayed.violations, replayed.unproven) == (report.violations, report.unproven)
    other = {"fields": [field("n", "long", {"type": "range", "gte": 1})]}
    replayed = again(guard.reports[1], contract((), location=target.path, schema=other))
    assert replayed.passed
    assert any("range on 'n'" in each.message for each in replayed.unproven)


def test_strict_nullability_leaves_a_column_to_the_check(spark, rows, target):
    declared = field("n", "long", nullable=False), field("day", "string", nullable=False)
    with checking(spark, target.path, *declared, strict_nullability=True) as guard:
        append(rows("good").write, target)
        empty = rows("good").withColumn("day", F.expr("if(n = 1, '', day)"))
        assert refused_for_rows(lambda: append(empty.write, target)).violations[0].column == "day"
    assert not [each for each in guard.reports[0].unproven if "null" in each.message]


def test_a_partition_key_that_is_not_null_is_checked_unless_it_cannot_be_empty(spark, rows, target):
    empty = rows("good").withColumn("day", F.expr("if(n = 1, '', 'd1')"))
    with checking(spark, target.path, field("day", "string", nullable=False)) as guard:
        refused_for_rows(lambda: append(empty.write, target))
        append(empty.withColumn("day", F.lit("d2")).write, target)
    assert [(it.verdict, it.rows_checked) for it in guard.reports[1].constraints] == [
        ("Guaranteed", None)
    ]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_an_error_of_the_query_stays_the_jobs_own(spark, rows, target, mode):
    failing = rows("good").withColumn("n", F.expr("if(n = 3, raise_error('mine'), n)"))
    with checking(spark, target.path, N) as guard, pytest.raises(Exception, match="mine"):
        by_day(failing.write, target, mode)
    assert (guard.refusals, target.values()) == ([], [100])
    assert not any(each.landed for each in guard.reports)


def test_a_stream_and_a_view_are_refused(spark, out, tmp_path):
    stream = spark.readStream.format("rate").load().selectExpr("value n").writeStream
    stream = stream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    with checking(spark, out, N):
        report = refused(lambda: stream.start(out))
    assert types_of(report) == UNSUPPORTED
    assert "foreachBatch" in report.violations[0].remediation
    with checking(spark, "default.numbers", N):
        view = "CREATE VIEW numbers AS SELECT bigint(hash(id)) n FROM range(3)"
        assert types_of(refused(lambda: spark.sql(view))) == UNSUPPORTED


@pytest.mark.classic
def test_each_batch_of_a_stream_is_checked_in_foreach_batch(spark, rows, target, tmp_path):
    source = str(tmp_path / "source")
    rows("bad").write.parquet(source)
    stream = spark.readStream.schema("n long, day string").parquet(source).writeStream
    stream = stream.foreachBatch(lambda batch, _: append(batch.write, target))
    with checking(spark, target.path, N) as guard, pytest.raises(Exception, match=BAD_ROWS[0]):
        stream.trigger(availableNow=True).start().awaitTermination()
    assert (types_of(guard.reports[0]), target.values()) == (BAD_ROWS, [100])


def test_a_struct_that_goes_in_by_position_is_checked_under_the_tables_names(spark, rows, out):
    spark.sql(f"CREATE TABLE pairs (p struct<a: long, b: long>) USING parquet LOCATION '{out}'")
    pair = field("p", "struct", properties=[field("a", "long", POSITIVE), field("b", "long")])
    with checking(spark, out, pair):
        spark.sql("INSERT INTO pairs SELECT struct(abs(n) x, n a) FROM bad")
        refused_for_rows(lambda: spark.sql("INSERT INTO pairs SELECT struct(n x, 1 a) FROM bad"))
    assert spark.table("pairs").count() == 4
    spark.sql("DROP TABLE pairs")


def test_a_swap_that_is_refused_for_its_rows_keeps_the_live_table(spark, rows):
    def swap(view):
        spark.sql("DROP TABLE IF EXISTS sums_swap")
        spark.sql(f"CREATE TABLE sums_swap USING parquet AS TABLE {view}")
        spark.sql("DROP TABLE IF EXISTS sums")
        spark.sql("ALTER TABLE sums_swap RENAME TO sums")

    terms = contract([], location="default.sums", saveMode="overwrite", schema={"fields": [N]})
    with enforce(spark, terms, scratch="default.sums_swap", runtime_data_quality=True) as guard:
        swap("good")
        refused_for_rows(lambda: swap("bad"))
    assert when_checked(guard.reports[0]) == FIRST
    assert sorted(row.n for row in spark.table("sums").collect()) == [0, 1, 2, 3]
    for name in ("sums", "sums_swap"):
        spark.sql(f"DROP TABLE {name}")


def one_of(*values):
    return {"type": "oneOf", "values": list(values)}


def within(**bounds):
    return {"type": "range", **bounds}


NAN, BIG = math.nan, 2**63 - 1
AWKWARD = {
    "double": (
        [0.0, -0.0, 0.1, -1e-300, NAN, math.inf, -math.inf, 7.0],
        [POSITIVE, within(gt=0.1), within(lte=0), one_of(*range(12)), one_of(0.1)],
    ),
    "float": ([0.5, 0.25, NAN], [within(lt=0.5), one_of(0.25)]),
    "long": ([BIG, BIG - 1, 0, -1], [within(lt=BIG), within(gt=-0.5), within(gte=1e30)]),
    "byte": ([127, -128], [within(lte=1000), one_of(127, 300), one_of(300)]),
    "decimal(5,2)": (
        [Decimal("0.10"), Decimal("0.11"), Decimal("999.99")],
        [within(lte=0.105), within(gt=0.1), one_of(0.1)],
    ),
    "string": (
        ["", "a ", "a", "A", "it's \\ ${x}", "😀😀", "1e-30", "0", "-1", "1d", "NaN"],
        [
            {"type": "length", "exact": 2},
            {"type": "length", "min": 1},
            one_of("a", "it's \\ ${x}", "😀😀"),
            within(gt=0),
            within(gte=0),
            {"type": "prefix", "text": "a"},
        ],
    ),
    "date": ([date(2026, 1, 1), date(2026, 1, 2)], [{"type": "equals", "value": "2026-01-01"}]),
    "boolean": ([True, False], [{"type": "equals", "value": True}]),
}


def counts(spark, out, frame, *declared):
    """Write through a file, of which no plan can prove anything."""
    frame.write.parquet(f"{out}_source")
    with checking(spark, out, *declared, mode="warn") as guard:
        spark.read.parquet(f"{out}_source").write.parquet(out)
    (report,) = guard.reports
    return report, {(it.field, it.constraint): it.bad_rows or 0 for it in report.constraints}


def test_spark_counts_the_values_that_a_constraint_does_not_permit(spark, out, monkeypatch):
    monkeypatch.setitem(KINDS, "prefix", PrefixKind())
    kinds = {f"c{at}": kind for at, kind in enumerate(AWKWARD)}
    values = {name: AWKWARD[kind][0] for name, kind in kinds.items()}
    table = [[next(iter(it[at:]), None) for it in values.values()] for at in range(12)]
    frame = spark.createDataFrame(table, ", ".join(map(" ".join, kinds.items())))
    declared = [field(name, kind, *AWKWARD[kind][1]) for name, kind in kinds.items()]
    report, counted = counts(spark, out, frame, *declared)
    (output,) = report.contract.outputs
    types = {each.name: each.data_type for each in output.fields}
    assert counted == {
        (it.field, it.text): sum(
            not it.allowed_in(types[it.field]).permits(value) for value in values[it.field]
        )
        for it in constraints_of(output)
    }


def test_nested_fields_and_bounds_from_another_field(spark, out):
    item = "struct<x: long>"
    frame = spark.createDataFrame(
        [
            (1.0, 2.0, (None,), [(1,), (-1,), (-2,), None], {"k": (-1,)}),
            (3.0, 2.0, (-1,), None, {"k": None}),
            (3.0, None, None, [], None),
            (1.0, NAN, None, [(None,)], {"k": (-5,)}),
            (None, 1.0, (1,), None, None),
        ],
        f"low double, `hi.gh` double, s {item}, a array<{item}>, m map<string, {item}>",
    )
    inner = {"properties": [field("x", "long", POSITIVE, nullable=False)]}
    _, counted = counts(
        spark,
        out,
        frame,
        field("low", "double", {"type": "fieldRange", "lte": "hi.gh"}),
        field("hi.gh", "double"),
        field("s", "struct", **inner),
        field("a", "array", **inner),
        field("m", "map", **inner),
    )
    assert counted == {
        ("low", "<= hi.gh"): 2,
        ("s.x", "NOT NULL"): 1,
        ("s.x", ">= 0"): 1,
        ("a.x", "NOT NULL"): 1,
        ("a.x", ">= 0"): 1,
        ("m.x", "NOT NULL"): 0,
        ("m.x", ">= 0"): 2,
    }
