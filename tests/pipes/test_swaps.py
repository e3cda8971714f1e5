"""A swap in another process reaches Dagster as one overwrite of the asset, or as no change."""

import pytest

from tests.pipes.test_pipes import Job
from tests.support.shop import GREEN, sales

SWAP = """
from invaract_dagster.guard.backups import Backup
from invaract_dagster.guard.changes import Rename
from invaract_dagster.writes.model import ObservedDataset
from invaract_dagster.writes.outcome import WriteOutcome

class Noted(Backup):
    def restore(self):
        print("restored", file=open("landed", "a"), flush=True)
    def discard(self):
        print("discarded", file=open("landed", "a"), flush=True)

def run(write):
    submit(Statement([write], outcome := WriteOutcome(), back_up=Noted))
    outcome.land()

staged = ObservedWrite.from_json(json.load(open("writes.json"))[{write!r}])
live = ObservedDataset(table=("main", "gold", "orders"))
new = staged.target.model_copy(update=dict(table=("main", "gold", "orders_b"), paths=()))
run(staged.model_copy(update=dict(target=new, save_mode="error")))
run(ObservedWrite(engine=staged.engine, operation="drop", target=live))
run(Rename(engine=staged.engine, operation="unknown", source=new, target=live))
"""


@pytest.mark.parametrize("write", ["good", "bad"])
def test_a_swap(shop, tmp_path, write):
    job = Job(tmp_path)
    asset = job.asset(SWAP.format(write=write))
    result = shop.load(asset, contracts=sales(saveMode="overwrite"), scratch="gold.*_b").run()
    if write == "good":
        assert (result.success, job.landed, shop.statuses()) == (True, ["discarded"], GREEN)
        return
    assert (result.success, job.landed, shop.statuses()["output"]) == (False, ["restored"], "ERROR")
    (failure,) = result.get_step_failure_events()
    said = [failure.step_failure_data.error.message]
    said += [each.description or "" for each in result.get_asset_check_evaluations()]
    assert "Nothing was written" in said[0]
    assert "drop of" not in " ".join(said)
