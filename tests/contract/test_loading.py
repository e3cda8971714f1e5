import copy
import json
import pickle
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from invaract_dagster.contract import (
    Contract,
    Dataset,
    DatasetType,
    Field,
    InvalidContractError,
    check_contract_file,
    load_contract,
    parse_contract,
)
from tests.support.corpora import expected_outcomes

ORDERS = """\
id: orders
version: 1.10
owner: sales
reviewed: 2026-01-31
extensions: {owner: finance, tier: 1.10, retention: {days: 30, legal: true}}
customRuleTypes: {zen: this}
rules: [{type: required_group_by, columns: [2024, no]}, {type: zen, limit: 3, unset: null}]
inputs:
  - {name: raw, location: raw/orders, schema: {fields: [&id {name: id, type: long}]}}
outputs:
  - name: orders
    type: data_asset
    location: gold/orders
    derivedFrom: []
    catalog: {required: true, namespace: [gold]}
    csv: {sep: ";", header: yes}
    schema:
      fields:
        - {<<: *id, required: "TRUE", constraints: [{type: range, gte: 0}]}
        - {name: on, type: string, required: true, nullable: true, description: null}
        - {name: 010, type: struct, properties: [{name: True, type: date}]}
"""


@pytest.mark.parametrize(("path", "expected"), expected_outcomes("invaract", "contract"))
def test_corpus(path, expected):
    check = check_contract_file(path)
    assert bool(check.errors) == (check.contract is None) == (expected == "invalid")
    if check.contract:
        assert [w for w in check.warnings if "'compatibility'" not in w.message] == []
        assert parse_contract(check.contract.to_document()) == check.contract


def test_a_contract_means_what_its_author_typed():
    contract = parse_contract(ORDERS)
    (output,) = contract.outputs
    assert (contract.reference, contract.warnings) == ("orders@1.10.0", ())
    assert [(field.name, field.nullable) for field in output.fields] == [
        ("id", False),
        ("on", True),
        ("010", True),
    ]
    assert output.fields[2].properties[0].name == "True"
    assert (output.type, contract.inputs_of(output)) == (DatasetType.DATA_ASSET, ())
    assert (output.csv.delimiter, output.csv.header) == (";", True)
    assert contract.rules[0].properties == {"columns": ["2024", "no"]}
    assert contract.extensions == {
        "owner": "finance",
        "reviewed": "2026-01-31",
        "tier": 1.1,
        "retention": {"days": 30, "legal": True},
    }
    assert str(contract.extensions["tier"]) == "1.10"
    assert "this" not in sys.modules


def test_origin_survives_pickling_and_takes_no_part_in_equality(tmp_path):
    path = tmp_path / "orders.yaml"
    path.write_text(ORDERS + "statsu: draft\n")
    contract = pickle.loads(pickle.dumps(load_contract(str(path))))
    assert (contract.path, contract.position(("outputs", 0, "type"))) == (path, (12, 5))
    assert [warning.line for warning in contract.warnings] == [22]
    stored = parse_contract(json.loads(json.dumps(contract.to_document())))
    assert (stored.path, stored.position(("id",))) == (None, None)
    assert {stored} == {contract} == {parse_contract(json.dumps(contract.to_document()))}


def test_all_problems_come_at_once(tmp_path):
    path = tmp_path / "bad.yaml"
    path.write_text(
        "id: a\nid: b\nversion: one\ninputs: [{name: raw, locaton: x}]\n"
        "outputs:\n  - name: o\n    location: o\n    type: CONTRL\n    derivedFrom: [rae]\n"
    )
    with pytest.raises(InvalidContractError) as raised:
        load_contract(path)
    assert [(error.line, error.key, error.remediation[:23]) for error in raised.value.errors] == [
        (2, "", "Keep one of the two. If"),
        (3, "version", "Write MAJOR.MINOR or MA"),
        (4, "inputs[0].location", "Did you mean 'location'"),
        (8, "outputs[0].type", "Did you mean 'CONTROL'?"),
        (9, "outputs[0].derivedFrom[0]", "Did you mean 'raw'?"),
    ]
    assert f"{path}:8:5: error: outputs[0].type: must be" in str(raised.value)


def test_a_missing_file_is_a_problem(tmp_path):
    contract, (problem,) = check_contract_file(tmp_path / "none.yaml")
    assert (contract, problem.message) == (None, "no such file")


def test_models_built_in_code():
    assert not Field(name="a", type="long", required=True).nullable
    assert Field(name="a", type="long").nullable
    output = Dataset(name="o", location="o", schema=None, save_mode="append", type="control")
    contract = Contract(id="a", version="1.2", outputs=[output], custom_rule_types={"a": "b"})
    assert parse_contract(contract.to_document()) == contract
    assert (contract.version, contract.extensions, contract.path) == ("1.2.0", {}, None)


def test_every_key_is_described_for_editors():
    schema = json.loads((Path(__file__).parents[2] / "schemas/contract.schema.json").read_text())
    for model in (schema, *schema["$defs"].values()):
        assert all(key["description"] for key in model.get("properties", {}).values())


def test_a_wide_contract_with_anchors_loads():
    fields = ", ".join(f"{{<<: *t, name: c{n}}}" for n in range(2000))
    contract = parse_contract(
        "id: a\nversion: 1.0\nx: &t {type: long, required: true}\n"
        f"inputs: [{{name: i, location: i, schema: &s {{fields: [{fields}]}}}}]\n"
        "outputs: [{name: o, location: o, schema: *s}]"
    )
    assert len(contract.outputs[0].fields) == 2000


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.data())
def test_any_value_anywhere_is_refused_or_round_trips(data):
    document = parse_contract(ORDERS).to_document()
    holder, key = data.draw(st.sampled_from(list(_slots(document))))
    odd = [None, "", "x", -1, 1.5, True, [], [None], [[]], {}, {1: {}}, float("nan"), b"x", {1}]
    holder[key] = copy.deepcopy(data.draw(st.sampled_from(odd)))
    try:
        contract = parse_contract(document)
    except InvalidContractError as error:
        problems = error.errors
    else:
        assert parse_contract(contract.to_document()) == contract
        return
    assert problems
    assert all(problem.key and problem.remediation for problem in problems)


def test_examples_keep_their_spelling_and_only_a_wrong_type_is_a_warning():
    text = """
        id: phones
        version: 1.0.0
        outputs:
          - name: phones
            location: gold/phones
            schema:
              fields:
                - {name: phone, type: string, examples: [+15550100, 1.10, 7]}
                - {name: calls, type: long, examples: [many]}
    """
    contract = parse_contract(text)
    assert contract.outputs[0].fields[0].examples == ("+15550100", "1.10", 7)
    assert parse_contract(contract.to_document()).outputs == contract.outputs
    assert ["no stand-in will hold it" in each.message for each in contract.warnings] == [True]
