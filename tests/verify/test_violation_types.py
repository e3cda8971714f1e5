"""Each type of violation, with a write that gives it alone and a near miss that passes."""

import pytest

from invaract_dagster.verify import VerificationOptions, ViolationType, verify
from invaract_dagster.writes.model import (
    Column,
    Engine,
    Join,
    PlanShape,
    RowChange,
    UnverifiableReason,
)
from tests.support.writes import (
    CAL,
    ORDERS,
    contract,
    observed,
    types_of,
    with_read,
    with_target,
)

STRICT = VerificationOptions(
    reject_undeclared_inputs=True,
    reject_undeclared_fields=True,
    role_consistency=True,
    strict_nullability=True,
)
ID = Column(name="id", type="long", nullable=False)
ID_FIELD = {"schema": {"fields": [{"name": "id", "type": "long", "required": True}]}}
TWO_READS = observed(reads=["/lake/orders", "/lake/cal"])
CSV = contract(format="csv", csv={"header": True}).outputs[0].csv


def on_both_sides(kind, declared, bad, good, **facts):
    """Return the rows of a check that is the same for an input and for the output."""
    sides = {
        "INPUT": (contract([{**ORDERS, **declared}]), with_read),
        "OUTPUT": (contract(**declared), with_target),
    }
    return {
        kind.format(side): (against, change(observed(), **bad), change(observed(), **good), facts)
        for side, (against, change) in sides.items()
    }


def of_columns(kind, *columns, **facts):
    return on_both_sides(kind, ID_FIELD, {"columns": columns}, {"columns": (ID,)}, **facts)


def of_rule(name, bad, good, **properties):
    return contract(rules=[{"type": name, **properties}]), bad, good, {"rule": name}


def changing(operation, **change):
    return observed(operation=operation, row_change=RowChange(**change))


def shaped(**shape):
    return observed(shape=PlanShape(**shape))


