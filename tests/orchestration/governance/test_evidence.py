"""The instance's records, in the sensor, the checks, the governance run and the export."""

import json
from datetime import timedelta

import dagster as dg
import pytest

from invaract_dagster.cli import main
from invaract_dagster.evidence import load_evidence
from invaract_dagster.evidence.age import evidence_age
from invaract_dagster.lint import replay as replayed
from invaract_dagster.orchestration.event_log.attempts import NOTHING_TO_WRITE_KEY, WRITES_KEY
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence
from tests.support.lake import Sensor, contract, run_governance, save, statuses, writer
from tests.support.shop import Shop, bad_write, orders_that, rows, write

PII = {"fields": [{"name": "id", "type": "long", "sensitivityTags": ["pii"]}]}
QUIET = "Nothing has changed."


def load(shop, folder, **policy):
    save(folder / "orders.yaml", contract("orders", schema=PII))
    save(folder / "report.yaml", contract("report", {"orders": "DATA_ASSET"}))
    policy = save(folder / "policy.yaml", {"version": "1", "policies": [], **policy})
    assets = writer("orders"), writer("report", ["orders"])
    shop.load(*assets, contracts=folder, org_policy=policy)
    return Sensor(shop.defs, shop.instance)


def materialize_without_checks(shop):
    assert shop.run(dg.AssetSelection.all().without_checks()).success


def failures(evaluation):
    failed = (it["message"] for it in rows(evaluation, "findings") if it["level"] == "FAIL")
    return [message.partition(" Remediation: ")[0].removesuffix(".") for message in failed]


def test_every_way_of_linting_finds_the_same(tmp_path, monkeypatch, capsys):
    folder, exported = tmp_path / "contracts", tmp_path / "evidence"
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    assert main(["export-evidence", str(exported)]) == 1
    with dg.DagsterInstance.get() as instance:
        shop = Shop(instance)
        sensor = load(shop, folder, typeGuarantees={"enabled": ["sensitivity_tag_propagation"]})
        assert shop.run().success
        assert len(failures(shop.evaluations("report")["lint"])) == 1

        save(folder / "report.yaml", contract("report", {"orders": "DATA_ASSET"}, format="csv"))
        by_sensor = failures(sensor.tick()["report"])
        shop.last, _ = run_governance(shop.defs, instance)
        by_job = failures(shop.evaluations("report")["lint"])
    assert main(["export-evidence", str(exported)]) == 0
    capsys.readouterr()
    flags = ["--org-policy", f"{folder}/policy.yaml", "--evidence", str(exported)]
    assert main(["lint", str(folder), *flags, "--format", "json"]) == 1
    found = [it for it in json.loads(capsys.readouterr().out)["findings"] if it["level"] == "FAIL"]
    assert [it["check"] for it in found] == ["sensitivity_tag_propagation", "replay"]
    assert by_sensor == by_job == [it["message"].removesuffix(".") for it in found]

    with dg.DagsterInstance.get() as instance:
        damaged = {WRITES_KEY: dg.MetadataValue.json([{"formatVersion": 99}])}
        instance.report_runless_asset_event(dg.AssetMaterialization("report", metadata=damaged))
    assert main(["export-evidence", str(tmp_path / "again")]) == 1
    assert "asset report is skipped" in capsys.readouterr().err
    assert [it.output for it in load_evidence(tmp_path / "again").records] == ["orders"]


def test_the_sensor_wakes_for_evidence_that_a_guarantee_uses(shop, tmp_path):
    sensor = load(shop, tmp_path, typeGuarantees={"enabled": ["sensitivity_tag_propagation"]})
    assert set(statuses(sensor.tick()).values()) == {"passed"}
    materialize_without_checks(shop)
    assert statuses(sensor.tick())["report"] == "ERROR"
    shop.instance.report_runless_asset_event(dg.AssetMaterialization("unrelated"))
    sensor.tick()
    assert sensor.last.skip_message == QUIET


def test_a_finding_that_has_only_grown_older_is_no_news(shop, tmp_path, monkeypatch):
    sensor = load(shop, tmp_path)
    materialize_without_checks(shop)
    save(tmp_path / "report.yaml", contract("report", {"orders": "DATA_ASSET"}, format="csv"))
    assert "under a minute old" in sensor.tick()["report"].description
    later = timedelta(hours=2)
    monkeypatch.setattr(
        replayed, "evidence_age", lambda then, now: evidence_age(then, now and now + later)
    )
    save(tmp_path / "stock.yaml", contract("stock"))
    assert sensor.tick() == {}
    assert sensor.last.skip_message != QUIET


def test_otherwise_it_sleeps_through_a_write(shop, tmp_path):
    sensor = load(shop, tmp_path)
    sensor.tick()
    assert "evidencePosition" not in json.loads(sensor.cursor)
    assert shop.run().success
    sensor.tick()
    assert sensor.last.skip_message == QUIET


def test_an_asset_s_evidence_is_what_landed_and_what_was_blocked_since(shop):
    def idle():
        return dg.MaterializeResult(metadata={NOTHING_TO_WRITE_KEY: True})

    steps = [(write, [False]), (idle, [False]), (bad_write, [False, True]), (write, [False])]
    for action, blocked in steps:
        shop.load(orders_that(action)).run(dg.AssetSelection.all().without_checks())
        records = InstanceEvidence(shop.instance).of(dg.AssetKey("orders")).records
        assert [it.blocked for it in records] == blocked


@pytest.mark.parametrize("home", ["", "relative/missing"])
def test_export_needs_an_instance(monkeypatch, capsys, tmp_path, home):
    monkeypatch.setenv("DAGSTER_HOME", home)
    assert main(["export-evidence", str(tmp_path)]) == 2
    assert "DAGSTER_HOME" in capsys.readouterr().err
