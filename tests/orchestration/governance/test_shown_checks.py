"""Dagster shows the verdict on the last write, whatever order runs start and end in."""

import random

import dagster as dg
import pytest

from invaract_dagster.orchestration.governance import job as job_module
from tests.support.lake import contract, run_governance, save, shown_result
from tests.support.overlap import Warehouse

PLANS = (
    "overwrite",
    "overwrite",
    "append",
    "append",
    "refused",
    "failed overwrite",
    "failed append",
)


@pytest.fixture
def new_warehouse(new_instance, pytestconfig, tmp_path):
    """Other processes cannot share an instance that is in memory."""
    made = []

    def new(*partitions):
        made.append(Warehouse(instance, tmp_path, partitions))
        return made[-1]

    with new_instance() if pytestconfig.option.postgres else dg.instance_for_test() as instance:
        yield new
        for run in made[0].unfinished:
            run.kill()


@pytest.fixture
def warehouse(new_warehouse):
    return new_warehouse()


def govern(warehouse):
    return run_governance(warehouse.defs, warehouse.instance)


def test_governance_during_a_run_does_not_outrank_the_runs_verdict(warehouse):
    warehouse.launch("overwrite").go_to()
    for plan, verdict in [("refused", "ERROR"), ("overwrite", "passed")]:
        run = warehouse.launch(plan).go_to("started")
        govern(warehouse)
        assert warehouse.shown() != "passed"
        run.go_to()
        assert (warehouse.shown(), warehouse.shown("contract_lint")) == (verdict, "passed")


def test_a_refusal_between_governances_reading_and_its_report_is_shown(warehouse, monkeypatch):
    warehouse.launch("overwrite").go_to()
    read = job_module.run_governance

    def read_and_be_overtaken(*arguments):
        result = read(*arguments)
        warehouse.launch("refused").go_to()
        return result

    monkeypatch.setattr(job_module, "run_governance", read_and_be_overtaken)
    govern(warehouse)
    assert warehouse.shown() == "ERROR"


@pytest.mark.parametrize("partition", [None, "d1"])
def test_of_two_overlapping_runs_the_last_write_decides(new_warehouse, partition):
    warehouse = new_warehouse(*filter(None, [partition]))
    for last, first, verdict in [
        ("refused", "overwrite", "ERROR"),
        ("append", "refused", "passed"),
    ]:
        earlier = warehouse.launch(last, partition)
        warehouse.launch(first, partition).go_to()
        earlier.go_to()
        assert (warehouse.shown(), warehouse.shown(partition=partition)) == (verdict, verdict)


def test_a_good_run_that_checks_after_anothers_refusal_goes_on_and_hides_nothing(warehouse):
    refused, good = warehouse.launch("refused"), warehouse.launch("overwrite")
    good.go_to("materialized")
    refused.go_to()
    good.go_to()
    assert warehouse.instance.get_run_by_id(good.run.run_id).is_success
    assert warehouse.shown() == "ERROR"


def test_a_red_lint_stays_through_a_run_until_it_is_mended(warehouse):
    clash = save(warehouse.contracts / "audit.yaml", contract("audit", {"orders": "SOURCE"}))
    warehouse.sensor.tick()
    run = warehouse.launch("overwrite")
    while run.point != "ended":
        run.advance()
        assert warehouse.shown("contract_lint") == "ERROR", run.point
    clash.unlink()
    warehouse.launch("overwrite").go_to()
    assert warehouse.shown("contract_lint") == "passed"


def test_a_killed_overwrite_is_red_behind_a_later_run_until_an_overwrite_lands(warehouse):
    killed = warehouse.launch("overwrite")
    warehouse.launch("overwrite").go_to()
    killed.go_to("writing").kill()
    warehouse.sensor.tick()
    shown = shown_result(warehouse.instance, "orders", "contract_output")
    assert f"overwrite of /lake/gold/orders in run {killed.run.run_id[:8]}" in shown.description
    warehouse.launch("append").go_to()
    assert (warehouse.is_whole(), warehouse.shown()) == (False, "ERROR")
    warehouse.launch("overwrite").go_to()
    assert (warehouse.is_whole(), warehouse.shown()) == (True, "passed")


