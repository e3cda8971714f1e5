"""The root of an environment, in Dagster. The shop's writes all lie under `/lake`."""

import dagster as dg
import pytest

from invaract_dagster import build_contract_asset_specs, contract_assets
from invaract_dagster.contract import parse_contract
from invaract_dagster.errors import ConfigurationError
from tests.support.lake import contract
from tests.support.shop import GREEN, describe, govern_quietly, orders_that, sales, write
from tests.support.writes import observed, submit


def test_a_write_under_another_root_is_refused(shop):
    assert shop.load(orders_that(write), root="/lake").run().success
    assert shop.statuses() == GREEN
    assert not shop.load(orders_that(write), root="/dev").run().success


@pytest.mark.parametrize("first", ["/lake", None])
def test_a_recorded_write_keeps_its_verdict_when_the_root_changes(shop, first):
    shop.load(orders_that(write), root=first).run()
    shop.load(orders_that(write), root="/moved").check_again()
    assert shop.statuses() == GREEN


def test_a_write_that_warn_mode_let_stray_stays_a_finding(shop):
    shop.load(orders_that(write), root="/dev", mode="warn").run()
    shop.load(orders_that(write), mode="warn").check_again()
    assert shop.statuses()["output"] == "WARN"


def test_an_environment_variable_is_read_at_load(shop, monkeypatch):
    monkeypatch.delenv("LAKE_ROOT", raising=False)
    with pytest.raises(ConfigurationError, match="LAKE_ROOT has no value"):
        shop.load(orders_that(write), root=dg.EnvVar("LAKE_ROOT"))
    monkeypatch.setenv("LAKE_ROOT", "/lake/")
    assert shop.load(orders_that(write), root=dg.EnvVar("LAKE_ROOT")).run().success
    assert shop.metadata()["invaract/writes"][0]["root"] == "/lake"


def test_two_calls_must_agree_on_the_root(shop):
    governed = shop.load(orders_that(write), root="/lake").defs
    govern_quietly(governed, root="/lake/")
    specs = dg.Definitions(build_contract_asset_specs(sales(), root="/lake"))
    for defs in (governed, specs):
        with pytest.raises(ConfigurationError, match="Two different roots"):
            govern_quietly(defs, root="/dev")


@pytest.mark.parametrize(("root", "passes"), [("/lake", True), ("/dev", False)])
def test_the_decorator_takes_a_root(root, passes):
    @contract_assets(sales(), root=root)
    def job():
        write("orders")
        write("refunds")

    assert dg.materialize([job], raise_on_error=False).success is passes


@pytest.mark.parametrize(
    ("target", "passes"),
    [("/prod/gold/orders", False), ("/lake/copy/gold/orders", True), ("/prod/notes", True)],
)
def test_a_sibling_with_no_contract_is_no_cover_for_another_environment(shop, target, passes):
    @dg.multi_asset(specs=[dg.AssetSpec("orders"), dg.AssetSpec("notes")])
    def both():
        submit([describe(), observed(target)])

    assert shop.load(both, root="/lake").run().success is passes


def test_governance_resolves_a_reference_as_the_guard_does(shop):
    declared = parse_contract(contract("orders", location="ref://lake/gold/orders"))
    shop.load(orders_that(write), contracts=declared, locations={"lake": "/lake"}).run()
    assert shop.statuses() == GREEN
