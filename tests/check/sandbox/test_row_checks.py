"""A test's own rows are checked in a sandbox, and the made-up rows of a check are not."""

import pytest

from invaract_dagster.check.sandbox import Sandbox
from invaract_dagster.spark import enforce
from invaract_dagster.testing import sandbox
from tests.support.row_checks import field, refused_for_rows
from tests.support.writes import contract

pytestmark = pytest.mark.classic

ORDERS, OUT = "s3://lake.invalid/orders", "s3://lake.invalid/out"
LARGE = contract(
    [{"name": "orders", "location": ORDERS, "schema": {"fields": [field("id", "long")]}}],
    location=OUT,
    schema={"fields": [field("id", "long", {"type": "range", "gte": 1000}, nullable=False)]},
)


def copy(spark):
    spark.read.parquet(ORDERS).write.mode("append").parquet(OUT)


def test_the_rows_of_a_test_are_checked(spark):
    with sandbox(spark, LARGE, rows={"orders": [{"id": 1000}]}, runtime_data_quality=True) as lake:
        copy(spark)
    assert [each.bad_rows for each in lake.reports[0].constraints] == [0, 0]
    with sandbox(spark, LARGE, rows={"orders": [{"id": 999}]}, runtime_data_quality=True):
        refused_for_rows(lambda: copy(spark))


def test_made_up_rows_are_not(spark):
    options = {"runtime_data_quality": True, "strict_nullability": True}
    with Sandbox(spark) as opened, opened.job([LARGE]), enforce(spark, LARGE, **options) as guard:
        copy(spark)
    (report,) = guard.reports
    assert report.passed
    assert any("made-up rows" in each.message for each in report.unproven)
