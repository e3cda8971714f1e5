"""Every part of the product gives one answer to whether two locations are the same dataset."""

import dagster as dg
import pytest

from invaract_dagster import contract_assets
from invaract_dagster.contract.compatibility import compare_contracts
from invaract_dagster.guard.scratch.tracking import is_within
from invaract_dagster.lint import lint_contracts
from invaract_dagster.orchestration.binding.matching import Producers, key_for_location
from invaract_dagster.verify import verify
from tests.policy.test_control_table_identity import levels
from tests.support import drafts
from tests.support.lint import contract, dataset

TABLE = "main.gold.orders"
SAME, POSSIBLY, OTHER = "same", "possibly", "other"
SPELLINGS = [
    (TABLE, SAME),
    ("MAIN.GOLD.ORDERS", SAME),
    ("`main`.`gold`.`orders`", SAME),
    ("main/gold/orders", POSSIBLY),
    ("main.gold.orders_v2", OTHER),
]


def writing(location):
    return contract("writer", writes=dataset(location))


def parents(written, read):
    """The assets that the reader's asset depends on, and those that the writers make."""
    writers = [contract(f"w{n}", writes=dataset(each)) for n, each in enumerate(written)]

    @contract_assets([*writers, contract("reader", reads=dataset(read))])
    def assets(context): ...

    reader = assets.get_asset_spec(dg.AssetKey(["state", "reader"]))
    return {dep.asset_key for dep in reader.deps}, assets.keys - {reader.key}


@pytest.mark.parametrize(("spelling", "answer"), SPELLINGS)
def test_what_sees_a_job_knows_the_table_by_each_spelling(spelling, answer):
    table = drafts.dataset(table=tuple(TABLE.split(".")))
    is_it = answer != OTHER
    assert (verify(writing(spelling), drafts.write(table)).violations == ()) == is_it
    assert is_within([spelling], table, None) == is_it

    # An engine reports a name's parts in the case that the job typed.
    typed = drafts.dataset(table=tuple(spelling.replace("`", "").replace("/", ".").split(".")))
    draft = drafts.merged(drafts.write("/a", table), drafts.write("/b", typed)).contract
    assert (len(draft.inputs) == 1) == is_it


@pytest.mark.parametrize(("spelling", "answer"), SPELLINGS)
def test_what_sees_only_contracts_fails_on_proof_and_warns_of_doubt(spelling, answer):
    expected = {SAME: ["FAIL"], POSSIBLY: ["WARN"], OTHER: []}[answer]
    reader = contract("reader", reads=dataset(spelling, "SOURCE"))
    assert [it.level for it in lint_contracts([writing(TABLE), reader]).findings] == expected
    assert levels("require_registered_control_type", spelling, "SOURCE", TABLE) == expected

    changes = compare_contracts(writing(TABLE), writing(spelling)).changes
    rated = {SAME: [], POSSIBLY: ["review"], OTHER: ["breaking"]}[answer]
    assert [change.level for change in changes] == rated


@pytest.mark.parametrize(("spelling", "answer"), SPELLINGS)
def test_the_asset_graph_connects_each_spelling(spelling, answer):
    upstream, written = parents([TABLE], spelling)
    assert (upstream == written) == (answer != OTHER)
    assert (key_for_location(spelling) == key_for_location(TABLE)) == (answer != OTHER)
    producer = Producers([(TABLE, dg.AssetKey("renamed"))]).get(spelling)
    assert (producer == dg.AssetKey("renamed")) == (answer != OTHER)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["exports/batch_*"], "exports/batch_*"),
        (["exports/batch_*"], "exports/batch_7"),
        (["exports/batch_1", "exports/batch_2"], "exports/batch_*"),
        (["silver/orders"], "silver/orders/*.parquet"),
    ],
)
def test_the_asset_graph_connects_a_pattern(written, read):
    upstream, assets = parents(written, read)
    assert upstream == assets


@pytest.mark.parametrize(
    ("location", "key"),
    [
        ("exports/batch_*", "exports/batch"),
        ("exports/*-*-*", "exports"),
        ("landing/*/orders_*.csv", "landing/orders"),
        ("silver/orders/day=*", "silver/orders"),
        ("gold.orders_*_eu", "gold/orders_eu"),
    ],
)
def test_a_patterns_key_leaves_out_what_varies(location, key):
    assert key_for_location(location).to_user_string() == key


def test_a_reader_of_a_partition_depends_on_the_writer_of_the_dataset():
    producers = Producers([("gold/rides", dg.AssetKey("daily")), ("gold", dg.AssetKey("other"))])
    assert producers.of("gold/rides/day=*") == [dg.AssetKey("daily")]
