"""What a person needs comes first, and is whole: the verdict, the contract and the fix."""

import dagster as dg
import pytest
from pyspark.sql import functions as F

from invaract_dagster.orchestration.checks.tables import tables
from invaract_dagster.writes.outcome import WriteOutcome
from invaract_dagster.writes.unknowns import UnknownFact
from tests.support.lake import Sensor, contract, run_governance, save, writer
from tests.support.shop import bad_write, describe, orders_that, sales, unwrapped, write
from tests.support.writes import submit

PASSED = "Materialized with no violation of sales@1.0.0 in 1 write."
FINDING = {
    "level": "FAIL",
    "check": "sensitivity_tag_propagation, at contracts/mailing_list.yaml:24",
    "message": "'address' of mailing_list@1.0.0 lacks the tag 'pii': gold/customer_master.email",
    "remediation": "Give the field `sensitivityWaivers: [{tag: pii}]`.",
}


def unfinished_write():
    submit([describe()], outcome=WriteOutcome())


def failed_write():
    outcome = WriteOutcome()
    submit([describe()], outcome=outcome)
    outcome.fail()
    raise RuntimeError("the disk is full")


def nothing_to_write():
    return dg.MaterializeResult(metadata={"invaract/nothing_to_write": True})


@pytest.mark.parametrize(
    ("action", "mode", "said"),
    [
        (write, "enforce", [PASSED]),
        (lambda: write(from_read=1), "enforce", [PASSED, "Role contradicted by 'calendar'"]),
        (unfinished_write, "enforce", [PASSED, "Not known to have landed"]),
        (nothing_to_write, "enforce", ["Nothing to write to the output 'orders' of sales@1.0.0."]),
        (lambda: None, "enforce", ["Not verified: no write", "sales@1.0.0"]),
        (
            bad_write,
            "warn",
            [
                "Materialized in warn mode, with 1 violation of sales@1.0.0. MISSING_OUTPUT_",
                "Fix: ",
            ],
        ),
    ],
)
def test_a_materialization_opens_with_its_verdict(shop, action, mode, said):
    shop.load(orders_that(action), mode=mode).run()
    key, verdict = next(iter(shop.metadata().items()))
    assert key == "invaract/verdict"
    assert unwrapped(verdict).startswith(said[0])
    assert said[-1] in unwrapped(verdict)


def test_a_materialization_that_replaced_another_day_opens_with_the_warning(shop):
    days = dg.DailyPartitionsDefinition("2026-01-01", end_date="2026-01-08")
    other_day = describe("orders/day=2026-01-04").model_copy(update={"save_mode": "overwrite"})
    asset = orders_that(lambda: submit([other_day]), partitions_def=days)
    shop.load(asset, contracts=sales(location="gold/orders/day=*")).run(partition_key="2026-01-05")
    verdict = unwrapped(shop.metadata()["invaract/verdict"])
    assert verdict.startswith("Materialized with 1 warning from sales@1.0.0.")
    assert "Fix: " in verdict


def test_each_column_says_what_it_comes_from(shop, spark, tmp_path):
    spark.range(3).write.parquet(f"{tmp_path}/bronze/raw")

    @dg.asset
    def refunds():
        counts = spark.read.parquet(f"{tmp_path}/bronze/raw").groupBy("id").count()
        counts.select(
            "*",
            F.lit("web").alias("channel"),
            F.lit(None).cast("int").alias("spare"),
            F.expr("row_number() OVER (ORDER BY id)").alias("place"),
        ).write.parquet(f"{tmp_path}/gold/refunds")

    assert shop.load(refunds).run().success
    table = shop.metadata("refunds")["invaract/columns"]
    assert table.rstrip().splitlines()[2:] == [
        "| id | raw.id |",
        "| count | the rows of raw if it is a count; otherwise constant or generated |",
        "| channel | no input's column: constant or generated |",
        "| spare | always null |",
        "| place | possibly raw.id |",
    ]
    assert len(table) >= 1000, "It is too wide for the Overview, so it must open in a dialog"


def test_an_untraced_column_is_not_called_constant(shop):
    untraced = describe().model_copy(update={"lineage": None})
    untraced = untraced.with_unknown(UnknownFact(about="lineage", reason="the plan is too deep"))
    shop.load(orders_that(lambda: submit([untraced]))).run()
    assert "| id | unknown: the plan is too deep |" in shop.metadata()["invaract/columns"]
    assert "Unproven: " in shop.metadata()["invaract/verdict"]


def test_whichever_check_is_opened_after_a_refusal_has_the_contract_and_the_fix(shop):
    shop.load(orders_that(bad_write)).run()
    checks = shop.evaluations()
    reason, reference, fix = checks["output"].description.split("\n\n")
    assert reason.startswith("The write was blocked, and nothing was written. MISSING_OUTPUT_FIELD")
    assert (reference, fix[:8]) == ("**Contract:** sales@1.0.0", "**Fix:**")
    reason, same_fix = checks["inputs"].description.split("\n\n")
    assert reason.startswith("No violation of sales@1.0.0 here, but contract_output failed.")
    assert same_fix == fix


