"""Loading `optional` on a dataset and `outputs` on a rule."""

import pytest

from invaract_dagster.contract import parse_contract
from invaract_dagster.policy import parse_policy

NAMES = ("orders", "audit", "1.10", None)


def contract(rule="", output=""):
    schema = "schema: {fields: [{name: id, type: int}]}"
    return parse_contract(f"""
        id: c
        version: 1.0
        outputs:
          - {{name: orders, location: a, {schema}, {output}}}
          - {{name: audit, location: b, {schema}}}
          - {{name: 1.10, location: c, {schema}}}
        rules: [{{type: forbid_cross_join, {rule}}}]
    """)


def covered(rule):
    return tuple(filter(rule.applies_to, NAMES))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", NAMES),
        ("outputs: null", NAMES),
        ("outputs: [orders, 1.10]", ("orders", "1.10")),
        ("outputs: audit", ("audit",)),
    ],
)
def test_a_rule_applies_to_the_outputs_that_it_names(keys, expected):
    loaded = contract(keys)
    assert (covered(loaded.rules[0]), loaded.warnings) == (expected, ())
    assert parse_contract(loaded.to_document()) == loaded


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("outputs: [audit, ordres]", "Did you mean 'orders'?"),
        ("outputs: 'orders, audit'", "is not a declared output"),
        ("outputs: []", "is empty, so the rule applies to every output"),
        ("outputs: {orders: true}", "is not an output's name"),
        ("outputs: [orders, null]", "is not an output's name"),
    ],
)
def test_a_mistaken_scope_warns_and_switches_the_rule_off_nowhere(keys, said):
    loaded = contract(keys)
    (warning,) = loaded.warnings
    assert said in str(warning)
    assert covered(loaded.rules[0]) == NAMES
    assert parse_contract(loaded.to_document()) == loaded


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("optional: on Sundays", "neither true nor false"),
        ("options: true", "Did you mean 'optional'?"),
        ("required: false", "Write 'optional: true'."),
    ],
)
def test_a_mistaken_optional_warns_and_relaxes_nothing(keys, said):
    loaded = contract(output=keys)
    (warning,) = loaded.warnings
    assert said in str(warning)
    assert loaded == contract()


def test_the_document_that_is_digested_holds_the_keys_only_when_they_are_used():
    plain = contract(output="optional: false").to_document()
    assert "optional" not in plain["outputs"][0]
    assert plain["rules"] == [{"type": "forbid_cross_join"}]
    assert contract(output="optional: Yes").to_document()["outputs"][0]["optional"] is True


@pytest.mark.parametrize(
    ("scope", "expected"),
    [("[orders, theirs]", [("orders",)]), ("[theirs]", []), ("null", [NAMES])],
)
def test_an_injected_rule_applies_to_the_outputs_of_those_names_in_any_contract(scope, expected):
    rule = f"{{type: forbid_unconditional_delete, outputs: {scope}}}"
    policy = parse_policy(f"{{version: '1', inject: {{rules: [{rule}]}}}}")
    injected = policy.inject_into(contract())
    assert policy.warnings() == ()
    assert [covered(each) for each in injected.rules[1:]] == expected
    assert policy.inject_into(injected) == injected == parse_contract(injected.to_document())


def test_a_contract_cannot_narrow_an_injected_rule():
    policy = parse_policy("{version: '1', inject: {rules: [{type: forbid_cross_join}]}}")
    assert covered(policy.inject_into(contract("outputs: [orders]")).rules[-1]) == NAMES
