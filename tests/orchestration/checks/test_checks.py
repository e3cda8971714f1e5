"""From a report to a check, in the run and when checked again later."""

import dagster as dg
import pytest

from invaract_dagster.contract import parse_contract
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.replay import Replayed
from invaract_dagster.orchestration.binding.model import binding_of
from invaract_dagster.orchestration.checks.evaluation import Evaluator
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.governance.recorded import instance_evidence
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.writes.unknowns import UnknownFact
from tests.support.shop import (
    GREEN,
    bad_write,
    dashboard,
    describe,
    orders_that,
    rows,
    sales,
    span,
    write,
)
from tests.support.writes import submit

DAYS = dg.StaticPartitionsDefinition(["d1", "d2", "d3"])
ALL_WARN = {**dict.fromkeys(GREEN, "WARN"), "lint": "passed"}
WRONG = {"fields": [{"name": "wrong", "type": "long"}]}


def nothing_to_write():
    return dg.MaterializeResult(metadata={"invaract/nothing_to_write": True})


def test_a_good_write_passes_in_one_check_step_and_is_stored(shop):
    assert shop.load(orders_that(write), dashboard).run().success
    assert shop.statuses() == GREEN
    steps = [event.step_key for event in shop.last.get_step_success_events()]
    assert steps == ["orders", "orders_contract_checks", "dashboard"]
    verdicts = rows(shop.evaluations()["roles"], "verdicts")
    assert [(row["input"], row["verdict"]) for row in verdicts] == [
        ("raw", "Conforms"),
        ("calendar", "Conforms"),
    ]
    (stored,) = shop.metadata()["invaract/writes"]
    assert RecordedWrite.from_json(stored).write.target.location == "/lake/gold/orders"
    assert shop.metadata()["dagster/column_lineage"].deps_by_column == {
        "id": [dg.TableColumnDep(dg.AssetKey(["bronze", "raw"]), "id")]
    }


@pytest.mark.parametrize(
    ("details", "aspect", "violation"),
    [
        ({"reads": ["bronze/raw"]}, "inputs", "MISSING_INPUT"),
        ({"from_read": 1}, "roles", "ROLE_CONSISTENCY_VIOLATION"),
        ({"column": "wrong"}, "output", "MISSING_OUTPUT_FIELD"),
    ],
)
def test_a_violation_turns_the_right_check_red_and_stops_the_run(shop, details, aspect, violation):
    shop.load(orders_that(lambda: write(**details)), dashboard, role_consistency=True)
    assert not shop.run().success
    assert shop.materialized == []
    assert shop.statuses() == {**GREEN, aspect: "ERROR"}
    red = shop.evaluations()[aspect]
    assert violation in red.description
    assert "nothing was written" in red.description
    assert [row["type"] for row in rows(red, "violations")] == [violation]


@pytest.mark.parametrize("kind", ["unverifiable", "misplaced"])
def test_checks_that_could_not_judge_a_blocked_write_do_not_pass(shop, kind):
    obstacle = UnknownFact(reason="an unknown command", remediation="Use another.")
    observed = {
        "unverifiable": describe().with_unknown(obstacle),
        "misplaced": describe("elsewhere"),
    }[kind]
    shop.load(orders_that(lambda: submit([observed]))).run()
    assert shop.statuses() == {**ALL_WARN, "output": "ERROR"}


def test_warn_mode_reports_and_goes_on(shop):
    assert shop.load(orders_that(bad_write), dashboard, mode="warn").run().success
    assert shop.materialized == ["dashboard", "orders"]
    assert shop.statuses() == {**GREEN, "output": "WARN"}


def test_a_role_contradiction_warns_while_role_consistency_is_off(shop):
    assert shop.load(orders_that(lambda: write(from_read=1)), dashboard).run().success
    assert shop.statuses() == {**GREEN, "roles": "WARN"}
    assert "calendar" in shop.evaluations()["roles"].description


@pytest.mark.parametrize(
    "action", [lambda: None, lambda: write("refunds")], ids=["none", "sibling"]
)
def test_a_materialization_without_its_own_write_fails(shop, action):
    assert not shop.load(orders_that(action), dashboard).run().success
    assert shop.materialized == ["orders"]
    assert shop.statuses() == {**dict.fromkeys(GREEN, "ERROR"), "lint": "passed"}
    assert "no write to its output 'orders'" in shop.evaluations()["output"].description


def test_leaving_the_checks_out_of_a_run_does_not_hide_a_missing_write(shop):
    shop.load(orders_that(lambda: None), dashboard)
    assert not shop.run(dg.AssetSelection.all().without_checks()).success
    assert shop.materialized == ["orders"]
    assert shop.statuses()["output"] == "ERROR"


def test_an_asset_can_say_that_it_had_nothing_to_write(shop):
    assert shop.load(orders_that(nothing_to_write), dashboard).run().success
    assert shop.statuses() == GREEN
    assert shop.check_again().success
    assert shop.statuses() == GREEN


