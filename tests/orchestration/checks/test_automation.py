"""What the checks hold back, how they are filed by partition, and which steps run them."""

import dagster as dg
import pytest

from invaract_dagster import contract_assets
from invaract_dagster.contract import parse_contract
from tests.support.lake import contract, run_governance
from tests.support.shop import GREEN, bad_write, govern_quietly, orders_that, sales, span, write

CHECKS_PASSED = dg.AutomationCondition.all_deps_blocking_checks_passed()
DAYS = dg.StaticPartitionsDefinition([f"d{day}" for day in range(1, 6)])
IN_ONE_RUN = {
    "partitions_def": DAYS,
    "backfill_policy": dg.BackfillPolicy.single_run(),
    "dagster_type": dg.Nothing,
}


def report(**arguments):
    return dg.asset(
        name="report", deps=["orders"], automation_condition=CHECKS_PASSED, **arguments
    )(lambda: None)


def requested(shop):
    result = dg.evaluate_automation_conditions(shop.defs, shop.instance)
    return result.get_requested_partitions(dg.AssetKey("report"))


def decorated(action):
    @contract_assets(parse_contract(contract("orders", location="orders")))
    def orders():
        action()

    return orders


@pytest.mark.parametrize("shape", [orders_that, decorated])
def test_warn_mode_holds_no_automation_back(shop, shape):
    shop.instance.report_runless_asset_event(dg.AssetMaterialization("orders"))
    contracts = parse_contract(contract("orders", location="orders"))
    shop.load(shape(bad_write), report(), contracts=contracts, mode="warn")
    assert requested(shop) == {None}
    assert shop.run(["orders"]).success
    assert shop.statuses()["output"] == "WARN"
    assert requested(shop) == {None}


def test_enforce_mode_holds_it_back_until_a_write_is_verified(shop):
    shop.instance.report_runless_asset_event(dg.AssetMaterialization("orders"))
    assert requested(shop.load(orders_that(write), report())) == set()
    shop.run(["orders"])
    assert requested(shop) == {None}
    shop.load(orders_that(bad_write), report()).run(["orders"])
    assert requested(shop) == set()


def test_a_bad_day_holds_back_only_that_day_even_after_governance(shop):
    def run(action, day):
        shop.load(orders_that(action, partitions_def=DAYS), report(partitions_def=DAYS))
        shop.run(["orders"], partition_key=day)

    for day in DAYS.get_partition_keys():
        run(write, day)
    run(bad_write, "d2")
    assert requested(shop) == {"d1", "d3", "d4", "d5"}
    assert not run_governance(shop.defs, shop.instance)[0].success
    assert requested(shop) == {"d1", "d3", "d4", "d5"}
    run(write, "d2")
    assert len(requested(shop)) == 5


def test_a_range_gives_each_partition_its_own_result(shop):
    def load(action):
        return shop.load(orders_that(action, **IN_ONE_RUN), report(partitions_def=DAYS))

    assert load(write).run(["orders"], tags=span("d1", "d4")).success
    assert requested(shop) == {"d1", "d2", "d3", "d4"}
    assert not load(bad_write).run(["orders"], tags=span("d3", "d5")).success
    assert requested(shop) == {"d1", "d2"}


def test_a_later_execution_covers_the_partitions_that_were_asked_for(shop):
    shop.load(orders_that(bad_write, **IN_ONE_RUN)).run(partition_key="d1")
    shop.load(orders_that(write, **IN_ONE_RUN)).run(tags=span("d2", "d3"))
    checks = dg.AssetSelection.all_asset_checks()

    def output_by_partition(tags):
        found = shop.run(checks, tags=tags).get_asset_check_evaluations()
        return {it.partition: it.passed for it in found if it.check_name == "contract_output"}

    assert output_by_partition({"dagster/partition": "d1"}) == {"d1": False}
    assert output_by_partition({"dagster/partition": "d2"}) == {"d2": True}
    assert output_by_partition(span("d2", "d3")) == {"d2": True, "d3": True, None: True}
    assert output_by_partition(span("d1", "d2")) == {"d1": False, "d2": True, None: False}
    assert output_by_partition({}) == {None: False}
    assert not shop.last.success


def steps_of(result):
    return sorted(event.step_key for event in result.get_step_success_events())


def multi_asset(written, refunds_after=(), **arguments):
    specs = [
        dg.AssetSpec("orders", skippable=True),
        dg.AssetSpec("refunds", deps=refunds_after, skippable=True),
    ]

    @dg.multi_asset(specs=specs, **arguments)
    def job(context):
        for name, action in written.items():
            if dg.AssetKey(name) in context.selected_asset_keys:
                action(name)
                yield dg.MaterializeResult(asset_key=name)

    return job


def test_the_assets_of_a_multi_asset_share_one_checks_step(shop):
    shop.load(multi_asset({"orders": write, "refunds": write}, can_subset=True))
    assert steps_of(shop.run()) == ["job", "orders_contract_checks"]
    assert shop.statuses("orders") == shop.statuses("refunds") == GREEN
    assert shop.run(["refunds"]).success
    assert (shop.statuses("orders"), shop.statuses("refunds")) == ({}, GREEN)


def test_an_output_that_is_left_out_does_not_cost_its_sibling_its_checks(shop):
    assert shop.load(multi_asset({"orders": write}), report()).run().success
    assert (shop.statuses("orders"), shop.statuses("refunds")) == (GREEN, {})
    assert shop.materialized == ["orders", "report"]

    assert not shop.load(multi_asset({"orders": lambda _: None}), report()).run().success
    assert shop.statuses("orders")["output"] == "ERROR"
    assert "report" not in shop.materialized


def test_a_multi_asset_may_have_another_asset_between_its_own(shop):
    job = multi_asset({"orders": write, "refunds": write}, ["report"], can_subset=True)
    assert shop.load(job, report()).run().success
    assert shop.materialized == ["orders", "refunds", "report"]
    assert shop.statuses("orders")["output"] == shop.statuses("refunds")["output"] == "passed"


def test_an_owner_that_dagster_takes_for_no_address_becomes_a_team():
    owned = parse_contract(
        {**sales().to_document(), "owner": ["-ops@example.com", "a@example.com"]}
    )
    defs = govern_quietly(dg.Definitions(assets=[orders_that(write)]), owned)
    (spec,) = defs.get_assets_def("orders").specs
    assert spec.owners == ["team:-ops_example_com", "a@example.com"]
