"""Verdicts on rules, stated schemas and overwrites, from writes as they are recorded."""

import pytest

from invaract_dagster.verify import verify
from invaract_dagster.writes.model import (
    Column,
    MergeClause,
    ObservedDataset,
    ObservedWrite,
    RowChange,
)
from tests.support.writes import ORDERS, contract, observed, result_of, types_of

RULES = [
    {"type": "allowed_update_columns", "columns": ["status"]},
    {"type": "forbid_unconditional_delete"},
]
CLAUSES = (
    MergeClause(action="update", assigned_columns=("id",)),
    MergeClause(action="delete", is_unconditional=True),
)
BROKEN = ["RULE_DISALLOWED_UPDATE_COLUMN", "RULE_UNCONDITIONAL_DELETE"]


def merge(target="/data/out", **change):
    return observed(target, operation="merge", row_change=RowChange(**change))


def test_a_rule_holds_only_for_the_outputs_that_it_names():
    outputs = [{"name": name, "location": name} for name in ("out", "audit")]
    terms = contract(outputs=outputs, rules=[{**it, "outputs": ["out"]} for it in RULES])
    assert types_of(verify(terms, merge(matched_on=(), clauses=CLAUSES))) == BROKEN
    assert verify(terms, merge("/data/audit", matched_on=(), clauses=CLAUSES)).passed


def test_the_clauses_of_a_merge_survive_storage():
    stored = merge(matched_on=("id",), clauses=CLAUSES).to_json()
    assert types_of(verify(contract(rules=RULES), ObservedWrite.from_json(stored))) == BROKEN


def test_a_merge_that_was_recorded_without_its_clauses_keeps_its_verdict():
    report = verify(contract(rules=RULES), merge(matched_on=("id",)))
    assert (report.passed, report.unproven) == (True, ())


def test_the_rules_are_unproven_for_a_merge_that_could_not_be_read():
    report = verify(contract(rules=RULES), merge())
    assert report.passed
    assert ["cannot be read" in each.message for each in report.unproven] == [True, True]


def test_a_schema_that_the_job_stated_is_unproven_and_may_still_contradict():
    columns = (Column(name="id", type="long"),)
    read = ObservedDataset(paths=("/lake/orders",), columns=columns, schema_is_asserted=True)
    write = observed().model_copy(update={"reads": (read,)})

    def declared(id_type):
        return contract([{**ORDERS, "schema": {"fields": [{"name": "id", "type": id_type}]}}])

    report = verify(declared("long"), write)
    assert report.passed
    assert "the job stated that schema" in report.unproven[0].message
    assert types_of(verify(declared("string"), write)) == ["INPUT_FIELD_TYPE_MISMATCH"]


def test_an_overwrite_with_no_keys_never_passes_as_dynamic_in_silence():
    def found(mode, **facts):
        whole = {"partition_keys": (), "partition_overwrite_mode": mode}
        write = observed(save_mode="overwrite", **whole, **facts)
        report = verify(contract(partitionOverwriteMode="dynamic"), write)
        return types_of(report), len(report.unproven)

    refused = (["OUTPUT_PARTITIONING_MISMATCH"], 0)
    assert found("static") == found("dynamic", target_exists=True) == refused
    assert found("static", target_exists=False) == found("dynamic") == ([], 1)


INSERT, UPDATE = MergeClause(action="insert"), MergeClause(action="update")
APPEND, DYNAMIC = {"saveMode": "append"}, {"partitionOverwriteMode": "dynamic"}
SAVE_MODE, PARTITIONING = "OUTPUT_SAVE_MODE_MISMATCH", "OUTPUT_PARTITIONING_MISMATCH"


@pytest.mark.parametrize(
    ("declared", "operation", "change", "result", "in_older_record"),
    [
        (APPEND, "delete", {"has_condition": True}, SAVE_MODE, "unproven"),
        (APPEND, "update", {"has_condition": True}, SAVE_MODE, "unproven"),
        (APPEND, "merge", {"clauses": (UPDATE, INSERT)}, SAVE_MODE, "unproven"),
        (APPEND, "merge", {}, SAVE_MODE, "unproven"),
        (APPEND, "merge", {"clauses": (INSERT,), "only_inserts": True}, "passes", "unproven"),
        ({"saveMode": "ignore"}, "delete", {"has_condition": True}, SAVE_MODE, "unproven"),
        ({"saveMode": "overwrite"}, "delete", {"has_condition": False}, "unproven", "unproven"),
        ({}, "merge", {"clauses": CLAUSES}, "passes", "passes"),
        (DYNAMIC, "delete", {"has_condition": False}, PARTITIONING, "passes"),
        (DYNAMIC, "merge", {"clauses": CLAUSES}, PARTITIONING, "passes"),
        (DYNAMIC, "delete", {"has_condition": True}, "passes", "passes"),
        (DYNAMIC, "update", {"has_condition": False}, "passes", "passes"),
        (DYNAMIC, "delete", {}, "unproven", "passes"),
    ],
)
def test_a_change_in_place_against_a_mode(declared, operation, change, result, in_older_record):
    def stored_result(**fields):
        stored = observed(operation=operation, row_change=RowChange(**fields)).to_json()
        return result_of(verify(contract(**declared), ObservedWrite.from_json(stored)))

    assert stored_result(**{"only_inserts": False, **change}) == result
    assert stored_result(**{**change, "only_inserts": None}) == in_older_record


def test_the_fix_for_an_upsert_names_what_to_declare():
    upsert = merge(matched_on=("id",), clauses=(UPDATE, INSERT), only_inserts=False)
    (violation,) = verify(contract(**APPEND), upsert).violations
    assert violation.message.endswith("but this MERGE can update rows")
    assert "remove `saveMode`" in violation.remediation
