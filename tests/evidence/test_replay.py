"""`lint --evidence`."""

import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
import yaml

from invaract_dagster.cli import main
from invaract_dagster.contract import parse_contract
from invaract_dagster.evidence import load_evidence, save_record
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.launch.jobs import job_for
from invaract_dagster.spark.settings import job_config
from invaract_dagster.verify import VerificationOptions
from invaract_dagster.writes.model import Column, Engine, NameOrigins, ObservedDataset
from invaract_dagster.writes.unknowns import UnknownFact
from tests.support.writes import ORDERS, contract, observed, submit

OUT = {"name": "out", "location": "out"}
JOB = {"id": "job", "version": "1.0", "inputs": [ORDERS], "outputs": [OUT]}
WITH_FX = {"inputs": [ORDERS, {"name": "fx", "location": "lake/fx"}]}
AS_CONTROL = {"inputs": [{**ORDERS, "type": "CONTROL"}]}
INJECTS_ROLES = {"inject": {"minVerificationOptions": {"roleConsistency": True}}}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("evidence").mkdir()
    Path("job.yaml").write_text(yaml.safe_dump(JOB))


def record(write=None, terms=None, blocked=False, **settings):
    report = GuardSettings(**settings).verify(terms or contract(), write or observed())
    return save_record(report.to_record().model_copy(update={"blocked": blocked}), "evidence")


@pytest.fixture
def lint(capsys):
    """The exit status, and the findings of the replay as `LEVEL message`."""

    def lint(*flags, policy=None, **edits):
        Path("job.yaml").write_text(yaml.safe_dump(JOB | edits))
        if policy:
            Path("policy.yaml").write_text(yaml.safe_dump({"version": "1", **policy}))
            flags += ("--org-policy", "policy.yaml")
        status = main(["lint", "job.yaml", "--evidence", "evidence", "--format", "json", *flags])
        findings = json.loads(capsys.readouterr().out)["findings"]
        ours = (it for it in findings if it["check"] in ("replay", "evidence", "location_map"))
        return status, "\n".join(f"{it['level']} {it['message']}" for it in ours)

    return lint


def test_a_finding_names_the_violation_its_line_the_job_and_the_age(capsys):
    then = datetime.now(timezone.utc) - timedelta(days=3, minutes=1)
    record(observed(observed_at=then, engine=Engine(name="test", job_name="nightly")))
    Path("job.yaml").write_text(
        "id: job\nversion: 1.0\noutputs:\n  - name: out\n    location: out\n    format: csv\n"
    )
    assert main(["lint", "job.yaml", "--evidence", "evidence"]) == 1
    assert (
        "[FAIL] replay: OUTPUT_FORMAT_MISMATCH: output 'out' is declared csv but written as "
        "parquet. The write to /data/out by nightly would be blocked "
        f"(evidence 3 days old, from {then:%Y-%m-%d %H:%M} UTC)\n"
        "       at job.yaml:6:"
    ) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("edits", "status", "said"),
    [
        ({}, 0, "OK The write to /data/out"),
        (WITH_FX, 1, "FAIL MISSING_INPUT"),
        (WITH_FX | {"outputs": [{**OUT, "derivedFrom": ["orders"]}]}, 0, "OK"),
        ({"outputs": [{**OUT, "name": "renamed"}]}, 0, "OK"),
        ({"outputs": [{**OUT, "location": "moved"}]}, 1, "FAIL OUTPUT_LOCATION_MISMATCH"),
        ({"outputs": [{"name": it, "location": it} for it in "ab"]}, 1, "FAIL OUTPUT_LOCATION"),
        ({"id": "renamed", **WITH_FX}, 1, "FAIL MISSING_INPUT"),
        (AS_CONTROL, 0, "WARN input 'orders' contradicts its role"),
        ({**AS_CONTROL, "policy": INJECTS_ROLES}, 1, "FAIL ROLE_CONSISTENCY_VIOLATION"),
        ({"policy": {"policies": [{"id": "t", "type": "require_dataset_type"}]}}, 1, "FAIL ORG"),
    ],
)
def test_an_edit_gets_what_the_job_would(lint, edits, status, said):
    record()
    found = lint(**edits)
    assert (found[0], found[1][: len(said)]) == (status, said)


def test_the_options_of_the_job_hold(lint):
    record(options=VerificationOptions(role_consistency=True))
    assert lint(**AS_CONTROL)[1].startswith("FAIL ROLE_CONSISTENCY_VIOLATION")


