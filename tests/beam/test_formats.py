"""Each known read and write: its location, its format and its schema."""

import socket
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow
import pytest
from apache_beam import io
from apache_beam.dataframe.convert import to_dataframe
from apache_beam.options.value_provider import RuntimeValueProvider

from tests.support.beam import ID, parquet_folder, run, verified
from tests.support.spark import fields
from tests.support.writes import contract, types_of

AVRO = {"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}


def rows(it):
    return it | beam.Create([1]) | beam.Map(lambda number: beam.Row(id=int(number)))


def dicts(it):
    return it | beam.Create([{"id": 1}])


FORMATS = {
    "parquet": (
        lambda it, path: dicts(it) | io.WriteToParquet(path, ID, file_name_suffix=".parquet"),
        lambda path: io.ReadFromParquet(path, as_rows=True),
    ),
    "avro": (
        lambda it, path: dicts(it) | io.WriteToAvro(path, AVRO),
        lambda path: io.ReadFromAvro(path, as_rows=True),
    ),
    "csv": (lambda it, path: rows(it) | io.WriteToCsv(path), io.ReadFromCsv),
    "json": (lambda it, path: rows(it) | io.WriteToJson(path), io.ReadFromJson),
}


@pytest.mark.parametrize("name", FORMATS)
def test_files_are_written_and_read_back_under_their_format_and_schema(tmp_path, name):
    write, read = FORMATS[name]
    right, wrong = (
        {"format": name, "schema": fields(id="long")},
        {"format": "orc", "schema": fields(id="string")},
    )

    def writing(it):
        write(it, f"{tmp_path}/out")

    def reading(it):
        it | read(f"{tmp_path}/out-*") | io.WriteToText(f"{tmp_path}/copy")

    def as_input(declared):
        return contract([{"name": "in", "location": "out", **declared}], location="copy")

    mismatches = {"{}_FORMAT_MISMATCH", "{}_FIELD_TYPE_MISMATCH"}
    (report,) = verified(writing, contract([], **wrong))
    assert set(types_of(report)) == {each.format("OUTPUT") for each in mismatches}
    assert run(writing, contract([], **right))[0].passed
    (report,) = verified(reading, as_input(wrong))
    assert set(types_of(report)) == {each.format("INPUT") for each in mismatches}
    assert run(reading, as_input(right))[0].passed


@pytest.mark.parametrize(
    ("declared", "prefix", "matches"),
    [
        ("gold/out", "gold/out", True),
        ("gold/out", "gold/out/part", True),
        ("gold/out", "gold/out/day=1/part", True),
        ("gold/out/*.txt", "gold/out/part", True),
        ("gold/out-*", "gold/out", True),
        ("gold/out", "gold/out_v2", False),
        ("gold/out", "gold/out/deeper/part", False),
    ],
)
def test_a_shard_prefix(declared, prefix, matches):
    (report,) = verified(
        lambda it: dicts(it) | io.WriteToText(prefix), contract([], location=declared)
    )
    assert report.passed == matches


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("lake/orders/*.csv", True),
        ("lake/orders/day=*/part-*", True),
        ("lake/orders-*-of-*", True),
        ("lake/orders*", True),
        ("lake/orders-00000-of-00001.csv", True),
        ("lake/orders_v2-*", False),
        ("lake/*", False),
    ],
)
def test_a_pattern(pattern, matches):
    def direct(it):
        it | io.ReadFromText(pattern, validate=False) | io.WriteToText("out")

    def as_data(it):
        it | beam.Create([pattern]) | io.ReadAllFromText() | io.WriteToText("out")

    for build in (direct, as_data):
        assert verified(build, contract())[0].passed == matches


def test_computed_paths_could_hide_a_read():
    def build(it):
        paths = it | beam.Create(["orders"]) | beam.Map(lambda name: f"lake/{name}")
        paths | io.ReadAllFromText() | io.WriteToText("out")

    (report,) = verified(build, contract(), reject_undeclared_inputs=True)
    assert types_of(report) == ["MISSING_INPUT", "UNVERIFIABLE_WRITE"]


