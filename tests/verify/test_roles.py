"""The verdict on each typed input, from how a write uses it, and which inputs an output needs."""

import pytest

from invaract_dagster.verify import VerificationOptions, verify
from invaract_dagster.writes.model import (
    ColumnLineage,
    DriverRead,
    Engine,
    ObservedDataset,
    SourceColumn,
)
from invaract_dagster.writes.unknowns import HIDDEN_READS, UnknownFact
from tests.support.writes import CAL, ORDERS, cases, contract, observed, result_of

ROLES = VerificationOptions(role_consistency=True)
FROM_ORDERS, FROM_CAL = (SourceColumn(read=index, path=("id",)) for index in range(2))
UNKNOWN = "CannotDetermine"


def reading_cal(reads=("/lake/orders", "/lake/cal"), **column):
    lineage = [ColumnLineage(**{"name": "id", "sources": [FROM_ORDERS], **column})]
    return observed(reads=reads, lineage=lineage)


def fetching_cal(values_taken):
    read = DriverRead(dataset=ObservedDataset(paths=("/lake/cal",)), values_taken=values_taken)
    return observed(driver_reads=[read], opaque_sources=["local rows"])


@pytest.mark.parametrize("role", ["CONTROL", "SOURCE", "DATA_ASSET"])
@cases(
    ("write", "as_control", "as_data"),
    {
        "reaches a column": (reading_cal(sources=[FROM_CAL]), "Contradicts", "Conforms"),
        "reaches one beside another input": (
            reading_cal(sources=[FROM_ORDERS, FROM_CAL]),
            "Contradicts",
            "Conforms",
        ),
        "reaches one by its second read": (
            reading_cal(["/lake/cal", "/lake/cal", "/lake/orders"], sources=[FROM_CAL]),
            "Contradicts",
            "Conforms",
        ),
        "only shapes rows": (reading_cal(), "Conforms", UNKNOWN),
        "is only counted on the driver": (fetching_cal(False), "Conforms", UNKNOWN),
        "is a window key": (reading_cal(possible_sources=[FROM_CAL]), UNKNOWN, UNKNOWN),
        "may be among local rows": (reading_cal(opaque_sources=["local rows"]), UNKNOWN, UNKNOWN),
        "is taken to the driver": (fetching_cal(True), UNKNOWN, UNKNOWN),
    },
)
def test_the_verdict_on_an_input_that(role, write, as_control, as_data):
    verdict = as_control if role == "CONTROL" else as_data
    against = contract([ORDERS, {**CAL, "type": role}])
    on, off = verify(against, write, ROLES), verify(against, write)
    assert on.roles == off.roles
    assert (on.roles[1].dataset, on.roles[1].dataset_type, on.roles[1].verdict) == (
        "cal",
        role,
        verdict,
    )
    assert (on.passed, off.passed) == (verdict != "Contradicts", True)


def test_an_input_that_has_no_type_or_is_not_read_has_no_verdict():
    report = verify(contract([{**ORDERS, "type": None}, CAL]), observed(), ROLES)
    assert (report.roles, result_of(report)) == ((), "MISSING_INPUT")


@cases(
    ("role", "lineage", "options", "result"),
    {
        "is refused with a control input": ("CONTROL", "full", ROLES, "UNVERIFIABLE_WRITE"),
        "is unsupported on a partial engine": (
            "CONTROL",
            "partial",
            ROLES,
            "UNSUPPORTED_CONTRACT_FEATURE",
        ),
        "is unproven with no control input": ("SOURCE", "full", ROLES, "unproven"),
        "is unproven with the check off": ("CONTROL", "full", None, "unproven"),
    },
)
def test_lineage_that_cannot_be_traced(role, lineage, options, result):
    write = observed(
        engine=Engine(name="test", lineage=lineage),
        lineage=None,
        unknowns=[UnknownFact(about="lineage", reason="too deep")],
    )
    report = verify(contract([{**ORDERS, "type": role}]), write, options)
    assert (result_of(report), [each.verdict for each in report.roles]) == (result, [UNKNOWN])


def test_the_fix_for_a_written_join_key_names_the_other_side():
    write = reading_cal(sources=[FROM_CAL])
    joined = write.model_copy(update={"join_keys": ((FROM_ORDERS, FROM_CAL),)})
    for each, names_it in ((joined, True), (write, False)):
        (violation,) = verify(contract([ORDERS, CAL]), each, ROLES).violations
        assert ("orders.id" in violation.remediation) is names_it


@cases(
    ("derived_from", "reads", "facts", "result"),
    {
        "fails without all by default": (None, ["orders"], {}, "MISSING_INPUT"),
        "passes with those that it lists": (["orders"], ["orders"], {}, "passes"),
        "passes with a folder below one": (["orders"], ["orders/day=1"], {}, "passes"),
        "passes with none if it lists none": ([], [], {}, "passes"),
        "fails with one if it lists none": ([], ["orders"], {}, "UNDECLARED_INPUT"),
        "fails with another one": (["orders"], ["cal"], {}, "MISSING_INPUT UNDECLARED_INPUT"),
        "passes with none for an update": (None, [], {"operation": "update"}, "passes"),
        "passes with none for a delete": (None, [], {"operation": "delete"}, "passes"),
        "fails with none for a merge": (["orders"], [], {"operation": "merge"}, "MISSING_INPUT"),
        "fails with an RDD": (
            ["orders"],
            ["orders"],
            {"opaque_sources": ["an RDD"], "unknowns": [HIDDEN_READS]},
            "UNVERIFIABLE_WRITE",
        ),
    },
)
def test_what_an_output_is_derived_from(derived_from, reads, facts, result):
    write = observed(reads=[f"/lake/{each}" for each in reads], **facts)
    options = VerificationOptions(reject_undeclared_inputs=True)
    report = verify(contract([ORDERS, CAL], derivedFrom=derived_from), write, options)
    assert result_of(report) == result
