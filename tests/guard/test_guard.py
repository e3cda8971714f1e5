"""What a guard does with the writes that an engine submits: modes, policy, sinks and owners."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.guard import Guard
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.watcher import Recorder
from invaract_dagster.verify import VerificationOptions
from invaract_dagster.writes.model import Column, Join, PlanShape
from invaract_dagster.writes.outcome import WriteOutcome, WriteStatistics
from invaract_dagster.writes.unknowns import UnknownFact
from tests.support.policy import policy
from tests.support.writes import cases, contract, observed, result_of, submit, with_target

WARN = GuardSettings(mode="warn")
LOCATION = "OUTPUT_LOCATION_MISMATCH"
NO_UNDECLARED_INPUTS = "inject: {minVerificationOptions: {rejectUndeclaredInputs: true}}"
EXTRA_READ = observed(reads=["/lake/orders", "/lake/extra"])


def writing(*names):
    return contract(outputs=[{"name": name, "location": name} for name in names])


def is_refused(*writes, **keywords):
    try:
        submit(writes, **keywords)
    except ContractViolationError:
        return True
    return False


def seen(guard):
    return [(report.write.target.location, result_of(report)) for report in guard.reports]


def in_thread(function, *arguments):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


@pytest.mark.parametrize(("mode", "blocks"), [("enforce", True), ("warn", False)])
def test_a_bad_write_is_reported_in_either_mode_and_the_guard_goes_on(mode, blocks, caplog):
    heard = []
    with Guard([contract()], GuardSettings(mode=mode)) as guard:
        guard.on_verified.append(heard.append)
        assert is_refused(observed("/elsewhere")) is blocks
        assert not is_refused(observed())
    assert [(it.passed, it.blocked) for it in guard.reports] == [(False, blocks), (True, False)]
    assert heard == guard.reports
    assert (LOCATION in caplog.text) is not blocks


def test_one_bad_write_stops_its_whole_statement():
    with Guard([writing("a", "b")]) as guard, pytest.raises(ContractViolationError) as refusal:
        submit([observed("/a"), observed("/b", reads=[])], outcome=WriteOutcome())
    assert seen(guard) == [("/a", "passes"), ("/b", "MISSING_INPUT")]
    assert [(it.blocked, it.landed) for it in refusal.value.reports] == [(True, False)] * 2
    assert refusal.value.report.output == "b"


def test_a_guard_sees_nothing_before_it_opens_or_after_an_error_closes_it():
    guard = Guard([contract()])
    submit([observed("/before")])
    with pytest.raises(ContractViolationError), guard:
        submit([observed("/during")])
    submit([observed("/after")])
    assert seen(guard) == [("/during", LOCATION)]


def test_a_write_is_verified_by_the_contract_that_declares_it():
    contracts = [writing("a"), contract(location="b", format="orc")]
    with Guard(contracts, WARN) as guard:
        submit([observed("/a"), observed("/b"), observed("/c")])
    assert seen(guard) == [("/a", "passes"), ("/b", "OUTPUT_FORMAT_MISMATCH"), ("/c", LOCATION)]


def test_a_session_can_add_a_check_but_not_soften_the_mode():
    session = GuardSettings(VerificationOptions(reject_undeclared_inputs=True), mode="warn")
    with Guard([contract()]):
        assert not is_refused(EXTRA_READ)
        assert is_refused(EXTRA_READ, configured=lambda: session)


def test_nested_guards_each_take_the_writes_that_they_declare():
    with Guard([writing("a", "both")]) as outer:
        with Guard([writing("b", "both")]) as inner:
            submit([observed("/a"), observed("/b"), observed("/both")])
        assert is_refused(observed("/b"))
    assert seen(inner) == [("/b", "passes"), ("/both", "passes")]
    assert seen(outer) == [("/a", "passes"), ("/both", "passes"), ("/b", LOCATION)]


@pytest.mark.parametrize("target", ["/data/out", "/elsewhere"])
def test_an_inner_guard_that_warns_does_not_soften_an_outer_one(target):
    with Guard([contract(format="orc")]), Guard([contract()], WARN) as inner:
        assert is_refused(observed(target), outcome=WriteOutcome())
    assert [report.landed for report in inner.reports] == [False]


def test_a_guard_never_sees_a_thread_that_has_its_own():
    def job():
        with Guard([writing("b")]) as own:
            assert is_refused(observed("/a"))
        return own

    with Guard([writing("a")]) as guard:
        own = in_thread(job)
    assert (seen(guard), seen(own)) == ([], [("/a", LOCATION)])


@cases(
    ("outputs", "target", "results"),
    {
        "goes to the only guard": ("a", "/c", [LOCATION]),
        "goes to the guard that declares it": ("ab", "/a", ["passes"]),
        "is refused if none of several does": ("ab", "/c", ["UNVERIFIABLE_WRITE"]),
    },
)
def test_a_write_from_a_thread_with_no_guard(outputs, target, results):
    with ExitStack() as stack:
        guards = [stack.enter_context(Guard([writing(name)])) for name in outputs]
        assert in_thread(is_refused, observed(target)) is (results != ["passes"])
    assert [result_of(report) for guard in guards for report in guard.reports] == results


@pytest.mark.parametrize("mode", ["enforce", "warn"])
def test_an_enforced_policy_stops_the_job_at_its_start_in_either_mode(mode):
    guard = Guard([contract()], GuardSettings(mode=mode, policy=policy("require_dataset_type")))
    with pytest.raises(ContractViolationError) as refusal:
        guard.check_policy()
    (violation,) = refusal.value.report.violations
    assert (violation.type, violation.rule) == ("ORG_POLICY_VIOLATION", "p")


def test_a_policy_that_warns_adds_its_finding_to_an_event_that_passes():
    settings = GuardSettings(policy=policy("require_dataset_type, mode: warn"))
    with Guard([contract()], settings) as guard:
        guard.check_policy()
        submit([observed()])
    (event,) = (report.to_event() for report in guard.reports)
    assert event["status"] == "PASSED"
    assert [each["type"] for each in event["violations"]] == ["ORG_POLICY_VIOLATION"]


@cases(
    ("injected", "write", "blocks"),
    {
        "blocks for an injected option": (NO_UNDECLARED_INPUTS, EXTRA_READ, True),
        "blocks for an injected rule": (
            "inject: {rules: [{type: forbid_cross_join}]}",
            observed(shape=PlanShape(joins=[Join(is_cross=True)])),
            True,
        ),
        "blocks what cannot be shown to meet them": (
            NO_UNDECLARED_INPUTS,
            observed(unknowns=(UnknownFact(reason="why", remediation="how"),)),
            True,
        ),
        "only reports the contract's own demands": (
            NO_UNDECLARED_INPUTS,
            observed(reads=[]),
            False,
        ),
    },
)
def test_under_a_policy_warn_mode(injected, write, blocks):
    with Guard([contract()], GuardSettings(mode="warn", policy=policy(rest=injected))) as guard:
        assert is_refused(write) is blocks
    assert not guard.reports[0].passed


def test_events_number_the_writes_to_each_location_refused_ones_too():
    events = []
    with Guard([writing("a", "b")], GuardSettings(sinks=(events.append,))):
        for write in (observed("/a"), observed("/b"), observed("/a", reads=[]), observed("/a")):
            is_refused(write)
    assert [(each["writeKey"], each["status"]) for each in events] == [
        ("/a#1", "PASSED"),
        ("/b#1", "PASSED"),
        ("/a#2", "FAILED"),
        ("/a#3", "PASSED"),
    ]


def test_the_write_event_describes_a_merge_that_lands_after_its_guard_has_closed():
    events, outcome = [], WriteOutcome()

    def sink(event):
        events.append(event)

    sink.event_types = ["WRITE"]
    merge = with_target(
        observed(operation="merge", partition_keys=["id"]),
        format="delta",
        columns=(Column(name="id", type="long", nullable=False),),
    )
    with Guard([contract(type="DATA_ASSET")], GuardSettings(sinks=(sink,))):
        submit([merge], outcome=outcome)
    assert events == []
    outcome.land(WriteStatistics(delta_version=7))
    expected = {
        "writeKey": "/data/out#1",
        "location": "/data/out",
        "format": "delta",
        "datasetType": "DATA_ASSET",
        "operation": "merge",
        "saveMode": None,
        "schema": [{"name": "id", "type": "long", "nullable": False}],
        "partitionColumns": ["id"],
        "deltaVersion": 7,
        "rowCount": None,
    }
    assert [{key: event[key] for key in expected} for event in events] == [expected]


def test_a_recorder_stops_nothing_and_keeps_the_writes_that_fail():
    outcome = WriteOutcome()
    with Recorder(()) as recorder:
        submit([observed("/a")], outcome=WriteOutcome())
        submit([observed("/b")], outcome=outcome)
        outcome.fail()
    assert [write.target.location for write in recorder.writes] == ["/a", "/b"]
    assert recorder.failed_writes == recorder.writes[1:]