ROWS = {
    "MISSING_INPUT": (contract(), observed(reads=[]), observed(), {"location": "lake/orders"}),
    "UNDECLARED_INPUT": (contract(), TWO_READS, observed(), {"location": "/lake/cal"}),
    "ROLE_CONSISTENCY_VIOLATION": (
        contract([ORDERS, CAL]),
        TWO_READS,
        TWO_READS.model_copy(update={"lineage": observed().lineage}),
        {"column": "id", "location": "lake/cal"},
    ),
    **of_columns("MISSING_{}_FIELD", column="id"),
    **of_columns("UNDECLARED_{}_COLUMN", ID, Column(name="note", type="string"), column="note"),
    **of_columns(
        "{}_FIELD_TYPE_MISMATCH",
        Column(name="id", type="string", nullable=False),
        column="id",
        expected="long",
        actual="string",
    ),
    **of_columns("{}_FIELD_NULLABILITY_MISMATCH", Column(name="id", type="long"), column="id"),
    **on_both_sides(
        "{}_FORMAT_MISMATCH",
        {"format": "orc"},
        {"format": "json"},
        {"format": "orc"},
        expected="orc",
        actual="json",
    ),
    **on_both_sides(
        "MISSING_{}_CATALOG_REGISTRATION",
        {"catalog": {"required": True}},
        {"table": None},
        {"table": ("main", "gold", "t")},
    ),
    **on_both_sides(
        "{}_CATALOG_MISMATCH",
        {"catalog": {"required": True, "namespace": ["gold"]}},
        {"table": ("main", "silver", "t")},
        {"table": ("main", "gold", "t")},
        expected="gold",
        actual="silver",
    ),
    **on_both_sides(
        "{}_CSV_OPTIONS_MISMATCH",
        {"format": "csv", "csv": {"header": True}},
        {"format": "csv", "csv": CSV.model_copy(update={"header": False})},
        {"format": "csv", "csv": CSV},
    ),
    "OUTPUT_LOCATION_MISMATCH": (
        contract(),
        observed("/data/out_v2"),
        observed("/other/out"),
        {"expected": "out", "actual": "/data/out_v2"},
    ),
    "OUTPUT_SAVE_MODE_MISMATCH": (
        contract(saveMode="append"),
        observed(save_mode="overwrite"),
        observed(save_mode="append"),
        {"expected": "append", "actual": "overwrite"},
    ),
    "OUTPUT_PARTITIONING_MISMATCH": (
        contract(partitionOverwriteMode="dynamic"),
        observed(save_mode="overwrite", partition_keys=("id",), partition_overwrite_mode="static"),
        observed(save_mode="overwrite", partition_keys=("id",), partition_overwrite_mode="dynamic"),
        {"expected": "dynamic", "actual": "static"},
    ),
    "RULE_MERGE_CONDITION_VIOLATION": of_rule(
        "merge_condition",
        changing("merge", matched_on=("id",)),
        changing("merge", matched_on=("day", "id")),
        columns=["id", "day"],
    ),
    "RULE_UNCONDITIONAL_DELETE": of_rule(
        "forbid_unconditional_delete",
        changing("delete", has_condition=False),
        changing("delete", has_condition=True),
    ),
    "RULE_DISALLOWED_UPDATE_COLUMN": of_rule(
        "allowed_update_columns",
        changing("update", assigned_columns=("status", "id")),
        changing("update", assigned_columns=("status",)),
        columns=["status", "note"],
    ),
    "RULE_UNVERIFIABLE_DML": of_rule(
        "merge_condition", changing("merge"), changing("update"), columns=["id"]
    ),
    "RULE_REQUIRED_GROUP_BY_VIOLATION": of_rule(
        "required_group_by",
        shaped(groupings=[["id"], ["day"]]),
        shaped(groupings=[["day", "id", "shop"]]),
        columns=["id", "day"],
    ),
    "RULE_CROSS_JOIN_VIOLATION": of_rule(
        "forbid_cross_join", shaped(joins=[Join(), Join(is_cross=True)]), shaped(joins=[Join()])
    ),
    "RULE_REQUIRED_JOIN_COLUMNS_VIOLATION": of_rule(
        "required_join_columns",
        shaped(joins=[Join(equal_columns=["id"]), Join(equal_columns=["day"])]),
        shaped(joins=[Join(), Join(equal_columns=["day", "id"])]),
        columns=["id", "day"],
    ),
    "RULE_REQUIRED_FILTER_COLUMNS_VIOLATION": of_rule(
        "required_filter_columns",
        shaped(filtered_columns=["id"], joins=[Join(equal_columns=["day"])]),
        shaped(filtered_columns=["day", "id"]),
        columns=["id", "day"],
    ),
    "UNVERIFIABLE_WRITE": (
        contract(),
        observed(reads=[], unverifiable=UnverifiableReason(reason="why", remediation="how")),
        observed(unchecked=["the rows"]),
        {"message": "why", "remediation": "how"},
    ),
    "UNSUPPORTED_CONTRACT_FEATURE": (
        contract(),
        observed(engine=Engine(name="beam", lineage="none"), lineage=None),
        observed(engine=Engine(name="connect", lineage="partial"), lineage=None),
        {"expected": "roleConsistency"},
    ),
}


@pytest.mark.parametrize("kind", ROWS)
def test_the_bad_write_gives_that_violation_alone(kind):
    against, bad, _, facts = ROWS[kind]
    report = verify(against, bad, STRICT)
    assert (report.passed, types_of(report)) == (False, [kind])
    assert {name: getattr(report.violations[0], name) for name in facts} == facts
    assert report.violations[0].remediation


@pytest.mark.parametrize("kind", ROWS)
def test_the_near_miss_passes(kind):
    against, _, good, _ = ROWS[kind]
    assert verify(against, good, STRICT).violations == ()


def test_only_what_one_write_cannot_show_has_no_row():
    assert {each.value for each in ViolationType} - set(ROWS) == {
        "MISSING_OUTPUT",
        "ORG_POLICY_VIOLATION",
    }
