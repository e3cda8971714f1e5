"""The root of an environment, with writes described by hand."""

import json
from pathlib import Path

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.beam import enforce
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.guard.root import as_root
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.watcher import Recorder
from invaract_dagster.lint import Level
from invaract_dagster.lint.replay import Replayed
from invaract_dagster.spark.settings import session_settings
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.writes.model import ObservedDataset
from tests.support.writes import contract, observed, submit, types_of


def report_of(write, root, against=None, **options):
    with enforce(against or contract(), root=root, mode="warn", **options) as guard:
        submit([write])
    return guard.reports[0]


@pytest.mark.parametrize(
    ("given", "root"),
    [
        ("S3A://lake-prod/", "s3://lake-prod"),
        ("s3://key:secret@lake-prod/eu//", "s3://lake-prod/eu"),
        ("abfss://box@account.invalid/eu?sig=secret", "abfs://box@account.invalid/eu"),
        ("dbfs:/mnt/lake/", "dbfs:/mnt/lake"),
        ("file:///mnt/lake", "/mnt/lake"),
        (Path("/mnt/lake"), "/mnt/lake"),
        ("/", "/"),
        ("lake/", "/project/jobs/lake"),
        ("../lake", "/project/lake"),
        (".", "/project/jobs"),
    ],
)
def test_a_root_has_one_spelling(given, root):
    assert as_root(given, Path("/project/jobs")) == root


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("", "is empty"),
        (" ", "is empty"),
        (Path("s3://lake"), "Pass it as a string"),
        (["/a"], "of type list"),
        ("s3://", "cannot be"),
        ("s3://lake-*", "cannot be"),
        ("s3://lake/dev/../prod", "cannot be"),
        ("ref://lake", "cannot be"),
        ("jdbc:postgresql://db.invalid/shop?password=secret", "cannot be"),
    ],
)
def test_what_is_not_one_folder_is_no_root(given, cause):
    with pytest.raises(ConfigurationError, match=cause) as error:
        enforce(contract(), root=given)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("target", "read", "violations"),
    [
        ("s3a://dev/out", "s3://dev/lake/orders", []),
        ("s3://dev/out/day=1", "s3://dev/lake/orders/day=1", []),
        ("s3://prod/out", "s3://dev/lake/orders", ["OUTPUT_LOCATION_MISMATCH"]),
        ("s3://dev-2/out", "s3://dev/lake/orders", ["OUTPUT_LOCATION_MISMATCH"]),
        ("s3://dev/old/out", "s3://dev/lake/orders", ["OUTPUT_LOCATION_MISMATCH"]),
        ("s3://dev/out", "s3://prod/lake/orders", ["MISSING_INPUT"]),
    ],
)
def test_a_relative_path_means_that_path_under_the_root_alone(target, read, violations):
    write = observed(target, [read])
    assert types_of(report_of(write, "s3a://dev/")) == violations
    assert report_of(write, None).passed


def test_a_table_name_and_an_absolute_path_are_as_they_were():
    against = contract([{"name": "rates", "location": "/shared/rates"}], location="gold.out")
    table = ObservedDataset(table=("main", "gold", "out"), paths=("/warehouse/gold.db/out",))
    write = observed(reads=["/shared/rates"]).model_copy(update={"target": table})
    assert report_of(write, "/dev", against).passed


def test_scratch_lies_under_the_root():
    with enforce(contract(), root="/dev", scratch="tmp") as guard:
        submit([observed("/dev/tmp/step")])
        assert guard.reports == []
        with pytest.raises(ContractViolationError):
            submit([observed("/prod/tmp/step")])


def test_a_session_may_repeat_the_root_or_supply_it_but_not_change_it():
    def session(root):
        return lambda: session_settings({"spark.invaract.root": root})

    write = observed("s3://dev/out", ["s3://dev/lake/orders"])
    with enforce(contract(), root="s3://dev"):
        submit([write], configured=session("s3a://dev/"))
        with pytest.raises(ConfigurationError, match="'s3://dev' and 's3://prod'"):
            submit([write], configured=session("s3://prod"))
    with enforce(contract()):
        with pytest.raises(ContractViolationError):
            submit([write], configured=session("s3://prod"))
        with pytest.raises(ConfigurationError, match=r"spark\.invaract\.root is empty"):
            submit([write], configured=session(""))


@pytest.mark.parametrize(
    ("root", "level"), [("/lakes/env=dev", Level.OK), ("/lakes/env=prod", Level.FAIL)]
)
def test_a_record_is_replayed_under_its_own_root(root, level):
    write = observed("/lakes/env=dev/out", ["/lakes/env=dev/lake/orders"])
    stored = report_of(write, root).to_record().to_json()
    assert stored["root"] == root
    record = RecordedWrite.from_json(json.dumps({**stored, "mode": "enforce"}))
    assert {each.level for each in Replayed(contract(), None, record).findings()} == {level}


def test_a_record_with_no_root_stores_none():
    assert "root" not in report_of(observed(), None).to_record().to_json()


def test_a_dry_run_takes_the_root_of_the_session():
    with Recorder([]) as recorder:
        submit([observed()], configured=lambda: GuardSettings(root="/data"))
    assert recorder.settings.root == "/data"
