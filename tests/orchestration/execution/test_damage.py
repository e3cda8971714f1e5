"""Rows that a write may have lost keep the check red until a write replaces as much."""

import dagster as dg
import pytest

from invaract_dagster.orchestration.event_log.damage import DamageList
from invaract_dagster.writes.model import RowChange
from tests.orchestration.execution.test_outcomes import crash, failed, landed, run, script
from tests.support.lake import run_governance, shown_result, shown_status
from tests.support.shop import bad_write, describe, sales, span, write
from tests.support.writes import cases

OVERWRITE, APPEND = {"save_mode": "overwrite"}, {"save_mode": "append"}
DYNAMIC = {**OVERWRITE, "partition_overwrite_mode": "dynamic"}
DELTA = {"target": describe().target.model_copy(update={"format": "delta"})}
TRUNCATE = landed(operation="truncate")
DELETE_SOME = landed(operation="delete", row_change=RowChange(has_condition=True))


def nothing_to_write():
    return dg.MaterializeResult(metadata={"invaract/nothing_to_write": True})


@cases(
    ("harm", "later", "shown"),
    {
        "an append": ([failed(**OVERWRITE)], [landed(**APPEND)], "ERROR"),
        "an overwrite": ([failed(**OVERWRITE)], [landed(**OVERWRITE)], "passed"),
        "some partitions of all": ([failed(**OVERWRITE)], [landed(**DYNAMIC)], "ERROR"),
        "a reload of some rows": ([failed(**OVERWRITE)], [DELETE_SOME, landed(**APPEND)], "ERROR"),
        "a reload of some rows again": (
            [DELETE_SOME, failed(**APPEND)],
            [DELETE_SOME, landed(**APPEND)],
            "passed",
        ),
        "a dynamic overwrite again": ([failed(**DYNAMIC)], [landed(**DYNAMIC)], "passed"),
        "a new table": ([failed(**OVERWRITE)], [landed(save_mode="error")], "passed"),
        "interrupted": ([lambda: run("unknown", **OVERWRITE)], [landed(**APPEND)], "ERROR"),
        "a failed append": ([failed(**APPEND)], [landed(**APPEND)], "passed"),
        "atomic": ([failed(**OVERWRITE, **DELTA)], [landed(**APPEND, **DELTA)], "passed"),
        "landed before the crash": ([landed(**OVERWRITE)], [landed(**APPEND)], "passed"),
        "emptied": ([TRUNCATE], [landed(**APPEND)], "ERROR"),
        "emptied and filled": (
            [TRUNCATE, failed(**APPEND)],
            [TRUNCATE, landed(**APPEND)],
            "passed",
        ),
    },
)
def test_only_a_write_that_replaces_as_much_mends_a_failure(shop, harm, later, shown):
    for steps in ([*harm, crash], later):
        is_emptied = TRUNCATE in steps
        contracts = sales(saveMode="overwrite") if is_emptied else None
        shop.load(script(*steps), contracts=contracts).run()
    assert shop.statuses()["output"] == shown_status(shop.instance) == shown
    assert bool(DamageList(shop.instance).by_asset()) == (shown == "ERROR")


def test_neither_an_idle_run_nor_deleting_the_run_mends_it_but_a_wipe_does(shop):
    harmful = shop.load(script(failed(**OVERWRITE))).run()
    shop.load(dg.asset(name="orders")(nothing_to_write)).run()
    assert shown_status(shop.instance) == "ERROR"
    shop.instance.delete_run(harmful.run_id)
    shop.load(script(landed(**APPEND))).run()
    assert "until an overwrite of the whole asset" in shop.evaluations()["output"].description
    shop.instance.wipe_assets([dg.AssetKey("orders")])
    assert shop.run().success


def test_a_retry_that_overwrites_mends_it(shop):
    states = ["landed", "failed"]

    def attempt():
        if run(states.pop(), **OVERWRITE).state == "failed":
            crash()

    asset = script(attempt, retry_policy=dg.RetryPolicy())
    assert shop.load(asset).run().success
    assert shown_status(shop.instance) == "passed"


