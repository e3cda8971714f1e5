import pytest

from invaract_dagster.lint import lint_contracts
from tests.support.lint import contract, contract_text, dataset, outline

PRODUCER = contract("a", writes=dataset())


def test_a_contradiction_names_the_location_and_points_at_both_sides():
    reads = dataset("./gold//orders/", "SOURCE", name="feed")
    result = lint_contracts([PRODUCER, contract("b", reads=reads)])
    (finding,) = result.findings
    assert result.failed
    assert all(word in finding.message for word in ("'gold/orders'", "a@1.0.0", "b@1.0.0"))
    assert [(s.contract_id, s.dataset, s.file.name) for s in finding.subjects] == [
        ("b", "feed", "b.yaml"),
        ("a", "orders", "a.yaml"),
    ]
    lines = contract_text("b", reads=reads).splitlines()
    assert lines[finding.subjects[0].line - 1].strip() == "type: SOURCE"


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        ({"reads": dataset()}, None),
        ({"reads": dataset(type=None)}, None),
        ({"reads": dataset("rosegold/orders", "SOURCE")}, None),
        ({"reads": dataset("Gold/Orders", "SOURCE")}, None),
        ({"reads": dataset(type="CONTROL")}, "control_or_data_asset"),
        ({"writes": dataset()}, "several_producers"),
        ({"reads": dataset("s3://lake/gold/orders", "SOURCE")}, "suffix_match"),
        ({"reads": dataset("orders", "SOURCE")}, "suffix_match"),
        ({"reads": dataset("/lake/gold/orders")}, "suffix_match"),
    ],
)
def test_what_is_unproven_at_most_warns(other, warning):
    result = lint_contracts([PRODUCER, contract("b", **other)])
    assert outline(result) == ([("WARN", warning, ["a", "b"])] if warning else [])


def test_table_names_match_by_dotted_suffix():
    a = contract("a", writes=dataset("main.gold.orders"))
    b = contract("b", reads=dataset("gold.orders", "SOURCE"))
    assert outline(lint_contracts([a, b])) == [("WARN", "suffix_match", ["a", "b"])]


def test_credentials_stay_out_of_findings():
    a = contract("a", writes=dataset("s3a://key:hunter2@lake/orders"))
    b = contract("b", reads=dataset("s3://lake/orders", "SOURCE"))
    result = lint_contracts([a, b])
    assert result.failed
    assert "hunter2" not in str([finding.to_json() for finding in result.findings])


def test_one_id_is_never_compared_with_itself_but_hides_no_one_else():
    later = contract("a", reads=dataset(type="SOURCE"), writes=dataset(), version="2.0")
    assert outline(lint_contracts([PRODUCER, later])) == []
    found = outline(lint_contracts([PRODUCER, later, contract("b", writes=dataset())]))
    assert ("FAIL", "role_contradiction", ["a", "b"]) in found


def test_a_repeated_version_warns_unless_it_is_the_same_contract():
    assert lint_contracts([PRODUCER, contract("a", writes=dataset())]).findings == ()
    result = lint_contracts([PRODUCER, contract("a")])
    assert outline(result) == [("WARN", "duplicate_contract", ["a", "a"])]


def test_everyone_at_a_hot_location_is_named_without_listing_every_pair():
    producers = [contract(f"p{n}", writes=dataset()) for n in range(40)]
    readers = [contract(f"r{n}", reads=dataset(type="SOURCE")) for n in range(40)]
    found = outline(lint_contracts(producers + readers))
    pairs = [ids for _, check, ids in found if check == "role_contradiction"]
    assert len(pairs) == 79
    assert len({id for pair in pairs for id in pair}) == 80
