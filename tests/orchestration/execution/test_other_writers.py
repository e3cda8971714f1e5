"""A declared dataset is guarded whichever step writes it, and any other dataset is free."""

import subprocess
import sys
import threading
from contextlib import suppress

import dagster as dg
import pytest
from dagster._core.definitions.reconstruct import ReconstructableRepository

from invaract_dagster import ContractViolationError
from invaract_dagster.guard.dispatch import is_followed, note_driver_reads
from invaract_dagster.writes.model import ObservedDataset
from invaract_dagster.writes.outcome import WriteOutcome
from invaract_dagster.writes.unknowns import UnknownFact
from tests.support.shop import bad_write, describe, govern_quietly, orders_that, sales, write
from tests.support.writes import cases, contract, observed, submit

UNREADABLE = UnknownFact(reason="it has no plan", remediation="Give it one.")


def asset(name, action=lambda: None, **arguments):
    return dg.asset(lambda: action() and None, name=name, **arguments)


def replace(location="bronze/raw", **facts):
    submit([observed(f"/lake/{location}", reads=(), **{"save_mode": "overwrite", **facts})])


def swallowed():
    with suppress(ContractViolationError):
        bad_write()


def error_of(result):
    (failure,) = result.get_step_failure_events()
    return failure.step_failure_data.error.to_string()


def shown(shop, name="contract_output"):
    check = dg.AssetCheckKey(dg.AssetKey("orders"), name)
    execution = shop.instance.event_log_storage.get_latest_asset_check_execution_by_key([check])
    result = execution[check].evaluation
    return "passed" if result.passed else result.severity.value


@pytest.mark.parametrize("beside", [[], ["refunds"], ["orders"]], ids=str)
@pytest.mark.parametrize("action", [bad_write, swallowed])
def test_a_renamed_asset_is_held_to_the_output_that_it_writes(shop, beside, action):
    others = list(map(asset, beside))
    assert shop.load(asset("orders_v2", write), *others).run(["orders_v2"]).success
    renamed = asset("orders_v2", action, retry_policy=dg.RetryPolicy())
    result = shop.load(renamed, *others).run(["orders_v2"])
    assert "MISSING_OUTPUT_FIELD" in error_of(result)
    assert shop.materialized == []
    assert not [each for each in result.all_events if each.is_step_up_for_retry]


def test_the_definitions_that_govern_was_given_stay_unguarded(shop):
    renamed = asset("orders_v2", bad_write)
    assert not shop.load(renamed).run().success
    assert dg.materialize([renamed]).success


@cases(
    "metadata, bound, options, passes",
    {
        "it opts out": ({"invaract/enforce": False}, {}, {}, True),
        "the output's asset opts out": ({}, {"invaract/enforce": False}, {}, True),
        "it is only bound to nothing": ({"invaract/output": False}, {}, {}, False),
        "warn mode": ({}, {}, {"mode": "warn"}, True),
        "a dry run": ({}, {}, {"dry_run": True}, True),
        "another root": ({}, {}, {"root": "/elsewhere"}, True),
    },
)
def test_what_lets_a_bad_write_of_another_asset_through(shop, metadata, bound, options, passes):
    assets = asset("other", bad_write, metadata=metadata), orders_that(write, metadata=bound)
    assert shop.load(*assets, **options).run(["other"]).success == passes


def test_an_asset_that_touches_no_declared_dataset_is_free_and_is_not_traced(shop):
    def never():
        raise AssertionError("a read was traced")

    def body():
        for _ in range(100):
            note_driver_reads(never)
        replace("gold/other")
        replace("gold/other", operation="drop", save_mode=None)
        replace("gold/other", unknowns=(UNREADABLE,))
        submit([observed(unknowns=(UNREADABLE,)).model_copy(update={"target": ObservedDataset()})])
        assert not is_followed(ObservedDataset(paths=("/lake/gold/other",)))
        assert is_followed(ObservedDataset(paths=("/lake/gold/orders",)))

    assert shop.load(asset("other", body), orders_that(write)).run(raise_on_error=True).success


