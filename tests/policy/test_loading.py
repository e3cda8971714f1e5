import pickle
from datetime import date

import jsonschema
import pytest
import yaml

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.policy import (
    InvalidPolicyError,
    check_policy_files,
    load_policy,
    parse_policy,
)
from invaract_dagster.policy.loading import as_policy, looks_like_policy
from invaract_dagster.policy.model import PolicyDocument
from invaract_dagster.verify import VerificationOptions
from tests.support.corpora import expected_outcomes
from tests.support.policy import contract, policy, text

TYPED = "require_dataset_type, scope: outputs"
EXEMPT = "exemptions: [{contractId: orders, policyIds: [p], reason: old, reviewBy: 2030-06-01}]"
LAST_DAY, DAY_AFTER = date(2030, 6, 1), date(2030, 6, 2)


@pytest.mark.parametrize(("path", "expected"), expected_outcomes("invaract", "policy"))
def test_corpus(path, expected):
    loaded, problems = check_policy_files(path)
    if "customPolicyTypes" in path.read_text():
        assert loaded is None
        assert "JVM class" in problems[0].remediation
    else:
        assert expected == ("invalid" if not loaded else "warnings" if problems else "valid")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (text("require_catalog, scope: output"), "Did you mean 'outputs'"),
        (text("require_catalog, mode: block"), "enforce"),
        (text("require_catalog, technology: ' '"), "blank"),
        (text("require_catalog, when: {sensitivitytag: pii}"), "Did you mean 'sensitivityTag'"),
        (text("require_format, formats: []"), "empty list"),
        (text("require_catalogue"), "Did you mean 'require_catalog'"),
        (text("require_dataset_type, typs: SOURCE"), "Did you mean 'types'"),
        (text(rest="polices: []"), "Did you mean 'policies'"),
        (text(rest="typeGuarantees: {enabled: [data_asset_constraint]}"), "_constraints'"),
        (text("require_dataset_type, types: [SORCE]"), "Did you mean 'SOURCE'"),
        (text("require_field, name: a, fieldType: 'array<'"), "not a type"),
        (text("field_naming_convention, pattern: '[a-z&&[^b]]'"), "regular expression"),
        (text(TYPED, EXEMPT.replace("06-01", "02-30")), "not a date"),
        (text(TYPED, EXEMPT.replace("[p]", "[]")), "empty list"),
        (text(TYPED, EXEMPT.replace("reason: old,", "")), "reason: is missing"),
        (text(rest="inject: {minVerificationOptions: {roleConsistancy: 1}}"), "'roleConsistency'"),
        (text(rest="inject: {rules: [{type: required_group_by}]}"), "list of columns"),
        (text(rest="controlTables: [{location: a}, {location: a/}]"), "duplicate location"),
        (text(rest="policies: {id: p}"), "must be a list"),
        ("id: a\nversion: 1.0\noutputs: []", "a contract, not a policy"),
    ],
)
def test_errors(source, words):
    with pytest.raises(InvalidPolicyError, match=words):
        parse_policy(source)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (text("require_approval"), "is never evaluated"),
        (text("require_catalog, properties: {technology: hive}"), "beside 'type'"),
        (text("require_extension, key: a, scope: inputs"), "whole contract"),
        (text(rest="typeGuarantees: {enabled: [mine]}"), "is never evaluated"),
        (text(rest="customPolicyTypes: {require_field: a:b}"), "built in"),
        (text(rest="controlTables: [{location: a, owner: b}]"), "require_control_registration"),
    ],
)
def test_warnings(source, words):
    loaded = parse_policy(source)
    (warning,) = loaded.warnings()
    assert words in str(warning)
    assert loaded.type_guarantees == ()


