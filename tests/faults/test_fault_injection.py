"""After a fault at a random point, the files must agree with every report, message and check."""

import signal

import dagster as dg
import pytest

from invaract_dagster import ContractViolationError, govern
from invaract_dagster.spark import enforce
from tests.support.fault_jobs import OUTPUTS, ROWS, Lake, Step, random_job

pytestmark = pytest.mark.slow
SEEDS = range(16)
HEALTHY = [
    Step(100, "snapshot", "overwrite folder", None),
    Step(100, "log", "append to folder", None),
    Step(100, "live", "insert overwrite", None),
]


class WriteEvents(list):
    event_types = ("WRITE",)

    def __call__(self, event):
        self.append(event)


@pytest.fixture
def lake(spark, tmp_path):
    def interrupt(*_):
        raise dg.DagsterExecutionInterruptedError

    previous = signal.signal(signal.SIGTERM, interrupt)
    spark.sparkContext.setInterruptOnCancel(True)
    lake = Lake(spark, tmp_path)
    yield lake
    lake.cancel()
    signal.signal(signal.SIGTERM, previous)


def options(lake, events):
    return {"scratch": lake.scratch, "reject_undeclared_inputs": True, "sinks": [events]}


def assert_refusals_changed_nothing(lake, steps):
    refused = [it for it in lake.journal if isinstance(it.error, ContractViolationError)]
    assert bool(refused) == any(step.fault == "refusal" for step in steps)
    assert [it.changed for it in refused] == [set()] * len(refused)


def assert_events_match_rows(lake, events):
    put_rows = [it.step.output for it in lake.journal if it.put_rows]
    assert [event["output"] for event in events] == put_rows
    assert {event["rowCount"] for event in events} <= {ROWS, None}


def assert_names_what_changed(lake, message, statements):
    changed = set().union(*(it.changed for it in statements))
    assert not changed or "nothing was written" not in message.lower()
    for name in changed:
        assert lake.locations[name] in message


def is_whole(lake, output):
    """Return whether the last statement that touched or tried to write the output put rows."""
    own = [it for it in lake.journal if it.step.output == output and it.changed]
    return not own or own[-1].put_rows


@pytest.mark.parametrize("seed", SEEDS)
def test_reports_agree_with_the_files(spark, lake, seed):
    steps, events, error = random_job(seed), WriteEvents(), None
    try:
        with enforce(spark, lake.contract, **options(lake, events)) as guard:
            lake.run(steps)
    except BaseException as raised:
        error = raised

    assert error is not None
    if any(step.fault == "signal during" for step in steps):
        assert lake.is_busy(), "the guard waited for the write to end"
    assert_refusals_changed_nothing(lake, steps)
    assert_events_match_rows(lake, events)
    landed = [it for it in guard.reports if it.landed and it.write.operation == "write"]
    assert [it.output for it in landed] == [it.step.output for it in lake.journal if it.put_rows]
    let_through = {it.output for it in guard.let_through}
    assert set().union(*(it.changed for it in lake.journal)) <= let_through
    last = lake.journal[-1] if lake.journal else None
    if last and last.error and last.step.action != "swap":
        assert guard.reports[-1].landed is (False if isinstance(error, Exception) else None)
    if isinstance(error, ContractViolationError):
        assert_names_what_changed(lake, str(error), lake.journal)


@pytest.mark.parametrize("seed", [seed + len(SEEDS) for seed in SEEDS])
def test_checks_agree_with_the_files(lake, seed):
    events, script = WriteEvents(), []

    @dg.multi_asset(specs=[dg.AssetSpec(name) for name in OUTPUTS])
    def tables():
        lake.run(script, catch=seed // 4 % 2 == 1)

    defs = dg.Definitions(assets=[tables], jobs=[dg.define_asset_job("build")])
    defs = govern(defs, lake.contract, **options(lake, events))

    def run(job, steps=()):
        script[:] = steps
        return defs.resolve_job_def(job).execute_in_process(instance=instance, raise_on_error=False)

    def green(result):
        evaluations = result.get_asset_check_evaluations()
        ours = [it for it in evaluations if it.check_name == "contract_output"]
        return {it.asset_key.path[-1] for it in ours if it.passed}

    with dg.DagsterInstance.ephemeral() as instance:
        assert green(run("build", HEALTHY)) == set(OUTPUTS)
        events.clear()
        steps = random_job(seed)
        result = run("build", steps)
        lake.cancel()
        later = run("contract_governance")

    assert_refusals_changed_nothing(lake, steps)
    assert_events_match_rows(lake, events)
    written = {it.step.output for it in lake.journal if it.put_rows}
    whole = {name for name in OUTPUTS if is_whole(lake, name)}
    materialized = {it.asset_key.path[-1] for it in result.get_asset_materialization_events()}
    refused = {it.step.output for it in lake.journal if it.step.fault == "refusal"}
    assert materialized <= written & whole
    # The refusal is for an input, and takes nothing from the healthy run's contract_output.
    assert green(result) <= (written | refused) & whole
    assert not result.success or written & whole == set(OUTPUTS)
    assert green(later) <= whole
    for evaluation in [*result.get_asset_check_evaluations(), *later.get_asset_check_evaluations()]:
        name = evaluation.asset_key.path[-1]
        if any(name in it.changed for it in lake.journal):
            assert "nothing was written" not in (evaluation.description or "").lower()
