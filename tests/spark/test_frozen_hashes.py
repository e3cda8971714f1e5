"""No query's hashes move while `HASH_VERSION` stays. See `tests/released/frozen_hashes.py`."""

import re
from datetime import date
from decimal import Decimal
from functools import partial

import pytest
from pyspark.sql import functions as F

from invaract_dagster.spark import enforce
from tests.released.frozen_hashes import assert_frozen
from tests.support import lineage_cases
from tests.support.lineage_cases import CASES, SPARK, UNTRACED_OVER_CONNECT
from tests.support.sessions import is_remote
from tests.support.spark import fields, refused
from tests.support.writes import contract

RATES = {"low": Decimal("0.5"), "high": 2.0, "since": date(1999, 1, 1), "codes": frozenset("ab")}
WORD = re.compile(r"\w+")


def scaled(factor, value):
    return value * factor


class Pricer:
    def __init__(self, margin):
        self.margin = margin

    def __call__(self, value):
        return scaled(self.margin, value)


def branching(value, floor=3):
    try:
        words = [each.upper() for each in WORD.findall(str(value)) if each not in RATES["codes"]]
    except ValueError:
        return None
    return len(words) if words else floor


def udf(function):
    return lambda it: it.a.select(F.udf(function, "long")("x"))


def times(factor):
    return udf(lambda value: value * factor)


# The lineage cases have every operator. These have what only a hash depends on.
QUERIES = {
    "literals": """SELECT 1 a, 1L b, 1.50 c, 1e3 d, 'é' e, true f, CAST(NULL AS int) g, X'01' h,
        DATE'1999-12-31' i, TIMESTAMP_NTZ'1999-12-31 01:02:03' j, INTERVAL 2 DAYS k""",
    "a run's values": """SELECT DATE'2026-01-02' d, 'load_20260102-010203' t,
        '123e4567-e89b-12d3-a456-426614174000' u FROM a WHERE txt = '2026/01/02'""",
    "arithmetic": "SELECT x + y, x - 1, -x * 2, x / y, x div 2, x % 3, x & y, round(x, -1) FROM a",
    "comparisons": """SELECT x < y, x <=> y, x BETWEEN 1 AND 5, x IN (1, 2), NOT x > 1 OR y IS NULL,
        txt LIKE 'a%', txt RLIKE '^a', txt LIKE ANY ('a%', 'b%') FROM a""",
    "casts": "SELECT CAST(x AS int) i, TRY_CAST(txt AS int) t, CAST(x AS decimal(9,2)) d FROM a",
    "texts": """SELECT upper(trim(txt)), substr(txt, 1, 2), concat_ws('-', txt, 'z'),
        sha2(txt, 256), regexp_replace(txt, 'a', 'b'), split(txt, ','),
        from_json(txt, 'k int', map('mode', 'FAILFAST')) FROM a""",
    "times": "SELECT year(ts), date_trunc('day', ts), date_add(ts, 1), current_date() FROM a",
    "seeds": "SELECT rand(1) given, rand() drawn, uuid() u FROM a",
    "filters in steps": lambda it: it.b.where("z > 1 AND w = 2").repartition(2).where("id < 9"),
    "a sorted limit": "SELECT x FROM a ORDER BY y DESC NULLS FIRST LIMIT 3 OFFSET 1",
    "a sample": lambda it: it.b.sample(0.5, seed=1),
    "keys of a deduplication": lambda it: it.b.dropDuplicates(["id"]),
    "missing values": lambda it: it.b.dropna(thresh=2).fillna(0),
    "a window's frame": """SELECT sum(x) OVER (PARTITION BY y ORDER BY id
        ROWS BETWEEN 2 PRECEDING AND CURRENT ROW) FROM a""",
    "a closure": times(2),
    "a UDF with globals, a default and branches": udf(branching),
    "a partial function": udf(partial(scaled, 3)),
    "a callable object": udf(Pricer(4)),
    "a pandas UDF": lambda it: it.a.select(F.pandas_udf(lambda each: each + 1, "long")("x")),
}


@pytest.fixture(scope="module")
def tables(spark, tmp_path_factory):
    root = tmp_path_factory.mktemp("hashed")
    tables = lineage_cases.create_tables(spark, root)
    tables.root = root
    tables.inputs = [{"name": it, "location": str(root / it), "optional": True} for it in "ab"]
    yield tables
    for view in ("a", "b", "ab"):
        spark.catalog.dropTempView(view)


def fingerprints(tables, build, **options):
    """Return the hashes of a write that is refused, so that no query has to run."""
    terms = contract(tables.inputs, schema=fields(never_written="long"))
    with enforce(tables.spark, terms, compute_fingerprint=True, **options):
        frame = build(tables)
        frame = frame.toDF(*(f"c{number}" for number in range(len(frame.columns))))
        write = refused(lambda: frame.write.parquet(str(tables.root / "out"))).write
    assert write.fingerprints, write.unknowns
    return write.fingerprints


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_operator_keeps_its_hashes(tables, case):
    if case.since > SPARK:
        pytest.skip(f"new in Spark {case.since[0]}.{case.since[1]}")
    if is_remote(tables.spark) and case.name in UNTRACED_OVER_CONNECT:
        pytest.skip("a plan that cannot be traced has no hashes")
    for key, value in case.settings.items():
        tables.spark.conf.set(key, value)
    try:
        assert_frozen(f"lineage: {case.name}", fingerprints(tables, case.frame))
    finally:
        for key in case.settings:
            tables.spark.conf.unset(key)


@pytest.mark.parametrize("name", QUERIES)
def test_each_kind_of_logic_keeps_its_hashes(tables, name):
    query = QUERIES[name]
    build = query if callable(query) else lambda it: it.sql(query)
    assert_frozen(name, fingerprints(tables, build))


def test_a_step_through_scratch_keeps_its_hashes(tables):
    scratch = str(tables.root / "scratch")

    def build(it):
        it.sql("SELECT id, z * 2 doubled FROM b WHERE w > 1").write.parquet(scratch)
        return it.spark.read.parquet(scratch).selectExpr("doubled + id")

    assert_frozen("scratch", fingerprints(tables, build, scratch=[scratch]))
