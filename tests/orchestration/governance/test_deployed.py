"""The lint under a real daemon, and across two real code locations."""

from contextlib import ExitStack

import dagster as dg
import pytest

from tests.support import servers
from tests.support.lake import Sensor, contract, run_governance, save, shown_lint, statuses, writer

pytestmark = pytest.mark.slow

DEFINITIONS = """
import dagster as dg
from invaract_dagster import govern

assets = [dg.asset(name=name, deps=deps)(lambda: None) for name, deps in {assets!r}.items()]
contracts = dg.file_relative_path(__file__, "contracts")
defs = govern(dg.Definitions(assets=assets), contracts, webserver_url={url!r})
"""


def code_location(folder, contracts, url=None):
    folder.mkdir()
    assets = {}
    for document in contracts:
        name = document["outputs"][0]["name"]
        save(folder / "contracts" / f"{name}.yaml", document)
        assets[name] = [each["name"] for each in document["inputs"]]
    (file := folder / "definitions.py").write_text(DEFINITIONS.format(assets=assets, url=url))
    place = {"relative_path": str(file), "working_directory": str(folder)}
    return {"python_file": {**place, "location_name": folder.name}}


EVENTFUL = """
import pathlib, time
import dagster as dg
from invaract_dagster import govern

HERE = pathlib.Path(__file__).parent


@dg.asset
def edited():
    return dg.MaterializeResult(metadata={"invaract/nothing_to_write": True})


@dg.asset
def cancelled():
    (HERE / "started").touch()
    time.sleep(300)


@dg.asset
def upstream():
    raise OSError("The disk is full")


others = [dg.asset(name=name)(lambda: None) for name in ("deleted", "healthy")]
downstream = dg.asset(name="downstream", deps=[upstream])(lambda: None)
jobs = [
    dg.define_asset_job("unchecked", dg.AssetSelection.assets(edited).without_checks()),
    dg.define_asset_job("slow", [cancelled]),
    dg.define_asset_job("failing", [upstream, downstream]),
]
assets = [edited, cancelled, upstream, downstream, *others]
defs = dg.Definitions(assets, jobs=jobs, executor=dg.in_process_executor)
defs = govern(defs, HERE / "contracts")
"""


def test_a_daemon_keeps_the_lint_true_through_edits_runs_cancellations_and_failures(tmp_path):
    def declare(name, contradicts=False):
        document = contract(name, {"healthy": "SOURCE"} if contradicts else {})
        save(tmp_path / "contracts" / f"{name}.yaml", document)

    def wait_until_shown(**expected):
        def shown():
            results = {name: shown_lint(instance, name) for name in expected}
            is_result = {n: it for n, it in results.items() if it not in (None, "in progress")}
            return statuses(is_result)

        servers.wait_for(lambda: shown() == expected, f"the lint to show {expected}")

    def wait_for_status(run_id, status):
        servers.wait_for(lambda: instance.get_run_by_id(run_id).status.value == status, status)

    for name in ("edited", "cancelled", "downstream", "deleted", "healthy"):
        declare(name, contradicts=name in ("cancelled", "downstream"))
    (file := tmp_path / "definitions.py").write_text(EVENTFUL)
    home = servers.dagster_home(tmp_path / "home")
    with ExitStack() as stack:
        location = stack.enter_context(servers.code_server(home, file))
        workspace = save(tmp_path / "workspace.yaml", {"load_from": [location]})
        stack.enter_context(servers.daemon(home, workspace))
        instance = stack.enter_context(dg.DagsterInstance.from_config(str(home)))
        wait_until_shown(edited="passed", deleted="passed", cancelled="ERROR", downstream="ERROR")

        declare("edited", contradicts=True)
        jobs = ("unchecked", "slow", "failing")
        runs = {job: servers.launch_job(home, workspace, job) for job in jobs}
        servers.wait_for((tmp_path / "started").exists, "the slow run to start")
        instance.run_launcher.terminate(runs["slow"])
        for job, status in zip(jobs, ("SUCCESS", "CANCELED", "FAILURE"), strict=True):
            wait_for_status(runs[job], status)
        (tmp_path / "contracts" / "deleted.yaml").unlink()
        wait_until_shown(edited="ERROR", deleted="ERROR", cancelled="ERROR", downstream="ERROR")

        declare("deleted")
        declare("edited")
        wait_until_shown(edited="passed", deleted="passed")

        (tmp_path / "contracts" / "new.yaml").write_text("id: [new")
        wait_until_shown(edited="ERROR")
        assert (
            "every run of this code location will fail"
            in shown_lint(instance, "edited").description
        )


def test_a_contradiction_between_two_code_locations(tmp_path, shop):
    port = servers.free_port()
    url = f"http://127.0.0.1:{port}"
    locations = [
        code_location(tmp_path / "sales", [contract("orders"), contract("stock")], url),
        code_location(tmp_path / "finance", [contract("report", {"orders": "SOURCE"})], url),
    ]
    workspace = save(tmp_path / "workspace.yaml", {"load_from": locations})
    finance_assets, finance_contracts = [writer("report", ["orders"])], tmp_path / "finance"
    shop.load(*finance_assets, contracts=finance_contracts, webserver_url=url)
    finance = Sensor(shop.defs, shop.instance)
    shop.load(writer("orders"), writer("stock"), contracts=tmp_path / "sales", webserver_url=url)
    sales = Sensor(shop.defs, shop.instance)
    assert statuses(sales.tick()) == {"orders": "WARN", "stock": "WARN"}

    with servers.webserver(servers.dagster_home(tmp_path / "home"), workspace, port):
        assert statuses(sales.tick()) == {"orders": "ERROR", "stock": "passed"}
        assert statuses(finance.tick()) == {"report": "ERROR"}
        assert sales.tick() == {}
        assert "code location finance" in run_governance(shop.defs, shop.instance)[1]

    assert shop.run().success
    assert shop.statuses("orders")["lint"] == "ERROR"
    assert "unreachable" in shop.evaluations("stock")["lint"].description