def test_warn_mode_softens_all_but_what_the_policy_injects(lint):
    record(mode="warn")
    status, said = lint(**WITH_FX)
    assert (status, said[:18]) == (0, "WARN MISSING_INPUT")
    assert lint(**AS_CONTROL, policy=INJECTS_ROLES)[0] == 1


def test_a_blocked_write_fails_until_the_contract_allows_it(lint):
    record(terms=parse_contract(JOB | WITH_FX), blocked=True)
    assert "would still be blocked" in lint(**WITH_FX)[1]
    status, said = lint()
    assert status == 0
    assert "was blocked, and would now pass" in said


def test_a_write_that_could_not_be_verified_is_no_pass(lint):
    record(
        observed(unknowns=(UnknownFact(reason="an RDD", remediation="Don't."),)),
        blocked=True,
    )
    assert lint()[1].startswith("FAIL UNVERIFIABLE_WRITE")


def test_a_drop_is_replayed_and_is_no_write(lint):
    record(observed(operation="drop"), contract(saveMode="overwrite"))
    status, said = lint()
    assert status == 1
    assert "would drop" in said
    assert "WARN no write to output 'out'" in said


def test_a_name_that_was_left_out_is_not_called_missing(lint):
    target = ObservedDataset(paths=("/out",), columns=(Column(name="2024", type="long"),))
    record(observed().model_copy(update={"target": target}))
    schema = {"fields": [{"name": "2024", "type": "long", "required": True}]}
    status, said = lint(outputs=[{**OUT, "schema": schema}])
    assert (status, said[:25]) == (0, "WARN MISSING_OUTPUT_FIELD")


def test_a_name_from_the_data_is_in_doubt_only_if_it_was_declared_since(lint):
    def requiring(*names):
        return {"fields": [{"name": it, "type": "long", "required": True} for it in names]}

    target = ObservedDataset(paths=("/out",), columns=(Column(name="norway", type="long"),))
    pivot = observed(name_origins=NameOrigins(values=("norway",)))
    record(pivot.model_copy(update={"target": target}), contract(schema=requiring("sweden")))
    status, said = lint(outputs=[{**OUT, "schema": requiring("sweden")}])
    assert (status, said[:25]) == (1, "FAIL MISSING_OUTPUT_FIELD")
    status, said = lint(outputs=[{**OUT, "schema": requiring("norway")}])
    assert (status, said[:25]) == (0, "WARN MISSING_OUTPUT_FIELD")


def test_no_evidence_is_said_and_is_no_pass(lint):
    assert lint()[1].startswith("WARN no write to output 'out' of job@1.0.0 is recorded")
    record()
    said = lint(id="other", outputs=[{**OUT, "location": "elsewhere"}])[1]
    assert [line[:4] for line in said.splitlines()] == ["WARN", "WARN"]
    assert "recorded under 'job' were not replayed" in said


def test_a_missing_folder_is_bad_usage(capsys):
    assert main(["lint", "job.yaml", "--evidence", "nowhere"]) == 2
    assert "nowhere" in capsys.readouterr().err


def test_an_older_record_does_not_pass_for_one_that_is_skipped(lint):
    record()
    newer = record()
    newer.write_text('{"formatVersion": 99}')
    (said,) = lint()[1].splitlines()
    assert said.startswith(f"WARN {newer} is skipped")


def test_references_take_a_location_map(lint):
    record()
    outputs = [{**OUT, "location": "ref://gold"}]
    assert lint(outputs=outputs)[1].startswith("WARN the writes of job@1.0.0 cannot be replayed")
    for line, said in [("gold=/data/out", "OK"), ("gold=/x", "FAIL OUT"), ("a=b", "FAIL Contract")]:
        Path("map").write_text(line)
        assert lint("--location-map", "map", outputs=outputs)[1].startswith(said)


@pytest.mark.parametrize("status", [0, 3])
def test_the_spark_setting_saves_each_write_at_once(lint, status):
    settings = {"spark.invaract.contract": "job.yaml", "spark.invaract.evidence": "evidence"}
    job = job_for(job_config(settings), "jobs/nightly.py", [])
    with job.watcher:
        submit([observed()])
        assert "by nightly.py would pass" in lint()[1]
    assert job.conclude(status) == status
    assert [it.run.finished for it in load_evidence("evidence").records] == [status == 0]
