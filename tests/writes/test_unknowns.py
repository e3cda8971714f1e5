"""What a write could not tell means the same in every format."""

import pytest

from invaract_dagster.verify import ObservedWrite, VerificationOptions, verify
from invaract_dagster.writes.stored import UnreadableRecordError
from invaract_dagster.writes.unknowns import NO_QUERY, UnknownFact
from tests.support.writes import CAL, ORDERS, cases, contract, observed

WHY = {"reason": "it is odd", "remediation": "Stop."}
KEY = {"name": "id", "type": "long"}


def older(**keys):
    return {**observed().to_json(), "formatVersion": 2, **keys}


@cases(
    ("keys", "output", "option", "said"),
    {
        "unverifiable": ({"unverifiable": WHY}, {}, None, "it is odd"),
        "unsupported": (
            {"unverifiable": {**WHY, "unsupportedFeature": "MERGE"}},
            {},
            None,
            "MERGE cannot be checked: it is odd",
        ),
        "untraced": ({"untraced": "too deep"}, {}, None, "column lineage: too deep"),
        "unchecked": ({"unchecked": ["the defaults"]}, {}, None, "the defaults"),
        "trusted": ({"trustedSteps": ["A/B"]}, {}, None, "what the trusted step 'A/B' does"),
        "no query": (
            {"hasNoQuery": True, "opaqueSources": ["a model"], "reads": [], "lineage": None},
            {},
            None,
            "that input 'orders' is behind a model",
        ),
        "hidden reads": (
            {"mayHideReads": True, "opaqueSources": ["an RDD"]},
            {},
            "reject_undeclared_inputs",
            "undeclared inputs cannot be ruled out: the plan has a source that cannot be seen "
            "into (an RDD)",
        ),
        "rows": (
            {"uncheckableRows": WHY},
            {"schema": {"fields": [{**KEY, "nullable": False}]}},
            "runtime_data_quality",
            "runtimeDataQuality cannot be checked: it is odd",
        ),
        "partitioning": (
            {"lacks": ["partitioning"]},
            {"schema": {"fields": [{**KEY, "partitioned": True}, {"name": "n", "type": "long"}]}},
            None,
            "partitioning cannot be checked: test does not show how output 'out' is partitioned",
        ),
        "save mode": (
            {"lacks": ["saveMode"]},
            {"saveMode": "append"},
            None,
            "output 'out' is declared with saveMode append, but this write has no mode: it "
            "replaces the files that have the same names, and leaves all others",
        ),
    },
)
def test_a_key_of_an_older_format_keeps_its_words_when_stored_again(keys, output, option, said):
    write = ObservedWrite.from_json(older(**keys))
    assert ObservedWrite.from_json(write.to_json()) == write
    report = verify(
        contract(**output), write, VerificationOptions(**{option: True} if option else {})
    )
    assert said in [finding.message for finding in (*report.violations, *report.unproven)]


def test_a_damaged_key_of_an_older_format_makes_the_record_unreadable():
    with pytest.raises(UnreadableRecordError, match="lacks"):
        ObservedWrite.from_json(older(lacks=5))


def test_an_engine_cannot_state_a_fact_that_would_be_dropped():
    with pytest.raises(ValueError, match="may_hide_reads"):
        observed(may_hide_reads=True)


def test_a_fact_replaces_the_one_on_its_topic_and_details_add_up():
    facts = [UnknownFact(about=topic, reason=text) for text in "ab" for topic in ("rows", "detail")]
    write = observed().with_unknown(*facts)
    assert (write.unknown("rows").reason, write.unknown("write")) == ("b", None)
    assert [fact.reason for fact in write.without_unknown("rows").unknowns] == ["a", "b"]


def test_a_frame_with_no_plan_leaves_inputs_and_roles_unproven():
    no_lineage = UnknownFact(about="lineage", reason="a frame has no plan")
    write = observed(lineage=None, opaque_sources=["a frame"], unknowns=[NO_QUERY, no_lineage])
    report = verify(contract([ORDERS, CAL]), write)
    assert report.passed
    assert "that input 'cal' is behind a frame" in [finding.message for finding in report.unproven]
    assert [(role.verdict, role.detail) for role in report.roles] == [
        ("CannotDetermine", "column lineage is unknown (a frame has no plan)")
    ]
