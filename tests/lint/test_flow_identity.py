"""Evidence and column flow through patterns, views, metadata tables and optional datasets."""

import pytest

from invaract_dagster.cli.graph import flowchart
from invaract_dagster.contract import parse_contract
from invaract_dagster.evidence import Evidence
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.replay import replay
from invaract_dagster.writes.model import ObservedDataset
from tests.lint.test_flow_guarantees import (
    CONTROL,
    MAYBE,
    NO,
    OBSERVED,
    RAW,
    TAGS,
    YES,
    findings,
    reporting,
    verdicts,
)
from tests.support.flows import contract, dataset, field, record, seen

EMAIL = field("email", "pii")
GOLD = dataset("gold", "contact")


def at(location, *fields, name="batch", **keys):
    return dataset(location, *fields, **keys) | {"name": name}


def exporting(location):
    return contract("export", at(location, EMAIL), RAW)


def exported(path, **facts):
    return record("export", path, ["raw"], {"email": "email"}, **facts)


@pytest.mark.parametrize(
    ("written", "declared", "read", "expected"),
    [
        ("out/batch_*", "out/batch_*", "out/batch_2", NO),
        ("out/batch_*", "out/batch_*", "out/batch_*", NO),
        ("out/batch_*", "out/batch_2", "out/batch_2", NO),
        ("out/batch_*", "elsewhere", "out/batch_2/day=*", NO),
        ("out/batch_*", "/lake/out/batch_*", "out/batch_2", NO),
        ("out/batch_1", "out/batch_*", "out/batch_1", NO),
        ("out/batch_1", "out/batch_*", "out/batch_*", NO),
        ("out/batch_1", "out/batch_*", "out/batch_2", YES),
        ("out/batch_*", "out/other_*", "out/other_*", YES),
        ("out/batch_*", "out/*_9", "out/*_9", MAYBE),
    ],
)
def test_a_tag_is_followed_through_a_pattern(written, declared, read, expected):
    contracts = [exporting(written), contract("report", GOLD, at(declared, "email"))]
    records = [exported("out/batch_1"), reporting({"contact": "email"}, [read])]
    assert verdicts(TAGS, contracts, records) == [expected]


@pytest.mark.parametrize(("written", "read"), [("out/b_*", "out/b_2"), ("out/b_1", "out/b_*")])
def test_a_consumer_that_never_ran_is_connected_to_its_producer(written, read):
    contracts = [exporting(written), contract("report", GOLD, at(read, field("email", type="int")))]
    assert verdicts(OBSERVED, contracts, [exported("out/b_1")]) == [NO]
    chart = flowchart(FlowGraph(contracts, []), [])
    assert "c0 -.-> d0" in chart
    assert "d0 -.-> c1" in chart


def test_a_tag_is_followed_through_dated_tables_in_any_case():
    contracts = [exporting("silver.day_*"), contract("report", GOLD, at("SILVER.DAY_2", "email"))]
    one, two = (seen(None, ("main", "silver", f"day_{n}"), email="string") for n in (1, 2))
    assert verdicts(TAGS, contracts, [exported(one), reporting({"contact": "email"}, [two])]) == [
        NO
    ]


def test_overwriting_one_batch_leaves_the_others():
    records = [exported(f"out/batch_{n}", days=3 - n, save_mode="overwrite") for n in (1, 2)]
    assert len(FlowGraph([exporting("out/batch_*")], records).jobs) == 2


@pytest.mark.parametrize(("tagged", "expected"), [("email", NO), ("address", MAYBE), ("id", YES)])
def test_a_tag_on_a_views_column_is_followed(tagged, expected):
    view = seen(None, ("main", "gold", "people"), **{tagged: "string"})
    table = seen("users", ("main", "raw", "users"), email="string", id="string")
    contracts = [contract("report", GOLD, at("gold.people", field(tagged, "pii")))]
    records = [reporting({"contact": "email"}, [table.model_copy(update={"views": (view,)})])]
    assert verdicts(TAGS, contracts, records) == [expected]


def test_a_metadata_table_holds_none_of_its_tables_data():
    snapshots = seen("marks", ("ctl", "marks", "snapshots"), operation="string")
    read = snapshots.model_copy(update={"is_metadata_table": True})
    contracts = [contract("report", GOLD, at("marks", "day", type="CONTROL"))]
    assert verdicts(CONTROL, contracts, [reporting({"contact": "operation"}, [read])]) == [YES]


def test_two_kafka_topics_are_two_datasets():
    people, clicks = (ObservedDataset(paths=("kafka",), table=("kafka", it)) for it in "ab")
    contracts = [exporting("kafka.a"), contract("report", GOLD, at("kafka.b", "email"))]
    records = [exported(people), reporting({"contact": "email"}, [clicks])]
    assert verdicts(TAGS, contracts, records) == [YES]


@pytest.mark.parametrize("optional", [True, False])
def test_an_optional_dataset_that_no_record_used_is_no_finding(optional):
    late = dataset("late", "id") | {"optional": optional}
    rejects = dataset("rejects", "id") | {"optional": optional}
    inputs = [RAW, late, dataset("marks", "day", type="CONTROL") | {"optional": True}]
    document = {"id": "report", "version": "1.0.0", "inputs": inputs, "outputs": [GOLD, rejects]}
    contracts, records = [parse_contract(document)], [reporting({"contact": "id"}, ["raw"])]
    found = [
        it for check in (TAGS, CONTROL, OBSERVED) for it in findings(check, contracts, records)
    ]
    found += [
        it for it in replay(contracts, None, Evidence(tuple(records))) if it.check != "replay"
    ]
    doubted = {it.subjects[0].dataset for it in found if it.level != "OK"}
    assert doubted == (set() if optional else {"late", "rejects"})


def test_a_job_with_only_optional_outputs_and_no_record_is_not_a_pass():
    idle = contract("idle", GOLD | {"optional": True})
    assert [it.verdict.value for it in replay([idle], None, Evidence(()))] == [MAYBE]


@pytest.mark.parametrize(("root", "level"), [("/lake", "OK"), ("/dev", "FAIL"), (None, "OK")])
def test_a_record_is_replayed_under_the_root_that_it_ran_under(root, level):
    write = record("export", "out/batch_1", [], {"email": ""}).model_copy(update={"root": root})
    export = contract("export", at("out/batch_*", "email", name="batch_1"))
    assert [it.level for it in replay([export], None, Evidence((write,)))] == [level]
