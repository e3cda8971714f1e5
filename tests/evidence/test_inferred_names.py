"""A name that came from the data or from a literal is left out, and an ordinary one is not."""

import json

import pytest
from pyspark.sql import functions as F

from invaract_dagster.contract.types import parse_type
from invaract_dagster.drafts import draft_of
from invaract_dagster.spark import enforce
from invaract_dagster.verify import RecordedWrite, VerificationOptions, verify
from invaract_dagster.verify.left_out_names import with_doubts_unproven
from invaract_dagster.writes.model import Column, ColumnLineage, NameOrigins, SourceColumn
from invaract_dagster.writes.redaction import UNNAMED, redacted
from tests.support.spark import fields, refused, since
from tests.support.writes import ORDERS, cases, contract, observed, types_of, with_read, with_target

STRICT = VerificationOptions(reject_undeclared_fields=True)


def copy_of(source, schema):
    """A write of all that a reader found. A column with no type is a string."""
    typed = schema if ":" in schema else ",".join(f"`{it}`:string" for it in schema.split(","))
    members = parse_type(f"struct<{typed}>").members
    columns = tuple(Column(name=it.name, type=it.type) for it in members)
    lineage = tuple(
        ColumnLineage(name=it.name, sources=(SourceColumn(read=0, path=(it.name,)),))
        for it in columns
    )
    write = with_target(observed(lineage=lineage, name_origins=NameOrigins()), columns=columns)
    return with_read(write, columns=columns, name_source=source)


def reading(declared):
    schema = {"schema": fields(**dict.fromkeys(declared.split(), "string"))} if declared else {}
    return contract([{**ORDERS, **schema}])


@cases(
    "source, declared, schema, left_out",
    {
        "no header": ("header", "id amount", "alice,paris", "alice paris"),
        "no header, and no schema": (
            "header",
            "",
            "Alice Smith,paris,73517351",
            "Alice paris 73517351",
        ),
        "a value that is a field's name": (
            "header",
            "id email",
            "73517351,email,alice",
            "alice 73517351",
        ),
        "a header": ("header", "id", "id,flavour,Postal Sector", ""),
        "a header, and no schema": ("header", "", "order_id,flavour,amount", ""),
        "a renamed column": ("header", "id amount", "id,betrag", ""),
        "every column renamed": ("header", "amount buyer_key", "amout,purchaser_key", ""),
        "keyed by user": ("keys", "id", "id:string,by:struct<alice:long,bob:long>", "alice bob"),
        "one user": ("keys", "id", "id:string,by:array<struct<alice:struct<n:long>>>", "alice"),
        "users beside fields": ("keys", "id", "id:string,alice:long,bob:double", "alice bob"),
        "a record": ("keys", "id", "id:string,home:struct<city:string,storey:long>", ""),
        "a schema of the job's": ("job", "id", "flavour,Postal Sector", ""),
        "an inferred one, given again": ("job", "", "by:struct<alice:long,bob:long>", "alice bob"),
    },
)
def test_a_readers_names_stay_only_if_they_are_a_schema(source, declared, schema, left_out):
    write, terms = copy_of(source, schema), reading(declared)
    report = verify(terms, write, STRICT)
    said = json.dumps([report.to_record().to_json(), report.to_event()])
    assert [it for it in left_out.split() if it in said] == []
    assert (UNNAMED in said) == bool(left_out)
    as_stored = with_read(write, name_source=None)
    assert types_of(report) == types_of(verify(terms, as_stored, STRICT))
    replayed = verify(terms, RecordedWrite.from_json(report.to_record().to_json()).write, STRICT)
    assert with_doubts_unproven(replayed).violations == report.violations


def test_a_renamed_column_is_named_in_the_fix():
    (violation,) = verify(reading("amount"), copy_of("header", "amout")).violations
    assert "Is 'amout' meant to be 'amount'?" in violation.remediation


