"""A swap in another process reaches Dagster as one overwrite of the asset."""

import pytest

from tests.pipes.test_pipes import Job
from tests.support.shop import GREEN, sales

SWAP = """
from invaract_dagster.guard.changes import Rename
from invaract_dagster.writes.model import ObservedDataset
staged = ObservedWrite.from_json(json.load(open("writes.json"))[{write!r}])
live = ObservedDataset(table=("main", "gold", "orders"))
swap = staged.target.model_copy(update=dict(table=("main", "gold", "orders_swap"), paths=()))
submit([staged.model_copy(update=dict(target=swap, save_mode="error"))])
submit([ObservedWrite(engine=staged.engine, operation="drop", target=live)])
print("dropped", file=open("landed", "a"), flush=True)
submit([Rename(engine=staged.engine, operation="unknown", source=swap, target=live)])
"""


@pytest.mark.parametrize("write", ["good", "bad"])
def test_a_swap(shop, tmp_path, write):
    job = Job(tmp_path)
    asset = job.asset(SWAP.format(write=write))
    result = shop.load(asset, contracts=sales(saveMode="overwrite"), scratch="gold.*_swap").run()
    if write == "good":
        assert (result.success, job.landed, shop.statuses()) == (True, ["dropped"], GREEN)
    else:
        assert (result.success, job.landed, shop.statuses()["output"]) == (False, [], "ERROR")
