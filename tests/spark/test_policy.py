"""An organizational policy over a running job."""

from pathlib import Path

import pytest

from invaract_dagster.spark import enforce
from tests.support.spark import refused
from tests.support.writes import CAL, ORDERS, contract, types_of


@pytest.fixture
def policy(tmp_path):
    def saved(text):
        (path := tmp_path / "org-policy.yaml").write_text(f"version: '1'\n{text}")
        return path

    return saved


@pytest.mark.parametrize("mode", ["enforce", "warn"])
def test_an_enforced_finding_stops_the_job_as_it_starts(lake, policy, out, mode):
    typed, events = policy("policies: [{id: typed, type: require_dataset_type}]"), []
    report = refused(
        lambda: enforce(lake.spark, contract(), org_policy=typed, mode=mode, sinks=events.append)
    )
    assert [(it.type, it.rule) for it in report.violations] == [("ORG_POLICY_VIOLATION", "typed")]
    assert [event["status"] for event in events] == ["FAILED"]
    lake.cal.write.parquet(out)  # no guard was left open


def test_a_warned_finding_rides_on_a_passed_event(lake, policy, out):
    typed = policy("policies: [{id: typed, type: require_dataset_type, mode: warn}]")
    with enforce(lake.spark, contract(), org_policy=typed) as guard:
        lake.orders.write.parquet(out)
    (event,) = (report.to_event() for report in guard.reports)
    assert (event["status"], event["violations"][0]["type"]) == ("PASSED", "ORG_POLICY_VIOLATION")


def test_warn_mode_softens_all_but_what_is_injected(lake, policy, out):
    forced = policy("inject: {minVerificationOptions: {roleConsistency: true}}")
    with enforce(lake.spark, contract([ORDERS, CAL]), org_policy=forced, mode="warn"):
        report = refused(lambda: lake.orders.join(lake.cal, "day").write.parquet(out))
        assert not Path(out).exists()
        lake.orders.write.parquet(out)
    assert types_of(report) == ["ROLE_CONSISTENCY_VIOLATION"]
    assert Path(out).exists()


def test_a_policy_cannot_turn_an_option_off(lake, policy, out):
    lax = policy("inject: {minVerificationOptions: {roleConsistency: false}}")
    with enforce(lake.spark, contract([ORDERS, CAL]), org_policy=lax, role_consistency=True):
        report = refused(lambda: lake.orders.join(lake.cal, "day").write.parquet(out))
    assert types_of(report) == ["ROLE_CONSISTENCY_VIOLATION"]
