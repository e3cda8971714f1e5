"""Which removals a refusal or an error undoes, whatever the engine."""

import sys
from contextlib import suppress

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.guard import Guard
from invaract_dagster.guard.backups import Backup
from invaract_dagster.writes.model import Engine, ObservedDataset, ObservedWrite, RowChange
from invaract_dagster.writes.outcome import WriteOutcome
from invaract_dagster.writes.unknowns import UnknownFact
from tests.support.writes import cases, contract, submit

TARGET = ObservedDataset(table=("main", "gold", "orders"), columns=())
ELSEWHERE = ObservedDataset(table=("main", "gold", "other"), columns=())
OTHER_OUTPUT = ObservedDataset(table=("main", "gold", "items"), columns=())
DROP = {"operation": "drop"}
DROP_PARTITION = DROP | {"row_change": RowChange(has_condition=True)}
DELETE = {"operation": "delete", "row_change": RowChange(has_condition=True)}
WRITE = {"save_mode": "overwrite", "partition_overwrite_mode": "static"}
APPEND, EMPTY = {"save_mode": "append"}, {"is_empty": True}
BAD = {"unknowns": (UnknownFact(reason="", remediation=""),)}
FAILS = {"outcome": "failed"}
ERROR = None
BACK, GONE = "restored", "discarded"


def fates_of_backups(steps, at_end=lambda: None):
    """Run a job that catches each refusal, and return what became of each backup in turn."""
    fates = []

    class Noted(Backup):
        def restore(self):
            fates.append(BACK)

        def discard(self):
            fates.append(GONE)

    mode = {"saveMode": "overwrite"} if DROP in steps or DROP_PARTITION in steps else {}
    terms = [contract([], location="gold.orders", **mode), contract([], location="gold.items")]
    with suppress(ZeroDivisionError), Guard(terms):
        for facts in steps:
            if facts is ERROR:
                raise ZeroDivisionError
            stated = {"target": TARGET, **facts}
            fails = stated.pop("outcome", None)
            write = ObservedWrite(engine=Engine(name="python"), **stated)
            try:
                submit([write], outcome=(outcome := WriteOutcome()), back_up=Noted)
                (outcome.fail if fails else outcome.land)()
            except ContractViolationError:
                assert write.unknown("write")
        at_end()
    return fates


@cases(
    ("steps", "fates"),
    {
        "a refill": ([DROP, APPEND, WRITE | BAD], [GONE]),
        "an empty refill": ([DROP, APPEND | EMPTY, WRITE | BAD], [BACK]),
        "an empty new table": ([DROP, WRITE | EMPTY, APPEND | BAD], [BACK]),
        "only a delete": ([DELETE], [GONE]),
        "a refused reload": ([DELETE, APPEND | BAD], [BACK]),
        "a failed reload": ([DELETE, APPEND | FAILS, ERROR], [BACK]),
        "an erasure, then an error": ([DELETE, ERROR], [GONE]),
        "an erasure, then a stray write": ([DELETE, BAD | {"target": ELSEWHERE}], [GONE]),
        "an erasure, then another output": ([DELETE, BAD | {"target": OTHER_OUTPUT}], [GONE]),
        "an erasure, then a failure elsewhere": (
            [DELETE, APPEND | FAILS | {"target": OTHER_OUTPUT}, ERROR],
            [GONE],
        ),
        "an erasure, then a refused one": ([DELETE, DELETE | BAD], [GONE]),
        "an erasure, then a refused update": ([DELETE, BAD | {"operation": "update"}], [GONE]),
        "an erasure, then a drop and an error": ([DELETE, DROP, ERROR], [GONE, BACK]),
        "a drop, then an error": ([DROP, ERROR], [BACK]),
        "a drop, then another output": ([DROP, BAD | {"target": OTHER_OUTPUT}], [BACK]),
        "a reload, then an error": ([DELETE, APPEND, ERROR], [GONE]),
        "a reload, then a refused append": ([DELETE, APPEND, APPEND | BAD], []),
        "the second day is refused": ([DELETE, APPEND, DELETE, APPEND | BAD], [GONE, BACK]),
        "the first day is empty": ([DELETE, APPEND | EMPTY, DELETE, APPEND | BAD], [GONE, BACK]),
        "the first day is refused": ([DELETE, APPEND | BAD, DELETE, APPEND], [BACK, GONE]),
        "a purge after a refusal": ([DELETE, APPEND | BAD, DELETE], [BACK, GONE]),
        "a dropped partition, then an error": ([DROP_PARTITION, ERROR], [BACK]),
        "a cleanup, then an error": ([WRITE, DROP_PARTITION, ERROR], [GONE]),
        "a load, then a refused reload": ([APPEND, DELETE, APPEND | BAD], [BACK]),
        "only an empty overwrite": ([WRITE | EMPTY], [GONE]),
        "an empty overwrite, then an error": ([WRITE | EMPTY, ERROR], [GONE]),
        "an empty overwrite, then another output": (
            [WRITE | EMPTY, BAD | {"target": OTHER_OUTPUT}],
            [GONE],
        ),
        "an empty overwrite, then a failure": ([WRITE | EMPTY, APPEND | FAILS, ERROR], [BACK]),
        "an empty overwrite as a truncation": ([WRITE | EMPTY, APPEND | BAD], [BACK]),
    },
)
def test_the_old_rows_come_back_only_if_the_job_has_not_replaced_them(steps, fates):
    assert fates_of_backups(steps) == fates


@pytest.mark.parametrize(("is_notebook", "fate"), [(False, BACK), (True, GONE)])
def test_the_last_error_ends_a_script_but_not_a_notebook(monkeypatch, is_notebook, fate):
    def leave_an_error():
        monkeypatch.setattr(sys, "last_value", ZeroDivisionError(), raising=False)

    if is_notebook:
        monkeypatch.setattr(sys, "ps1", "In : ", raising=False)
    assert fates_of_backups([DROP], at_end=leave_an_error) == [fate]


@cases(
    ("removal", "is_partial"),
    {
        "a delete": (DELETE, True),
        "a dropped partition": (DROP_PARTITION, True),
        "a drop": (DROP, False),
        "an empty overwrite": (WRITE | EMPTY, False),
    },
)
def test_an_append_replaces_only_as_much_as_the_job_has_removed(removal, is_partial):
    with Guard([contract([], location="gold.orders", saveMode="overwrite")]) as guard:
        for facts in (removal, APPEND):
            submit([ObservedWrite(engine=Engine(name="python"), target=TARGET, **facts)])
    append = guard.reports[-1].write
    assert (append.save_mode, append.is_partial_overwrite) == ("overwrite", is_partial)


def test_of_two_guards_only_one_backs_a_removal_up():
    made, terms = [], contract([], location="gold.orders", saveMode="overwrite")

    class Noted(Backup):
        def __init__(self):
            made.append(self)

        restore = discard = lambda _: None

    drop = ObservedWrite(engine=Engine(name="python"), target=TARGET, **DROP)
    with Guard([terms]), Guard([terms]):
        submit([drop], outcome=WriteOutcome(), back_up=Noted)
    assert len(made) == 1
