"""Only a write that may have rows takes the place of a table that the job has dropped."""

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.guard import Guard, submit
from invaract_dagster.guard.backups import Backup, offering
from invaract_dagster.writes.model import Engine, ObservedDataset, ObservedWrite, UnverifiableReason
from invaract_dagster.writes.outcome import WriteOutcome
from tests.support.writes import contract


def run(back_up=None, **facts):
    target = ObservedDataset(table=("main", "gold", "orders"), columns=())
    write = ObservedWrite(engine=Engine(name="python"), target=target, **facts)
    with offering(back_up):
        submit([write], outcome=(outcome := WriteOutcome()))
    outcome.land()


@pytest.mark.parametrize(("is_empty", "fate"), [(True, "restored"), (False, "discarded")])
def test_a_write_that_is_provably_empty_is_no_refill(is_empty, fate):
    fates = []

    class Noted(Backup):
        def restore(self):
            fates.append("restored")

        def discard(self):
            fates.append("discarded")

    with Guard([contract([], location="gold.orders", saveMode="overwrite")]):
        run(Noted, operation="drop")
        run(save_mode="error", is_empty=is_empty)
        with pytest.raises(ContractViolationError):
            run(save_mode="overwrite", unverifiable=UnverifiableReason(reason="", remediation=""))
    assert fates == [fate]