def test_problems_of_all_layers_come_at_once(tmp_path):
    base, overlay = tmp_path / "base.yaml", tmp_path / "missing.yaml"
    base.write_text("policies:\n  - id: a\n  - {id: a, type: require_field}\n")
    with pytest.raises(InvalidPolicyError) as caught:
        load_policy(base, [overlay])
    places = [(problem.file, problem.line) for problem in caught.value.errors]
    assert places == [(base, 1), (base, 2), (base, 3), (base, 3), (overlay, None)]


def test_an_exemption_holds_through_its_last_day():
    loaded = policy(TYPED, EXEMPT)
    assert loaded.findings(contract(), LAST_DAY) == loaded.warnings(LAST_DAY) == ()
    assert len(loaded.findings(contract(), DAY_AFTER)) == len(loaded.warnings(DAY_AFTER)) == 1
    assert loaded.findings(contract().model_copy(update={"id": "other"}), LAST_DAY)
    (due,) = loaded.expiring(date(2030, 5, 2))
    assert (due.contract_id, due.line) == ("orders", 3)
    assert loaded.expiring(date(2030, 5, 1)) == loaded.expiring(DAY_AFTER) == ()


def test_an_overlay_lifts_nothing():
    def settings(on, mode):
        return (
            f"inject: {{minVerificationOptions: {{roleConsistency: {on}}}}}\n"
            f"typeGuarantees: {{enabled: [data_asset_schema_consistency], {mode}}}\n"
        )

    base = policy(TYPED, settings(True, ""))
    overlay = policy(TYPED, settings(False, "mode: warn") + EXEMPT)
    for both in (base | overlay, overlay | base | base):
        assert len(both.findings(contract(), LAST_DAY)) == 1
        assert both.min_options == VerificationOptions(role_consistency=True)
        assert [guarantee.enforced for guarantee in both.type_guarantees] == [True]
        assert ["both apply" in each.message for each in both.warnings(LAST_DAY)] == [True]
        assert pickle.loads(pickle.dumps(both)) == parse_policy(both.to_documents()) == both
    assert not overlay.type_guarantees[0].enforced


def test_injected_rules_are_added_once():
    rules = "rules: [{type: forbid_cross_join}, {type: required_group_by, columns: [a]}]"
    original = contract(root="rules: [{type: forbid_cross_join}]")
    injected = policy(rest=f"inject: {{{rules}}}").inject_into(original)
    assert injected == contract(root=rules)
    assert injected.path == original.path
    assert injected.position(("outputs", 0)) == original.position(("outputs", 0))


def test_as_policy(tmp_path):
    base, overlay = tmp_path / "a.yaml", tmp_path / "b.yaml"
    base.write_text(text(TYPED))
    overlay.write_text(text())
    assert as_policy([base, str(overlay)]).paths == (base, overlay)
    assert as_policy(as_policy(base)).paths == (base,)
    assert as_policy(None) is None
    for unusable in (True, "", {"version": 1}):
        with pytest.raises(ConfigurationError, match="org_policy"):
            as_policy(unusable)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("version policies", True),
        ("typeguarantees", True),
        ("version", False),
        ("version ouputs policies", False),
        ("id version policies", False),
    ],
)
def test_looks_like_policy(keys, expected):
    assert looks_like_policy(dict.fromkeys(keys.split())) is expected


def test_the_schema_knows_each_types_own_keys():
    validator = jsonschema.Draft202012Validator(PolicyDocument.model_json_schema())
    entries = ["require_format, formats: csv", "require_format, formats: [csv]", "require_format"]
    documents = [yaml.safe_load(text(entry)) | {"version": "1"} for entry in entries]
    assert list(map(validator.is_valid, documents)) == [True, True, False]


def test_a_loaded_policy_takes_a_file_as_its_overlay(tmp_path):
    overlay = tmp_path / "overlay.yaml"
    overlay.write_text("{version: '1', inject: {minVerificationOptions: {roleConsistency: true}}}")
    policy = as_policy([parse_policy({"version": "1", "policies": []}), overlay])
    assert (len(policy.layers), policy.min_options.role_consistency) == (2, True)
