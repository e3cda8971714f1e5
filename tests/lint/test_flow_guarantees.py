import random

import pytest

from invaract_dagster.contract import InvalidContractError
from invaract_dagster.lint import lint_contracts
from invaract_dagster.lint.guarantees.registry import uses_evidence
from invaract_dagster.spark import enforce
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.writes.model import DriverRead
from invaract_dagster.writes.unknowns import UnknownFact
from tests.support.flows import contract, dataset, field, record, seen
from tests.support.lint import SCHEMAS, guarantees

TAGS = "sensitivity_tag_propagation"
CONTROL = "control_data_containment"
OBSERVED = "data_asset_observed_schema"
YES, NO, MAYBE = "Conforms", "Contradicts", "CannotDetermine"

RAW = dataset("raw", field("email", "pii"), "id", type="SOURCE")
CLEAN = contract("clean", dataset("silver", field("email", "pii"), "id"), RAW)
REPORT = contract("report", dataset("gold", "contact"), dataset("silver", "email"))
CLEANED = record("clean", "silver", ["raw"], {"email": "email", "id": "id"}, days=3)
REPORTED = record("report", "gold", ["silver"], {"contact": "email"})


def findings(check, contracts, records, about=None, **keys):
    result = lint_contracts(contracts, guarantees(check, **keys), evidence=records)
    found = [each for each in result.findings if each.check == check]
    return [each for each in found if about in (None, each.subjects[0].contract_id)]


def verdicts(check, contracts, records, about="report"):
    return [each.verdict.value for each in findings(check, contracts, records, about)]


def reporting(columns, reads=("silver",), **facts):
    return record("report", "gold", reads, columns, **facts)


def test_a_lost_tag_has_its_whole_path_and_the_age_of_the_oldest_evidence():
    (lost,) = findings(TAGS, [REPORT, CLEAN], [REPORTED, CLEANED], "report")
    assert (lost.level, lost.verdict.value) == ("FAIL", NO)
    assert "raw.email -> silver.email -> gold.contact (evidence 3 days old" in lost.message
    (warned,) = findings(TAGS, [CLEAN, REPORT], [CLEANED, REPORTED], "report", mode="warn")
    assert (warned.level, warned.verdict.value) == ("WARN", NO)


def watermark(place, values_taken=True):
    return (DriverRead(dataset=seen(place), values_taken=values_taken),)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([reporting({"contact": "id"})], [YES]),
        ([reporting({"CONTACT": "EMAIL"})], [NO]),
        ([reporting({"contact": "id", "undeclared": "email"})], [NO]),
        ([reporting({"contact": "email"}, ["silver/day=*"])], [NO]),
        ([reporting({"contact": "email"}, ["silver/part-1.parquet"])], [NO]),
        ([reporting({"contact": "1:email"}, ["silver", "raw"])], [NO]),
        ([reporting({"contact": "1:email"}, ["silver", "/other/people"])], [YES]),
        ([reporting({"contact": "email"}, ["/lake"])], [MAYBE]),
        ([reporting({"contact": "?email"})], [MAYBE]),
        ([reporting({"contact": "?id"})], [YES]),
        ([reporting({"contact": "!"})], [MAYBE]),
        ([reporting({"contact": "email !"})], [NO]),
        ([reporting({"contact": "email"}, [seen(None)])], [MAYBE]),
        (
            [
                reporting(
                    {"contact": "id"},
                    lineage=None,
                    unknowns=[UnknownFact(about="lineage", reason="too deep")],
                )
            ],
            [MAYBE],
        ),
        ([reporting({"contact": "id"}, driver_reads=watermark("raw"))], [MAYBE]),
        ([reporting({"contact": "id"}, driver_reads=watermark("raw", False))], [YES]),
        ([reporting({"contact": "email"}, blocked=True)], [MAYBE]),
        ([reporting({"contact": ""}, operation="delete")], [MAYBE]),
        ([], [MAYBE]),
        ([REPORTED, reporting({"contact": "id"}, save_mode="append")], [NO]),
        ([REPORTED, reporting({"contact": ""}, operation="merge")], [NO]),
        ([REPORTED, reporting({"contact": "id"}, save_mode="overwrite")], [YES]),
        ([reporting({"contact": "email"}, version="0.9.0")], [NO]),
        ([reporting({"other": "id"}, version="0.9.0")], [MAYBE]),
        ([reporting({"contact": "id", "dropped": "email"}, version="0.9.0")], [MAYBE]),
    ],
)
def test_what_the_last_write_shows(records, expected):
    assert verdicts(TAGS, [CLEAN, REPORT], [CLEANED, *records]) == expected


