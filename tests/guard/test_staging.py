"""Rows that a job stages in scratch and then publishes, by a write or by swapping a table in."""

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.guard import Guard
from invaract_dagster.guard.changes import Rename
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.verify import VerificationOptions
from invaract_dagster.writes.model import PlanShape
from invaract_dagster.writes.outcome import WriteOutcome
from invaract_dagster.writes.unknowns import UnknownFact
from tests.support.writes import (
    CAL,
    ORDERS,
    cases,
    contract,
    observed,
    result_of,
    submit,
    with_target,
)

STRICT = VerificationOptions(role_consistency=True, reject_undeclared_inputs=True)
UNVERIFIABLE = "UNVERIFIABLE_WRITE"
GOOD, INCOMPLETE = ["/lake/orders"], []


def guarding(against, scratch):
    return Guard([against], GuardSettings(STRICT, scratch=(scratch,)))


def run(*statements):
    """Submit and land each in turn. Return the position of the one that is refused, if any."""
    for position, statement in enumerate(statements):
        outcome = WriteOutcome()
        try:
            submit([statement], outcome=outcome)
        except ContractViolationError:
            return position
        outcome.land()
    return None


def results(guard):
    return [result_of(report) for report in guard.reports]


def test_inputs_lineage_and_filters_are_followed_through_two_stages():
    against = contract(rules=[{"type": "required_filter_columns", "columns": ["id"]}])
    with guarding(against, "/staging") as guard:
        run(
            observed("/staging/a", save_mode="overwrite", shape=PlanShape(filtered_columns=["id"])),
            observed("/staging/b", ["/staging/a"], save_mode="overwrite", shape=PlanShape()),
            observed(reads=["/staging/b"], shape=PlanShape()),
        )
    assert results(guard) == ["passes"]
    assert guard.reports[0].column_lineage == {"id": ("orders.id",)}


def test_control_data_still_contradicts_after_a_stage():
    with guarding(contract([ORDERS, CAL]), "/staging") as guard:
        stage = observed("/staging/a", ["/lake/cal"], save_mode="overwrite")
        assert run(stage, observed(reads=["/lake/orders", "/staging/a"])) == 1
    assert results(guard) == ["ROLE_CONSISTENCY_VIOLATION"]


@pytest.mark.parametrize(
    ("mode", "verdict"), [("overwrite", "Conforms"), ("append", "CannotDetermine")]
)
def test_control_conforms_only_if_the_stage_can_hold_no_older_rows(mode, verdict):
    filtered = observed(
        "/staging/a", ["/lake/orders", "/lake/cal"], save_mode=mode, lineage=observed().lineage
    )
    with guarding(contract([ORDERS, CAL]), "/staging") as guard:
        assert run(filtered, observed(reads=["/staging/a"])) is None
    assert guard.reports[0].roles[1].verdict == verdict


@cases(
    ("target", "expected"),
    {
        "has no report beside declared data": ("/lake/gold/out_2", []),
        "is verified at the output": ("/lake/gold/out", ["passes"]),
        "is refused around the output": ("/lake/gold", [UNVERIFIABLE]),
        "is refused inside the output": ("/lake/gold/out/batch_7", [UNVERIFIABLE]),
        "is refused inside an input": ("/lake/orders/tmp", [UNVERIFIABLE]),
        "is refused by way of ..": ("/lake/tmp/../gold", [UNVERIFIABLE]),
    },
)
def test_a_write_in_a_scratch_folder(target, expected):
    against = contract([{**ORDERS, "location": "/lake/orders"}], location="/lake/gold/out")
    with guarding(against, "/lake") as guard:
        run(observed(target, save_mode="overwrite"))
    assert results(guard) == expected


def create(name, reads=GOOD, **facts):
    write = observed(f"/warehouse/{name}", reads, **{"save_mode": "error", **facts})
    return with_target(write, table=("main", "gold", name))


def drop(name):
    return create(name, [], operation="drop", save_mode=None, lineage=None)


def rename(old, new):
    return Rename(
        engine=observed().engine,
        operation="unknown",
        source=create(old).target,
        target=create(new).target,
        unknowns=(UnknownFact(reason="neither is scratch", remediation="Name one so."),),
    )


def swapping(mode="overwrite"):
    return guarding(contract(location="gold.out", saveMode=mode), "gold.out_*")


@pytest.mark.parametrize("removal", [drop("out"), rename("out", "out_old")], ids=["drop", "backup"])
@cases(
    ("name", "reads", "refused_at", "result"),
    {
        "passes as one overwrite": ("out_b", GOOD, None, "passes"),
        "fails at the rename": ("out_b", INCOMPLETE, 2, "MISSING_INPUT"),
    },
)
def test_a_swap(removal, name, reads, refused_at, result):
    with swapping() as guard:
        assert run(create(name, reads), removal, rename(name, "out")) == refused_at
    (report,) = guard.reports
    assert (result_of(report), report.output, report.write.save_mode) == (
        result,
        "out",
        "overwrite",
    )


def test_a_swap_is_refused_for_an_output_that_only_appends():
    with swapping("append") as guard:
        assert run(create("out_swap"), drop("out")) == 1
    assert results(guard) == ["OUTPUT_SAVE_MODE_MISMATCH"]


@pytest.mark.parametrize("source", ["out_unseen", "other"])
def test_a_table_that_the_guard_did_not_see_made_cannot_be_swapped_in(source):
    with swapping() as guard:
        assert run(rename(source, "out")) == 0
    assert results(guard) == [UNVERIFIABLE]


def test_an_engine_with_no_backups_is_told_where_the_table_is_and_may_rename_it_back():
    with swapping() as guard:
        run(create("out_b", INCOMPLETE), rename("out", "out_old"))
        with pytest.raises(
            ContractViolationError, match=r"already renamed main\.gold\.out to main\.gold\.out_old"
        ):
            submit([rename("out_b", "out")])
        assert run(rename("out_old", "out")) is None
    assert results(guard) == ["MISSING_INPUT"]


@cases(
    ("end", "result"),
    {
        "is an overwrite if the drop landed": (WriteOutcome.land, "passes"),
        "is an append if the drop failed": (WriteOutcome.fail, "OUTPUT_SAVE_MODE_MISMATCH"),
    },
)
def test_an_append_after_a_drop(end, result):
    outcome = WriteOutcome()
    with swapping() as guard:
        submit([drop("out")], outcome=outcome)
        end(outcome)
        run(create("out", save_mode="append"))
    assert results(guard) == [result]
