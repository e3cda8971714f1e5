"""What a release stored is read whole today, and leads to the same verdicts.

`capture.py` made these files with the release itself. Never edit one to make a test pass.
"""

import json
import re
from pathlib import Path

import dagster as dg
import pydantic
import pytest
from dagster._core.events import EngineEventData

from invaract_dagster.contract import parse_contract
from invaract_dagster.drafts.files import read_drafts
from invaract_dagster.evidence import load_evidence, save_record
from invaract_dagster.orchestration.event_log.attempts import RangeReader, referenced_note
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.writes.stored import FORMAT_VERSION
from tests.released import outputs
from tests.released.folders import having, records, stored_values
from tests.released.models import (
    MIGRATED_KEYS,
    PIPES_MODELS,
    RETIRED_FIELDS,
    released_name,
    stored_models,
)
from tests.support.lake import Sensor, contract, statuses, writer
from tests.support.shop import Shop

# Verdicts that a release got wrong, by the contract and the violations that it found.
CORRECTED = {
    # An input that was taken to an RDD is unproven, not missing.
    ("customers", "MISSING_INPUT", "UNSUPPORTED_CONTRACT_FEATURE"): {
        "violations": ["UNSUPPORTED_CONTRACT_FEATURE"],
        "roles": {"changes": "CannotDetermine", "batch": "CannotDetermine"},
    },
}
SET_ONLY_THROUGH_PIPES = {("WriteStatistics", key) for key in ("deltaVersion", "icebergSnapshotId")}


def key_paths(value, path=""):
    if isinstance(value, list):
        return {it for each in value for it in key_paths(each, f"{path}[]")}
    members = value.items() if isinstance(value, dict) else ()
    return {path, *(it for key, each in members for it in key_paths(each, f"{path}.{key}"))}


def fields_set_in(value):
    if isinstance(value, tuple):
        return {it for each in value for it in fields_set_in(each)}
    if not isinstance(value, pydantic.BaseModel):
        return set()
    model, names = type(value), value.model_fields_set
    own = {(released_name(model), model.model_fields[name].alias or name) for name in names}
    return own.union(*(fields_set_in(getattr(value, name)) for name in names))


def unknowns_counted(value):
    """Return JSON in which each write has the number of its unknown facts, in any format."""
    if isinstance(value, list):
        return list(map(unknowns_counted, value))
    if not isinstance(value, dict):
        return value
    facts = {key: part for key, part in value.items() if key in {"unknowns", *MIGRATED_KEYS}}
    count = sum(len(part) if isinstance(part, list) else 1 for part in facts.values())
    rest = {key: unknowns_counted(part) for key, part in value.items() if key not in facts}
    return {**rest, "unknowns": count}


def test_each_stored_value_is_read_whole_and_stored_again_as_it_was(released):
    for name, stored in stored_values(released):
        again = stored_models()[name].from_json(json.dumps(stored)).to_json()
        kept = {key: value for key, value in stored.items() if (name, key) not in RETIRED_FIELDS}
        expected = {**kept, "formatVersion": FORMAT_VERSION}
        assert unknowns_counted(again) == unknowns_counted(expected)
        assert stored_models()[name].from_json(again).to_json() == again


def test_a_released_cursor_makes_the_sensor_bring_the_instance_up_to_date(released):
    with dg.DagsterInstance.ephemeral() as instance:
        shop = Shop(instance).load(writer("orders"), contracts=parse_contract(contract("orders")))
        sensor = Sensor(shop.defs, instance)
        sensor.cursor = json.dumps(released("cursor"))
        assert statuses(sensor.tick()) == {"orders": "passed"}
        assert sensor.tick() == {}


def test_the_files_set_every_field_that_the_release_could_store(released):
    values = tuple(stored_models()[name].from_json(it) for name, it in stored_values(released))
    keys = released("stored_fields")
    fields = {
        (model, key) for model in keys.keys() - PIPES_MODELS - {"Obstacle"} for key in keys[model]
    }
    fields -= {("ObservedWrite", key) for key in MIGRATED_KEYS}
    assert fields - fields_set_in(values) - SET_ONLY_THROUGH_PIPES == fields & RETIRED_FIELDS