def test_missing_evidence_upstream_clears_nothing_and_unsettles_no_proof():
    assert verdicts(TAGS, [CLEAN, REPORT], [reporting({"contact": "id"})]) == [MAYBE]
    assert verdicts(TAGS, [CLEAN, REPORT], [REPORTED]) == [NO]


def test_a_tag_counts_in_any_case_and_a_waiver_stops_it_for_later_hops():
    shouting = contract("report", dataset("gold", field("contact", "PII")), dataset("silver"))
    assert verdicts(TAGS, [CLEAN, shouting], [CLEANED, REPORTED]) == [YES]
    hashing = contract("clean", dataset("silver", field("email", waives="Pii"), "id"), RAW)
    assert verdicts(TAGS, [hashing, REPORT], [CLEANED, REPORTED], None) == [YES, YES]
    other = contract("clean", dataset("silver", field("email", waives="secret"), "id"), RAW)
    assert verdicts(TAGS, [other, REPORT], [CLEANED, REPORTED], None) == [NO, NO]


@pytest.mark.parametrize("waiver", [{"tag": "pii", "reason": "  "}, {"tag": "pii"}, "pii"])
def test_a_waiver_needs_a_reason(waiver):
    with pytest.raises(InvalidContractError, match="sensitivityWaivers"):
        contract("c", dataset("out", field("a", sensitivityWaivers=[waiver])))


def test_a_waiver_that_does_nothing_warns():
    both, on_input = field("a", "PII", waives="pii"), field("a", waives="pii")
    warnings = contract("c", dataset("out", both), dataset("in", on_input)).warnings
    assert sorted(each.message[:14] for each in warnings) == ["has no effect ", "waives 'pii', "]


def test_one_dataset_by_table_name_and_by_path():
    table = ("main", "crm", "people")
    producer = contract("clean", dataset("crm.people", field("email", "pii")), RAW)
    by_path = contract("report", dataset("gold", "contact"), dataset("/wh/people", "email"))
    written = record(
        "clean", seen("/wh/people", table, email="string"), ["raw"], {"email": "email"}
    )
    records = [written, reporting({"contact": "email"}, ["/wh/people"])]
    assert verdicts(TAGS, [producer, by_path], records) == [NO]
    assert verdicts(OBSERVED, [producer, by_path], records) == [YES]


def test_a_match_by_suffix_alone_proves_nothing():
    absolute = contract("report", dataset("gold", "contact"), dataset("/far/silver", "email"))
    read = reporting({"contact": "email"}, ["/far/silver"])
    assert set(verdicts(TAGS, [CLEAN, absolute], [read])) == {MAYBE}
    assert verdicts(TAGS, [CLEAN, absolute], [CLEANED, read]) == [YES]


def test_case_tells_columns_apart_where_the_engine_does():
    reads = [seen("silver", email="string", EMAIL="string")]
    for column, expected in (("email", NO), ("EMAIL", YES)):
        read = reporting({"contact": column}, reads, case_sensitive=True)
        assert verdicts(TAGS, [CLEAN, REPORT], [CLEANED, read]) == [expected]


PERSON = "struct<email:string,city:string>"


def person(*tags):
    return field("who", type="struct", properties=[field("email", *tags), field("city")])


