"""The lint's check, its sensor and the governance run."""

import datetime
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

from invaract_dagster import InvaractError, govern
from invaract_dagster.orchestration.governance import lint as lint_module
from invaract_dagster.orchestration.governance import snapshot as snapshot
from tests.support.lake import (
    TYPES_REQUIRED,
    Sensor,
    contract,
    run_governance,
    save,
    status,
    statuses,
    writer,
)
from tests.support.shop import GREEN, bad_write, govern_quietly, orders_that, rows, write

CLEAN = dict.fromkeys(["orders", "report", "stock"], "passed")
SOUND = contract("report", {"orders": "DATA_ASSET"})
AT_ODDS = contract("report", {"orders": "SOURCE"})


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "orders.yaml", contract("orders"))
    save(tmp_path / "report.yaml", SOUND)
    save(tmp_path / "stock.yaml", contract("stock"))
    policy(tmp_path, policies=[TYPES_REQUIRED])
    return tmp_path


def policy(folder, **blocks):
    return save(folder / "policy.yaml", {"version": "1", **blocks})


def load(shop, folder, *others, **options):
    others = others or [writer("report", ["orders"]), writer("stock")]
    policy = folder / "policy.yaml"
    shop.load(writer("orders"), *others, contracts=folder, org_policy=policy, **options)
    return Sensor(shop.defs, shop.instance)


@pytest.fixture
def sensor(shop, folder):
    sensor = load(shop, folder)
    assert statuses(sensor.tick()) == CLEAN
    return sensor


def test_the_sensor_reports_both_sides_then_is_quiet_then_turns_green(shop, folder, sensor):
    assert sensor.tick() == {}
    save(folder / "report.yaml", AT_ODDS)
    reported = sensor.tick()
    assert statuses(reported) == {"orders": "ERROR", "report": "ERROR"}
    assert sensor.last.skip_message == "Linted, with a new result for 2 assets."
    assert all(each in reported["orders"].description for each in ("orders_job", "report_job"))
    assert sensor.tick() == {}
    assert sensor.last.skip_message == "Nothing has changed."

    assert shop.run().success
    assert shop.statuses() == {**GREEN, "lint": "ERROR"}
    save(folder / "report.yaml", SOUND)
    reported = sensor.tick()
    assert statuses(reported) == {"orders": "passed", "report": "passed"}
    assert reported["orders"].target_materialization_data.run_id == shop.last.run_id


def test_the_sensor_corrects_what_a_run_saw_between_two_ticks(shop, folder, sensor):
    assert shop.run().success
    assert sensor.tick() == {}
    save(folder / "report.yaml", AT_ODDS)
    assert shop.run().success
    save(folder / "report.yaml", SOUND)
    assert statuses(sensor.tick()) == {"orders": "passed", "report": "passed"}
    assert sensor.tick() == {}
    assert sensor.last.skip_message == "Nothing has changed."


def test_a_result_that_was_not_stored_is_reported_again(shop, folder, sensor):
    save(folder / "report.yaml", AT_ODDS)
    assert len(sensor.tick(store=False)) == 2
    assert len(sensor.tick()) == 2
    assert sensor.tick() == {}


@pytest.mark.parametrize("cursor", ["", "17", "{", '{"formatVersion": 99}', '{"offset": 3}'])
def test_a_foreign_cursor_means_lint_again(sensor, cursor):
    sensor.cursor = cursor
    assert statuses(sensor.tick()) == CLEAN


def test_a_new_file_is_linted(folder, sensor):
    save(folder / "more" / "audit.yaml", contract("audit", {"stock": "SOURCE"}))
    assert statuses(sensor.tick()) == {"stock": "ERROR"}


@pytest.mark.parametrize("text", ["id: [", "", None])
def test_a_file_that_breaks_or_goes_is_a_finding_on_its_assets(folder, sensor, text):
    file = folder / "stock.yaml"
    file.unlink() if text is None else file.write_text(text)
    reported = sensor.tick()
    assert statuses(reported) == {"stock": "ERROR"}
    assert f", at {folder.name}/{file.name}" in str(rows(reported["stock"], "findings")[0])
    save(file, contract("stock"))
    assert statuses(sensor.tick()) == {"stock": "passed"}