def test_each_record_gets_the_same_verdict_even_when_stored_again(released):
    before, today = released("verdicts"), records()
    assert set(before) == set(today)
    for name, verdict in before.items():
        correction = CORRECTED.get((today[name]["contractId"], *verdict["violations"]), {})
        assert outputs.verdict_of(today[name]) == verdict | correction
        stored_again = RecordedWrite.from_json(today[name]).to_json()
        assert outputs.verdict_of(stored_again) == verdict | correction


@pytest.mark.usefixtures("released")
def test_the_evidence_folders_load_and_their_records_keep_their_file_names(tmp_path):
    for folder in {file.parent for file in outputs.record_files()}:
        evidence = load_evidence(folder)
        assert (evidence.skipped, bool(evidence.records)) == ((), True)
    for name, stored in records().items():
        assert save_record(RecordedWrite.from_json(stored), tmp_path).name == name


def test_the_checks_judge_the_stored_asset_events_as_they_did(released):
    assert released("check_results").items() <= (
        outputs.check_results(released("asset_events")).items()
    )


@having("range")
def test_each_partition_of_a_range_finds_its_writes_in_the_log_of_the_run(released):
    stored = released("range")

    @dg.op
    def log_notes(context):
        for note in stored["notes"]:
            data = EngineEventData({"invaract/writes_of_range": dg.MetadataValue.json(note)})
            dg.DagsterEvent.engine_event(context.get_step_execution_context(), "A note.", data)

    @dg.job
    def backfill():
        log_notes()

    with dg.DagsterInstance.ephemeral() as instance:
        run_id, reader = (
            backfill.execute_in_process(instance=instance).run_id,
            RangeReader(instance),
        )
        notes = [referenced_note(each["invaract/writes"]) for each in stored["materializations"]]
        found = [[(it.output, it.state) for it in reader.writes(run_id, each)] for each in notes]
    assert found == 4 * [4 * [("ledger", "landed")]]


@having("every_key")
def test_each_key_of_a_contract_and_a_policy_means_what_it_meant(released):
    assert outputs.every_key() == released("every_key")


@pytest.mark.usefixtures("released")
def test_an_unchanged_contract_keeps_its_digest():
    digests = [(it["contractDigest"], outputs.report_of(it)) for it in records().values()]
    assert [it for it, _ in digests] == [it.to_record().contract_digest for _, it in digests] != []


@pytest.mark.usefixtures("released")
def test_no_file_names_a_folder_of_the_machine_that_made_it():
    texts = {file: file.read_text() for file in Path().rglob("*") if file.is_file()}
    local = re.compile(r"(?<![\w.])/(home|private|root|tmp|Users|var|work)/")
    assert [file for file, text in texts.items() if local.search(text)] == []


def test_the_published_contract_loads(released):
    document = released("published")["contract"]
    assert parse_contract(document).to_document() == document


def test_the_drafts_load_and_merge_into_the_same_contract(released):
    for draft in read_drafts([Path("drafts")]):
        assert draft.contract.warnings == ()
    assert outputs.merged_drafts() == released("merged_drafts")


@pytest.mark.parametrize("command", outputs.COMMANDS)
def test_a_command_gives_every_key_and_every_failure_that_it_gave(released, command):
    def failures(run):
        return {it["check"] for it in run["output"]["findings"] if it["level"] == "FAIL"}

    before, today = released(command), outputs.command_output(command)
    assert key_paths(before) - key_paths(today) == set()
    assert today["output"]["formatVersion"] == before["output"]["formatVersion"]
    assert today["status"] == before["status"]
    assert failures(today) >= failures(before) != set()


def test_an_event_has_every_key_that_it_had(released):
    events = [outputs.report_of(each).to_event() for each in records().values()]
    # The orchestrator names these, and not the event's format.
    before = [{**it, "job": {**it["job"], "attributes": {}}} for it in released("events")]
    assert key_paths(before) - key_paths(events) == set()
    assert {it["schemaVersion"] for it in events} == {it["schemaVersion"] for it in before}