def test_a_name_that_is_declared_later_is_unproven_and_not_missing():
    stored = verify(reading("id"), copy_of("keys", "id,flavour,scent")).write
    report = with_doubts_unproven(verify(reading("id flavour scent"), stored, STRICT))
    assert types_of(report) == []
    assert [it for it in report.unproven if "'flavour' is missing" in it.message]


def test_a_draft_has_unusual_names_and_no_values():
    schema = "id:long,flavour:string,scent:string,by:struct<alice:long>,`a@b.invalid`:long"
    write = copy_of("keys", schema)
    draft = draft_of(redacted(write, []))
    for dataset in (*draft.contract.inputs, *draft.contract.outputs):
        declared = {it.name: it.type for it in dataset.fields}
        assert declared == {"id": "long", "flavour": "string", "scent": "string", "by": "struct"}
    assert types_of(verify(draft.contract, write)) == []


def rows(spark):
    return spark.sql("SELECT 1 id, 'zqann' k, 2 v, 'x' t UNION ALL SELECT 1, 'zqb, zqc', 3, 'y'")


def pivot(spark):
    return rows(spark).groupBy("id").pivot("k", ["zqann", "zqb, zqc"])


def tidied(frame):
    return frame.toDF(*(f"raw_{it.lower().replace(' ', '_')}" for it in frame.columns))


def through_scratch(spark, folder):
    pivot(spark).sum("v").write.parquet(f"{folder}/scratch")
    return spark.read.parquet(f"{folder}/scratch")


def parsed(spark, _):
    schema = F.schema_of_json(F.lit('{"id": 1, "by": {"zqann": [{"zqb": 1.5}], "zqc": [{}]}}'))
    return rows(spark).select(F.from_json("t", schema).alias("s")).select("s", "s.by.*")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inferred")
    (folder / "in.csv").write_text("Zqann Zqb,zqc\nx,y\n")
    (folder / "in.json").write_text('{"id": 1, "by": {"zqann": 1, "zqb": 2}}')
    (folder / "in.xml").write_text("<r><id>1</id><by><zqann>1</zqann><zqb>2</zqb></by></r>")
    return folder


@pytest.mark.parametrize(
    "build",
    [
        lambda spark, at: tidied(spark.read.csv(f"{at}/in.csv", header=True)),
        lambda spark, at: spark.read.json(f"{at}/in.json").select("by.*").dropna().distinct(),
        since("4.0", lambda spark, at: spark.read.xml(f"{at}/in.xml", rowTag="r")),
        lambda spark, _: rows(spark).groupBy("id").pivot("k").sum("v"),
        lambda spark, _: pivot(spark).agg(F.max("t").alias("most"), F.min("t").alias("least")),
        lambda spark, _: pivot(spark).sum("v").select(F.struct("*").alias("s")).localCheckpoint(),
        since("4.0", lambda spark, _: rows(spark).select("k", "v").transpose()),
        lambda spark, _: rows(spark).select(F.lit("zqann"), F.expr("'zqb zqc'")).select("*"),
        parsed,
        through_scratch,
    ],
    ids=[
        "csv",
        "json",
        "xml",
        "pivot",
        "aggregates",
        "checkpoint",
        "transpose",
        "literal",
        "from_json",
        "scratch",
    ],
)
def test_on_spark(spark, files, build):
    terms = contract([], schema=fields(never_written="long"))
    with enforce(
        spark,
        terms,
        scratch=[f"{files}/scratch"],
        reject_undeclared_fields=True,
        compute_fingerprint=True,
    ):
        frame = build(spark, files).withColumn("flavour", F.lit("zqd"))
        report = refused(lambda: frame.write.parquet(f"{files}/out"))
    assert report.write.unknown("write") is None
    said = json.dumps([report.to_record().to_json(), report.to_event()]).replace(str(files), "")
    assert "zq" not in said.lower()
    assert "has column 'flavour'" in said