def test_each_run_has_its_own_verdict_and_a_block_stays_until_a_good_write(shop):
    shop.load(orders_that(write)).run()
    second = shop.run()
    assert shop.evaluations()["output"].target_materialization_data.run_id == second.run_id
    shop.load(orders_that(bad_write)).run()
    assert shop.evaluations()["output"].target_materialization_data is None

    shop.load(orders_that(bad_write), contracts=sales(schema=WRONG)).check_again()
    assert shop.statuses() == {**GREEN, "output": "ERROR"}
    shop.instance.report_runless_asset_event(dg.AssetMaterialization("orders"))
    shop.check_again()
    assert shop.statuses()["output"] == "ERROR"
    assert shop.load(orders_that(nothing_to_write)).run().success
    shop.check_again()
    assert shop.statuses()["output"] == "ERROR"

    shop.load(orders_that(write)).run()
    shop.check_again()
    assert shop.statuses() == GREEN


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        (None, "never been materialized"),
        ({}, "outside"),
        ({"invaract/writes": dg.MetadataValue.json([{"formatVersion": 99}])}, "upgrade"),
        ({"invaract/writes": "text"}, "damaged"),
    ],
)
def test_with_no_readable_record_an_asset_is_not_verified_yet(shop, metadata, reason):
    if metadata is not None:
        event = dg.AssetMaterialization("orders", metadata=metadata)
        shop.instance.report_runless_asset_event(event)
    assert shop.load(orders_that(write)).check_again().success
    assert shop.statuses() == ALL_WARN
    assert "Not verified yet" in shop.evaluations()["output"].description
    assert reason in shop.evaluations()["output"].description


def test_the_last_real_write_is_judged_by_todays_contract_outside_any_run(shop):
    shop.load(orders_that(write)).run()
    shop.load(orders_that(nothing_to_write)).run()
    shop.load(orders_that(write), contracts=sales(format="orc"))
    (spec,) = shop.defs.get_assets_def("orders").specs
    results = Evaluator(History(shop.instance), binding_of(spec)).results()
    red = [each for each in results if not each.passed]
    assert [each.check_name for each in red] == ["contract_output"]
    assert "OUTPUT_FORMAT_MISMATCH" in red[0].description


def test_a_check_replays_a_write_as_the_output_that_a_run_would_choose(shop):
    shop.load(orders_that(write)).run()
    (record,) = instance_evidence(shop.instance).records
    document = sales(location="gold/moved").to_document()
    document["outputs"].append({"name": "legacy", "location": "gold/orders"})
    moved = parse_contract(document)
    shop.load(orders_that(write), contracts=moved)
    (spec,) = shop.defs.get_assets_def("orders").specs
    assert binding_of(spec).verify_again(record).output == "legacy"
    assert Replayed(moved, None, record).report.output == "legacy"
    assert [job.output.dataset.name for job in FlowGraph([moved], [record]).jobs] == ["legacy"]

    shop.check_again()
    replayed = shop.evaluations()["output"]
    assert not replayed.passed
    assert "no write to its output 'orders' was observed; it wrote 'legacy'" in replayed.description
    assert not shop.run().success
    assert shop.evaluations()["output"].description == replayed.description


def test_one_check_can_be_run_alone(shop):
    shop.load(orders_that(write)).run()
    shop.run(dg.AssetSelection.checks(dg.AssetCheckKey(dg.AssetKey("orders"), "contract_roles")))
    assert shop.statuses() == {"roles": "passed"}


@pytest.mark.parametrize(("mode", "red"), [("enforce", "ERROR"), ("warn", "WARN")])
def test_a_good_partition_never_hides_a_bad_one(shop, mode, red):
    shop.load(orders_that(bad_write, partitions_def=DAYS), mode=mode).run(partition_key="d1")
    shop.load(orders_that(write, partitions_def=DAYS), mode=mode)
    assert shop.run(partition_key="d2").success
    assert shop.statuses() == GREEN
    output = shop.evaluations()["output"]
    assert "d1" in output.description
    assert [row["partition"] for row in rows(output, "without_a_good_write")] == ["d1"]

    shop.check_again()
    assert shop.statuses() == {**GREEN, "output": red}
    assert shop.evaluations()["output"].description.startswith("Partition d1")
    shop.run(partition_key="d1")
    shop.check_again()
    assert shop.statuses() == GREEN


def test_a_blocked_range_blocks_each_partition_that_still_exists(shop):
    def load(action, days=DAYS):
        policy = dg.BackfillPolicy.single_run()
        arguments = {"partitions_def": days, "backfill_policy": policy, "dagster_type": dg.Nothing}
        return shop.load(orders_that(action, **arguments))

    assert not load(bad_write).run(tags=span("d1", "d3")).success
    assert load(write).run(tags=span("d1", "d2")).success
    assert "in 1 write" in shop.evaluations()["output"].description
    shop.check_again()
    assert shop.evaluations()["output"].description.startswith("Partition d3:")
    load(write, dg.StaticPartitionsDefinition(["d1", "d2"])).check_again()
    assert shop.statuses() == GREEN
