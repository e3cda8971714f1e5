"""A bad row fails the materialization, in this process and through Pipes."""

import sys
from types import SimpleNamespace

import dagster as dg
import pytest

from invaract_dagster.orchestration.checks.results import constraint_rows
from invaract_dagster.writes.model import Assumption, ConstraintResult
from tests.pipes.test_pipes import Job
from tests.support.row_checks import field
from tests.support.shop import GREEN, rows, sales
from tests.support.spark import files_under

SMALL = sales(
    schema={"fields": [field("id", "long", {"type": "range", "lt": 3})]}, derivedFrom=["raw"]
)
APPEND = (
    "spark.read.parquet(f'{lake}/bronze/raw').write.mode('append').parquet(f'{lake}/gold/orders')"
)


@pytest.fixture
def lake(spark, tmp_path):
    spark.range(1).write.parquet(f"{tmp_path}/gold/orders")
    return tmp_path


def in_process(spark, lake):
    @dg.asset
    def orders():
        exec(APPEND, {"spark": spark, "lake": lake})

    return orders


def through_pipes(spark, lake):
    session = "from tests.support.sessions import local_session; from pathlib import Path\n"
    start = f"lake = Path({str(lake)!r}); spark = local_session(lake / 'job')\n"
    return Job(lake).asset(session + start + APPEND, env={"PYTHONPATH": ":".join(sys.path)})


@pytest.mark.parametrize(
    "project", [in_process, pytest.param(through_pipes, marks=pytest.mark.slow)]
)
def test_good_rows_are_shown_as_checked_and_a_bad_one_fails_the_asset(spark, shop, lake, project):
    def run(count):
        spark.range(count).write.mode("overwrite").parquet(f"{lake}/bronze/raw")
        return shop.run()

    def shown():
        (row,) = rows(shop.evaluations()["output"], "constraints")
        return row["result"], row["how"]

    events = []
    shop.load(project(spark, lake), contracts=SMALL, runtime_data_quality=True, sinks=events.append)
    assert run(3).success
    assert (shop.statuses(), shown()) == (GREEN, ("checked", "every row, inside the write"))
    before = files_under(lake / "gold/orders")
    failure = run(4).failure_data_for_node("orders").error.to_string()
    assert "error[RUNTIME_DATA_QUALITY_VIOLATION]" in failure
    assert "org.apache.spark" not in failure
    assert (shop.materialized, files_under(lake / "gold/orders")) == ([], before)
    assert [each["status"] for each in events] == ["PASSED", "FAILED"]
    assert (shop.statuses()["output"], shown()[0]) == ("ERROR", "broken")
    shop.check_again()
    assert (shop.statuses()["output"], shown()[0]) == ("ERROR", "broken")


def test_of_two_proofs_the_table_shows_the_one_that_assumes_something():
    proved = ConstraintResult(field="id", constraint="< 3", verdict="Guaranteed")
    assumption = Assumption(input="raw", field="id", constraint="< 2")
    assuming = proved.model_copy(update={"assumptions": (assumption,)})
    reports = [SimpleNamespace(output="orders", constraints=[it]) for it in (proved, assuming)]
    (row,) = constraint_rows(reports)
    assert row["how"] == "from the plan, given that raw.id is < 2"
