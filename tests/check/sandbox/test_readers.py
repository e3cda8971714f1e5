"""A stand-in gives a reader every row and value, whatever the reader's options."""

from datetime import datetime
from decimal import Decimal

import pytest

from invaract_dagster.testing import sandbox
from tests.support.sandboxes import contract, dataset, ids

LAKE = "s3://lake.invalid"
OUT = dataset("out", f"{LAKE}/out")
PRICED = "id long, price decimal(9,2)"
READERS = {
    "one_document": ("json", {"multiLine": True, "encoding": "UTF-16LE"}),
    "german": ("csv", {"locale": "de-DE", "header": True}),
    "filtered": ("parquet", {"pathGlobFilter": "sales_{eu,us}_*.parquet"}),
    "compressed": ("json", {"pathGlobFilter": "*.json.gz"}),
    "old": ("csv", {"modifiedBefore": "2020-01-01T00:00:00"}),
    "between": (
        "orc",
        {"modifiedAfter": "2020-01-01T00:00:00", "modifiedBefore": "2020-01-01T00:10:00"},
    ),
}


def reading(*inputs):
    return contract(list(inputs), [OUT])


def test_each_option_of_a_reader_is_followed(spark):
    rows = [{"id": 1, "price": Decimal("12.50")}, {"id": 2, "price": None}]
    declared = reading(*(dataset(name, f"{LAKE}/{name}", PRICED) for name in READERS))
    with sandbox(spark, declared, rows=dict.fromkeys(READERS, rows)):
        for name, (file_format, options) in READERS.items():
            found = spark.read.load(f"{LAKE}/{name}", file_format, PRICED, **options).collect()
            assert [row.asDict() for row in found] == rows, name


def test_a_csv_schema_names_the_columns_by_position(spark):
    with sandbox(spark, reading(dataset("orders", f"{LAKE}/orders", PRICED))):
        schema = "id long, cost double, _corrupt_record string"
        assert tuple(spark.read.csv(f"{LAKE}/orders", schema).first()) == (1, 1.0, None)


def test_vectors_intervals_and_times_in_the_sessions_zone(spark):
    types = {"term": "interval year to month", "at": "timestamp", "features": "vector"}
    pytest.importorskip("numpy")
    fields = [{"name": name, "type": kind, "required": True} for name, kind in types.items()]
    loans = {"name": "loans", "location": f"{LAKE}/loans", "schema": {"fields": fields}}
    moment = datetime(2026, 1, 5, 9)
    rows = {"loans": [{"at": "2026-01-05 09:00:00"}, {"at": moment, "features": [4, 5]}]}
    with sandbox(spark, reading(loans), rows=rows):
        spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
        read = spark.read.parquet(f"{LAKE}/loans")
        first, second = read.selectExpr(
            "int(term)", "string(at) AS text", "at", "features"
        ).collect()
    assert (first.term, first.text) == (12, "2026-01-05 09:00:00")
    assert (second.at, list(second.features)) == (moment, [4, 5])


def test_given_rows_are_found_in_padded_folders_and_by_a_shared_name(spark):
    logs = dataset("out", f"{LAKE}/logs", "id long, month integer", ["month"])
    rows = {"out": [{"id": 7, "month": 3}, {"id": 8, "month": 4}]}
    with sandbox(spark, reading(logs), rows=rows):
        assert ids(spark.read.parquet(f"{LAKE}/logs/month=03")) == [7]
        assert ids(spark.read.parquet(f"{LAKE}/logs/month=04")) == [8]
        assert ids(spark.read.parquet(f"{LAKE}/out")) == [1, 2, 3]


def test_a_job_may_look_for_a_marker_measure_a_folder_and_read_lines(spark):
    log = dataset("log", f"{LAKE}/log.txt", "", format="text")
    with sandbox(
        spark,
        reading(
            dataset("orders", f"{LAKE}/orders"),
            *(dataset(name, f"{LAKE}/{name}") for name in ("more", "sized")),
            log,
        ),
    ):
        path = spark._jvm.org.apache.hadoop.fs.Path
        files = path(LAKE).getFileSystem(spark._jsc.hadoopConfiguration())
        assert files.exists(path(f"{LAKE}/orders/_SUCCESS"))
        assert ids(spark.read.parquet(f"{LAKE}/orders")) == [1, 2, 3]
        assert files.getContentSummary(path(f"{LAKE}/sized")).getLength() > 0
        assert spark.sparkContext.textFile(f"{LAKE}/log.txt").collect() == ["1"]
        assert spark.sparkContext.textFile(f"{LAKE}/more").count() == 3
