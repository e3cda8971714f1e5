"""A run on stand-ins leaves an instance's verdicts and evidence as they were."""

import dagster as dg
import pytest

from invaract_dagster.guard import submit
from invaract_dagster.orchestration.governance.recorded import instance_evidence
from tests.support.shop import GREEN, Shop, bad_write, describe, orders_that, write


def on_stand_ins(**details):
    return orders_that(
        lambda: submit([describe(**details).model_copy(update={"on_stand_ins": True})])
    )


@pytest.fixture
def lasting(tmp_path):
    with dg.instance_for_test(temp_dir=str(tmp_path)) as instance:
        yield Shop(instance)


def test_it_neither_proves_nor_mends_nor_spoils_an_asset(lasting):
    def output_after(asset):
        lasting.load(asset).run()
        lasting.check_again()
        return lasting.statuses()["output"]

    assert lasting.load(on_stand_ins()).run().success
    assert lasting.statuses()["output"] == "WARN"
    assert instance_evidence(lasting.instance).records == ()

    assert output_after(orders_that(bad_write)) == "ERROR"
    assert output_after(on_stand_ins()) == "ERROR"
    assert output_after(orders_that(write)) == "passed"
    real = instance_evidence(lasting.instance)
    assert output_after(on_stand_ins(column="wrong")) == "passed"
    assert output_after(on_stand_ins()) == "passed"
    assert instance_evidence(lasting.instance) == real


def test_a_test_on_an_ephemeral_instance_gets_the_checks_of_its_own_run():
    shop = Shop(dg.DagsterInstance.ephemeral())
    assert shop.load(on_stand_ins()).run().success
    assert shop.statuses() == GREEN
    shop.check_again()
    assert shop.statuses()["output"] == "WARN"
