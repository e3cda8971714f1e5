"""A policy and sinks on assets."""

import json
import logging
import pickle

import dagster as dg
import pytest

from invaract_dagster import ContractViolationError, InvaractError, contract_assets, govern
from tests.support.lake import TYPES_REQUIRED, contract, save, writer
from tests.support.shop import GREEN, bad_write, orders_that, sales, write


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "orders.yaml", contract("orders", type=None))
    save(tmp_path / "stock.yaml", contract("stock"))
    save(tmp_path / "policy.yaml", {"version": "1", "policies": [TYPES_REQUIRED]})
    return tmp_path


def test_scratch_and_references_reach_the_step_and_later_checks(shop):
    def through_scratch():
        write("staging")
        write(reads=["gold/staging"])

    shop.load(
        orders_that(through_scratch),
        contracts=sales(location="ref://orders"),
        scratch="gold/staging",
        locations={"orders": "gold/orders"},
        reject_undeclared_inputs=True,
    )
    assert shop.run().success
    assert shop.check_again().success
    assert shop.statuses() == GREEN


@pytest.mark.parametrize("mode", ["enforce", "warn"])
def test_an_enforced_finding_fails_its_assets_before_their_body_and_no_others(shop, folder, mode):
    calls, events = [], []
    orders = orders_that(lambda: calls.append(1), retry_policy=dg.RetryPolicy(max_retries=2))
    policy = folder / "policy.yaml"
    shop.load(
        orders, writer("stock"), contracts=folder, org_policy=policy, sinks=events.append, mode=mode
    )
    assert not shop.run().success
    assert (calls, shop.materialized) == ([], ["stock"])
    assert not any(event.is_step_up_for_retry for event in shop.last.all_events)
    assert shop.statuses() == {
        "inputs": "WARN",
        "roles": "WARN",
        "output": "ERROR",
        "lint": "ERROR",
    }
    assert "ORG_POLICY_VIOLATION" in shop.evaluations()["output"].description
    assert shop.statuses("stock") == GREEN
    assert sorted(event["status"] for event in events) == ["FAILED", "PASSED"]


def test_an_injected_option_blocks_in_warn_mode(shop, tmp_path):
    inject = {"minVerificationOptions": {"roleConsistency": True}}
    policy = save(tmp_path / "policy.yaml", {"version": "1", "inject": inject})
    shop.load(orders_that(lambda: write(from_read=1)), org_policy=policy, mode="warn")
    assert not shop.run().success
    assert shop.statuses() == {**GREEN, "roles": "ERROR"}


@pytest.mark.parametrize("given_to", ["decorator", "govern"])
def test_contract_assets_are_held_to_a_policy_from_either_side(shop, folder, given_to):
    strict, lax = (
        folder / "policy.yaml",
        save(folder / "lax.yaml", {"version": "1", "policies": []}),
    )
    own, governs = (strict, lax) if given_to == "decorator" else (lax, strict)
    orders = contract_assets(folder / "orders.yaml", org_policy=own, name="orders")(lambda: None)
    shop.load(orders, contracts=(), org_policy=governs).run()
    assert (shop.statuses()["output"], shop.statuses()["lint"]) == ("ERROR", "ERROR")


def test_an_asset_that_opted_out_still_has_the_lint(shop, folder):
    orders = orders_that(lambda: None, metadata={"invaract/enforce": False})
    assert shop.load(orders, contracts=folder, org_policy=folder / "policy.yaml").run().success
    assert shop.statuses() == {"lint": "ERROR"}


def logged(shop, word):
    entries = shop.instance.all_logs(shop.last.run_id)
    return [each for each in entries if not each.is_dagster_event and word in each.user_message]


@pytest.mark.parametrize(("action", "status"), [(write, "PASSED"), (bad_write, "FAILED")])
def test_the_log_sink_and_a_lost_event_reach_the_runs_log(shop, action, status):
    def broken(event):
        raise OSError("100% full")

    result = shop.load(orders_that(action), sinks=["log", broken]).run()
    assert result.success is (status == "PASSED")
    (event,), (loss,) = logged(shop, "CONTRACT_VALIDATION"), logged(shop, "100% full")
    assert json.loads(event.user_message)["status"] == status
    assert (loss.step_key, loss.level) == ("orders", logging.WARNING)
    assert not logging.getLogger("invaract_dagster").handlers


@pytest.mark.parametrize("managed", [[], ["invaract_dagster"], ["root"]])
def test_a_violation_in_warn_mode_is_in_the_runs_log_once(shop, managed):
    settings = {"python_logs": {"managed_python_loggers": managed}}
    with dg.DagsterInstance.ephemeral(settings=settings) as shop.instance:
        assert shop.load(orders_that(bad_write), mode="warn").run().success
        assert len(logged(shop, "MISSING_OUTPUT_FIELD")) == 1


def test_a_policy_is_not_a_contract(folder):
    with pytest.raises(InvaractError, match="Pass a policy as org_policy"):
        govern(dg.Definitions(), folder / "policy.yaml")


def test_the_step_fails_with_the_error_that_users_import(shop):
    shop.load(orders_that(bad_write)).run()
    error = shop.last.failure_data_for_node("orders").error
    assert error.message.startswith("invaract_dagster.ContractViolationError: ")
    with pytest.raises(ContractViolationError) as raised:
        dg.materialize([*shop.defs.assets, *shop.defs.asset_checks])
    copied = pickle.loads(pickle.dumps(raised.value))
    assert type(copied) is ContractViolationError
    assert copied.report.violations == raised.value.report.violations
    assert str(raised.value).startswith(f"Nothing was written. {str(copied).splitlines()[0]}")