def test_a_policy_that_breaks_is_a_finding_and_verifies_nothing(shop, folder, sensor):
    assert shop.run().success
    (folder / "policy.yaml").write_text("policies: [")
    assert statuses(sensor.tick()) == dict.fromkeys(CLEAN, "ERROR")
    shop.last, _ = run_governance(shop.defs, shop.instance)
    assert shop.statuses() == {**dict.fromkeys(GREEN, "WARN"), "lint": "ERROR"}


def test_an_exemption_is_announced_and_wakes_the_sensor_when_it_expires(shop, folder, monkeypatch):
    today = datetime.date.today()
    exemption = {"contractId": "stock_job", "policyIds": ["typed"], "reason": "Old"}
    policy(folder, policies=[TYPES_REQUIRED], exemptions=[{**exemption, "reviewBy": str(today)}])
    save(folder / "stock.yaml", contract("stock", type=None))
    sensor = load(shop, folder)
    assert statuses(sensor.tick()) == CLEAN
    _, summary = run_governance(shop.defs, shop.instance)
    assert f"Last day {today}:" in summary.partition("## Exemptions")[2]

    class Tomorrow(datetime.date):
        today = staticmethod(lambda: today + datetime.timedelta(days=1))

    monkeypatch.setattr(snapshot, "date", Tomorrow)
    assert status(sensor.tick()["stock"]) == "ERROR"
    assert (
        "## Blocking findings\n\n- **policy/typed:** "
        in run_governance(shop.defs, shop.instance)[1]
    )


@pytest.mark.parametrize(
    ("derived_from", "deps", "warning"),
    [
        (["orders"], ["orders"], None),
        (["orders"], ["orders", "unrelated"], None),
        (["orders"], ["orders", "stock"], "depends on 'stock', but"),
        (["orders"], [], "does not depend on 'orders'"),
        (None, ["orders"], "does not depend on 'stock'"),
    ],
)
def test_the_graph_is_held_against_derived_from(shop, folder, derived_from, deps, warning):
    reads = dict.fromkeys(["orders", "stock", "no_asset"], "DATA_ASSET")
    save(folder / "report.yaml", contract("report", reads, derivedFrom=derived_from))
    reported = load(shop, folder, writer("report", deps=deps), writer("stock")).tick()
    assert statuses(reported) == {**CLEAN, "report": "WARN" if warning else "passed"}
    assert (warning or "finds nothing") in reported["report"].description


def test_a_change_of_the_graph_wakes_the_sensor(shop, folder, sensor):
    sensor.defs = load(shop, folder, writer("report"), writer("stock")).defs
    assert statuses(sensor.tick()) == {"report": "WARN"}


def test_an_open_question_is_listed_but_two_producers_are_a_warning(shop, folder):
    policy(folder, typeGuarantees={"enabled": ["data_asset_downstream_consumption"]})
    sensor = load(shop, folder)
    stock = sensor.tick()["stock"]
    assert (stock.passed, rows(stock, "findings")[0]["level"]) == (True, "NOTE")
    save(folder / "twin.yaml", contract("twin", location="gold/stock"))
    assert status(sensor.tick()["stock"]) == "WARN"


def test_what_is_declared_but_never_evaluated_is_a_warning(folder, sensor):
    save(folder / "stock.yaml", {**contract("stock"), "rules": [{"type": "no_such_rule"}]})
    assert statuses(sensor.tick()) == {"stock": "WARN"}
    policy(folder, typeGuarantees={"enabled": ["no_such_guarantee"]})
    assert statuses(sensor.tick()) == dict.fromkeys(CLEAN, "WARN")


def test_a_custom_guarantee_is_given_the_recorded_writes(shop, folder):
    (folder / "counting_guarantee.py").write_text(
        "from invaract_dagster.lint import TypeGuaranteeResult as Result\n"
        "class Counts:\n"
        "    def check(self, contracts, evidence):\n"
        "        return [Result(verdict='Contradicts', message=f'{len(evidence)} seen')]"
    )
    custom = {"counts": "counting_guarantee:Counts"}
    policy(folder, typeGuarantees={"enabled": ["counts"], "customTypeGuaranteeTypes": custom})
    load(shop, folder)
    assert shop.run().success
    assert "3 seen" in run_governance(shop.defs, shop.instance)[1]