def test_the_check_of_a_failed_write_has_a_fix(shop):
    shop.load(orders_that(failed_write)).run()
    assert "**Fix:** Find the cause in the log" in shop.evaluations()["output"].description


def test_the_sibling_of_a_refused_asset_points_to_the_fix(shop):
    @dg.multi_asset(specs=[dg.AssetSpec("orders"), dg.AssetSpec("refunds")])
    def both():
        bad_write()

    shop.load(both).run()
    assert "**Fix:** Follow the fix in" in shop.evaluations("refunds")["output"].description


def test_a_step_that_fails_for_a_missing_write_has_the_contract_and_the_fix(shop):
    result = shop.load(orders_that(lambda: None)).run(dg.AssetSelection.all().without_checks())
    reason, reference, fix = result.failure_data_for_node("orders").error.message.splitlines()
    assert "orders: MISSING_OUTPUT" in reason
    assert reference == "Contract: sales@1.0.0"
    assert fix.startswith("Fix: Write the output")


def last_observation(shop):
    (record,) = shop.instance.fetch_observations(dg.AssetKey("orders"), limit=1).records
    return record.asset_observation


def test_a_refusal_opens_with_its_fix_in_the_observation_and_in_the_step(shop):
    result = shop.load(orders_that(bad_write)).run()
    observation = last_observation(shop)
    reason, reference, fix = observation.description.split("\n\n")
    assert reason.startswith("Blocked. Nothing was written. MISSING_OUTPUT_FIELD")
    assert (reference, fix[:8]) == ("**Contract:** sales@1.0.0", "**Fix:**")
    assert list(observation.metadata)[:2] == ["invaract/outcome", "invaract/reason"]
    lines = result.failure_data_for_node("orders").error.message.splitlines()
    assert "Nothing was written. Contract sales@1.0.0 refused a write" in lines[0]
    assert [line.split()[0] for line in lines[1:4]] == [
        "error[MISSING_OUTPUT_FIELD]:",
        "fix:",
        "write:",
    ]


@pytest.mark.parametrize(
    ("action", "lead"),
    [
        (failed_write, "Write failed. The step's changes: write to /lake/gold/orders"),
        (lambda: write() or bad_write(), "Blocked. The step's changes: write to /lake/gold/orders"),
        (lambda: None, "No write observed.\n"),
    ],
)
def test_an_observation_does_not_say_that_nothing_was_written_unless_that_is_known(
    shop, action, lead
):
    shop.load(orders_that(action)).run()
    description = last_observation(shop).description
    assert description.startswith(lead)
    assert "**Fix:**" in description
    assert "Nothing was written" not in description


def test_governance_offers_no_fix_until_one_is_needed_and_says_what_a_reload_does(shop, tmp_path):
    lonely = {"name": "lonely", "location": "gold/lonely"}
    save(tmp_path / "lonely.yaml", {"id": "lonely", "version": "1.0", "outputs": [lonely]})
    file = save(tmp_path / "stock.yaml", contract("stock"))
    assert shop.load(writer("stock"), contracts=tmp_path).run().success
    _, summary = run_governance(shop.defs, shop.instance)
    assert summary.startswith("# Contract governance passed")
    assert "Fix" not in summary
    assert summary.index("## Coverage") < summary.index("No asset is bound to 'lonely/lonely'")

    file.unlink()
    advice = "a reload removes its checks and it runs unguarded"
    assert advice in Sensor(shop.defs, shop.instance).tick()["stock"].description
    result, _ = run_governance(shop.defs, shop.instance)
    assert advice in result.failure_data_for_node("audit_contracts").error.message


def shown(row):
    (record,) = tables({"findings": [row]})["findings"].records
    return record.data


def test_a_table_that_fits_keeps_its_columns():
    row = {**FINDING, "check": "binding", "message": "It is gone.", "remediation": "Restore it."}
    assert shown(row) == row


def test_a_table_that_does_not_fit_joins_columns_and_keeps_each_word_whole():
    message = f"{FINDING['message']}. Remediation: {FINDING['remediation']}"
    assert shown(FINDING) == {"level": "FAIL", "check": FINDING["check"], "message": message}
    name = "customer_position_by_legal_entity_and_trading_book@1.0.0"
    row = shown({**FINDING, "message": name, "remediation": ""})
    assert row == {"level": "FAIL", "message": f"{FINDING['check']}: {name}"}


def test_a_path_that_is_wider_than_the_page_is_broken_between_its_folders():
    bucket = "s3://enterprise.analytics.lakehouse.production.invalid/"
    row = shown({"level": "FAIL", "message": f"{bucket}customer_reporting/daily_orders"})
    assert row["message"].splitlines() == [bucket, "customer_reporting/daily_orders"]
