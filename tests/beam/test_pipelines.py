"""Whole pipelines: what is upstream of a write, and what stops them."""

import logging
import subprocess
import sys
from types import SimpleNamespace

import apache_beam as beam
import dagster as dg
import pytest
from apache_beam.io import fileio
from apache_beam.testing.util import assert_that, equal_to

from invaract_dagster import govern
from invaract_dagster.beam import enforce
from invaract_dagster.drafts import draft_of, merge_drafts
from invaract_dagster.engines import available_engines
from invaract_dagster.guard.watcher import Recorder
from invaract_dagster.policy import parse_policy
from tests.support.beam import ID, parquet_folder, pipeline, refusal, run, verified
from tests.support.spark import refused
from tests.support.writes import CAL, ORDERS, contract, types_of


@pytest.fixture
def lake(tmp_path):
    for name in ("orders", "cal"):
        parquet_folder(tmp_path / "lake" / name)

    def read(it, name="orders"):
        return it | name >> beam.io.ReadFromParquet(f"{tmp_path}/lake/{name}/*.parquet")

    def write(name="out"):
        return f"to {name}" >> beam.io.WriteToParquet(f"{tmp_path}/{name}/part", ID)

    def written():
        return sorted(path.name for path in tmp_path.iterdir() if path.name != "lake")

    return SimpleNamespace(read=read, write=write, written=written, root=tmp_path)


def test_each_write_has_its_own_reads_and_one_violation_stops_them_all(lake):
    def build(it):
        lake.read(it) | lake.write("a")
        lake.read(it, "cal") | lake.write("b")

    def against(b):
        return contract(
            [ORDERS, CAL],
            [
                {"name": "a", "location": "a", "derivedFrom": ["orders"]},
                {"name": "b", "location": "b", "derivedFrom": b},
            ],
        )

    report = refusal(build, against(["orders", "cal"]))
    assert (report.output, types_of(report), lake.written()) == ("b", ["MISSING_INPUT"], [])
    assert len(run(build, against(["cal"]), reject_undeclared_inputs=True)) == 2
    assert lake.written() == ["a", "b"]


def test_side_inputs_and_composites_are_followed(lake):
    class Job(beam.PTransform):
        def expand(self, orders):
            days = beam.pvalue.AsList(lake.read(orders.pipeline, "cal") | beam.Map(dict))
            parts = (
                orders
                | beam.Filter(lambda row, days: row in days, days)
                | beam.Partition(lambda *_: 0, 2)
            )
            parts[1] | beam.Map(print)
            return parts[0] | lake.write()

    (report,) = run(lambda it: lake.read(it) | Job(), contract([ORDERS, CAL]))
    assert len(report.write.reads) == 2
    assert {role.verdict for role in report.roles} == {"CannotDetermine"}


def test_a_runner_that_rebuilds_the_pipeline_gives_one_report(lake):
    reports = run(
        lambda it: lake.read(it) | lake.write(), contract(), "--runner=BundleBasedDirectRunner"
    )
    assert [report.passed for report in reports] == [True]


@pytest.mark.parametrize(
    "step",
    [
        lambda root: beam.Map(lambda _: (root / "effect").touch()),
        lambda root: beam.Map(str) | fileio.WriteToFiles(str(root / "effect")) | beam.Map(print),
    ],
    ids=["a last step", "an unknown sink"],
)
def test_a_step_that_is_not_understood_is_refused_until_it_is_trusted(lake, step, monkeypatch):
    def build(it):
        orders = lake.read(it)
        orders | lake.write()
        orders | "Notify" >> step(lake.root)

    report = refusal(build, contract())
    assert (types_of(report), lake.written()) == (["UNVERIFIABLE_WRITE"], [])
    assert "'Notify" in report.violations[0].message
    refusal(build, contract(), "--invaract_trusted_steps=Noti")

    (report,) = run(build, contract(), "--invaract_trusted_steps=Other, Notify")
    assert "trusted step 'Notify" in report.unproven[0].message
    assert lake.written() == ["effect", "out"]
    monkeypatch.setenv("INVARACT_TRUSTED_STEPS", "Notify")
    assert verified(build, contract())[0].passed


def test_what_only_shows_data_is_left_alone(lake):
    def build(it):
        orders = lake.read(it)
        lake.read(it, "cal")
        orders | beam.Map(logging.info)
        orders | beam.LogElements()
        assert_that(orders | beam.Map(len), equal_to([1, 1]))

    assert run(build, contract()) == []


