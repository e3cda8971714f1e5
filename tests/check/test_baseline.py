"""`check --baseline`, against the evidence of a check and of a real run."""

from pathlib import Path

import pytest

from invaract_dagster.evidence import load_evidence, save_record
from invaract_dagster.spark import enforce
from tests.check.conftest import ORDERS, dataset

pytestmark = pytest.mark.classic

TOTALS = {"id": "long", "total": "double"}
CODE = """
@dg.asset
def totals():
    orders = read().where("{condition}").selectExpr("id", "{formula} AS total")
    orders.write.parquet(LAKE + "totals", mode="overwrite")

@dg.asset(deps=[totals])
def report():
    read("totals").selectExpr("id", "-total AS debt").write.parquet(LAKE + "report", "overwrite")

@dg.asset(deps=[report])
def export():
    read("report").select("debt").write.parquet(LAKE + "export", mode="overwrite")
"""


def logic(checked):
    ours = ("baseline", "logic_", "impact/")
    found = checked.document["findings"]
    return [(each["check"], each["message"]) for each in found if each["check"].startswith(ours)]


def test_a_changed_column_is_listed_with_all_that_it_feeds(folder):
    folder.contract("totals", outputs=[dataset("totals", TOTALS)])
    folder.contract("report", [dataset("totals")], [dataset("report", {"debt": "double"})])
    folder.contract("export", [dataset("report")], [dataset("export", {"debt": "double"})])
    folder.project(CODE.format(condition="id > 0", formula="amount * 2"))
    assert folder.check_project("--evidence", "main").status == 0

    folder.project(CODE.format(condition="id > 10", formula="amount * 3"), file="proposed.py")
    checked = folder.check("-f", "proposed.py", "--baseline", "main")
    assert (checked.status, set(checked.statuses.values())) == (0, {"passed"})
    assert [
        (
            each["dataset"],
            each["column"],
            [(u["use"], u["dataset"], u["column"]) for u in each["users"]],
        )
        for each in checked.document["logicChanges"]
    ] == [
        ("totals", ["total"], [("feeds", "report", "debt"), ("feeds", "export", "debt")]),
        ("totals", [], [("feeds", "report", None), ("feeds", "export", None)]),
    ]
    assert logic(checked)[0] == (
        "logic_changed",
        "asset totals: the logic of output 'totals' changed in column 'total'; the row selection "
        "(not covered: the session's ANSI mode)",
    )
    assert [check for check, _ in logic(checked)[1:]] == 4 * ["impact/feeds"] + 2 * [
        "logic_unchanged"
    ]


SCRIPT = """
spark = SparkSession.builder.getOrCreate()
half = F.udf(lambda amount: amount / {divisor}, "double")
orders = spark.read.parquet("{root}/orders").distinct().where("day = '{day}'")
orders.select("id", half("amount").alias("total")).write.parquet("{root}/totals", "overwrite")
"""


def test_a_check_has_the_hashes_of_a_real_run(folder, spark, tmp_path):
    places = {name: {"location": f"{tmp_path}/{name}"} for name in ("orders", "totals")}
    inputs = [dataset("orders", ORDERS, **places["orders"])]
    folder.contract("totals", inputs, [dataset("totals", TOTALS, **places["totals"])])
    spark.sql(
        "SELECT 1L id, 2D amount, DATE'2026-01-01' day, named_struct('zip', 'a') address, 1 more"
    ).write.parquet(f"{tmp_path}/orders")
    folder.code("job.py", SCRIPT.format(root=tmp_path, divisor=2, day="2026-01-02"))
    with enforce(spark, "contracts/totals.yaml", compute_fingerprint=True) as guard:
        exec(Path("job.py").read_text(), {"__name__": "__main__"})
    save_record(guard.reports[0].to_record(), "production")

    def checked(divisor):
        folder.code("job.py", SCRIPT.format(root=tmp_path, divisor=divisor, day="2026-03-04"))
        arguments = ("--baseline", "production", "--contract", "contracts/totals.yaml", "job.py")
        return logic(folder.check(*arguments))

    what = "job.py: the logic of output 'totals'"
    parts = guard.reports[0].write.fingerprints.not_covered
    assert "the query's dates and UUIDs, which may be the run's own" in parts
    listed = f"(not covered: {'; '.join(parts)})"
    assert checked(2) == [("logic_unchanged", f"{what} is unchanged {listed}")]
    assert checked(4) == [("logic_changed", f"{what} changed in column 'total' {listed}")]


def test_a_baseline_that_cannot_be_used_says_why_and_blocks_nothing(folder):
    folder.contract("ids")
    folder.code("job.py", 'read().select("id").write.parquet(LAKE + "ids", mode="overwrite")')

    def message(*options):
        checked = folder.check(*options, "--contract", "contracts/ids.yaml", "job.py")
        assert checked.status == 0
        [(check, text)] = logic(checked)
        assert check == "baseline"
        return text

    assert "gone is not a folder" in message("--baseline", "gone", "--evidence", "saved")
    [record] = load_evidence("saved").records
    other = record.write.fingerprints.model_copy(update={"version": 0})
    for name, fingerprints in {"bare": None, "old": other}.items():
        write = record.write.model_copy(update={"fingerprints": fingerprints})
        save_record(record.model_copy(update={"write": write}), name)
    assert "has 1 record and no fingerprints" in message("--baseline", "bare")
    assert "not compared: the earlier fingerprints were made with hash version 0" in message(
        "--baseline", "old"
    )
