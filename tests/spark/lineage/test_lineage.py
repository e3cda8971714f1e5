"""Column lineage through each kind of operator and expression."""

import pytest

from invaract_dagster.contract.types import parse_type
from tests.support import lineage_cases
from tests.support.lineage_cases import CASES, SPARK, UNTRACED_OVER_CONNECT, found
from tests.support.sessions import is_remote
from tests.support.spark import observe


@pytest.fixture(scope="module")
def tables(spark, tmp_path_factory):
    yield lineage_cases.create_tables(spark, tmp_path_factory.mktemp("lake"))
    for view in ("a", "b", "ab"):
        spark.catalog.dropTempView(view)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_sources(tables, case):
    if case.since > SPARK:
        pytest.skip(f"new in Spark {case.since[0]}.{case.since[1]}")
    for key, value in case.settings.items():
        tables.spark.conf.set(key, value)
    try:
        write = observe(lambda: case.frame(tables))
    finally:
        for key in case.settings:
            tables.spark.conf.unset(key)
    if is_remote(tables.spark) and case.name in UNTRACED_OVER_CONNECT:
        assert write.lineage is None
        assert write.reads
    elif is_remote(tables.spark) and case.name == "file metadata":
        assert found(write) == [{"b._metadata"}, {"b.z"}]
    else:
        assert write.unknown("lineage") is None
        assert found(write) == case.expected


def test_only_a_column_that_is_null_itself_is_called_so(tables):
    null = "CAST(NULL AS long)"
    nulls = [null, f"if(x > 0, {null}, NULL)", f"struct({null} p, x).p"]
    holders = [
        f"array({null})",
        f"array_repeat({null}, 2)",
        f"map_values(map(x, {null}))",
        f"array(struct({null} p)).p",
        f"coalesce({null}, x)",
        f"transform(xs, e -> {null})",
    ]
    columns = [f"{text} c{n}" for n, text in enumerate(nulls + holders)]
    write = observe(lambda: tables.a.selectExpr(*columns))
    assert [it.always_null for it in write.lineage] == [True] * len(nulls) + [False] * len(holders)


@pytest.mark.classic
def test_sixty_rounds_that_double_the_paths_start_no_spark_job(tables):
    frame = tables.ab.selectExpr("x AS u", "z AS v")
    for _ in range(60):
        frame = frame.selectExpr("u + v AS u", "u - v AS v")
    scheduler = tables.spark.sparkContext._jsc.sc().dagScheduler()
    jobs_before = scheduler.numTotalJobs()
    assert found(observe(lambda: frame)) == [{"a.x", "b.z"}] * 2
    assert scheduler.numTotalJobs() == jobs_before


@pytest.mark.skipif(SPARK < (4, 0), reason="collations are new in Spark 4.0")
def test_a_collated_column_is_read_as_a_string(spark, tmp_path):
    frame = spark.read.schema("name string collate UTF8_LCASE").parquet(str(tmp_path))
    write = observe(lambda: frame)
    assert write.reads[0].columns[0].type == write.target.columns[0].type == parse_type("string")
