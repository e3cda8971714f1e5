"""Which removals a refusal or an error undoes, whatever the engine."""

from contextlib import suppress

from invaract_dagster import ContractViolationError
from invaract_dagster.guard import Guard, submit
from invaract_dagster.guard.backups import Backup, offering
from invaract_dagster.writes.model import (
    Engine,
    ObservedDataset,
    ObservedWrite,
    RowChange,
    UnverifiableReason,
)
from invaract_dagster.writes.outcome import WriteOutcome
from tests.support.writes import cases, contract

ELSEWHERE = ObservedDataset(table=("main", "gold", "other"), columns=())
DROP = {"operation": "drop"}
DELETE = {"operation": "delete", "row_change": RowChange(has_condition=True)}
WRITE = {"save_mode": "overwrite", "partition_overwrite_mode": "static"}
APPEND, EMPTY = {"save_mode": "append"}, {"is_empty": True}
BAD = {"unverifiable": UnverifiableReason(reason="", remediation="")}
ERROR = None
BACK, GONE = "restored", "discarded"


def fates_of_backups(steps):
    """Run a job that catches each refusal, and return what became of each backup in turn."""
    fates = []

    class Noted(Backup):
        def restore(self):
            fates.append(BACK)

        def discard(self):
            fates.append(GONE)

    mode = {"saveMode": "overwrite"} if DROP in steps else {}
    target = ObservedDataset(table=("main", "gold", "orders"), columns=())
    with suppress(ZeroDivisionError), Guard([contract([], location="gold.orders", **mode)]):
        for facts in steps:
            if facts is ERROR:
                raise ZeroDivisionError
            write = ObservedWrite(engine=Engine(name="python"), **{"target": target, **facts})
            try:
                with offering(Noted):
                    submit([write], outcome=(outcome := WriteOutcome()))
                outcome.land()
            except ContractViolationError:
                assert write.unverifiable
    return fates


@cases(
    ("steps", "fates"),
    {
        "a refill": ([DROP, APPEND, WRITE | BAD], [GONE]),
        "an empty refill": ([DROP, APPEND | EMPTY, WRITE | BAD], [BACK]),
        "an empty new table": ([DROP, WRITE | EMPTY, APPEND | BAD], [BACK]),
        "only a delete": ([DELETE], [GONE]),
        "a refused reload": ([DELETE, APPEND | BAD], [BACK]),
        "a failed reload": ([DELETE, ERROR], [BACK]),
        "a reload, then an error": ([DELETE, APPEND, ERROR], [GONE]),
        "a reload, then a refused append": ([DELETE, APPEND, APPEND | BAD], []),
        "the second day is refused": ([DELETE, APPEND, DELETE, APPEND | BAD], [GONE, BACK]),
        "the first day is empty": ([DELETE, APPEND | EMPTY, DELETE, APPEND | BAD], [GONE, BACK]),
        "the first day is refused": ([DELETE, APPEND | BAD, DELETE, APPEND], [BACK, GONE]),
        "a purge after a refusal": ([DELETE, APPEND | BAD, DELETE], [BACK, GONE]),
        "a cleanup, then an error": ([APPEND, DELETE, ERROR], [GONE]),
        "a cleanup, then a stray write": ([APPEND, DELETE, BAD | {"target": ELSEWHERE}], [GONE]),
        "a load, then a refused reload": ([APPEND, DELETE, APPEND | BAD], [BACK]),
        "only an empty overwrite": ([WRITE | EMPTY], [GONE]),
        "an empty overwrite as a truncation": ([WRITE | EMPTY, APPEND | BAD], [BACK]),
    },
)
def test_the_old_rows_come_back_only_if_the_job_has_not_replaced_them(steps, fates):
    assert fates_of_backups(steps) == fates
