"""A code location whose one asset waits until a file names the column that it is to write."""

import time
from pathlib import Path

import dagster as dg

from invaract_dagster import govern
from invaract_dagster.guard.dispatch import submit
from invaract_dagster.guard.statement import Statement
from invaract_dagster.writes.model import Column, Engine, ObservedDataset, ObservedWrite

HERE = Path(__file__).parent


@dg.asset
def orders() -> None:
    while not (HERE / "column").exists():
        time.sleep(0.1)
    column = Column(name=(HERE / "column").read_text(), type="long", nullable=False)
    target = ObservedDataset(paths=("/lake/gold/orders",), format="parquet", columns=(column,))
    submit(Statement([ObservedWrite(engine=Engine(name="test"), target=target)]))


@dg.definitions
def defs():
    return govern(dg.Definitions([orders], executor=dg.in_process_executor), HERE / "contracts")
