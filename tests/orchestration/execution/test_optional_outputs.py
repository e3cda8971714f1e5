"""An asset whose output is optional, on a day with nothing to write."""

import dagster as dg
import pytest

from invaract_dagster.contract import parse_contract
from tests.orchestration.execution.test_step import SHAPES, both, without_lint
from tests.pipes.test_pipes import Job
from tests.support.shop import GREEN, bad_write, dashboard, orders_that, sales, write

DAYS = dg.StaticPartitionsDefinition(["d1", "d2"])
OPTIONAL = sales(optional=True)
EMPTY_DAYS = pytest.mark.parametrize(
    "empty_day", [lambda: None, lambda: write("refunds")], ids=["no write", "a sibling's write"]
)


def run(shop, action, contracts=OPTIONAL, partition=None):
    asset = orders_that(action, partitions_def=partition and DAYS)
    return shop.load(asset, contracts=contracts).run(partition_key=partition)


def assert_green_and_idle(shop):
    assert shop.last.success
    assert shop.statuses().items() >= without_lint(GREEN)
    for aspect in ("inputs", "roles", "output"):
        said = shop.evaluations()[aspect].description
        assert "had nothing to write: no write to its optional output 'orders'" in said


@EMPTY_DAYS
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_asset_passes_and_says_why(shop, shape, empty_day):
    orders, resources = shape(empty_day)
    shop.load(orders, dashboard, dg.AssetSpec("raw"), resources=resources, contracts=OPTIONAL).run()
    assert shop.materialized == ["dashboard", "orders"]
    assert shop.metadata()["invaract/nothing_to_write"] is True
    assert_green_and_idle(shop)
    shop.check_again()
    assert_green_and_idle(shop)


def test_a_multi_asset_excuses_only_its_optional_output(shop):
    assert not shop.load(both(lambda _: None), contracts=OPTIONAL).run().success
    assert shop.statuses("refunds")["output"] == "ERROR"
    shop.load(both(lambda _: write("refunds")), contracts=OPTIONAL).run()
    assert_green_and_idle(shop)
    assert "invaract/nothing_to_write" not in shop.metadata("refunds")


def test_a_backfill_in_one_run_may_write_nothing(shop):
    policy = dg.BackfillPolicy.single_run()
    asset = orders_that(dg.MaterializeResult, partitions_def=DAYS, backfill_policy=policy)
    span = {"dagster/asset_partition_range_start": "d1", "dagster/asset_partition_range_end": "d2"}
    shop.load(asset, contracts=OPTIONAL).run(tags=span)
    assert_green_and_idle(shop)


def test_a_job_through_pipes_may_write_nothing_but_must_be_guarded(shop, tmp_path):
    shop.load(Job(tmp_path).asset("pass"), contracts=OPTIONAL).run()
    assert_green_and_idle(shop)
    assert not shop.load(Job(tmp_path).asset("pass", through=[]), contracts=OPTIONAL).run().success


@EMPTY_DAYS
@pytest.mark.parametrize("partition", [None, "d1"])
def test_an_empty_day_does_not_clear_a_refusal(shop, empty_day, partition):
    run(shop, bad_write, partition=partition)
    assert run(shop, empty_day, partition=partition).success
    assert shop.statuses() == {**GREEN, "output": "WARN"}
    assert "MISSING_OUTPUT_FIELD" in shop.evaluations()["output"].description.replace("\\", "")
    shop.check_again()
    assert shop.statuses() == {**GREEN, "output": "ERROR"}

    run(shop, write, partition=partition)
    run(shop, empty_day, partition=partition)
    shop.check_again()
    assert_green_and_idle(shop)


def test_an_empty_partition_passes_beside_a_refused_one(shop):
    run(shop, bad_write, partition="d1")
    run(shop, lambda: None, partition="d2")
    assert_green_and_idle(shop)
    assert "Still without a good write: d1" in shop.evaluations()["output"].description


@EMPTY_DAYS
def test_a_later_check_looks_past_empty_days_to_the_data(shop, empty_day):
    shop.instance.report_runless_asset_event(dg.AssetMaterialization("orders"))
    run(shop, empty_day)
    shop.check_again()
    assert "outside" in shop.evaluations()["output"].description
    assert shop.statuses()["output"] == "WARN"

    run(shop, write)
    run(shop, empty_day)
    shop.load(orders_that(write), contracts=sales(optional=True, format="orc")).check_again()
    assert shop.statuses()["output"] == "ERROR"


def test_making_the_output_optional_clears_a_missing_write(shop):
    assert not run(shop, lambda: None, sales()).success
    assert "optional: true" in shop.evaluations()["output"].description
    shop.load(orders_that(write), contracts=OPTIONAL).check_again()
    assert_green_and_idle(shop)
    assert "Still" not in shop.evaluations()["output"].description


def test_the_metadata_shows_what_is_optional_and_the_rules_of_that_output(shop):
    document = OPTIONAL.to_document()
    document["inputs"][1]["optional"] = True
    document["rules"] = [
        {"type": "merge_condition", "columns": ["id"], "outputs": ["orders"]},
        {"type": "forbid_cross_join"},
    ]
    shop.load(both(lambda _: None), contracts=parse_contract(document))
    shown = {
        spec.key.path[-1]: [
            spec.metadata.get(f"invaract/{key}")
            for key in ("optional_output", "optional_inputs", "rules")
        ]
        for spec in shop.defs.get_assets_def("orders").specs
    }
    assert shown == {
        "orders": [True, "calendar", "merge_condition(columns: [id]); forbid_cross_join"],
        "refunds": [None, None, "forbid_cross_join"],
    }
