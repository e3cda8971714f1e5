"""What a report says of a write, and the event and the error that are made from it."""

import json
import pickle
from datetime import datetime, timezone

from invaract_dagster.contract import load_contract, parse_contract
from invaract_dagster.verify import VerificationOptions, verify
from invaract_dagster.verify.refusal import ContractViolationError
from invaract_dagster.writes.model import Column, Engine
from tests.support.writes import CAL, ORDERS, cases, contract, observed, result_of, with_target

ROLES = VerificationOptions(role_consistency=True)
LOCATION = "OUTPUT_LOCATION_MISMATCH"


@cases(
    ("outputs", "target", "named", "output", "result"),
    {
        "is the one at the target": (["a", "b"], "/b", None, "b", "passes"),
        "is the only one, anywhere": (["a"], "/c", None, "a", LOCATION),
        "is none of several, elsewhere": (["a", "b"], "/c", None, None, LOCATION),
        "is the named one, elsewhere": (["a", "b"], "/c", "b", "b", LOCATION),
    },
)
def test_the_output_of_a_write(outputs, target, named, output, result):
    against = contract(outputs=[{"name": each, "location": each} for each in outputs])
    report = verify(against, observed(target), output=named)
    assert (report.output, result_of(report)) == (output, result)


def test_one_report_has_every_violation_each_under_its_aspect():
    against = contract([ORDERS, CAL], format="orc", saveMode="append")
    report = verify(against, observed(reads=["/lake/cal"], save_mode="overwrite"), ROLES)
    assert {each.type.value: each.aspect for each in report.violations} == {
        "MISSING_INPUT": "inputs",
        "ROLE_CONSISTENCY_VIOLATION": "roles",
        "OUTPUT_FORMAT_MISMATCH": "output",
        "OUTPUT_SAVE_MODE_MISMATCH": "output",
    }


def test_the_event_of_a_write_that_passes():
    against = parse_contract({**contract().to_document(), "extensions": {"team": "sales"}})
    write = observed(
        engine=Engine(name="spark", version="4.3", run_id="run-1"),
        observed_at=datetime.fromtimestamp(1.5, timezone.utc),
    )
    write = with_target(write, columns=(*write.target.columns, Column(name="note", type="string")))
    event = json.loads(json.dumps(verify(against, write).to_event()))
    job = event.pop("job")
    del event["eventId"]
    assert event == {
        "eventType": "CONTRACT_VALIDATION",
        "schemaVersion": 1,
        "timestamp": 1500,
        "contract": "job@1.0.0",
        "output": "out",
        "metadata": {"team": "sales"},
        "status": "PASSED",
        "violations": [],
        "roleConformance": [],
        "columnLineage": {"id": ["orders.id"], "note": []},
        "writeKey": "/data/out#1",
        "runId": "run-1",
        "fingerprints": None,
        "dataQuality": [],
        "unverifiableInputs": [],
    }
    assert (job["engine"], job["engineVersion"], "user" in job) == ("spark", "4.3", False)


def test_the_event_of_a_write_that_fails_has_every_verdict_and_only_the_keys_that_apply():
    write = observed(reads=["/lake/orders", "/lake/cal"])
    event = verify(contract([ORDERS, CAL]), write, ROLES).to_event()
    (violation,) = event["violations"]
    assert (event["status"], violation["type"]) == ("FAILED", "ROLE_CONSISTENCY_VIOLATION")
    assert set(violation) == {"type", "message", "remediation", "column", "location"}
    assert [
        (it["dataset"], it["datasetType"], it["verdict"]) for it in event["roleConformance"]
    ] == [
        ("orders", "SOURCE", "Conforms"),
        ("cal", "CONTROL", "Contradicts"),
    ]


def test_the_error_points_at_the_broken_line_and_survives_pickling(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text(
        "id: job\nversion: 1.0\noutputs:\n- name: out\n  location: out\n  format: orc\n"
    )
    error = ContractViolationError([verify(load_contract(path), observed())])
    copy = pickle.loads(pickle.dumps(error))
    assert f"{path}:6:" in str(error)
    assert (str(copy), copy.report) == (str(error), error.report)
