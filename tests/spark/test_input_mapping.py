"""`derivedFrom` on real Spark: one job, three inputs, two outputs."""

from pathlib import Path

import pytest

from invaract_dagster.spark import enforce
from tests.support.spark import fields, judged, refused
from tests.support.writes import CAL, ORDERS, contract, types_of

INPUTS = [{"name": it, "location": f"bronze/{it}"} for it in ("orders", "customers", "events")]
MAPPED = {"orders_summary": ["orders", "customers"], "audit_log": ["events"]}


def two_outputs(mapping=MAPPED):
    outputs = [
        {"name": name, "location": f"gold/{name}", "derivedFrom": mapping.get(name)}
        for name in MAPPED
    ]
    return contract(INPUTS, outputs)


@pytest.fixture(scope="module")
def bronze(spark, tmp_path_factory):
    root = tmp_path_factory.mktemp("mapping") / "bronze"
    for name in ("orders", "customers", "events", "other"):
        spark.range(2).write.parquet(str(root / name))
    return {path.name: spark.read.parquet(str(path)) for path in root.iterdir()}


@pytest.fixture
def write(spark, bronze, tmp_path):
    def run(output, reads, against=None, **options):
        frame = spark.range(2)
        for name in reads:
            frame = frame.join(bronze[name], "id")
        target = tmp_path / "gold" / output
        with enforce(spark, against or two_outputs(), **options) as guard:
            try:
                frame.write.parquet(str(target))
            except Exception:
                assert guard.refusals
        (report,) = guard.reports
        assert target.exists() == report.passed
        return report

    return run


def test_each_write_needs_only_its_own_inputs(write):
    assert write("orders_summary", ["orders", "customers"], reject_undeclared_inputs=True).passed
    assert write("audit_log", ["events"], reject_undeclared_inputs=True).output == "audit_log"


def test_a_skipped_input_is_missing_and_no_other(write):
    (violation,) = write("orders_summary", ["orders"]).violations
    assert (violation.type, violation.location) == ("MISSING_INPUT", "bronze/customers")


def test_another_outputs_input_passes_by_default(write):
    assert write("audit_log", ["events", "orders"]).passed


def test_another_outputs_input_is_undeclared_on_request(write):
    report = write("audit_log", ["events", "orders"], reject_undeclared_inputs=True)
    assert [(it.type, it.message) for it in report.violations] == [
        (
            "UNDECLARED_INPUT",
            "plan reads 'bronze/orders' (input 'orders'), which this contract declares but not as "
            "a source of output 'audit_log' (its derivedFrom lists 'events')",
        )
    ]


def test_an_unknown_dataset_is_undeclared_on_request(write):
    report = write("audit_log", ["events", "other"], reject_undeclared_inputs=True)
    assert types_of(report) == ["UNDECLARED_INPUT"]
    assert report.violations[0].location.endswith("/bronze/other")


def test_no_mapping_means_all_inputs_and_points_to_derived_from(write):
    report = write("audit_log", ["events"], two_outputs({}))
    assert types_of(report) == ["MISSING_INPUT"] * 2
    assert all("derivedFrom" in it.remediation for it in report.violations)


def test_an_empty_mapping_means_no_input(write):
    generated = two_outputs({"audit_log": []})
    report = write("audit_log", ["events"], generated, reject_undeclared_inputs=True)
    assert types_of(report) == ["UNDECLARED_INPUT"]
    assert write("audit_log", [], generated, reject_undeclared_inputs=True).passed


def test_a_write_to_no_output_is_held_to_every_input(write):
    report = write("elsewhere", ["events"])
    assert types_of(report) == ["MISSING_INPUT", "MISSING_INPUT", "OUTPUT_LOCATION_MISMATCH"]
    assert report.output is None


@pytest.mark.parametrize(
    "spelling", ["{}/orders/day=2026-01-01", "{}/orders/*", "{}/orders/", "file://{}/orders"]
)
def test_every_spelling_of_a_folder_is_that_input(lake, spelling):
    against = contract([{**ORDERS, "schema": fields(id="long", day="date")}])
    path = spelling.format(lake.root)
    report = judged(lambda: lake.spark.read.parquet(path), against, reject_undeclared_inputs=True)
    assert report.passed


def test_a_longer_name_is_another_dataset(lake, tmp_path):
    path = str(tmp_path / "lake" / "orders_v2")
    lake.orders.write.parquet(path)
    assert types_of(judged(lambda: lake.spark.read.parquet(path), contract())) == ["MISSING_INPUT"]


@pytest.mark.parametrize("location", ["lake/cal", "default.calendar", "default/calendar"])
def test_a_table_answers_to_its_name_and_its_path(lake, location):
    lake.sql(f"CREATE TABLE IF NOT EXISTS calendar USING parquet LOCATION '{lake.root}/cal'")
    against = contract([{"name": "cal", "location": location, "format": "parquet"}])
    assert judged(lambda: lake.spark.table("calendar"), against).passed


def test_a_cte_that_nothing_selects_from_reads_nothing(lake):
    report = judged(lambda: lake.sql("WITH c AS (SELECT * FROM cal) SELECT id FROM orders"))
    assert [it.location for it in report.violations] == [CAL["location"]]


@pytest.mark.classic
def test_an_rdd_could_hide_an_input_but_local_rows_cannot(lake):
    def report(frame):
        return judged(lambda: frame, contract([]), reject_undeclared_inputs=True)

    assert report(lake.spark.createDataFrame([(1,)])).passed
    rebuilt = lake.spark.createDataFrame(lake.cal.rdd, lake.cal.schema)
    assert types_of(report(rebuilt)) == ["UNVERIFIABLE_WRITE"]


def test_a_partition_folder_of_an_output_is_that_output(lake, out):
    with enforce(lake.spark, contract(schema=fields(id="long", day="date"))):
        lake.orders.select("id").write.parquet(f"{out}/day=2026-01-01")
        report = refused(lambda: lake.orders.write.parquet(f"{out}/archive"))
    assert types_of(report) == ["OUTPUT_LOCATION_MISMATCH"]
    assert [path.name for path in Path(out).iterdir()] == ["day=2026-01-01"]
