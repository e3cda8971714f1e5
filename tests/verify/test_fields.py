"""Declared fields against real columns: types, presence, case and nullability."""

import pytest

from invaract_dagster.writes.model import Column, ColumnLineage, MergeClause, RowChange
from tests.support.writes import cases, observed, result_of, verify_side

both_sides = pytest.mark.parametrize("side", ["INPUT", "OUTPUT"])

ID = {"name": "id", "type": "long"}
REQUIRED_ID = {**ID, "required": True}
CITY = {"name": "city", "type": "string", "required": True, "nullable": True}
ZIP = {"name": "zip", "type": "int", "required": False}
NULL_ID = [ColumnLineage(name="id", always_null=True)]
NULLABILITY = "OUTPUT_FIELD_NULLABILITY_MISMATCH"


def compared(side, field, columns, write=None, **options):
    actual = {"columns": tuple(Column(name=name, type=it) for name, it in columns.items())}
    return verify_side(side, {"schema": {"fields": [field]}}, actual, write, **options)


def found(report):
    return [(each.type.value, each.column) for each in report.violations]


def merge(*clauses):
    return {"operation": "merge", "row_change": RowChange(matched_on=("id",), clauses=clauses)}


@both_sides
@cases(
    ("declared", "actual", "matches"),
    {
        "passes under another spelling": ("BIGINT", "long", True),
        "passes as a varchar": ("varchar(8)", "string", True),
        "passes as any decimal": ("decimal", "decimal(5,1)", True),
        "passes as any array": ("array", "array<map<string,int>>", True),
        "passes as any struct": ("struct", "struct<a:int>", True),
        "passes as a nested tree": ("map<string,array<int>>", "map<string,array<integer>>", True),
        "passes with NOT NULL ignored": ("struct<a:int NOT NULL>", "struct<a:int>", True),
        "passes with a member in another case": ("struct<a:int>", "struct<A:int>", True),
        "fails when narrower": ("long", "integer", False),
        "fails when wider": ("float", "double", False),
        "fails for another scale": ("decimal(18,2)", "decimal(18,3)", False),
        "fails for a smaller precision": ("decimal(18,2)", "decimal(10,2)", False),
        "fails without a time zone": ("timestamp", "timestamp_ntz", False),
        "fails for another kind": ("array", "map<int,int>", False),
        "fails for another element": ("array<long>", "array<int>", False),
        "fails for another map key": ("map<string,int>", "map<int,int>", False),
        "fails for members in another order": ("struct<a:int,b:int>", "struct<b:int,a:int>", False),
        "fails for one more member": ("struct<a:int>", "struct<a:int,b:int>", False),
        "fails deep inside": ("array<struct<a:array<date>>>", "array<struct<a:array<int>>>", False),
    },
)
def test_a_type(side, declared, actual, matches):
    report = compared(side, {"name": "id", "type": declared}, {"id": actual})
    assert result_of(report) == ("passes" if matches else f"{side}_FIELD_TYPE_MISMATCH")


@both_sides
@cases(
    ("actual", "violation", "column"),
    {
        "pass in any order": ("struct<zip:int,city:string>", None, None),
        "pass without an optional one": ("struct<city:string>", None, None),
        "fail without a required one": ("struct<zip:int>", "MISSING_{}_FIELD", "home.city"),
        "fail for another type": ("struct<city:int>", "{}_FIELD_TYPE_MISMATCH", "home.city"),
        "fail for one more": ("struct<city:string,x:int>", "UNDECLARED_{}_COLUMN", "home.x"),
        "fail once where there is no struct": ("string", "{}_FIELD_TYPE_MISMATCH", "home"),
    },
)
def test_the_properties_of_a_struct(side, actual, violation, column):
    home = {"name": "home", "type": "struct", "properties": [CITY, ZIP]}
    report = compared(side, home, {"home": actual}, reject_undeclared_fields=True)
    assert found(report) == ([(violation.format(side), column)] if violation else [])