def test_a_kill_that_dagster_never_notices_is_not_green(warehouse):
    warehouse.launch("overwrite").go_to("writing").kill(is_noticed=False)
    warehouse.launch("append").go_to()
    assert warehouse.shown() == "WARN"
    assert "Verified: 0 of 1" in govern(warehouse)[1]


def test_a_run_that_is_cancelled_before_it_writes_leaves_the_verdict_as_it_was(warehouse):
    warehouse.launch("refused").go_to()
    warehouse.launch("overwrite").cancel()
    warehouse.sensor.tick()
    assert warehouse.shown() == "ERROR"
    warehouse.sensor.tick()
    assert warehouse.sensor.last.skip_message == "Nothing has changed."


class Story:
    """Random events, and what they must leave on show for each partition."""

    def __init__(self, warehouse, partitions, seed):
        self.warehouse, self.partitions, self.choose = warehouse, partitions, random.Random(seed)
        self.happened = []
        self.is_refused = dict.fromkeys(partitions, False)
        self.last_mishap = dict.fromkeys(partitions, -1)
        self.last_rebuild = dict.fromkeys(partitions, 0)
        self.began_at = {}

    def tell(self, events):
        for _ in range(events):
            self._happen()
        while runs := self.warehouse.unfinished:
            self._move(self.choose.choice(runs), "advance")
        self.warehouse.sensor.tick()
        self.happened.append("tick")

    def _happen(self):
        warehouse, choose = self.warehouse, self.choose
        kinds = {"launch": 3, "advance": 12, "kill": 1, "cancel": 1, "tick": 1, "govern": 1}
        (kind,) = choose.choices(list(kinds), list(kinds.values()))
        if kind in ("tick", "govern"):
            warehouse.sensor.tick() if kind == "tick" else govern(warehouse)
            self.happened.append(kind)
        elif kind == "launch" or not warehouse.unfinished:
            run = warehouse.launch(choose.choice(PLANS), choose.choice(self.partitions))
            self.happened.append(f"launch {len(warehouse.runs)}: {run.plan} {run.partition}")
        else:
            self._move(choose.choice(warehouse.unfinished), kind)

    def _move(self, run, kind):
        before, partition, now = run.point, run.partition, len(self.happened)
        getattr(run, kind)()
        self.happened.append(f"{kind} {self.warehouse.runs.index(run) + 1} when {before}")
        if run.point == "writing":
            self.began_at[run] = now
        elif run.point == "materialized":
            self.is_refused[partition] = False
            if run.plan == "overwrite":
                self.last_rebuild[partition] = max(self.last_rebuild[partition], self.began_at[run])
        elif (kind, before, run.plan) == ("advance", "started", "refused"):
            self.is_refused[partition] = True
        elif run.point == "ended" and before in ("writing", "written"):
            self.last_mishap[partition] = now
            self.is_refused[partition] &= kind == "kill"

    def allowed(self, partition):
        if self.is_refused[partition] or not self.warehouse.is_whole(partition):
            return {"ERROR"}
        is_sound = self.last_mishap[partition] < self.last_rebuild[partition]
        return {"passed"} if is_sound else {"passed", "WARN", "ERROR"}


@pytest.mark.parametrize("partitions", [(None,), ("d1", "d2")], ids=["whole", "partitioned"])
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_after_any_overlaps_kills_and_cancellations_the_check_tells_the_files(
    new_warehouse, partitions, seed
):
    warehouse = new_warehouse(*filter(None, partitions))
    for partition in partitions:
        warehouse.launch("overwrite", partition).go_to()
    story = Story(warehouse, partitions, f"{seed} {partitions}")
    for _ in range(4 if seed else 1):
        story.tell(events=10)
        for partition in partitions:
            allowed, shown = story.allowed(partition), warehouse.shown(partition=partition)
            assert shown in allowed, "\n".join([str(partition), *story.happened])
        shown = warehouse.shown()
        verdicts = [story.allowed(each) for each in partitions]
        assert shown == "ERROR" or {"ERROR"} not in verdicts, "\n".join(story.happened)
        assert govern(warehouse)[0].success == (shown != "ERROR"), "\n".join(story.happened)
        assert warehouse.shown() == shown, "\n".join(story.happened)
        assert warehouse.shown("contract_lint") == "passed"
