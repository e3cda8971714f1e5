import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from invaract_dagster.cli import main
from tests.support.corpora import expected_outcomes

ROOT = Path(__file__).parents[2]
CONTRACT = "{id: a, version: 1.10, outputs: [{name: 2024, location: x, %s}]}"
POLICY = "{version: 1.0, policies: [{id: a, %s}]}"


def committed(kind):
    return json.loads((ROOT / "schemas" / f"{kind}.schema.json").read_text())


def errors(kind, text):
    document = json.loads(json.dumps(yaml.safe_load(text), default=str))
    validator = jsonschema.Draft202012Validator(committed(kind))
    return [error.message for error in validator.iter_errors(document)]


@pytest.mark.parametrize("kind", ["contract", "policy"])
def test_the_committed_schema_is_current(kind, capsys):
    assert main(["schema", kind]) == 0
    remediation = f"invaract-dagster schema {kind} > schemas/{kind}.schema.json"
    assert json.loads(capsys.readouterr().out) == committed(kind), remediation
    jsonschema.Draft202012Validator.check_schema(committed(kind))


@pytest.mark.parametrize("path", sorted((ROOT / "contracts").glob("*.yaml")), ids=lambda p: p.name)
def test_the_examples_contracts_are_accepted(path):
    assert errors("contract", path.read_text()) == []


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        pytest.param(kind, case.values[0], marks=case.marks, id=case.id)
        for kind in ("contract", "policy")
        for case in expected_outcomes("invaract", kind)
        if case.values[1] != "invalid"
    ],
)
def test_the_corpus_valid_files_are_accepted(kind, path):
    assert errors(kind, path.read_text()) == []


@pytest.mark.parametrize(
    ("scope", "accepted"), [("[a, 2024]", True), ("a", True), ("[]", False), ("{a: b}", False)]
)
def test_both_schemas_describe_the_outputs_of_a_rule(scope, accepted):
    rules = f"rules: [{{type: forbid_cross_join, outputs: {scope}}}]"
    assert (errors("contract", f"{{id: a, version: 1.0, {rules}}}") == []) == accepted
    assert (errors("policy", f"{{version: 1.0, inject: {{{rules}}}}}") == []) == accepted


@pytest.mark.parametrize(
    ("kind", "keys", "accepted"),
    [
        ("contract", "type: data_asset", True),
        ("contract", "type: null, csv: {sep: ';', header: 'TRUE'}", True),
        ("contract", "optional: true", True),
        ("contract", "type: asset", False),
        ("contract", "schema: null", False),
        ("contract", "schema: {fields: [{name: id}]}", False),
        ("contract", "csv: {seperator: ';'}", False),
        ("policy", "type: require_extension, key: tier, value: 1, mode: Warn", True),
        ("policy", "type: require_dataset_type, types: control", True),
        ("policy", "type: require_field", False),
        ("policy", "type: require_dataset_type, scope: both", False),
    ],
)
def test_the_schema_is_as_lenient_as_the_loader(kind, keys, accepted):
    text = (CONTRACT if kind == "contract" else POLICY) % keys
    assert (errors(kind, text) == []) == accepted