def test_the_steps_of_a_run_share_one_lint(shop, folder, monkeypatch):
    calls, lint = [], lint_module.lint_contracts
    monkeypatch.setattr(
        lint_module, "lint_contracts", lambda *a, **k: calls.append(1) or lint(*a, **k)
    )
    load(shop, folder)
    assert shop.run().success
    assert len(calls) < len(CLEAN)


def test_a_lint_that_crashes_is_red_and_blocks_nothing(shop, folder, monkeypatch):
    monkeypatch.setattr(lint_module, "lint_contracts", None)
    load(shop, folder)
    assert shop.run().success
    assert shop.statuses("report") == {**GREEN, "lint": "ERROR"}


def test_merged_definitions_are_linted_together_each_under_its_own_policy(shop, folder):
    save(folder / "report.yaml", contract("report", {"orders": "SOURCE"}))
    save(folder / "stock.yaml", contract("stock", type=None))
    strict = govern(
        dg.Definitions(assets=[writer("orders")]),
        folder / "orders.yaml",
        org_policy=folder / "policy.yaml",
    )
    assets = [writer("report", ["orders"]), writer("stock")]
    lax = govern(dg.Definitions(assets=assets), [folder / "report.yaml", folder / "stock.yaml"])
    merged = dg.Definitions.merge(govern(strict), lax)
    dg.Definitions.validate_loadable(merged)
    expected = {"orders": "ERROR", "report": "ERROR", "stock": "passed"}
    assert statuses(Sensor(merged, shop.instance).tick()) == expected
    assert not run_governance(merged, shop.instance)[0].success


def test_a_definition_of_the_users_own_takes_the_place_of_ours():
    sensor = dg.sensor(name="contract_lint_sensor")(lambda: None)
    job = dg.job(name="contract_governance", description="Mine")(lambda: None)
    schedule = dg.ScheduleDefinition(
        "contract_governance_schedule", job=job, cron_schedule="@hourly"
    )
    own = dg.Definitions(sensors=[sensor], schedules=[schedule])
    defs = govern(dg.Definitions.merge(govern(dg.Definitions()), own))
    assert (defs.sensors, defs.schedules) == ([sensor], [schedule])
    assert defs.resolve_job_def("contract_governance").description == "Mine"


def test_governance_checks_everything_in_one_step_against_todays_contracts(shop, folder):
    save(folder / "lonely.yaml", contract("<b>|*x*", location="gold/x") | {"id": "lonely"})
    load(shop, folder, writer("report", ["orders"]), writer("stock"), writer("free"))
    assert shop.run(["orders", "report"]).success
    shop.last, summary = run_governance(shop.defs, shop.instance)
    assert len(shop.last.get_step_success_events()) == 1
    assert shop.statuses("orders") == shop.statuses("report") == GREEN
    assert shop.statuses("stock") == {**dict.fromkeys(GREEN, "WARN"), "lint": "passed"}
    assert "| Of those, verified | 2 |" in summary
    assert "- **stock:** Not verified yet" in summary
    assert r"No asset is bound to 'lonely/\<b>\|\*x\*'" in summary
    assert summary.endswith("## Assets with no contract\n\nfree\n")

    save(folder / "orders.yaml", contract("orders", format="csv"))
    shop.last, summary = run_governance(shop.defs, shop.instance)
    assert not shop.last.success
    assert shop.statuses("orders") == {**GREEN, "output": "ERROR", "lint": "ERROR"}
    assert summary.startswith("# Contract governance failed\n\n1 blocking finding, 1 red asset")


def test_a_blocked_partition_keeps_governance_red_until_it_is_mended(shop):
    actions = [bad_write, write, write]
    days = dg.StaticPartitionsDefinition(["d1", "d2"])
    shop.load(orders_that(lambda: actions.pop(0)(), partitions_def=days))
    for day, passes in [("d1", False), ("d2", False), ("d1", True)]:
        shop.run(partition_key=day)
        assert run_governance(shop.defs, shop.instance)[0].success is passes


