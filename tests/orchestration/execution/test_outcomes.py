"""Only a write that landed is a good one, and every message says what did change."""

import os
from contextlib import suppress
from pathlib import Path

import dagster as dg
import pytest

from invaract_dagster import ContractViolationError, govern
from invaract_dagster.writes.outcome import WriteOutcome, WriteStatistics
from tests.support.lake import contract, save
from tests.support.shop import GREEN, bad_write, describe, orders_that, rows, sales, write
from tests.support.writes import submit

FAILED = {**GREEN, "inputs": "WARN", "roles": "WARN", "output": "ERROR"}
UNKNOWN = {**FAILED, "output": "WARN"}


def run(state, name="orders", statistics=None, **facts):
    outcome = WriteOutcome()
    submit([describe(name).model_copy(update=facts)], outcome=outcome)
    if state == "landed":
        outcome.land(statistics)
    elif state == "failed":
        outcome.fail()
    elif state == "skipped":
        outcome.skip()
    return outcome


def crash():
    raise RuntimeError("the executor is lost")


def script(*steps, **arguments):
    return orders_that(lambda: [step() for step in steps] and None, **arguments)


def landed(**facts):
    return lambda: run("landed", **facts)


def failed(**facts):
    return lambda: run("failed", **facts)


def drop():
    run("landed", operation="drop")


@pytest.mark.parametrize("steps", [[failed(), crash], [failed()]], ids=["raised", "caught"])
def test_a_failed_write_is_red_until_one_lands(shop, steps):
    assert shop.load(script(landed())).run().success
    assert not shop.load(script(*steps)).run().success
    assert (shop.materialized, shop.statuses()) == ([], FAILED)
    assert "/lake/gold/orders, which failed" in shop.evaluations()["output"].description
    shop.check_again()
    assert shop.statuses() == FAILED
    assert shop.load(script(landed())).run().success
    shop.check_again()
    assert shop.statuses() == GREEN


def test_warn_mode_materializes_after_a_caught_failure_and_warns(shop):
    assert shop.load(script(failed()), mode="warn").run().success
    assert (shop.materialized, shop.statuses()) == (["orders"], UNKNOWN)


@pytest.mark.parametrize(
    ("first", "second", "passes"),
    [
        ("append", "append", True),
        ("error", "append", True),
        ("overwrite", "overwrite", True),
        ("overwrite", "append", False),
    ],
)
def test_a_write_that_lands_makes_up_for_a_failed_one(shop, first, second, passes):
    result = shop.load(script(failed(save_mode=first), landed(save_mode=second))).run()
    assert (result.success, shop.statuses()) == (passes, GREEN if passes else FAILED)
    assert "which failed" in rows(shop.evaluations()["output"], "unproven")[-1]["fact"]


def test_dagsters_retry_follows_a_failed_write(shop):
    states = ["landed", "failed"]

    def attempt():
        if run(states.pop()).state == "failed":
            crash()

    asset = script(attempt, retry_policy=dg.RetryPolicy(max_retries=1))
    assert shop.load(asset).run().success
    shop.check_again()
    assert (states, shop.statuses()) == ([], GREEN)


def test_a_write_still_running_warns_and_clears_nothing(shop):
    assert shop.load(script(lambda: run("unknown"))).run().success
    assert shop.statuses() == UNKNOWN
    shop.load(orders_that(bad_write)).run()
    assert shop.load(script(lambda: run("unknown"))).run().success
    shop.check_again()
    assert shop.statuses()["output"] == "ERROR"


def test_creating_the_table_if_it_is_absent_leaves_no_doubt(shop):
    assert shop.load(script(lambda: run("unknown", save_mode="ignore"), landed())).run().success
    assert shop.statuses() == GREEN


def test_a_skipped_write_is_said_to_be_and_fails_no_run(shop):
    assert shop.load(script(lambda: run("skipped", is_idempotent=True))).run().success
    assert shop.statuses() == UNKNOWN
    assert "write was skipped" in shop.evaluations()["output"].description


def test_a_write_that_fails_after_the_materialization_fails_the_step(shop):
    @dg.asset
    def orders():
        outcome = run("unknown")
        yield dg.MaterializeResult()
        outcome.fail()

    assert not shop.load(orders).run().success
    assert shop.statuses() == FAILED


@pytest.mark.parametrize("step", [drop, lambda: run("unknown", save_mode="overwrite")])
def test_a_step_that_ends_halfway_leaves_a_red_check(shop, step):
    contracts = sales(saveMode="overwrite")
    assert shop.load(script(landed(save_mode="overwrite")), contracts=contracts).run().success
    assert not shop.load(script(step, crash), contracts=contracts).run().success
    shop.check_again()
    assert shop.statuses() == FAILED
    assert "ended before it had finished" in shop.evaluations()["output"].description


@pytest.mark.parametrize(
    ("earlier", "change"),
    [(drop, "drop of /lake/gold/orders"), (landed(name="refunds"), "write to /lake/gold/refunds")],
)
def test_a_blocked_check_names_what_had_changed_first(shop, earlier, change):
    shop.load(script(earlier, bad_write), contracts=sales(saveMode="overwrite")).run()
    for _ in ("in the run", "later"):
        description = shop.evaluations()["output"].description
        assert description.startswith(f"The step's changes: {change}. ")
        assert "nothing was written" not in description
        shop.check_again()


def misread():
    write(reads=["bronze/raw"])


