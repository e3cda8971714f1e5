"""Every library counts the same bad rows as Spark does."""

import math
from datetime import date, datetime, timezone
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from invaract_dagster.contract.constraints import constraints_of
from invaract_dagster.frames.lazy_frames import with_rows_kept
from invaract_dagster.frames.writes import frame_write
from tests.support.frames import CONVERSIONS
from tests.support.row_checks import POSITIVE, checking, field
from tests.support.writes import contract

NOON = datetime(2024, 1, 1, 12, tzinfo=timezone.utc)
TABLE = pa.table(
    {
        "n": [1, -1, None, 3],
        "x": [1.5, math.nan, None, -0.0],
        "small": pa.array([0.1, 0.2, None, 0.0], pa.float32()),
        "text": ["ab", "é😀", None, "abc"],
        "digits": ["1", "x", None, "-2"],
        "kind": pa.array(["a", "b", None, "c"]).dictionary_encode(),
        "net": pa.array([Decimal("0.10"), Decimal("-1"), None, 2], pa.decimal128(9, 2)),
        "day": [date(2024, 1, 1), date(2024, 1, 2), None, None],
        "flag": [True, False, None, True],
        "lines": [[{"qty": 1}, {"qty": -1}], [], None, [{"qty": None}]],
    }
)
FIELDS = [
    field("n", "long", {"type": "range", "gt": 0.5, "lt": 3}, nullable=False),
    field("x", "double", POSITIVE, {"type": "oneOf", "values": [0, 1.5]}, nullable=False),
    field("small", "float", {"type": "range", "lte": 0.1}, {"type": "fieldRange", "lte": "x"}),
    field("text", "string", {"type": "length", "max": 2}, {"type": "equals", "value": "ab"}),
    field("digits", "string", POSITIVE),
    field("kind", "string", {"type": "oneOf", "values": ["a", "z"]}, {"type": "length", "min": 1}),
    field("net", "decimal(9,2)", {"type": "range", "gte": 0.1}, {"type": "range", "lte": 2}),
    field("day", "date", {"type": "equals", "value": "2024-01-01"}),
    field("flag", "boolean", {"type": "equals", "value": True}),
    field("lines", "array", properties=[field("qty", "long", POSITIVE, nullable=False)]),
]
BAD_ROWS = [1, 2, 1, 1, 1, 1, 1, 1, 2, 2, 2, 0, 1, 0, 1, 1, 1, 1]
# pandas has NaN for null, so `x` has two nulls and no value that breaks a constraint.
BAD_ROWS_IN_PANDAS = [*BAD_ROWS[:2], 2, 0, 0, 1, 0, *BAD_ROWS[7:]]


def bad_rows(frame, *fields):
    (output,) = contract((), schema={"fields": list(fields)}).outputs
    rows = frame_write(frame, output, lambda: with_rows_kept(frame)).query.rows
    return rows.check(constraints_of(output), output).count_bad_rows()


@pytest.mark.parametrize("kind", CONVERSIONS)
def test_each_library_counts_the_bad_rows(kind):
    expected = BAD_ROWS_IN_PANDAS if kind == "pandas" else BAD_ROWS
    assert bad_rows(CONVERSIONS[kind](TABLE), *FIELDS) == expected
    assert set(bad_rows(CONVERSIONS[kind](TABLE.slice(0, 0)), *FIELDS)) == {0}
    all_null = bad_rows(CONVERSIONS[kind](TABLE.slice(2, 1)), *FIELDS)
    assert all_null == [1, 0, 1] + [0] * (len(BAD_ROWS) - 3)


def test_spark_counts_the_same(spark, tmp_path):
    pq.write_table(TABLE, tmp_path / "rows.parquet")
    with checking(spark, tmp_path / "out", *FIELDS, mode="warn") as guard:
        spark.read.parquet(f"{tmp_path}/rows.parquet").write.parquet(f"{tmp_path}/out")
    assert [result.bad_rows for result in guard.reports[0].constraints] == BAD_ROWS


@pytest.mark.parametrize("kind", CONVERSIONS)
def test_times_unsigned_and_large_numbers_are_compared_exactly(kind):
    table = pa.table(
        {"at": [NOON, None], "count": pa.array([0, 255], pa.uint8()), "id": [2**62 + 1, 2**62]}
    )
    assert bad_rows(
        CONVERSIONS[kind](table),
        field("at", "timestamp", {"type": "equals", "value": "2024-01-01T13:00:00+01:00"}),
        field("count", "short", {"type": "range", "gte": -5, "lte": 300}),
        field("id", "long", {"type": "range", "lte": 2**62}),
    ) == [0, 0, 1]


def test_an_index_and_repeated_names_are_read():
    frame = pd.DataFrame({"n": [-1, 1, -1], "other": 0}).set_index("n")
    joined = duckdb.sql("SELECT -1 AS n, 1 AS n")
    assert [bad_rows(each, field("N", "long", POSITIVE)) for each in (frame, joined)] == [[2], [1]]