INJECTS_ROLES = "{version: '1', inject: {minVerificationOptions: {roleConsistency: true}}}"
PARTITIONED = [
    {"name": "id", "type": "long", "partitioned": True},
    {"name": "a", "type": "long", "required": False},
]


@pytest.mark.parametrize(
    ("declared", "options", "feature"),
    [
        ({}, {"role_consistency": True}, "roleConsistency"),
        ({}, {"org_policy": parse_policy(INJECTS_ROLES), "mode": "warn"}, "roleConsistency"),
        ({"rules": [{"type": "forbid_cross_join"}]}, {}, "forbid_cross_join"),
        ({"schema": {"fields": PARTITIONED}}, {}, "partitioning"),
    ],
)
def test_what_beam_cannot_show_refuses_the_pipeline(lake, declared, options, feature):
    report = refusal(lambda it: lake.read(it) | lake.write(), contract(**declared), **options)
    assert [(it.type, it.expected) for it in report.violations] == [
        ("UNSUPPORTED_CONTRACT_FEATURE", feature)
    ]
    assert lake.written() == []


def test_a_file_write_has_no_save_mode_and_no_dml(lake):
    against = contract(saveMode="overwrite", rules=[{"type": "forbid_unconditional_delete"}])
    (report,) = verified(lambda it: lake.read(it) | lake.write(), against)
    assert types_of(report) == ["UNVERIFIABLE_WRITE"]


def test_a_pipeline_passes_the_contract_that_was_drafted_from_it(lake):
    def build(it):
        lake.read(it) | lake.write()

    with Recorder(available_engines()) as recorder, pipeline() as it:
        build(it)
    drafted = merge_drafts([draft_of(write) for write in recorder.writes]).contract
    assert [each.name for each in (*drafted.inputs, *drafted.outputs)] == ["orders", "out"]
    assert verified(build, drafted, reject_undeclared_inputs=True)[0].passed


@pytest.mark.parametrize(("inputs", "passes"), [([ORDERS], True), ([ORDERS, CAL], False)])
def test_an_asset_that_runs_a_pipeline_is_governed(lake, inputs, passes):
    @dg.asset
    def out():
        with pipeline() as it:
            lake.read(it) | lake.write()

    events = []
    defs = govern(dg.Definitions(assets=[out]), contract(inputs), sinks=events.append)
    result = dg.materialize([*defs.assets, *defs.asset_checks], raise_on_error=False)
    checks = {it.check_name: it.passed for it in result.get_asset_check_evaluations()}
    assert result.success == checks["contract_inputs"] == bool(lake.written()) == passes
    assert [event["job"]["engine"] for event in events] == ["beam"]


SCRIPT = """
import sys
assert not {"apache_beam", "pyspark"} & set(sys.modules)
import apache_beam as beam

with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
    pipeline | beam.Create(["a"]) | beam.io.WriteToText("stray")
"""


def test_an_unchanged_script_is_guarded_and_alone_imports_beam(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "job.yaml").write_text("{id: j, version: 1.0, outputs: [{name: o, location: out}]}")
    done = subprocess.run(
        [sys.executable, "-m", "invaract_dagster", "run", "--contract", "job.yaml", "script.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 1
    assert "error[OUTPUT_LOCATION_MISMATCH]" in done.stderr
    assert not list(tmp_path.glob("stray*"))


def test_a_pipeline_lands_or_fails_as_a_whole(lake):
    def build(it, step):
        lake.read(it) | beam.Map(step) | lake.write()

    with enforce(contract()) as guard:
        with pipeline() as it:
            build(it, dict)
        with pytest.raises(Exception, match="division"), pipeline() as it:
            build(it, lambda row: {"id": 1 // 0})
    assert [each.landed for each in guard.reports] == [True, False]


def test_a_pipeline_that_is_given_straight_to_its_runner_is_verified(lake):
    def run_directly(output):
        with enforce(contract([ORDERS], location=str(lake.root / "out"))) as guard:
            built = pipeline()
            lake.read(built) | lake.write(output)
            built.runner.run_pipeline(built, built.options).wait_until_finish()
        return guard.reports

    assert types_of(refused(lambda: run_directly("other"))) == ["OUTPUT_LOCATION_MISMATCH"]
    assert [report.landed for report in run_directly("out")] == [True]
    assert lake.written() == ["out"]