def test_warn_mode_only_warns_of_it(shop):
    shop.load(script(failed(**OVERWRITE)), mode="warn").run()
    assert shop.load(script(landed(**APPEND)), mode="warn").run().success
    assert shown_status(shop.instance) == "WARN"


def test_each_partition_of_a_range_is_mended_by_its_own_overwrite(shop):
    days = [f"{day}{'x' * 400}" for day in range(3)]
    arguments = {
        "partitions_def": dg.StaticPartitionsDefinition(days),
        "backfill_policy": dg.BackfillPolicy.single_run(),
        "dagster_type": dg.Nothing,
    }

    def passes(step, first, last):
        return shop.load(script(step, **arguments)).run(tags=span(days[first], days[last])).success

    assert not passes(failed(**DYNAMIC), 0, 2)
    assert passes(landed(**DYNAMIC), 1, 2)
    assert not passes(landed(**APPEND), 0, 0)
    assert passes(landed(**APPEND), 1, 1)
    assert [shown_status(shop.instance, partition=it) for it in (None, *days)] == [
        *["ERROR"] * 2,
        *["passed"] * 2,
    ]
    assert passes(landed(**DYNAMIC), 0, 0)
    assert shown_status(shop.instance) == "passed"


@pytest.fixture
def run_both(shop):
    def run_both(**actions):
        @dg.multi_asset(specs=[dg.AssetSpec("orders"), dg.AssetSpec("refunds")])
        def both():
            for name, action in actions.items():
                action(name)

        return shop.load(both).run()

    return run_both


def test_the_sibling_of_a_refused_asset_says_that_it_was_not_written(shop, run_both):
    run_both(orders=write, refunds=write)
    run_both(orders=bad_write, refunds=write)
    for check in ("contract_inputs", "contract_roles", "contract_output"):
        assert shown_status(shop.instance, "refunds", check) == "WARN"
        description = shown_result(shop.instance, "refunds", check).description
        assert description.startswith("The asset was not written")
        assert "/lake/gold/orders was refused. MISSING_OUTPUT_FIELD" in description
    _, summary = run_governance(shop.defs, shop.instance)
    assert "1 red asset. Verified: 0 of 2" in summary
    run_both(orders=write, refunds=write)
    assert shown_status(shop.instance, "refunds") == "passed"


def test_a_siblings_refusal_does_not_hide_an_assets_own(shop, run_both):
    run_both(refunds=bad_write)
    run_both(orders=bad_write)
    assert shown_status(shop.instance, "refunds") == "ERROR"


@pytest.mark.parametrize(
    ("broken", "status"),
    [
        ("add_dynamic_partitions", "passed"),
        ("get_dynamic_partitions", "WARN"),
        ("delete_dynamic_partition", "WARN"),
    ],
)
def test_a_storage_that_cannot_keep_the_list_fails_no_step(shop, monkeypatch, broken, status):
    monkeypatch.setattr(type(shop.instance.event_log_storage), broken, lambda *_, **__: crash())
    assert shop.load(script(landed(**OVERWRITE))).run().success
    assert (shop.materialized, shop.statuses()["output"]) == (["orders"], status)
    logs = shop.instance.all_logs(shop.last.run_id)
    assert any("'invaract_damage' could not be" in each.user_message for each in logs)


def test_a_failed_compaction_by_another_asset_damages_every_partition(shop):
    days = dg.StaticPartitionsDefinition(["d1", "d2"])

    def run_beside(compact, selection, **which):
        compaction = dg.asset(lambda: compact() and None, name="compaction")
        daily = script(landed(**DYNAMIC), partitions_def=days)
        return shop.load(daily, compaction).run([selection], **which).success

    whole = {**OVERWRITE, "partition_overwrite_mode": "static"}
    for day in ("d1", "d2"):
        assert run_beside(None, "orders", partition_key=day)
    run_beside(failed(**whole), "compaction")
    assert shown_status(shop.instance, partition="d1") == "ERROR"
    assert run_beside(None, "orders", partition_key="d2")
    shown = [shown_status(shop.instance, partition=each) for each in (None, "d1", "d2")]
    assert shown == ["ERROR", "ERROR", "passed"]
    assert run_beside(landed(**whole), "compaction")
    assert [shown_status(shop.instance, partition=it) for it in (None, "d1")] == ["passed"] * 2
