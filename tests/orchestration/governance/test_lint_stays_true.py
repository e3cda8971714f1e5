"""Whatever has happened, one tick later each asset's `contract_lint` shows today's finding."""

import random
from contextlib import suppress

import dagster as dg
import pytest

from invaract_dagster import InvaractError
from invaract_dagster.orchestration.governance import sensor as sensor_module
from tests.support.lake import (
    Sensor,
    contract,
    run_governance,
    save,
    shown_lint,
    shown_status,
    status,
    statuses,
    writer,
)
from tests.support.shop import bad_write, orders_that, write

ASSETS = ("orders", "report", "stock")


class Deployment:
    """Like Dagster's: the sensor keeps the definitions of the last reload, and a run loads anew."""

    def __init__(self, shop, folder):
        self.shop, self.folder, self.instance = shop, folder, shop.instance
        self.role, self.version, self.has_typo, self.fails = "DATA_ASSET", 0, False, False
        self.unfinished = []
        self.save()
        self.sensor = Sensor(self.load().defs, self.instance)

    def save(self):
        save(self.folder / "orders.yaml", contract("orders"))
        save(self.folder / "report.yaml", contract("report", {"orders": self.role}))
        save(self.folder / "stock.yaml", contract("stock") | {"version": f"1.{self.version}"})
        (self.folder / "new.yaml").unlink(missing_ok=True)
        if self.has_typo:
            (self.folder / "new.yaml").write_text("id: [")

    def load(self):
        @dg.asset
        def orders():
            assert not self.fails
            write("orders", reads=["landing/files"])

        return self.shop.load(
            orders, writer("report", ["orders"]), writer("stock"), contracts=self.folder
        )

    def expected(self):
        if self.has_typo:
            return dict.fromkeys(ASSETS, "ERROR")
        pair = "passed" if self.role == "DATA_ASSET" else "ERROR"
        return {"orders": pair, "report": pair, "stock": "passed"}

    def edit_role(self):
        self.role = {"SOURCE": "DATA_ASSET", "DATA_ASSET": "SOURCE"}[self.role]
        self.save()

    def edit_version(self):
        self.version += 1
        self.save()

    def toggle_typo(self):
        self.has_typo = not self.has_typo
        self.save()

    def run(self, selection=None):
        with suppress(InvaractError):
            self.load().run(selection)

    def run_without_checks(self):
        self.run(dg.AssetSelection.all().without_checks())

    def fail_upstream(self):
        self.fails = True
        self.run()
        self.fails = False

    def launch(self):
        job = self.sensor.defs.resolve_implicit_global_asset_job_def()
        self.unfinished.append(self.instance.create_run_for_job(job))

    def cancel(self):
        self.launch()
        while self.unfinished:
            self.instance.report_run_canceled(self.unfinished.pop())

    def delete_a_run(self):
        for run in self.instance.get_runs(limit=1):
            self.unfinished = [each for each in self.unfinished if each.run_id != run.run_id]
            self.instance.delete_run(run.run_id)

    def wipe(self):
        self.instance.wipe_assets([dg.AssetKey("orders"), dg.AssetKey("stock")])

    def report_a_materialization(self):
        self.instance.report_runless_asset_event(dg.AssetMaterialization("report"))

    def govern(self):
        with suppress(InvaractError):
            run_governance(self.load().defs, self.instance)

    def reload(self):
        with suppress(InvaractError):
            self.sensor.defs = self.load().defs

    def lose_a_tick(self):
        self.sensor.tick(store=False)


EVENTS = [
    Deployment.edit_role,
    Deployment.edit_version,
    Deployment.toggle_typo,
    Deployment.run,
    Deployment.run_without_checks,
    Deployment.fail_upstream,
    Deployment.launch,
    Deployment.cancel,
    Deployment.delete_a_run,
    Deployment.wipe,
    Deployment.report_a_materialization,
    Deployment.govern,
    Deployment.reload,
    Deployment.lose_a_tick,
]


