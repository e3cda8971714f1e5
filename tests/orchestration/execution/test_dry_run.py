import re

import dagster as dg
import pytest
import yaml

from invaract_dagster import govern
from invaract_dagster.orchestration.execution import dry_run
from tests.orchestration.execution.test_step import SHAPES, Storage
from tests.support.shop import GREEN, bad_write, dashboard, orders_that, write


def drafted(markdown):
    """The output locations in a draft as the UI shows it."""
    _, text = re.fullmatch(r"(`{3,})yaml\n(.*)\n\1\n", markdown, re.DOTALL).groups()
    return [each["location"] for draft in yaml.safe_load_all(text) for each in draft["outputs"]]


def shown(shop, asset="orders"):
    return drafted(shop.metadata(asset)["invaract/draft"])


def load(shop, *assets, resources=None, **options):
    shop.defs = govern(dg.Definitions(assets=assets, resources=resources), dry_run=True, **options)
    return shop


def logged(shop):
    return "\n".join(each.user_message for each in shop.instance.all_logs(shop.last.run_id))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_draft_is_on_the_materialization_wherever_the_step_writes(shop, shape):
    orders, resources = shape(write)
    assert load(shop, orders, dashboard, dg.AssetSpec("raw"), resources=resources).run().success
    assert shown(shop) == ["/lake/gold/orders"]
    assert "invaract/draft" not in shop.metadata("dashboard")
    assert shop.last.get_asset_check_evaluations() == []


def test_an_asset_with_a_contract_stays_enforced_also_within_one_step(shop):
    @dg.multi_asset(specs=[dg.AssetSpec("orders"), dg.AssetSpec("visits")])
    def job():
        write("visits")
        write()

    refunds = dg.asset(lambda: bad_write("refunds"), name="refunds")
    shop.load(job, refunds, dry_run=True).run()
    assert shop.materialized == ["orders", "visits"]
    assert (shop.statuses(), shop.statuses("refunds")["output"]) == (GREEN, "ERROR")
    assert shown(shop, "visits") == ["/lake/gold/visits"]
    assert "invaract/draft" not in shop.metadata()


@pytest.mark.parametrize("stored", [True, False])
def test_each_asset_of_a_multi_asset_shows_its_own_draft(shop, stored):
    @dg.multi_asset(outs={"visits": dg.AssetOut(), "clicks": dg.AssetOut()})
    def job():
        for name in () if stored else ("clicks/day=1", "visits"):
            write(name)
        return 1, 2

    storage = Storage(lambda name: stored and write(f"{name}_v2"))
    load(shop, job, resources={"io_manager": storage}).run()
    for name in ("visits", "clicks"):
        (location,) = shown(shop, name)
        assert location.startswith(f"/lake/gold/{name}")


def test_each_partition_of_a_range_shows_the_draft(shop):
    days = dg.StaticPartitionsDefinition(["d1", "d2"])
    arguments = {"backfill_policy": dg.BackfillPolicy.single_run(), "dagster_type": dg.Nothing}
    prefix = "dagster/asset_partition_range"
    load(shop, orders_that(write, partitions_def=days, **arguments))
    result = shop.run(tags={f"{prefix}_start": "d1", f"{prefix}_end": "d2"})
    first, second = result.asset_materializations_for_node("orders")
    assert first.metadata["invaract/draft"] == second.metadata["invaract/draft"]


def test_a_write_after_the_materialization_is_drafted_in_the_runs_log(shop):
    @dg.asset
    def orders():
        write(column="```")
        yield dg.MaterializeResult()
        write("late")

    load(shop, orders).run()
    assert shown(shop) == ["/lake/gold/orders"]
    logs = shop.instance.all_logs(shop.last.run_id, of_type=dg.DagsterEventType.ENGINE_EVENT)
    notes = (each.dagster_event.engine_event_data.metadata.get("invaract/draft") for each in logs)
    assert [drafted(each.value) for each in notes if each] == [["/lake/gold/late"]]


def test_scratch_is_not_drafted_and_the_rest_is_saved(shop, tmp_path):
    orders = orders_that(lambda: write("tmp") or write())
    visits = dg.asset(lambda: write("visits"), name="visits")
    load(shop, orders, visits, scratch="gold/tmp", drafts=tmp_path / "drafts").run()
    assert shown(shop) == ["/lake/gold/orders"]
    saved = [yaml.safe_load(each.read_text()) for each in (tmp_path / "drafts").iterdir()]
    locations = sorted(each["outputs"][0]["location"] for each in saved)
    assert locations == ["/lake/gold/orders", "/lake/gold/visits"]


@pytest.mark.parametrize("broken", ["available_engines", "drafts_text", "save_drafts"])
def test_a_failure_to_draft_fails_nothing(shop, monkeypatch, tmp_path, broken):
    monkeypatch.setattr(dry_run, broken, lambda *_: 1 / 0)
    assert load(shop, orders_that(write), drafts=tmp_path).run().success
    assert shop.materialized == ["orders"]
    assert "ZeroDivisionError" in logged(shop)
    assert ("invaract/draft" in shop.metadata()) == (broken == "save_drafts")
