import dagster as dg
import pytest

from invaract_dagster import (
    DagsterContractTranslator,
    InvaractError,
    build_contract_asset_specs,
    contract_assets,
)
from invaract_dagster.contract import parse_contract
from tests.support.shop import GREEN, bad_write, sales, write

ORDERS = dg.AssetKey(["gold", "orders"])
REPORT = parse_contract(
    {
        "id": "report",
        "version": "1.0",
        "inputs": [{"name": "sold", "location": "gold/orders/"}],
        "outputs": [{"name": "summary", "location": "mart.summary"}],
    }
)


def graph(specs):
    return {
        spec.key.to_user_string(): sorted(dep.asset_key.to_user_string() for dep in spec.deps)
        for spec in specs
    }


def write_both():
    write("orders")
    write("refunds")


def test_derived_from_becomes_the_dependencies_even_across_separate_calls():
    specs = [*build_contract_asset_specs(sales()), *build_contract_asset_specs(REPORT)]
    assert graph(specs) == {
        "gold/orders": ["bronze/raw", "control/calendar"],
        "gold/refunds": ["bronze/raw"],
        "mart/summary": ["gold/orders"],
    }


def test_the_translator_names_outputs_and_inputs():
    class ByName(DagsterContractTranslator):
        def get_asset_spec(self, data):
            return (
                super().get_asset_spec(data).replace_attributes(key=dg.AssetKey(data.dataset.name))
            )

    specs = build_contract_asset_specs([sales(), REPORT], translator=ByName())
    assert graph(specs) == {
        "orders": ["calendar", "raw"],
        "refunds": ["raw"],
        "summary": ["orders"],
    }


def test_two_outputs_with_one_key_are_an_error():
    twin = REPORT.model_copy(update={"id": "twin"})
    with pytest.raises(InvaractError, match="both get the asset key 'mart/summary'"):
        build_contract_asset_specs([REPORT, twin])


def plain():
    write_both()


def annotated(context: dg.AssetExecutionContext) -> None:
    write_both()


def returns_one():
    write_both()
    return dg.MaterializeResult(asset_key=ORDERS)


def yields_one():
    write_both()
    yield dg.MaterializeResult(asset_key=ORDERS)


async def coroutine():
    write_both()


async def async_generator():
    write_both()
    yield dg.MaterializeResult(asset_key=ORDERS)


@pytest.mark.parametrize(
    "function", [plain, annotated, returns_one, yields_one, coroutine, async_generator]
)
def test_contract_assets_are_checked_without_govern(shop, function):
    shop.last = dg.materialize([contract_assets(sales())(function)])
    assert shop.materialized == ["orders", "refunds"]
    assert shop.statuses("orders") == shop.statuses("refunds") == GREEN


@pytest.mark.parametrize("governed", [True, False])
@pytest.mark.parametrize(
    ("action", "materialized"), [(bad_write, 0), (lambda: write("refunds"), 2)]
)
def test_contract_assets_are_enforced_once(shop, governed, action, materialized):
    @contract_assets(sales())
    def job():
        action()

    downstream = dg.asset(lambda: None, name="downstream", deps=[ORDERS])
    shop.load(job, downstream)
    if not governed:
        shop.defs = dg.Definitions(assets=[job, downstream])
    assert not shop.defs.asset_checks
    assert not shop.run().success
    assert len(shop.materialized) == materialized
    assert shop.statuses()["output"] == "ERROR"


def test_contract_assets_take_the_options_and_mode_of_govern(shop):
    @contract_assets(sales())
    def job():
        write("orders", from_read=1)
        write("refunds")

    assert not shop.load(job, contracts=[], role_consistency=True).run().success
    assert shop.load(job, role_consistency=True, mode="warn").run().success
    assert shop.statuses() == {**GREEN, "roles": "WARN"}


def test_a_subset_and_the_checks_run_alone(shop):
    calls = []

    @contract_assets(sales(), can_subset=True)
    def job(context):
        for key in context.selected_asset_keys:
            calls.append(key)
            write(key.path[-1])

    assert shop.load(job).run([ORDERS]).success
    assert shop.check_again().success
    assert calls == [ORDERS]
    assert (shop.statuses("orders"), shop.statuses("refunds")["output"]) == (GREEN, "WARN")


def test_config_resources_and_partitions_reach_the_function(shop):
    class Config(dg.Config):
        first: str = "orders"

    class Lake(dg.ConfigurableResource):
        second: str = "refunds"

    @contract_assets(sales(), partitions_def=dg.StaticPartitionsDefinition(["d1"]), group_name="g")
    def job(config: Config, lake: Lake):
        write(config.first)
        write(lake.second)

    assert shop.load(job, resources={"lake": Lake()}).run(partition_key="d1").success
    assert shop.statuses() == GREEN


def test_it_can_be_called_as_a_function_in_a_unit_test():
    assert next(contract_assets(sales())(returns_one)()).asset_key == ORDERS


def test_built_specs_are_guarded_in_any_asset_and_govern_adds_their_checks(shop):
    job = dg.multi_asset(specs=build_contract_asset_specs(sales()))(plain)
    assert shop.load(job, contracts=[]).run().success
    assert shop.statuses("refunds") == GREEN
    bad = dg.multi_asset(name="bad", specs=build_contract_asset_specs(sales()))(lambda: bad_write())
    assert not dg.materialize([bad], raise_on_error=False).success
