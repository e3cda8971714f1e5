import json

import pytest

from invaract_dagster.verify import ObservedWrite, RecordedWrite, VerificationOptions, verify
from invaract_dagster.writes.model import Column, ObservedDataset
from invaract_dagster.writes.stored import UnreadableRecordError
from tests.support.writes import contract, observed


def test_a_write_survives_json_with_odd_names_and_nested_nullability():
    column = Column(name="a.b `c`", type="struct<`x y`:array<decimal(8,3)> not null>")
    write = observed().model_copy(update={"target": ObservedDataset(columns=(column,))})
    assert ObservedWrite.from_json(json.dumps(write.to_json())) == write


@pytest.mark.parametrize(
    ("stored", "named"),
    [
        ("{", "not JSON"),
        ("[]", "not a JSON object"),
        ({"engine": {"name": "x"}}, "no valid formatVersion"),
        ({"formatVersion": 99}, "upgrade invaract-dagster"),
        ({"formatVersion": 1}, "engine"),
        ({**observed().to_json(), "reads": []}, "a read that it does not list"),
    ],
)
def test_an_unreadable_record_says_why(stored, named):
    with pytest.raises(UnreadableRecordError, match=named):
        ObservedWrite.from_json(stored)


def test_an_unknown_option_is_never_taken_as_off():
    stored = verify(contract(), observed()).to_record().to_json()
    with pytest.raises(UnreadableRecordError, match="rejectMore"):
        RecordedWrite.from_json({**stored, "options": {"rejectMore": True}})
    with pytest.raises(ValueError, match="role_consistncy"):
        VerificationOptions(role_consistncy=True)


def test_keys_from_a_later_release_are_skipped_at_any_depth():
    write = observed()
    stored = {**write.to_json(), "rowCount": 3}
    stored["reads"][0]["columns"][0]["comment"] = "the key"
    assert ObservedWrite.from_json(stored) == write
    assert stored["rowCount"] == 3


def test_credentials_reach_no_record_and_no_event():
    declared = contract(
        [{"name": "in", "location": "s3a://key:hunter2@lake/in"}],
        location="s3a://key:hunter2@lake/out",
    )
    report = verify(declared, observed("s3a://key:hunter2@lake/other", reads=()))
    assert len(report.violations) == 2
    assert "hunter2" not in json.dumps([report.to_event(), report.to_record().to_json()])
