"""What projects hold besides plain assets: prefixes, cacheable assets, jobs, mixed steps."""

import hashlib
import json
import warnings

import dagster as dg
import pytest
from dagster._core.definitions.assets.definition.cacheable_assets_definition import (
    CacheableAssetsDefinition,
)

from invaract_dagster import InvaractError, govern
from invaract_dagster.orchestration.govern import UnboundOutputWarning
from tests.support.shop import GREEN, bad_write, govern_quietly, orders_that, rows, sales, write

RED = {**GREEN, "output": "ERROR"}
DAYS = dg.StaticPartitionsDefinition(["d1", "d2", "d3"])


class Cached(CacheableAssetsDefinition):
    def __init__(self, asset):
        super().__init__(asset.op.name)
        self.asset = asset

    def compute_cacheable_data(self):
        return []

    def build_definitions(self, data):
        return [self.asset]


def test_cacheable_assets_are_governed_once_dagster_builds_them(shop):
    refunds = dg.asset(lambda: write("refunds"), name="refunds")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnboundOutputWarning)
        assets = [Cached(orders_that(bad_write)), Cached(refunds)]
        shop.defs = govern(dg.Definitions(assets=assets), sales())
        assert not shop.run().success
    assert (shop.statuses("refunds"), shop.statuses("orders")) == (GREEN, RED)
    with pytest.warns(UnboundOutputWarning, match="to 'sales/refunds'. "):
        govern(dg.Definitions(assets=assets[:1]), sales()).get_repository_def()


@pytest.mark.parametrize("listed", [True, False])
def test_a_job_that_holds_an_unguarded_copy_of_an_asset_is_refused_at_load(listed):
    def with_job_from(defs):
        job = dg.Definitions.merge(defs, dg.Definitions(jobs=[dg.define_asset_job("nightly")]))
        job = job.resolve_job_def("nightly")
        schedule = dg.ScheduleDefinition(job=job, cron_schedule="@daily")
        extra = dg.Definitions(jobs=[job]) if listed else dg.Definitions(schedules=[schedule])
        return dg.Definitions.merge(defs, extra)

    plain = dg.Definitions(assets=[orders_that(write)])
    with pytest.raises(InvaractError, match=r"'nightly' was resolved before govern.*'orders'"):
        govern_quietly(with_job_from(plain))
    assert govern_quietly(with_job_from(govern_quietly(plain))).asset_checks


def test_prefixed_assets_keep_their_dependencies_and_get_their_own_verdicts(shop):
    staged = orders_that(lambda: bad_write("staged"), key_prefix="staging")
    gold = orders_that(write, key_prefix="gold", deps=[staged])
    assert shop.load(staged, gold).run().success
    assert {each.asset_key for each in shop.last.get_asset_check_evaluations()} == {gold.key}
    assert shop.statuses()["output"] == "passed"
    assert shop.defs.resolve_asset_graph().get(gold.key).parent_keys == {staged.key}


def test_an_asset_with_no_contract_leaves_the_same_events_as_before(shop):
    @dg.asset(retry_policy=dg.RetryPolicy())
    def other(context):
        bad_write("other")
        if not context.retry_number:
            raise OSError("disk")
        return dg.MaterializeResult(metadata={"rows": 1})

    def history():
        events = shop.run(["other"]).all_events
        return [each.event_type for each in events], shop.metadata("other")

    shop.defs = dg.Definitions(assets=[other])
    before = history()
    shop.load(other, orders_that(write))
    assert history() == before


@pytest.mark.parametrize("when", ["before", "after", "after nothing", "in an earlier op"])
def test_a_write_that_may_be_a_free_siblings_is_unproven_on_the_check(shop, when):
    @dg.multi_asset(specs=[dg.AssetSpec("orders"), dg.AssetSpec("free")])
    def job():
        if when == "before":
            write("elsewhere")
        if not (idle := when == "after nothing"):
            write()
        yield dg.MaterializeResult(asset_key="orders", metadata={"invaract/nothing_to_write": idle})
        if when != "before":
            write("elsewhere")
        yield dg.MaterializeResult(asset_key="free")

    @dg.graph_multi_asset(outs={"free": dg.AssetOut(), "orders": dg.AssetOut()})
    def graph():
        free = dg.op(name="first")(lambda: write("elsewhere"))()
        return {"free": free, "orders": dg.op(name="second")(lambda value: write())(free)}

    shop.load(graph if when == "in an earlier op" else job)
    for run in (shop.run, shop.check_again):
        assert run().success
        output = shop.evaluations()["output"]
        assert output.passed
        assert "Unproven: 1" in output.description
        assert "/lake/gold/elsewhere was not verified" in rows(output, "unproven")[0]["fact"]


def test_in_warn_mode_every_asset_of_a_step_lands_with_its_own_verdict(shop):
    @dg.multi_asset(specs=[dg.AssetSpec("orders"), dg.AssetSpec("refunds")])
    def job():
        bad_write("orders")
        write("refunds")

    assert shop.load(job, mode="warn").run().success
    assert shop.materialized == ["orders", "refunds"]
    assert (shop.statuses("refunds"), shop.statuses()) == (GREEN, {**GREEN, "output": "WARN"})


@pytest.mark.parametrize(
    ("tags", "partitions"),
    [
        ({"partition": "d2"}, {"dagster.partition": "d2"}),
        (
            {"asset_partition_range_start": "d1", "asset_partition_range_end": "d3"},
            {"dagster.firstPartition": "d1", "dagster.lastPartition": "d3"},
        ),
    ],
)
def test_an_event_names_its_run_asset_and_partition(shop, tags, partitions):
    specs = [dg.AssetSpec(["gold", name], partitions_def=DAYS) for name in ("refunds", "orders")]

    @dg.multi_asset(specs=specs, backfill_policy=dg.BackfillPolicy.single_run())
    def job():
        write("refunds")
        bad_write("orders")

    events = []
    tags = {f"dagster/{name}": value for name, value in {**tags, "backfill": "b1"}.items()}
    result = shop.load(job, sinks=events.append).run(tags=tags)
    for event, key in zip(events, ["gold/refunds", "gold/orders"], strict=True):
        assert event["job"]["attributes"] == {
            "dagster.runId": result.run_id,
            "dagster.jobName": "everything",
            "dagster.stepKey": "job",
            "dagster.backfillId": "b1",
            "dagster.assetKey": key,
            **partitions,
        }
        hashed = {name: event[name] for name in event.keys() - {"eventId", "schemaVersion"}}
        digest = hashlib.sha256(json.dumps(hashed, sort_keys=True).encode())
        assert event["eventId"] == digest.hexdigest()