@pytest.mark.parametrize(
    ("sources", "member", "expected"),
    [
        ("who", "who.email", NO),
        ("who", "who.city", YES),
        ("who", "who", NO),
        ({"email": "who.email", "city": "who.city"}, "who.city", YES),
        ({"email": "who.city", "city": "who.email"}, "who.city", NO),
        ("who.email who.city", "who.city", MAYBE),
    ],
)
def test_struct_members_are_followed_one_by_one(sources, member, expected):
    nested = contract("clean", dataset("silver", person("pii")), dataset("raw", person("pii")))
    first = record("clean", seen("silver", who=PERSON), [seen("raw", who=PERSON)], {"who": sources})
    assert verdicts(TAGS, [nested, REPORT], [first, reporting({"contact": member})]) == [expected]


def test_a_cycle_keeps_the_first_origin():
    merged = record("clean", "silver", ["raw", "silver"], {"email": "email 1:email", "id": "id"})
    for contracts in ([CLEAN, REPORT], [REPORT, CLEAN]):
        (lost,) = findings(TAGS, contracts, [merged, REPORTED], "report")
        assert ": raw.email -> silver.email -> gold.contact (" in lost.message


def test_a_deep_chain_of_diamonds_prints_each_hop_a_bounded_number_of_times():
    depth = 1100
    contracts = [contract("c0", dataset("t1", "a"), dataset("t0", field("a", "pii")))]
    contracts += [contract(f"c{n}", dataset(f"t{n + 1}", "a")) for n in (60, depth - 1)]
    both = {"a": "a b", "b": "a b"}
    records = [record(f"c{n}", f"t{n + 1}", [f"t{n}"], both) for n in range(depth)]
    messages = [each.message for each in findings(TAGS, contracts, records, f"c{depth - 1}")]
    assert "t0.a -> ... (61 hops, as in the path to t61.a) -> t61.a -> /lake/t62.a" in messages[0]
    assert [each.count(" -> ") for each in messages] == [depth - 61 + 2, 3]


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_agree_with_a_fixed_point(seed):
    chance = random.Random(seed)
    nodes = [(table, column) for table in range(5) for column in "abc"]
    tagged = set(chance.sample(nodes, 2))
    waived = set(chance.sample(sorted({*nodes} - tagged), 3))
    edges = {to: [(chance.choice(nodes), chance.random() < 0.7) for _ in "12"] for to in nodes}

    def closure(allowed):
        held = set(tagged)
        for _ in nodes:
            fed = {to for to in nodes for it, sure in edges[to] if it in held and sure in allowed}
            held |= fed - waived
        return held - tagged

    def declared(node):
        return field(node[1], *["pii"] * (node in tagged), waives=node in waived and "pii")

    def sources(node):
        return " ".join(f"{'' if sure else '?'}{t}:{c}" for (t, c), sure in edges[node])

    tables = [f"t{n}" for n in range(5)]
    contracts, records = [], []
    for n, table in enumerate(tables):
        contracts.append(contract(table, dataset(table, *(declared((n, c)) for c in "abc"))))
        records.append(record(table, table, tables, {c: sources((n, c)) for c in "abc"}))
    found = findings(TAGS, contracts, records)
    lost = {(int(it.location[1]), it.message[1]) for it in found if it.verdict.value == NO}
    assert lost == closure({True})
    doubted = {int(it.location[1]) for it in found if it.verdict.value == MAYBE}
    assert doubted == {table for table, _ in closure({True, False}) - lost}


CALENDAR = contract("cal", dataset("days", "day", type="CONTROL"))
DAYS = record("cal", "days", [], {"day": ""})


