"""The folders of the releases, and the stored values in the current one."""

import json
from pathlib import Path

import pytest

from invaract_dagster.pipes.protocol import KEY
from tests.released import outputs

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*.[0-9]*"))


def having(name):
    """Run a test only on the releases that have this JSON file."""
    folders = [each for each in RELEASES if (each / f"{name}.json").exists()]
    assert folders, f"no release has {name}.json"
    return pytest.mark.parametrize("released", folders, ids=lambda it: it.name, indirect=True)


def records():
    return {file.name: json.loads(file.read_text()) for file in outputs.record_files()}


def from_pipes(packed):
    return {key: value for key, value in packed[KEY].items() if key != "release"}


def stored_values(released):
    """List every stored value of a release, each with the name of its model."""
    notes, pipes = released("hand_overs"), released("pipes")
    metadata = [event["metadata"] for event in released("asset_events")]
    handed_over = notes["invaract/writes_by_asset"].values()
    to_draft = notes["invaract/writes_to_draft"].values()
    logic = [each["invaract/fingerprints"] for each in metadata if "invaract/fingerprints" in each]
    ranged = released("range") if Path("range.json").exists() else {}
    references = [each["invaract/writes"][0] for each in ranged.get("materializations", ())]
    return [
        *(("RecordedWrite", each) for each in records().values()),
        *(("RecordedWrite", it) for each in metadata for it in each.get("invaract/writes", ())),
        *(("_Refusal", it["invaract/refusal"]) for it in metadata if "invaract/refusal" in it),
        *(("RecordedWrite", it) for each in handed_over for it in each),
        *(("ObservedWrite", it) for each in to_draft for it in each),
        *(("_StoredLogic", each) for each in logic),
        *(("_Note", each) for each in ranged.get("notes", ())),
        *(("_NoteReference", each) for each in references),
        *(("News", from_pipes(each)) for each in pipes["messages"]),
        ("JobTerms", from_pipes(pipes["extras"])),
        ("_Published", released("published")),
        ("_Cursor", released("cursor")),
        *released("rare_values").items(),
    ]