def test_a_refused_write_clears_no_check(shop):
    shop.load(script(misread)).run()
    assert shop.statuses() == {**GREEN, "inputs": "ERROR"}
    shop.load(script(bad_write)).run()
    assert shop.statuses() == {**GREEN, "inputs": "WARN", "output": "ERROR"}
    shop.load(script(landed())).run()
    shop.load(script(bad_write)).run()
    assert shop.statuses() == {**GREEN, "output": "ERROR"}


def test_a_table_that_was_dropped_before_the_refusal_is_not_green(shop):
    shop.load(script(drop, misread), contracts=sales(saveMode="overwrite")).run()
    assert shop.statuses() == {**GREEN, "inputs": "ERROR", "output": "ERROR"}


def test_the_error_names_what_was_written_after_a_caught_refusal(shop):
    def caught():
        with suppress(ContractViolationError):
            bad_write()

    result = shop.load(script(caught, landed())).run()
    message = result.failure_data_for_node("orders").error.message
    assert "- write to /lake/gold/orders" in message
    assert "Nothing was written" not in message


def test_the_materialization_shows_the_size_of_what_landed(shop):
    size = WriteStatistics(row_count=3, bytes_written=500, delta_version=0)
    shop.load(script(landed(statistics=size, save_mode="overwrite"))).run()
    assert {key: value for key, value in shop.metadata().items() if type(value) is int} == {
        "dagster/row_count": 3,
        "invaract/rows_written": 3,
        "invaract/bytes_written": 500,
        "invaract/delta_version": 0,
    }
    shop.load(script(*[landed(statistics=size, save_mode="append")] * 2)).run()
    assert shop.metadata()["invaract/rows_written"] == 6
    assert "dagster/row_count" not in shop.metadata()
    shop.load(script(landed(statistics=size), landed())).run()
    assert "invaract/rows_written" not in shop.metadata()


def deployed_job():
    """A job whose first step removes a contract, as a deployment under way might."""
    folder = Path(os.environ["CONTRACTS"])

    @dg.asset
    def deploy():
        (folder / "orders.yaml").unlink()

    @dg.asset(deps=[deploy])
    def orders():
        (folder / "ran").touch()

    other = dg.asset(name="other")(lambda: None)
    job = dg.define_asset_job("deployed", [deploy, orders])
    defs = govern(dg.Definitions(assets=[deploy, orders, other], jobs=[job]), folder)
    return defs.resolve_job_def("deployed")


@pytest.mark.slow
def test_a_step_whose_contract_vanished_after_the_launch_does_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTRACTS", str(tmp_path))
    for name in ("orders", "other"):
        save(tmp_path / f"{name}.yaml", contract(name))
    job = dg.reconstructable(deployed_job)
    with dg.instance_for_test() as instance, dg.execute_job(job, instance) as result:
        (failure,) = result.get_step_failure_events()
    assert failure.step_key == "orders"
    assert "had an enforced contract" in failure.step_failure_data.error.message
    assert not (tmp_path / "ran").exists()


def test_a_step_that_crashes_after_its_write_warns_until_a_good_run(shop):
    assert shop.load(script(landed())).run().success
    assert not shop.load(script(landed(save_mode="overwrite"), crash)).run().success
    shop.check_again()
    assert shop.statuses() == UNKNOWN
    assert "overwrite of /lake/gold/orders" in shop.evaluations()["output"].description
    assert shop.load(script(landed())).run().success
    assert shop.statuses() == GREEN


def test_a_table_that_is_dropped_after_its_write_is_red(shop):
    asset = script(landed(save_mode="overwrite"), drop)
    assert not shop.load(asset, contracts=sales(saveMode="overwrite")).run().success
    assert shop.statuses() == FAILED
    assert "left it emptied" in shop.evaluations()["output"].description


def test_an_optional_output_that_is_only_emptied_says_so_first(shop):
    assert (
        shop.load(script(drop), contracts=sales(optional=True, saveMode="overwrite")).run().success
    )
    assert shop.statuses() == GREEN
    assert shop.evaluations()["output"].description.startswith("The step's changes: drop of")


def test_a_later_overwrite_of_some_rows_may_not_be_the_retry_of_a_failed_one(shop):
    partial = {"save_mode": "overwrite", "is_selective_overwrite": True}
    assert shop.load(script(failed(**partial), landed(**partial))).run().success
    assert shop.statuses() == UNKNOWN


@pytest.mark.parametrize(
    ("attempts", "passes"),
    [
        ("1:failed 2:landed", False),
        ("1:failed 1:failed 1:landed 2:landed", True),
        ("1:failed 2:failed 2:landed 2:landed", False),
        ("1:failed 2:failed 2:landed 1:landed", True),
    ],
)
def test_only_a_write_to_the_same_partition_folder_repairs_a_failed_one(shop, attempts, passes):
    def write_days():
        for day, state in (each.split(":") for each in attempts.split()):
            target = describe().target.model_copy(update={"paths": (f"/lake/gold/orders/d={day}",)})
            run(state, target=target, save_mode="overwrite")

    assert shop.load(orders_that(write_days)).run().success == passes
    assert shop.statuses() == (GREEN if passes else FAILED)


def test_a_write_that_fails_since_its_target_exists_leaves_the_checks_as_they_were(shop):
    def write_again():
        run("unknown", save_mode="error").fail(WriteStatistics(file_count=0))

    assert shop.load(script(landed())).run().success
    assert not shop.load(script(write_again, crash)).run().success
    shop.check_again()
    assert shop.statuses() == GREEN
    assert shop.load(script(write_again)).run().success
    assert shop.statuses() == UNKNOWN
