"""The lint, where contracts spell one dataset differently or name it by a pattern."""

import pytest

from invaract_dagster.contract import parse_contract
from invaract_dagster.lint import lint_contracts
from tests.support.lint import CONSUMPTION, SCHEMAS, contract, dataset, field, guarantees, outline

BOTH = ["reader", "writer"]
CONNECTED = [
    ("exports/batch_*", "exports/batch_*"),
    ("exports/batch_*", "exports/batch_7"),
    ("exports/batch_*", "exports/batch_2026*"),
    ("exports/batch_7", "exports/batch_*"),
    ("gold.orders_*", "GOLD.ORDERS_EU"),
    ("jdbc:jdbc:h2:mem:shop/APP.SALES", "jdbc:h2:mem:shop/app.sales"),
]


def lint(written, read, *enabled, **reading):
    contracts = [
        contract("writer", writes=dataset(written)),
        contract("reader", reads=dataset(read, **reading)),
    ]
    return outline(lint_contracts(contracts, guarantees(*enabled) if enabled else None))


@pytest.mark.parametrize(("written", "read"), CONNECTED)
def test_a_producer_and_a_consumer_are_compared(written, read):
    assert lint(written, read, type="SOURCE") == [("FAIL", "role_contradiction", BOTH)]
    assert lint(written, read, type="CONTROL") == [("WARN", "control_or_data_asset", BOTH)]
    assert lint(written, read, CONSUMPTION) == [("OK", CONSUMPTION, ["writer"])]
    assert lint(written, read, SCHEMAS) == [("OK", SCHEMAS, BOTH)]
    assert lint(written, read, SCHEMAS, fields=[field("id", "date")]) == [("FAIL", SCHEMAS, BOTH)]


@pytest.mark.parametrize(
    ("written", "read", "check"),
    [
        ("exports/eu_*", "exports/*_2026", "pattern_overlap"),
        ("s3://lake/exports/batch_7", "exports/batch_*", "suffix_match"),
        ("main.gold.orders", "Gold/Orders", "suffix_match"),
        ("main.gold.orders", "GOLD.ORDERS", "suffix_match"),
        ("jdbc:h2:mem:shop/APP.SALES", "app.sales", "suffix_match"),
        ("exports/eu_*", "exports/us_*", None),
        ("exports/*", "exports/a/b", None),
        ("gold/orders", "Gold/Orders", None),
    ],
)
def test_what_is_not_proven_to_be_one_dataset_only_warns(written, read, check):
    assert lint(written, read, type="SOURCE") == ([("WARN", check, BOTH)] if check else [])


@pytest.mark.parametrize("read", ["gold/rides/day=*", "gold/rides/year=2026/city=oslo/"])
def test_a_reader_of_a_partition_is_a_reader_of_the_dataset(read):
    assert lint("gold/rides", read, type="SOURCE") == [("FAIL", "role_contradiction", BOTH)]
    assert lint("gold/rides", read, CONSUMPTION) == [("OK", CONSUMPTION, ["writer"])]
    assert lint("gold/rides_v2", read, type="SOURCE") == []


def test_two_locations_under_one_pattern_are_not_one_dataset():
    contracts = [
        contract("one", writes=dataset("exports/batch_1")),
        contract("two", writes=dataset("exports/batch_2")),
        contract("all", reads=dataset("exports/batch_*")),
    ]
    assert outline(lint_contracts(contracts)) == []


def test_a_contracts_own_narrower_output_outranks_its_pattern():
    manifest = dataset("exports/manifest", fields=[field("id", "string")], name="manifest")
    outputs = [dataset("exports/*"), manifest]
    writer = parse_contract({"id": "writer", "version": "1.0.0", "outputs": outputs})
    found = lint_contracts([writer, contract("reader", reads=manifest)], guarantees(SCHEMAS))
    assert outline(found) == [("OK", SCHEMAS, BOTH)]


def test_a_disagreement_about_a_pattern_is_not_repeated_at_each_location_under_it():
    contracts = [
        contract("writer", writes=dataset("exports/*")),
        contract("reader", reads=dataset("exports/*", fields=[field("id", "date")])),
        contract("other", reads=dataset("exports/*", "SOURCE")),
        *(contract(f"batch{n}", reads=dataset(f"exports/{n}")) for n in range(3)),
    ]
    assert outline(lint_contracts(contracts, guarantees(SCHEMAS))) == [
        ("FAIL", "role_contradiction", ["other", "writer"]),
        ("FAIL", SCHEMAS, BOTH),
    ]
