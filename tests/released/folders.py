"""The folders of the releases, and the stored values in the current one."""

import json
from pathlib import Path

import pytest

from tests.released import outputs
from tests.released.models import PIPES_MODELS

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*.[0-9]*"))


def having(name):
    """Run a test only on the releases that have this JSON file."""
    folders = [each for each in RELEASES if (each / f"{name}.json").exists()]
    assert folders, f"no release has {name}.json"
    return pytest.mark.parametrize("released", folders, ids=lambda it: it.name, indirect=True)


def records():
    return {file.name: json.loads(file.read_text()) for file in outputs.record_files()}


def stored_values(released):
    """List every stored value of a release, each with the name of its model."""
    notes = released("hand_overs")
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
        ("_Published", released("published")),
        ("_Cursor", released("cursor")),
        *(pair for pair in released("rare_values").items() if pair[0] not in PIPES_MODELS),
    ]