def test_what_is_not_stated_is_unproven(tmp_path):
    class Loose(NamedTuple):
        id: Any

    folder = parquet_folder(tmp_path / "in")
    typed = {"schema": fields(id="string")}
    against = contract([{"name": "in", "location": "in", **typed}], format="csv", **typed)

    def build(it):
        read = it | io.ReadFromParquet(f"{folder}/*")
        read | io.WriteToText("out")
        read | beam.Map(Loose).with_output_types(Loose) | io.WriteToCsv("out/part")

    as_text, as_csv = verified(build, against)
    assert (as_text.passed, as_csv.passed) == (True, True)
    assert sum("states no schema" in each.message for each in as_text.unproven) == 2
    assert any("the type of 'id'" in each.message for each in as_csv.unproven)


def test_csv_options_and_the_dataframe_api():
    def build(it):
        to_dataframe(rows(it)).to_csv("out", sep=";")

    assert verified(build, contract([], csv={"sep": ";", "header": True}))[0].passed
    (report,) = verified(build, contract([], csv={"sep": ","}))
    assert types_of(report) == ["OUTPUT_CSV_OPTIONS_MISMATCH"]


NESTED = {"n": "decimal(10,2)", "at": "timestamp", "tags": "array<string>", "s": "struct<d:date>"}


def test_nested_types_of_arrow_and_avro():
    arrow = pyarrow.schema(
        {
            "n": pyarrow.decimal128(10, 2),
            "at": pyarrow.timestamp("us", "UTC"),
            "tags": pyarrow.list_(pyarrow.string()),
            "s": pyarrow.struct({"d": pyarrow.date32()}),
        }
    )
    date = {"name": "d", "type": {"type": "int", "logicalType": "date"}}
    types = {
        "n": {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
        "at": ["null", {"type": "long", "logicalType": "timestamp-micros"}],
        "tags": {"type": "array", "items": "string"},
        "s": {"type": "record", "name": "s", "fields": [date]},
    }
    avro = {**AVRO, "fields": [{"name": name, "type": it} for name, it in types.items()]}
    for sink in (io.WriteToParquet("out", arrow), io.WriteToAvro("out", avro)):
        (report,) = verified(lambda it, sink=sink: dicts(it) | sink, contract([]))
        assert {it.name: str(it.type) for it in report.write.target.columns} == NESTED


@pytest.fixture
def offline(monkeypatch):
    def refuse(*_):
        pytest.fail("something tried to reach a service")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


def to_bigquery(table, **options):
    def build(it):
        read = it | io.ReadFromBigQuery(table="raw.orders", gcs_location="gs://bucket/tmp")
        read | io.WriteToBigQuery(table, custom_gcs_temp_location="gs://bucket/tmp", **options)

    return build


@pytest.mark.usefixtures("offline")
def test_bigquery_is_verified_from_the_graph():
    against = contract(
        [{"name": "orders", "location": "shop.raw.orders", "format": "bigquery"}],
        location="shop:gold.out",
        saveMode="overwrite",
        catalog={"required": True, "technology": "bigquery", "namespace": ["gold"]},
        schema=fields(id="long", at="timestamp"),
    )
    good = to_bigquery(
        "shop:gold.out$20260101", schema="id:INT64,at:TIMESTAMP", write_disposition="WRITE_TRUNCATE"
    )
    assert verified(good, against, reject_undeclared_inputs=True)[0].passed
    (report,) = verified(to_bigquery("other.out", schema="id:STRING"), against)
    assert types_of(report) == [
        "OUTPUT_LOCATION_MISMATCH",
        "OUTPUT_SAVE_MODE_MISMATCH",
        "OUTPUT_CATALOG_MISMATCH",
        "OUTPUT_FIELD_TYPE_MISMATCH",
        "MISSING_OUTPUT_FIELD",
    ]


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize(
    "build",
    [
        to_bigquery(lambda row: row["table"]),
        lambda it: dicts(it) | io.WriteToText(RuntimeValueProvider("output", str, None)),
    ],
)
def test_a_computed_destination_is_refused(build):
    (violation,) = verified(build, contract([]))[0].violations
    assert violation.type == "UNVERIFIABLE_WRITE"
    assert "computes its destination" in violation.message
