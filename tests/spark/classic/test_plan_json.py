"""A plan arrives in Python whole, though it travels abridged and in pieces."""

import random

import pytest
from pyspark.sql.functions import lit

from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.operators import JvmLowering
from invaract_dagster.spark.classic.plans.plan_json import json_of, read_query, read_tree
from tests.support.spark import observe

pytestmark = pytest.mark.classic

AWKWARD = 'a\\b "c" \x00\x01\n#1L é😀'


def plan_of(frame):
    return frame._jdf.queryExecution().analyzed()


@pytest.fixture
def scan(spark, tmp_path):
    return spark.read.schema("id long, s struct<x: int>").parquet(str(tmp_path))


@pytest.mark.parametrize("padding", ["", "x"])
def test_pieces_join_up_to_the_json_wherever_they_are_cut(spark, padding):
    like_json = plan_of(spark.range(1)).toJSON()
    text = padding + random.Random(0).randbytes(20_000).hex() + AWKWARD * 999 + like_json
    (alias,) = read_tree(plan_of(spark.range(1).select(lit(text).alias("c"))))["projectList"]
    assert alias.children[0]["value"] == text


@pytest.mark.parametrize(
    "definition",
    ["USING parquet", "USING orc PARTITIONED BY (day)", "USING parquet LOCATION '{}/a b%c'"],
)
def test_an_abridged_scan_of_a_table_is_the_same_read(spark, tmp_path, definition):
    spark.sql(f"CREATE TABLE abridged (id long, day date) {definition.format(tmp_path)}")
    try:
        plan = plan_of(spark.table("abridged"))
        lowering = JvmLowering(Session(spark._jsparkSession))
        abridged, whole = (lowering.lower(read(plan)) for read in (read_query, read_tree))
    finally:
        spark.sql("DROP TABLE abridged")
    assert abridged.dataset == whole.dataset
    assert whole.dataset.table == ("spark_catalog", "default", "abridged")


def test_an_abridged_scan_has_the_columns_of_the_whole_one(spark, tmp_path):
    schema = spark.range(1).toDF(AWKWARD).schema.add("tags", "string", metadata={"k": AWKWARD})
    plan = plan_of(spark.read.schema(schema).parquet(str(tmp_path)))
    abridged, whole = (
        [(own.id, own.name, own.type, own.nullable) for own in JvmLowering().output(read(plan))]
        for read in (read_query, read_tree)
    )
    assert abridged == whole
    assert [name for _, name, *_ in abridged] == [AWKWARD, "tags"]


def test_the_fields_of_a_wide_struct_do_not_each_repeat_its_type(spark, tmp_path):
    def fields_of(width):
        members = ", ".join(f"f{at}: long" for at in range(width))
        return spark.read.schema(f"s struct<{members}>").parquet(str(tmp_path)).select("s.*")

    narrow, wide = fields_of(60), fields_of(180)
    assert len(json_of(plan_of(wide))) < 3.5 * len(json_of(plan_of(narrow)))
    *_, struct = JvmLowering().lower(read_query(plan_of(wide))).values[-1].value.descendants()
    assert len(struct.type.members) == 180
    assert observe(lambda: wide).lineage[-1].sources[0].path == ("s", "f179")


def test_a_distinct_over_bare_scans_names_their_columns(spark, scan):
    scan.createOrReplaceTempView("bare")
    try:
        write = observe(lambda: spark.sql("TABLE bare UNION TABLE bare"))
    finally:
        spark.catalog.dropTempView("bare")
    assert write.shape.groupings == (("id", "s"),)


def test_two_schemas_for_one_folder_stay_two_reads(spark, scan, tmp_path):
    other = spark.read.schema("n string").parquet(str(tmp_path))
    write = observe(lambda: scan.crossJoin(other))
    assert [[it.name for it in read.columns] for read in write.reads] == [["id", "s"], ["n"]]
