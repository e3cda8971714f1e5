"""The guard around a step, for every shape of asset. These also pin Dagster's private seams."""

import contextlib
import importlib.util
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import dagster as dg
import pytest

from invaract_dagster import ContractViolationError, InvaractError
from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.internals import patches
from tests.support.shop import GREEN, bad_write, dashboard, orders_that, sales, write

RED = {**GREEN, "output": "ERROR"}


class Storage(dg.IOManager):
    def __init__(self, on_store=lambda name: None, on_load=lambda: None):
        self.on_store, self.on_load = on_store, on_load

    def handle_output(self, context, obj):
        self.on_store(context.asset_key.path[-1])

    def load_input(self, context):
        self.on_load()


def generator(action):
    @dg.asset
    def orders():
        action()
        yield dg.MaterializeResult()

    return orders, {}


def coroutine(action):
    @dg.asset
    async def orders():
        action()

    return orders, {}


def async_generator(action):
    @dg.asset
    async def orders():
        action()
        yield dg.Output(1)

    return orders, {}


def worker_thread(action):
    def in_thread():
        with ThreadPoolExecutor() as pool:
            pool.submit(action)

    return orders_that(in_thread), {}


def graph(action):
    @dg.op
    def first():
        action()

    @dg.op
    def last(value):
        return value

    @dg.graph_asset
    def orders():
        return last(first())

    return orders, {}


def handle_output(action):
    return orders_that(lambda: 1), {
        "io_manager": Storage(lambda name: name == "orders" and action())
    }


def load_input(action):
    @dg.asset
    def orders(raw):
        pass

    return orders, {"io_manager": Storage(on_load=action)}


def swallowed():
    with contextlib.suppress(Exception):
        bad_write()


def wrapped():
    try:
        bad_write()
    except Exception as error:
        raise RuntimeError("the job failed") from error


def asks_for_retry():
    swallowed()
    raise dg.RetryRequested(max_retries=2)


def exits():
    swallowed()
    raise SystemExit(1)


def without_lint(statuses):
    """Most of the shapes do not depend on `raw`, which the lint rightly warns of."""
    return {each for each in statuses.items() if each[0] != "lint"}


SHAPES = [generator, coroutine, async_generator, worker_thread, graph, handle_output, load_input]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_good_write_is_recorded_wherever_the_step_makes_it(shop, shape):
    orders, resources = shape(write)
    assert shop.load(orders, dg.AssetSpec("raw"), resources=resources).run().success
    assert shop.statuses().items() >= without_lint(GREEN)
    assert len(shop.metadata()["invaract/writes"]) == 1


@pytest.mark.parametrize("shape", SHAPES)
def test_a_swallowed_violation_fails_the_step_wherever_it_happens(shop, shape):
    orders, resources = shape(swallowed)
    assert not shop.load(orders, dashboard, dg.AssetSpec("raw"), resources=resources).run().success
    assert shop.materialized == []
    assert shop.statuses().items() >= without_lint(RED)


@pytest.mark.parametrize("action", [bad_write, swallowed, wrapped, asks_for_retry, exits])
def test_nothing_is_retried_after_a_violation(shop, action):
    shop.load(orders_that(action, retry_policy=dg.RetryPolicy(max_retries=2)))
    result = shop.run(tags={"dagster/max_retries": "2"})
    assert not any(event.is_step_up_for_retry for event in result.all_events)
    assert "MISSING_OUTPUT_FIELD" in result.failure_data_for_node("orders").error.message
    tags = shop.instance.get_run_by_id(result.run_id).tags
    assert tags["dagster/retry_on_asset_or_op_failure"] == "false"


def test_a_caller_gets_the_violation_with_its_report(shop):
    with pytest.raises(ContractViolationError) as raised:
        shop.load(orders_that(wrapped)).run(raise_on_error=True)
    assert raised.value.report.output == "orders"


def test_other_failures_are_still_retried(shop):
    outcomes = [OSError("disk"), None]

    def flaky():
        write()
        if error := outcomes.pop(0):
            raise error

    assert shop.load(orders_that(flaky, retry_policy=dg.RetryPolicy())).run().success
    shop.check_again()
    assert shop.statuses() == GREEN
    assert len(shop.metadata()["invaract/writes"]) == 1


