"""A record holds no row value, literal or credential."""

import json

import pytest

from invaract_dagster.spark import enforce
from invaract_dagster.verify import RecordedWrite, verify
from invaract_dagster.writes.model import (
    Column,
    ColumnLineage,
    Engine,
    Join,
    ObservedDataset,
    ObservedWrite,
    PlanShape,
    RowChange,
    SourceColumn,
)
from invaract_dagster.writes.unknowns import UnknownFact
from tests.support.writes import contract, observed, types_of


def stored(report):
    record = report.to_record()
    assert RecordedWrite.from_json(record.to_json()) == record
    return json.dumps(record.to_json())


def everywhere(name):
    columns = (
        Column(name=name, type="long"),
        Column(name="s", type=f"array<struct<`{name}`:int>>"),
    )
    source = SourceColumn(read=0, path=("s", name))
    return ObservedWrite(
        engine=Engine(name="test"),
        observed_at="2026-01-01T00:00:00Z",
        target=ObservedDataset(paths=("/out",), columns=columns),
        reads=(ObservedDataset(paths=("/lake/orders",), columns=columns),),
        partition_keys=(name,),
        row_change=RowChange(matched_on=(name,), assigned_columns=(name,)),
        lineage=(ColumnLineage(name=name, sources=(source,), members=(ColumnLineage(name=name),)),),
        unknowns=[
            UnknownFact(about="lineage", reason=f"column '{name}' comes from nowhere in the plan")
        ],
        join_keys=((source, source),),
        shape=PlanShape(
            joins=(Join(equal_columns=(name,)),), groupings=((name,),), filtered_columns=(name,)
        ),
    )


@pytest.mark.parametrize(
    "name",
    [
        "(ssn = 7351)",
        "concat(a, x7351)",
        "CASE WHEN a THEN x7351 END",
        "m[x7351]",
        "DATE '7351-01-01'",
        "7351",
        "-0.7351",
        "7351-01-01",
        "7351_total",
        "x7351@example.com",
    ],
)
def test_a_name_made_of_an_expression_or_a_value_is_left_out(name):
    assert "7351" not in stored(verify(contract(), everywhere(name)))


@pytest.mark.parametrize("name", ["id", "Order Date", "Amount (EUR)", "größe", "3rd_party"])
def test_an_ordinary_name_stays(name):
    record = verify(contract(), everywhere(name)).to_record()
    assert record.write.target == everywhere(name).target


def test_what_the_contract_spells_out_stays_so_the_verdict_does():
    fields = [{"name": "2024", "type": "long", "required": True}]
    terms = contract(inputs=[], location="out/region=eu", schema={"fields": fields})
    columns = (Column(name="2024", type="long"),)
    target = ObservedDataset(paths=("/out/region=eu/day=7351",), columns=columns)
    record = verify(terms, ObservedWrite(engine=Engine(name="test"), target=target)).to_record()
    assert record.write.target.paths == ("/out/region=eu/day=*",)
    assert types_of(verify(terms, record.write)) == []


@pytest.mark.parametrize(
    "location",
    [
        "/lake/orders/email=hunter2/part-0.parquet",
        "/lake/orders/day={hunter2,b}",
        "s3a://key:hunter2@bucket/orders",
        "https://account.example/orders?sig=hunter2",
        "jdbc:postgresql://db/shop?user=me&password=hunter2",
        "jdbc:sqlserver://db;database=shop;password=hunter2",
        "jdbc:oracle:thin:me/hunter2@db:1521/shop",
    ],
)
def test_a_location_loses_its_partition_values_and_credentials(location):
    assert "hunter2" not in stored(verify(contract(), observed(location, [location])))


def test_on_spark(spark, tmp_path):
    from pyspark.sql import functions as F

    lake = f"{tmp_path}/lake"
    rows = "SELECT 1 id, 'hunter2@example.com' email, 73517351 ssn, 'hunter2' day"
    spark.sql(rows).write.partitionBy("day").parquet(f"{lake}/orders")
    with enforce(spark, contract(), mode="warn") as guard:
        orders = spark.read.parquet(f"{lake}/orders/day=hunter2").where("email != 'hunter2'")
        orders.first()
        orders.join(spark.sql("VALUES (1, 'hunter2') t(id, code)"), "id").select(
            F.col("ssn") == 73517351,
            F.struct(F.concat("email", F.lit("hunter2"))),
            F.when(F.col("id") > 0, "hunter2"),
            F.lit(73517351),
            F.lit("hunter2").alias("source"),
        ).write.parquet(f"{tmp_path}/out/day=hunter2")
        pivoted = orders.groupBy(F.col("ssn") + 73517351).pivot("email").count()
        pivoted.write.parquet(f"{tmp_path}/out/day=73517351")
    texts = list(map(stored, guard.reports))
    assert len(texts) == 2
    assert not [it for it in texts if "hunter2" in it or "73517351" in it]
    assert all('"email"' in it and "<unnamed 1>" in it for it in texts)
