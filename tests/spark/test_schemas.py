"""Format, save mode and fields, on real plans."""

import pytest

from invaract_dagster.spark import enforce
from tests.support.spark import fields, judged, refused
from tests.support.writes import ORDERS, contract, types_of


def writing(lake, select, schema, **options):
    against = contract(schema=schema)
    return judged(lambda: lake.sql(f"SELECT {select} FROM orders"), against, **options)


@pytest.mark.parametrize(
    ("declared", "select"),
    [
        ("bigint", "id"),
        ("decimal", "amt"),
        ("NUMERIC(8, 3)", "amt"),
        ("varchar(30)", "cust"),
        ("array", "array(id)"),
        ("map<string,long>", "map(cust, id)"),
        ("timestamp_ntz", "CAST(day AS timestamp_ntz)"),
        ("ARRAY<STRUCT<k STRING, n BIGINT>>", "array(struct(cust AS k, id AS n))"),
    ],
)
def test_any_spelling_of_the_written_type_passes(lake, declared, select):
    assert writing(lake, f"{select} AS X", fields(x=declared)).passed


@pytest.mark.parametrize(
    ("declared", "select", "named"),
    [
        ("int", "id", "written as long"),
        ("decimal(9,3)", "amt", "written as decimal(8,3)"),
        ("struct<a:string,b:string>", "struct(cust AS c)", "a struct of (c), not of (a, b)"),
        ("array<struct<a:string>>", "array(struct(cust AS c))", "element is a struct of (c)"),
        ("map<long,struct<a:long>>", "map(id, struct(cust AS a))", "value.a is string, not long"),
    ],
)
def test_another_type_is_refused_by_name(lake, declared, select, named):
    (violation,) = writing(lake, f"{select} AS x", fields(x=declared)).violations
    assert (violation.type, violation.column) == ("OUTPUT_FIELD_TYPE_MISMATCH", "x")
    assert named in violation.message


def test_properties_are_checked_by_dotted_path(lake):
    members = fields(a="long", b="string")["fields"]
    schema = {"fields": [{"name": "s", "type": "struct", "properties": members}]}
    report = writing(lake, "struct(cust AS a, id AS z) s", schema, reject_undeclared_fields=True)
    assert [(it.type, it.column) for it in report.violations] == [
        ("OUTPUT_FIELD_TYPE_MISMATCH", "s.a"),
        ("MISSING_OUTPUT_FIELD", "s.b"),
        ("UNDECLARED_OUTPUT_COLUMN", "s.z"),
    ]


def test_a_nullable_flag_alone_is_unproven(lake):
    report = writing(lake, "id", fields(id="long"))
    assert report.passed
    assert "no null in 'id'" in report.unproven[0].message


@pytest.mark.parametrize(
    ("select", "strict", "passes"),
    [("CAST(NULL AS long)", False, False), ("id", True, False), ("coalesce(id, 0)", True, True)],
)
def test_null_blocks_when_plain_or_when_strict(lake, select, strict, passes):
    report = writing(lake, f"{select} AS id", fields(id="long"), strict_nullability=strict)
    assert types_of(report) == ([] if passes else ["OUTPUT_FIELD_NULLABILITY_MISMATCH"])


def test_inputs_are_checked_whole_even_where_unselected(lake):
    orders = {**ORDERS, "format": "csv", "schema": fields(id="long", cust="long", region="string")}
    report = judged(
        lambda: lake.orders.select("id"), contract([orders]), reject_undeclared_fields=True
    )
    assert [(it.type, it.column) for it in report.violations] == [
        ("INPUT_FIELD_TYPE_MISMATCH", "cust"),
        ("MISSING_INPUT_FIELD", "region"),
        ("UNDECLARED_INPUT_COLUMN", "amt"),
        ("UNDECLARED_INPUT_COLUMN", "day"),
        ("INPUT_FORMAT_MISMATCH", None),
    ]


def test_a_wrong_location_adds_to_the_other_findings(lake, tmp_path):
    against = contract(format="parquet", saveMode="overwrite", schema=fields(total="long"))
    with enforce(lake.spark, against):
        report = refused(lambda: lake.orders.write.mode("append").json(str(tmp_path / "x")))
    assert types_of(report) == [
        "OUTPUT_LOCATION_MISMATCH",
        "OUTPUT_FORMAT_MISMATCH",
        "OUTPUT_SAVE_MODE_MISMATCH",
        "MISSING_OUTPUT_FIELD",
    ]
