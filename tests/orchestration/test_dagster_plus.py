"""Every storage call that we make is one that Dagster+ implements, by its package's own source."""

import ast
import functools
import importlib.util
import inspect
import sys
import threading
from pathlib import Path

import dagster as dg
import pytest

import invaract_dagster
from tests.support.lake import Sensor, contract, run_governance, save, writer
from tests.support.servers import free_port
from tests.support.shop import bad_write, orders_that, span, write

CLOUD = Path(importlib.util.find_spec("dagster_cloud").origin).parent
OURS = str(Path(invaract_dagster.__file__).parent)
STORAGES = {
    "event_logs": "event_log_storage",
    "runs": "run_storage",
    "schedules": "schedule_storage",
}


def implemented(folder):
    """Each method of Dagster+'s storage, and whether it does anything but raise."""
    module = ast.parse((CLOUD / "storage" / folder / "storage.py").read_text())
    (storage,) = (it for it in module.body if getattr(it, "name", "").startswith("GraphQL"))
    methods = (each for each in storage.body if isinstance(each, ast.FunctionDef))
    return {each.name: not isinstance(each.body[-1], ast.Raise) for each in methods}


def is_called_by_us():
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith(OURS):
        frame = frame.f_back
    return frame is not None


@pytest.fixture
def calls(shop, monkeypatch):
    """The calls that reach a storage from our code, and not those that it makes to itself."""
    seen, inside = set(), threading.local()

    def recorded(name, method, *arguments, **keywords):
        was_inside, inside.value = getattr(inside, "value", False), True
        if not was_inside and is_called_by_us():
            seen.add(name)
        try:
            return method(*arguments, **keywords)
        finally:
            inside.value = was_inside

    for folder, attribute in STORAGES.items():
        storage = getattr(shop.instance, attribute)
        for name, _ in inspect.getmembers(type(storage), inspect.isfunction) if storage else ():
            if not name.startswith("_"):
                wrapper = functools.partial(recorded, (folder, name), getattr(storage, name))
                monkeypatch.setattr(storage, name, wrapper)
    return seen


def test_the_source_is_read_rightly():
    methods = implemented("event_logs")
    assert (methods["get_asset_records"], methods["get_asset_check_execution_history"]) == (
        True,
        False,
    )


def test_steps_checks_the_sensor_and_governance_call_only_what_is_there(shop, calls, tmp_path):
    save(tmp_path / "orders.yaml", contract("orders"))
    save(tmp_path / "stock.yaml", contract("stock"))
    guarantees = {"enabled": ["data_asset_downstream_consumption"]}
    options = {
        "contracts": tmp_path,
        "org_policy": save(
            tmp_path / "policy.yaml", {"version": "1", "typeGuarantees": guarantees}
        ),
        "webserver_url": f"http://127.0.0.1:{free_port()}",
    }
    days = dg.DynamicPartitionsDefinition(name="days")
    shop.instance.add_dynamic_partitions("days", ["d1", "d2"])
    in_one_run = {"partitions_def": days, "backfill_policy": dg.BackfillPolicy.single_run()}
    for action in (lambda: [write() for _ in range(4)] and None, bad_write):
        orders = orders_that(action, dagster_type=dg.Nothing, **in_one_run)
        shop.load(orders, writer("stock"), writer("free"), **options)
        shop.run(["orders", "stock"], tags=span("d1", "d2"))
    shop.check_again()
    shop.instance.create_run_for_job(shop.defs.resolve_implicit_global_asset_job_def())
    sensor = Sensor(shop.defs, shop.instance)
    assert sensor.tick()
    assert sensor.tick() == {}
    assert "red asset" in run_governance(shop.defs, shop.instance)[1]

    assert {("event_logs", "get_asset_check_summary_records"), ("runs", "get_runs")} <= calls
    methods = {folder: implemented(folder) for folder in STORAGES}
    # A method that Dagster+ does not define is its base class's, which calls the abstract ones.
    assert [(at, name) for at, name in calls if not methods[at].get(name, True)] == []
