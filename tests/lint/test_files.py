from datetime import date

import pytest

from invaract_dagster.lint import lint_paths
from tests.support.corpora import expected_outcomes
from tests.support.lint import contract, contract_text, dataset, outline

POLICY = """
version: "1"
policies:
  - {id: typed, type: require_dataset_type}
exemptions:
  - {contractId: a, policyIds: [typed], reason: moving, reviewBy: 2030-01-31}
"""


def test_a_broken_file_is_a_finding_and_the_rest_are_still_compared(tmp_path):
    (tmp_path / "a.yaml").write_text(contract_text("a", writes=dataset()))
    (tmp_path / "broken.yml").write_text("id: [")
    result = lint_paths([tmp_path], extra_contracts=[contract("b", reads=dataset(type="SOURCE"))])
    assert [f.check for f in result.findings] == ["contract", "role_contradiction"]
    assert result.findings[0].subjects[0].file == tmp_path / "broken.yml"


def test_a_policy_is_not_taken_for_a_contract(tmp_path):
    (tmp_path / "other.yaml").write_text(POLICY)
    (tmp_path / "bare.yaml").write_text("version: 1")
    assert outline(lint_paths(tmp_path, tmp_path / "bare.yaml")) == [("FAIL", "no_contracts", [])]


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (date(2029, 1, 1), []),
        (date(2030, 1, 31), [("WARN", "expiring_exemption", ["a"])]),
        (date(2030, 2, 1), [("WARN", "policy", []), ("FAIL", "policy/typed", ["a"])]),
    ],
)
def test_an_exemption_warns_before_it_ends_and_then_stops_holding(tmp_path, today, expected):
    (tmp_path / "a.yaml").write_text(contract_text("a", writes=dataset(type=None)))
    (tmp_path / "policy.yaml").write_text(POLICY)
    assert outline(lint_paths(tmp_path, tmp_path / "policy.yaml", today=today)) == expected


def test_a_missing_policy_fails(tmp_path):
    result = lint_paths([], tmp_path / "gone.yaml", extra_contracts=[contract("a")])
    assert outline(result) == [("FAIL", "policy", [])]


@pytest.mark.parametrize(("path", "expected"), expected_outcomes("invaract", "contract"))
def test_corpus_contracts_fail_exactly_when_invalid(path, expected):
    assert lint_paths(path).failed == (expected == "invalid")