@pytest.mark.parametrize("error", [None, ValueError, SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("where", ["body", "io_manager"])
def test_the_guard_closes_however_the_step_ends(shop, error, where):
    def end():
        write()
        if error:
            raise error

    orders, resources = generator(end) if where == "body" else handle_output(end)
    with contextlib.suppress(KeyboardInterrupt):
        shop.load(orders, resources=resources).run()
    bad_write()  # would raise under an open guard
    assert patches._supervisors == {}


def test_assets_with_no_contract_or_that_opt_out_are_not_guarded(shop):
    other = dg.asset(lambda: bad_write(), name="other")
    opted_out = orders_that(bad_write, metadata={"invaract/enforce": False})
    assert shop.load(other, opted_out).run().success
    assert shop.statuses() == {"lint": "passed"}
    assert "invaract/writes" not in shop.metadata()


def test_a_materialization_that_the_asset_logs_itself_is_stopped_too(shop):
    @dg.asset
    def orders(context):
        swallowed()
        context.log_event(dg.AssetMaterialization("orders"))

    assert not shop.load(orders).run().success
    assert shop.instance.get_latest_materialization_event(dg.AssetKey("orders")) is None


def test_a_violation_after_the_last_result_still_fails_the_step(shop):
    @dg.asset
    def orders():
        write()
        yield dg.MaterializeResult()
        swallowed()

    assert not shop.load(orders, dashboard).run().success
    assert shop.last.get_step_success_events() == []
    assert shop.statuses() == RED
    assert "nothing was written" not in shop.evaluations()["output"].description


def both(body, second="refunds", **arguments):
    @dg.multi_asset(specs=[dg.AssetSpec("orders"), dg.AssetSpec(second)], **arguments)
    def job(context):
        yield from body(context) or ()

    return job


def test_each_verdict_of_a_multi_asset_lands_on_its_own_asset(shop):
    def body(context):
        write("refunds")
        yield dg.MaterializeResult(asset_key="refunds")
        bad_write("orders")

    assert not shop.load(both(body)).run().success
    assert shop.materialized == ["refunds"]
    assert (shop.statuses("refunds"), shop.statuses("orders")) == (GREEN, RED)
    assert shop.evaluations("refunds")["output"].target_materialization_data is not None


def test_a_write_before_a_block_is_recorded_though_it_was_never_materialized(shop):
    assert not shop.load(both(lambda _: write("refunds") or bad_write("orders"))).run().success
    assert shop.materialized == []
    shop.check_again()
    assert (shop.statuses("refunds"), shop.statuses("orders")) == (GREEN, RED)
    assert "no materialization" in shop.evaluations("refunds")["output"].description


@pytest.mark.parametrize("one_contract", [True, False])
@pytest.mark.parametrize(("written", "misplaced"), list(permutations(["orders", "refunds"])))
def test_a_misplaced_write_is_charged_to_the_asset_that_has_not_written(
    shop, one_contract, written, misplaced
):
    separate = [
        sales().model_copy(update={"id": each.name, "outputs": (each,)}) for each in sales().outputs
    ]
    job = both(lambda _: write(written) or write("elsewhere"))
    shop.load(job, contracts=sales() if one_contract else separate).run()
    assert (shop.statuses(written), shop.statuses(misplaced)["output"]) == (GREEN, "ERROR")


def test_a_subset_is_held_only_to_what_was_selected(shop):
    def body(context):
        for key in context.selected_asset_keys:
            write(key.path[-1])
            yield dg.MaterializeResult(asset_key=key)

    assert shop.load(both(body, can_subset=True)).run(["refunds"]).success
    assert (shop.statuses("refunds"), shop.statuses("orders")) == (GREEN, {})


def test_a_sibling_with_no_contract_writes_freely(shop):
    assert shop.load(both(lambda _: write("scratch") or write(), "scratch")).run().success
    assert shop.statuses() == GREEN
    assert not shop.load(both(lambda _: bad_write(), "scratch")).run().success
    assert shop.statuses() == RED


def test_a_misplaced_write_of_an_io_manager_is_charged_to_the_output_it_handles(shop):
    @dg.multi_asset(outs={name: dg.AssetOut() for name in ("scratch", "refunds", "orders")})
    def job():
        return 1, 2, 3

    storage = Storage(lambda name: write("elsewhere" if name == "refunds" else name))
    shop.load(job, resources={"io_manager": storage}).run()
    assert shop.materialized == ["scratch"]
    assert shop.statuses("refunds")["output"] == "ERROR"
    assert "was not written" in shop.evaluations("orders")["output"].description


def test_a_graph_keeps_apart_the_assets_of_its_ops(shop):
    @dg.op
    def first():
        write("refunds")

    @dg.op
    def second(value):
        bad_write("orders")

    @dg.graph_multi_asset(outs={"refunds": dg.AssetOut(), "orders": dg.AssetOut()})
    def job():
        refunds = first()
        return {"refunds": refunds, "orders": second(refunds)}

    assert not shop.load(job).run().success
    assert shop.materialized == ["refunds"]
    assert (shop.statuses("refunds"), shop.statuses("orders")) == (GREEN, RED)


def test_a_dagster_that_keeps_a_seam_but_never_calls_it_is_refused(shop, monkeypatch, tmp_path):
    later = tmp_path / "execute_plan.py"
    later.write_text("def core_dagster_event_sequence_for_step(step_context): ...")
    spec = importlib.util.spec_from_file_location("execute_plan", later)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setattr(patches, "_supervisor_for", None)
    monkeypatch.setattr(patches, "execute_plan", module)
    with pytest.raises(InvaractError, match="does not call core_dagster_event_sequence_for_step"):
        shop.load(orders_that(write))


def test_a_dagster_that_moved_a_private_name_is_refused_with_the_cure(monkeypatch):
    monkeypatch.delattr("dagster._core.events.EngineEventData")
    monkeypatch.delitem(sys.modules, internals.step.__name__)
    with pytest.raises(InvaractError, match=r"Cannot guard steps.*EngineEventData.*pin a version"):
        runpy.run_path(internals.__file__)


def test_a_dagster_without_the_seams_is_refused_at_load(shop, monkeypatch):
    monkeypatch.setattr(patches, "_supervisor_for", None)
    monkeypatch.delattr(patches.execute_step, "_type_check_and_store_output")
    with pytest.raises(InvaractError, match="Cannot guard steps"):
        shop.load(orders_that(write))