@pytest.mark.parametrize("role", [None, "CONTROL"])
def test_control_data_is_followed_through_an_untyped_consumer(role):
    stage = contract("stage", dataset("tmp", "d", type=role), dataset("days", "day", type=None))
    report = contract("report", dataset("gold", "contact"), dataset("tmp", "d", type=None))
    staged = record("stage", "tmp", ["days"], {"d": "day"})
    records = [DAYS, staged, reporting({"contact": "d"}, ["tmp"])]
    for contracts in ([CALENDAR, stage, report], [report, stage, CALENDAR]):
        (leak,) = findings(CONTROL, contracts, records)
        assert leak.verdict.value == NO
        assert ": days.day -> tmp.d -> gold.contact (" in leak.message


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (reporting({"contact": "id"}, ["silver", "days"]), YES),
        (reporting({"contact": "1:day"}, ["silver", "days"]), NO),
        (reporting({"contact": "?1:day"}, ["silver", "days"]), MAYBE),
        (reporting({"contact": "id"}, driver_reads=watermark("days")), MAYBE),
        (reporting({"contact": "id"}, driver_reads=watermark(None)), MAYBE),
        (reporting({"contact": "!"}), MAYBE),
    ],
)
def test_control_data_that_no_contract_declares_as_read(written, expected):
    assert verdicts(CONTROL, [CALENDAR, REPORT], [DAYS, written]) == [expected]


def cleaning(types, format=None, **facts):
    target = seen("silver", format=format, **types)
    return record("clean", target, ["raw"], dict.fromkeys(types, "id"), **facts)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([cleaning({"EMAIL": "string", "more": "long"})], [YES]),
        ([cleaning({"email": "long"})], [NO]),
        ([cleaning({"id": "string"})], [NO]),
        ([cleaning({"email": "long"}, "csv")], [MAYBE]),
        ([cleaning({"id": "string"}, version="0.9.0")], [MAYBE]),
        ([cleaning({"email": "long"}, blocked=True)], [MAYBE]),
        ([cleaning({})], [MAYBE]),
        ([cleaning({"email": "long"}, days=1), cleaning({"email": "string"})], [NO]),
        ([cleaning({"id": "long"}, days=1), cleaning({"email": "string"})], [MAYBE]),
        ([], [MAYBE]),
    ],
)
def test_what_was_written_against_what_a_consumer_declares(records, expected):
    silver = dataset("silver", field("email", required=True), "optional", type=None)
    consumer = contract("report", dataset("gold", "contact"), silver)
    producer = contract("clean", dataset("silver", field("email", required=True)), RAW)
    assert verdicts(OBSERVED, [producer, consumer], records) == expected


def test_only_some_guarantees_use_evidence():
    assert all(uses_evidence(guarantees(name)) for name in (TAGS, CONTROL, OBSERVED))
    assert not uses_evidence(guarantees(SCHEMAS))
    assert not uses_evidence(None)


def test_records_from_spark(spark, tmp_path):
    rows = "named_struct('email', 'a', 'city', 'b') who, 'x' id, 1 day"
    spark.sql(f"select {rows}").write.parquet(str(tmp_path / "raw"))
    built = {**person("pii"), "name": "built"}
    silver = dataset("silver", person("pii"), built, "id", field("day", type="int"))
    clean = contract("clean", silver, dataset("raw", person("pii"), type="SOURCE"))
    report = contract("report", dataset("gold", "a", "b", "c", "d"), dataset("silver", "id"))
    with enforce(spark, clean) as first:
        rebuilt = "named_struct('email', upper(who.email), 'city', who.city) built"
        frame = spark.read.parquet(str(tmp_path / "raw")).selectExpr("*", rebuilt)
        frame.write.partitionBy("day").parquet(str(tmp_path / "silver"))
    with enforce(spark, report) as second:
        picks = ("who.EMAIL a", "who.city b", "built.email c", "built.city d")
        frame = spark.read.parquet(str(tmp_path / "silver/day=1")).selectExpr(*picks)
        frame.write.parquet(str(tmp_path / "gold"))
    stored = [guard.reports[0].to_record().to_json() for guard in (first, second)]
    records = [RecordedWrite.from_json(each) for each in stored]
    assert verdicts(TAGS, [clean, report], records, None) == [YES, NO, NO]
    lost = findings(TAGS, [clean, report], records, "report")
    assert {each.message.split(": ")[1].split(" (")[0].lower() for each in lost} == {
        "raw.who.email -> silver.who.email -> gold.a",
        "raw.who.email -> silver.built.email -> gold.c",
    }
    assert verdicts(OBSERVED, [clean, report], records) == [YES]
