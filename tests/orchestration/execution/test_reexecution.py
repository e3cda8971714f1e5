import dagster as dg

from tests.support.shop import GREEN, govern_quietly, write


@dg.op
def writes():
    write()


@dg.op
def finishes(context, value):
    if not context.run.parent_run_id:
        raise OSError("the first run fails here")


@dg.graph_asset
def orders():
    return finishes(writes())


def job():
    jobs = [dg.define_asset_job("job", executor_def=dg.in_process_executor)]
    return govern_quietly(dg.Definitions(assets=[orders], jobs=jobs)).resolve_job_def("job")


def test_a_graph_run_again_from_its_failure_keeps_the_write_of_the_first_run(shop):
    with dg.instance_for_test() as instance:
        first = dg.execute_job(dg.reconstructable(job), instance)
        assert not first.success
        options = dg.ReexecutionOptions.from_failure(first.run_id, instance)
        shop.last = dg.execute_job(dg.reconstructable(job), instance, reexecution_options=options)
    assert "orders.writes" not in [event.step_key for event in shop.last.get_step_success_events()]
    assert shop.statuses() == GREEN
