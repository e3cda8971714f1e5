"""A run in a sandbox leaves an instance's verdicts and evidence as they were."""

import dagster as dg

from invaract_dagster.orchestration.governance.recorded import instance_evidence
from invaract_dagster.testing import sandbox
from tests.support.shop import GREEN, Shop, bad_write, orders_that, sales, write


def run_in_sandbox(spark, shop, action):
    with sandbox(spark, sales()):
        return shop.load(orders_that(action)).run()


def output_check(shop):
    shop.check_again()
    return shop.statuses()["output"]


def test_it_neither_proves_nor_mends_nor_spoils_an_asset(spark, tmp_path):
    with dg.instance_for_test(temp_dir=str(tmp_path)) as instance:
        shop = Shop(instance)
        assert run_in_sandbox(spark, shop, write).success
        assert shop.statuses()["output"] == output_check(shop) == "WARN"
        assert instance_evidence(instance).records == ()

        shop.load(orders_that(bad_write)).run()
        run_in_sandbox(spark, shop, write)
        assert shop.statuses()["output"] == output_check(shop) == "ERROR"

        shop.load(orders_that(write)).run()
        real = instance_evidence(instance)
        for action in (bad_write, lambda: None, write):
            run_in_sandbox(spark, shop, action)
            assert output_check(shop) == "passed"
            assert instance_evidence(instance) == real


def test_a_test_on_an_ephemeral_instance_gets_the_checks_of_its_own_run(spark):
    shop = Shop(dg.DagsterInstance.ephemeral())
    assert run_in_sandbox(spark, shop, write).success
    assert shop.statuses() == GREEN
    assert output_check(shop) == "WARN"