@pytest.fixture
def deployment(shop, tmp_path):
    return Deployment(shop, tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_after_any_events_one_tick_shows_todays_finding(deployment, seed):
    choose, happened = random.Random(seed), []
    for _ in range(15):
        for event in choose.choices(EVENTS, k=choose.randint(1, 3)):
            event(deployment)
            happened.append(event.__name__)
        deployment.sensor.tick()
        happened.append("tick")
        for asset, expected in deployment.expected().items():
            shown = shown_lint(deployment.instance, asset)
            if shown == "in progress":
                assert (expected, bool(deployment.unfinished)) == ("passed", True), happened
                continue
            assert shown, happened
            assert status(shown) == expected, happened
            if asset == "stock":
                assert shown.metadata["contract"].value == f"stock_job@1.{deployment.version}.0"
        assert deployment.sensor.tick() == {}, happened
        assert deployment.sensor.last.skip_message == "Nothing has changed.", happened


@pytest.mark.parametrize("event", [Deployment.cancel, Deployment.fail_upstream])
def test_a_red_lint_that_a_run_has_erased_is_back_at_the_next_tick(deployment, event):
    deployment.edit_role()
    deployment.sensor.tick()
    event(deployment)
    assert shown_lint(deployment.instance, "report") is None
    assert statuses(deployment.sensor.tick())["report"] == "ERROR"


def test_a_new_file_that_does_not_load_says_on_every_asset_that_runs_will_fail(deployment):
    deployment.toggle_typo()
    reported = deployment.sensor.tick()
    assert statuses(reported) == dict.fromkeys(ASSETS, "ERROR")
    assert "every run of this code location will fail" in reported["stock"].description


def test_so_does_a_reference_that_the_location_map_lacks(deployment):
    save(deployment.folder / "a.yaml", contract("audit", location="ref://audit"))
    assert "will fail as it starts" in deployment.sensor.tick()["stock"].description


def test_so_does_a_second_contract_with_the_same_id(deployment):
    save(deployment.folder / "a.yaml", contract("audit"))
    save(deployment.folder / "b.yaml", contract("audit"))
    assert "Two contracts have the id" in deployment.sensor.tick()["stock"].description


def test_an_edit_with_no_reload_says_to_reload(deployment):
    deployment.sensor.tick()
    deployment.edit_version()
    (stock,) = deployment.sensor.tick().values()
    assert stock.passed
    assert stock.description.endswith("stock_job@1.0.0 as it was. Reload the code location.")
    deployment.reload()
    (stock,) = deployment.sensor.tick().values()
    assert stock.description == "The lint finds nothing against stock_job@1.1.0."


def test_a_large_project_is_reported_over_several_ticks_with_the_red_first(deployment, monkeypatch):
    monkeypatch.setattr(sensor_module, "_MOST_RESULTS", 1)
    (deployment.folder / "stock.yaml").unlink()
    ticks = [statuses(deployment.sensor.tick()) for _ in range(4)]
    assert ticks == [{"stock": "ERROR"}, {"orders": "passed"}, {"report": "passed"}, {}]
    assert deployment.sensor.last.skip_message == "Nothing has changed."


def test_an_asset_that_lost_its_contract_fails_governance_until_it_is_let_go(shop, tmp_path):
    def load(**stock):
        assets = writer("orders"), writer("stock", **stock), writer("never_governed")
        return shop.load(*assets, contracts=tmp_path)

    save(tmp_path / "orders.yaml", contract("orders"))
    file = save(tmp_path / "stock.yaml", contract("stock"))
    assert load().run(["orders", "stock"]).success
    file.unlink()
    assert load().run(["stock"]).success
    result, summary = run_governance(shop.defs, shop.instance)
    assert not result.success
    assert "Asset 'stock' had a contract and has none now" in summary
    sensor = Sensor(shop.defs, shop.instance)
    assert statuses(sensor.tick()) == {"orders": "passed", "stock": "ERROR"}
    assert sensor.tick() == {}

    load(metadata={"invaract/output": False})
    result, summary = run_governance(shop.defs, shop.instance)
    assert summary.startswith("# Contract governance passed")


def test_governance_that_verified_nothing_does_not_say_passed(deployment):
    _, summary = run_governance(deployment.sensor.defs, deployment.instance)
    assert summary.startswith("# Contract governance verified nothing")
    assert "Verified: 0 of 3 enforced assets." in summary
    assert "passed" not in summary


def test_a_refusal_that_a_skipped_step_has_erased_is_back_behind_a_red_lint(shop, tmp_path):
    save(tmp_path / "orders.yaml", contract("orders"))
    save(tmp_path / "audit.yaml", contract("audit", {"orders": "SOURCE"}))

    @dg.asset(output_required=False)
    def feed():
        assert statuses(sensor.tick()) == {"orders": "ERROR"}
        yield from ()

    shop.load(feed, orders_that(bad_write, deps=[feed]), contracts=tmp_path)
    sensor = Sensor(shop.defs, shop.instance)
    assert not shop.run(["orders"]).success
    sensor.tick()
    assert shop.run().success
    assert shown_status(shop.instance) is None
    sensor.tick()
    assert shown_status(shop.instance) == "ERROR"


def test_a_cancelled_backfill_erases_no_partitions_verdict_and_invents_none(shop):
    days = ["good", "refused", "new"]
    arguments = {"partitions_def": dg.StaticPartitionsDefinition(days)}
    for day, action in [("good", write), ("refused", bad_write)]:
        shop.load(orders_that(action, **arguments)).run(partition_key=day)
    job, sensor = (
        shop.defs.resolve_implicit_global_asset_job_def(),
        Sensor(shop.defs, shop.instance),
    )
    for day in days:
        run = shop.instance.create_run_for_job(job, tags={"dagster/partition": day})
        shop.instance.report_run_canceled(run)
    sensor.tick()
    shown = [shown_status(shop.instance, partition=day) for day in (None, *days)]
    assert shown == ["ERROR", "passed", "ERROR", None]


def test_a_red_lint_outlasts_the_materialization_of_an_asset_that_is_not_enforced(shop, tmp_path):
    save(tmp_path / "orders.yaml", contract("orders"))
    save(tmp_path / "audit.yaml", contract("audit", {"orders": "SOURCE"}))
    shop.load(writer("orders", metadata={"invaract/enforce": False}), contracts=tmp_path)
    Sensor(shop.defs, shop.instance).tick()
    assert shop.run(dg.AssetSelection.all().without_checks()).success
    assert status(shown_lint(shop.instance, "orders")) == "ERROR"