def test_governance_of_nothing_is_no_pass(shop):
    result, summary = run_governance(govern_quietly(dg.Definitions()), shop.instance)
    assert not result.success
    assert "No asset is bound" in summary


def test_the_schedule_asks_for_a_governance_run_each_day(shop, sensor):
    schedule = shop.defs.resolve_schedule_def("contract_governance_schedule")
    context = dg.build_schedule_context(shop.instance)
    assert len(schedule.evaluate_tick(context).run_requests) == 1
    assert (schedule.job_name, schedule.cron_schedule) == ("contract_governance", "0 6 * * *")


@pytest.fixture
def server():
    """Answers every question with its `answer`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.server.token = self.headers["Authorization"]
            self.send_response(self.server.status)
            self.end_headers()
            self.wfile.write(self.server.answer.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.url = 200, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def workspace(document=None):
    published = json.dumps({"formatVersion": 1, "output": "audit", "contract": document})
    entries = [{"label": "invaract/contract", "jsonString": published}]
    nodes = [{"assetKey": {"path": ["audit"]}, "metadataEntries": entries}]
    loaded = {"repositories": [{"assetNodes": nodes}]} if document else {}
    entry = {"name": "finance", "locationOrLoadError": loaded}
    return json.dumps({"data": {"workspaceOrError": {"locationEntries": [entry]}}})


@pytest.mark.parametrize(
    ("code", "answer"),
    [
        (503, ""),
        (200, "<html>"),
        (200, '{"data": {}}'),
        (200, workspace()),
        (200, workspace({1: 1})),
    ],
    ids=["down", "not JSON", "no workspace", "location not loaded", "bad contract"],
)
def test_what_cannot_be_seen_is_reported_and_erases_no_contradiction(
    shop, folder, server, monkeypatch, code, answer
):
    monkeypatch.setenv("LINT_TOKEN", "Bearer secret")
    headers = {"Authorization": dg.EnvVar("LINT_TOKEN")}
    sensor = load(shop, folder, webserver_url=server.url, webserver_headers=headers)
    server.answer = workspace(contract("audit", {"orders": "SOURCE"}))
    assert statuses(sensor.tick()) == {**CLEAN, "orders": "ERROR"}
    assert server.token == "Bearer secret"

    server.status, server.answer = code, answer
    assert statuses(sensor.tick()) == {"orders": "ERROR", "report": "WARN", "stock": "WARN"}
    for _ in range(2):
        assert shop.run().success
        assert (shop.statuses("orders")["lint"], shop.statuses("stock")["lint"]) == (
            "ERROR",
            "WARN",
        )
    assert not run_governance(shop.defs, shop.instance)[0].success

    server.status, server.answer = 200, workspace(contract("audit", {"orders": "DATA_ASSET"}))
    assert statuses(sensor.tick()) == CLEAN


@pytest.mark.parametrize("url", ["dagster:3000", "http://me:secret@127.0.0.1"])
def test_a_bad_address_is_refused_at_load_and_not_repeated(url):
    with pytest.raises(InvaractError, match="webserver_url") as raised:
        govern(dg.Definitions(), webserver_url=url)
    assert "secret" not in str(raised.value)


def test_governance_counts_each_asset_that_has_a_red_check(shop, folder):
    load(shop, folder)
    assert shop.run().success
    save(folder / "report.yaml", AT_ODDS)
    _, summary = run_governance(shop.defs, shop.instance)
    assert "1 blocking finding, 2 red assets. Verified: 1 of 3" in summary
    assert "| Of those, red | 2 |" in summary
    assert summary.count("**Fix:**") == 1

    (folder / "stock.yaml").unlink()
    load(shop, folder)
    _, summary = run_governance(shop.defs, shop.instance)
    assert "2 blocking findings, 3 red assets. Verified: 0 of 2" in summary
    assert "| Of those, red for a lost contract | 1 |" in summary


def test_with_every_contract_deleted_governance_names_each(shop, folder, sensor):
    for name in CLEAN:
        (folder / f"{name}.yaml").unlink()
    result, summary = run_governance(shop.defs, shop.instance)
    assert not result.success
    assert "3 red assets" in summary
    assert all(f"No contract declares '{name}_job/{name}'" in summary for name in CLEAN)