@pytest.mark.slow
def test_an_asset_with_no_contract_does_not_import_spark():
    script = """if True:
        import sys, dagster as dg
        from tests.support.shop import govern_quietly
        defs = govern_quietly(dg.Definitions([dg.asset(lambda: 1, name="other")]))
        assert dg.materialize_to_memory(defs.assets).success
        sys.exit("pyspark" in sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_the_outputs_own_asset_shows_the_last_write_that_touched_its_data(shop):
    def failing():
        submit(
            [describe().model_copy(update={"save_mode": "append"})], outcome=(it := WriteOutcome())
        )
        it.fail()

    def after(action, **options):
        shop.load(orders_that(write), asset("repair", action), **options).run(["repair"])
        status = shown(shop)
        shop.check_again()
        assert shop.statuses()["output"] == status
        return status

    assert shop.load(orders_that(write)).run().success
    assert after(bad_write) == "passed"
    assert after(bad_write, mode="warn") == "WARN"
    assert after(write) == "passed"
    assert after(failing) == "ERROR"
    assert after(write) == "passed"
    (latest,) = shop.instance.fetch_observations(dg.AssetKey("orders"), 1).records
    assert latest.asset_observation.metadata["invaract/written_by"].value == "repair"


def test_so_does_an_asset_whose_output_was_written_under_its_own_contract(shop):
    refunds = asset("refunds", lambda: write("refunds") or bad_write())
    shop.load(orders_that(write), refunds, mode="warn").run(["refunds"])
    assert shown(shop) == "WARN"


def beside_orders(body, name="summary", is_upstream=False):
    orders = dg.AssetSpec("orders", deps=[name] * is_upstream)

    @dg.multi_asset(specs=[dg.AssetSpec(name), orders])
    def both():
        body()
        write()
        yield from (dg.MaterializeResult(asset_key=key) for key in (name, "orders"))

    return both


def test_the_free_part_of_a_multi_asset_is_held_to_another_contract(shop):
    contracts = [sales(), contract((), name="ledger", location="gold/ledger", format="delta")]
    result = shop.load(beside_orders(lambda: write("ledger")), contracts=contracts).run()
    assert "OUTPUT_FORMAT_MISMATCH" in error_of(result)

    def in_a_thread():
        thread = threading.Thread(target=lambda: written.append(write("elsewhere")))
        thread.start()
        thread.join()

    written = []
    assert shop.load(beside_orders(in_a_thread), contracts=contracts).run().success
    assert written


@cases(
    "both, passes",
    {
        "overwrite": (beside_orders(replace), False),
        "one partition": (beside_orders(lambda: replace("bronze/raw/day=1")), False),
        "drop": (beside_orders(lambda: replace(operation="drop", save_mode=None)), False),
        "append": (beside_orders(lambda: replace(save_mode="append")), True),
        "by its namesake": (beside_orders(replace, "raw"), True),
        "by a dependency": (beside_orders(replace, is_upstream=True), True),
    },
)
def test_the_free_part_of_a_multi_asset_replaces_only_an_input_that_it_stands_for(
    shop, both, passes
):
    result = shop.load(both).run()
    assert result.success == passes
    assert shop.statuses()["output"] == ("passed" if passes else "ERROR")
    assert passes or "input 'raw'" in error_of(result)


def free(action=replace, **arguments):
    return asset("free", action, **arguments)


@cases(
    "assets, passes",
    {
        "a dependency": ([free(), asset("orders", deps=["free"])], True),
        "further upstream": (
            [free(), asset("raw", deps=["free"]), asset("orders", deps=["raw"])],
            True,
        ),
        "no dependency is declared": ([free(), asset("orders")], True),
        "the input is external": ([free(), asset("orders", deps=["raw"])], True),
        "no asset reads it": ([free()], True),
        "another asset is the input": (
            [free(), asset("raw"), asset("orders", deps=["raw"])],
            False,
        ),
        "its metadata names it": (
            [
                free(metadata={"dagster/uri": "/lake/bronze/raw"}),
                asset("raw"),
                asset("orders", deps=["raw"]),
            ],
            True,
        ),
        "downstream": ([free(deps=["orders"]), asset("orders")], False),
        "a watermark": (
            [free(lambda: replace("control/calendar"), deps=["orders"]), asset("orders")],
            True,
        ),
        "a renamed reader": ([free(lambda: write() or replace())], False),
    },
)
def test_an_input_may_be_replaced_by_any_asset_that_may_be_its_producer(shop, assets, passes):
    result = shop.load(*assets).run(["free"])
    assert result.success == passes
    assert passes or "input 'raw'" in error_of(result)


def test_the_producer_of_an_input_is_not_taken_for_that_of_an_output_with_a_bare_name(shop):
    raw = {"name": "raw", "location": "bronze/orders"}
    held_to = contract([raw], name="orders", location="orders")
    assert shop.load(free(lambda: replace("bronze/orders")), contracts=held_to).run().success


def with_ops():
    guarded = dg.op(name="guarded")(lambda: bad_write())
    exempt = dg.op(name="exempt", tags={"invaract/enforce": "false"})(lambda: bad_write())

    @dg.job(executor_def=dg.in_process_executor)
    def repair():
        guarded()
        exempt()

    return govern_quietly(dg.Definitions([orders_that(write)], jobs=[repair]))


def test_a_plain_op_of_the_code_location_is_guarded_too():
    job = ReconstructableRepository.for_module(__name__, "with_ops").get_reconstructable_job(
        "repair"
    )
    with dg.instance_for_test() as instance, dg.execute_job(job, instance) as result:
        assert [each.step_key for each in result.get_step_failure_events()] == ["guarded"]
        assert "MISSING_OUTPUT_FIELD" in error_of(result)
