"""One table of input mappings, with the same violations on Spark and on Beam."""

import apache_beam as beam
import pytest

from invaract_dagster import ContractViolationError, spark
from tests.support.beam import ID, parquet_folder, run
from tests.support.writes import contract

INPUTS = [{"name": it, "location": f"bronze/{it}"} for it in ("orders", "customers", "events")]
BOTH = ["orders", "customers"]

# name: (derivedFrom, what is read, whether undeclared inputs are rejected, violations)
CASES = {
    "reads all that is listed": (BOTH, BOTH, True, []),
    "skips a listed input": (BOTH, ["orders"], False, [("MISSING_INPUT", "bronze/customers")]),
    "reads another output's input": (["events"], ["events", "orders"], False, []),
    "the same, rejected": (
        ["events"],
        ["events", "orders"],
        True,
        [("UNDECLARED_INPUT", "bronze/orders")],
    ),
    "no list means all": (None, BOTH, False, [("MISSING_INPUT", "bronze/events")]),
    "no list, and reads all": (None, [*BOTH, "events"], True, []),
    "an empty list": ([], [], True, []),
    "an empty list, but reads": ([], ["orders"], True, [("UNDECLARED_INPUT", "bronze/orders")]),
}


def on_spark(request, against, folders, out, **options):
    session = request.getfixturevalue("spark")
    frame = session.range(1)
    for folder in folders:
        frame = frame.union(session.read.parquet(str(folder)))
    with spark.enforce(session, against, **options):
        frame.write.parquet(str(out))


def on_beam(_, against, folders, out, **options):
    def build(it):
        reads = [it | each.name >> beam.io.ReadFromParquet(f"{each}/*") for each in folders]
        rows = [it | beam.Create([{"id": 0}]), *reads] | beam.Flatten()
        return rows | beam.io.WriteToParquet(f"{out}/part", ID)

    run(build, against, **options)


@pytest.mark.parametrize("write", [pytest.param(on_spark, marks=pytest.mark.spark), on_beam])
@pytest.mark.parametrize(("listed", "reads", "strict", "expected"), CASES.values(), ids=CASES)
def test_input_mapping(request, tmp_path, write, listed, reads, strict, expected):
    outputs = [
        {"name": "summary", "location": "gold/summary", "derivedFrom": listed},
        {"name": "audit", "location": "gold/audit", "derivedFrom": ["orders", "events"]},
    ]
    folders = [parquet_folder(tmp_path / "bronze" / name) for name in reads]
    out, found = tmp_path / "gold" / "summary", []
    try:
        write(request, contract(INPUTS, outputs), folders, out, reject_undeclared_inputs=strict)
    except ContractViolationError as error:
        found = [(violation.type, violation.location) for violation in error.report.violations]
    assert found == expected
    assert out.exists() == (not expected)