@both_sides
@cases(
    ("field", "columns", "result"),
    {
        "passes without an optional field": (
            {**ID, "required": False},
            {"other": "long"},
            "passes",
        ),
        "passes with an undeclared column": (ID, {"note": "string", "id": "long"}, "passes"),
        "is unproven with no stated type": (ID, {"id": "unknown"}, "unproven"),
        "is unproven when not-null": (REQUIRED_ID, {"id": "long"}, "unproven"),
    },
)
def test_with_no_option_on_a_schema(side, field, columns, result):
    assert result_of(compared(side, field, columns)) == result


@both_sides
def test_case_matters_only_where_the_engine_is_case_sensitive(side):
    assert result_of(compared(side, CITY, {"CITY": "string"})) == "passes"
    report = compared(side, CITY, {"CITY": "string"}, observed(case_sensitive=True))
    assert found(report) == [(f"MISSING_{side}_FIELD", "city")]


@both_sides
def test_a_dataset_with_no_fields_has_no_undeclared_column(side):
    assert result_of(verify_side(side, {}, {}, reject_undeclared_fields=True)) == "passes"


@both_sides
def test_fields_are_unproven_where_the_job_states_no_schema(side):
    report = verify_side(side, {"schema": {"fields": [CITY]}}, {"columns": None})
    assert [each.aspect for each in report.unproven] == ["inputs" if side == "INPUT" else "output"]
    assert report.passed


@pytest.mark.parametrize(("side", "folder"), [("INPUT", "/lake/orders"), ("OUTPUT", "/data/out")])
def test_a_column_that_the_path_fixes_is_not_missing(side, folder):
    declared = {"schema": {"fields": [CITY]}}
    assert verify_side(side, declared, {"paths": (f"{folder}/city=Oslo",)}).passed
    assert not verify_side(side, declared, {"paths": (f"{folder}/town=Oslo",)}).passed


@cases(
    ("field", "facts", "result"),
    {
        "fails when required": (REQUIRED_ID, {"lineage": NULL_ID}, NULLABILITY),
        "fails when not nullable": ({**ID, "nullable": False}, {"lineage": NULL_ID}, NULLABILITY),
        "passes when nullable": ({**REQUIRED_ID, "nullable": True}, {"lineage": NULL_ID}, "passes"),
        "passes when optional": (ID, {"lineage": NULL_ID}, "passes"),
        "fails in one clause of a merge": (
            REQUIRED_ID,
            merge(
                MergeClause(action="update"), MergeClause(action="insert", null_columns=[["id"]])
            ),
            NULLABILITY,
        ),
        "blocks no other column of a merge": (
            REQUIRED_ID,
            merge(MergeClause(action="insert", null_columns=[["note"]])),
            "unproven",
        ),
    },
)
def test_a_column_that_is_plainly_null(field, facts, result):
    assert result_of(compared("OUTPUT", field, {"id": "long"}, observed(**facts))) == result


def test_a_null_member_of_a_struct_fails_under_its_own_path():
    home = {"name": "home", "type": "struct", "properties": [REQUIRED_ID]}
    write = observed(lineage=[ColumnLineage(name="home", members=NULL_ID)])
    report = compared("OUTPUT", home, {"home": "struct<id:long>"}, write)
    assert found(report) == [(NULLABILITY, "home.id")]


def test_a_null_in_the_output_says_nothing_of_the_input_column_of_that_name():
    assert compared("INPUT", REQUIRED_ID, {"id": "long"}, observed(lineage=NULL_ID)).passed


def test_a_column_that_lands_under_another_name_is_unproven():
    write = observed(misplaced_columns=[("id", "code")])
    assert result_of(compared("OUTPUT", ID, {"id": "long"}, write)) == "unproven"


@cases(
    ("added", "violations"),
    {
        "fails for its type": ("city", [("OUTPUT_FIELD_TYPE_MISMATCH", "city")]),
        "fails when undeclared": ("city_code", [("UNDECLARED_OUTPUT_COLUMN", "city_code")]),
    },
)
def test_an_added_column_alone_is_checked_and(added, violations):
    write = observed(reads=[], lineage=None, operation="alter", added_column=added)
    columns = {"city": "int", "city_code": "int"}
    report = compared("OUTPUT", CITY, columns, write, reject_undeclared_fields=True)
    assert found(report) == violations
