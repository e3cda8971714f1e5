"""When a rule applies, and what becomes of one that cannot be checked."""

from invaract_dagster.contract import parse_contract
from invaract_dagster.verify import VerificationOptions, verify
from invaract_dagster.writes.model import Join, MergeClause, PlanShape, RowChange
from invaract_dagster.writes.unknowns import HIDDEN_READS, NO_QUERY
from tests.support.writes import cases, contract, observed, result_of

FILTER = {"type": "required_filter_columns", "columns": ["day"]}
GROUP = {"type": "required_group_by", "columns": ["day"]}
JOIN = {"type": "required_join_columns", "columns": ["day"]}
CROSS = {"type": "forbid_cross_join"}
DELETE = {"type": "forbid_unconditional_delete"}
UPDATE = {"type": "allowed_update_columns", "columns": ["day"]}
MERGE = {"type": "merge_condition", "columns": ["day"]}
UNFILTERED = "RULE_REQUIRED_FILTER_COLUMNS_VIOLATION"
UNSUPPORTED = "UNSUPPORTED_CONTRACT_FEATURE"


def result(rule, **facts):
    write = observed(**{"shape": PlanShape(), **facts})
    return result_of(verify(contract(rules=[rule], saveMode=write.save_mode), write))


@cases(
    ("rule", "facts", "expected"),
    {
        "fails with no grouping": (GROUP, {}, "RULE_REQUIRED_GROUP_BY_VIOLATION"),
        "fails with no join": (JOIN, {}, "RULE_REQUIRED_JOIN_COLUMNS_VIOLATION"),
        "passes in another case": (
            FILTER,
            {"shape": PlanShape(filtered_columns=["DAY"])},
            "passes",
        ),
        "fails in another case where it matters": (
            FILTER,
            {"shape": PlanShape(filtered_columns=["DAY"]), "case_sensitive": True},
            UNFILTERED,
        ),
        "fails for a merge": (FILTER, {"operation": "merge"}, UNFILTERED),
        "passes for an update": (GROUP, {"operation": "update"}, "passes"),
        "passes for a delete": (JOIN, {"operation": "delete"}, "passes"),
        "passes for an empty append": (FILTER, {"is_empty": True, "save_mode": "append"}, "passes"),
        "fails for a delete's cross join": (
            CROSS,
            {"operation": "delete", "shape": PlanShape(joins=[Join(is_cross=True)])},
            "RULE_CROSS_JOIN_VIOLATION",
        ),
        "is unproven behind an RDD": (CROSS, {"unknowns": [HIDDEN_READS]}, "unproven"),
        "is unproven for a saved model": (FILTER, {"unknowns": [NO_QUERY]}, "unproven"),
        "is refused where the engine shows no plan": (CROSS, {"shape": None}, UNSUPPORTED),
        "applies to all when it names no output": ({**FILTER, "outputs": ["typo"]}, {}, UNFILTERED),
    },
)
def test_a_rule_on_the_query(rule, facts, expected):
    assert result(rule, **facts) == expected


@cases(
    ("rule", "operation", "change", "expected"),
    {
        "passes for a plain write": (MERGE, "write", {}, "passes"),
        "passes for a match in another case": (MERGE, "merge", {"matched_on": ["DAY"]}, "passes"),
        "fails for no equality": (
            MERGE,
            "merge",
            {"matched_on": []},
            "RULE_MERGE_CONDITION_VIOLATION",
        ),
        "passes for an update with no condition": (
            DELETE,
            "update",
            {"has_condition": False},
            "passes",
        ),
        "fails for a condition that cannot be read": (
            DELETE,
            "delete",
            {},
            "RULE_UNVERIFIABLE_DML",
        ),
        "fails for assignments that cannot be read": (
            UPDATE,
            "update",
            {},
            "RULE_UNVERIFIABLE_DML",
        ),
        "passes for a delete clause with a condition": (
            DELETE,
            "merge",
            {"matched_on": ["id"], "clauses": [MergeClause(action="delete")]},
            "passes",
        ),
    },
)
def test_a_rule_on_changed_rows(rule, operation, change, expected):
    assert result(rule, operation=operation, row_change=RowChange(**change)) == expected


@cases(
    ("operation", "is_partial", "expected"),
    {
        "fails for a drop": ("drop", False, "RULE_UNCONDITIONAL_DELETE"),
        "fails for a truncate": ("truncate", False, "RULE_UNCONDITIONAL_DELETE"),
        "passes for a dropped partition": ("drop", True, "passes"),
    },
)
def test_forbidding_an_unconditional_delete(operation, is_partial, expected):
    write = observed(operation=operation, row_change=RowChange(has_condition=is_partial))
    against = contract(rules=[DELETE, FILTER], saveMode="overwrite")
    assert result_of(verify(against, write)) == expected


def test_an_unknown_rule_has_no_effect_unless_it_names_a_class():
    document = contract(rules=[{"type": "house_rule"}]).to_document()
    assert verify(parse_contract(document), observed()).passed
    custom = parse_contract({**document, "customRuleTypes": {"house_rule": "com.acme.HouseRule"}})
    assert result_of(verify(custom, observed())) == UNSUPPORTED


@cases(
    ("option", "constraints", "expected"),
    {
        "is unproven for a constraint whose rows were never checked": (
            "runtime_data_quality",
            [{"type": "range", "gte": 0}],
            "unproven",
        ),
        "passes with no constraint to check": ("runtime_data_quality", [], "passes"),
        "is unproven for a fingerprint that the engine did not give": (
            "compute_fingerprint",
            [],
            "unproven",
        ),
    },
)
def test_a_check_that_is_not_available(option, constraints, expected):
    schema = {"fields": [{"name": "id", "type": "long", "constraints": constraints}]}
    report = verify(contract(schema=schema), observed(), VerificationOptions(**{option: True}))
    assert result_of(report) == expected
