"""A report follows its write to the end, whatever the engine."""

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.guard import Guard
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.writes.outcome import WriteOutcome
from tests.support.drafts import write
from tests.support.writes import contract, submit

CONTRACT = contract([], outputs=[{"name": "out", "location": "/gold/out"}])


@pytest.mark.parametrize(
    ("end", "landed", "line"),
    [
        (WriteOutcome.land, True, "write to /gold/out"),
        (WriteOutcome.fail, False, "write to /gold/out, which failed and may have changed"),
        (lambda outcome: None, None, "write to /gold/out, which is not known to have finished"),
    ],
)
def test_the_report_the_record_and_a_later_refusal_tell_the_outcome(end, landed, line):
    outcome = WriteOutcome()
    with Guard([CONTRACT]) as guard:
        submit([write()], outcome=outcome)
        assert guard.reports[0].landed is None
        end(outcome)
        with pytest.raises(ContractViolationError, match=line) as refusal:
            submit([write("/elsewhere")], outcome=WriteOutcome())
    assert "Nothing was written" not in str(refusal.value)
    records = [RecordedWrite.from_json(each.to_record().to_json()) for each in guard.reports]
    for first, refused in (guard.reports, records):
        assert (first.landed, first.counts_as_landed) == (landed, bool(landed))
        assert (refused.landed, refused.counts_as_landed) == (False, False)


def test_a_write_that_no_engine_follows_counts_as_it_did_in_format_1():
    with Guard([CONTRACT]) as guard:
        submit([write()])
    record = guard.reports[0].to_record()
    assert (record.landed, record.counts_as_landed) == (None, True)
    assert "state" not in record.to_json()


def test_an_outcome_ends_once_and_a_listeners_error_stays_out_of_the_job():
    outcome, heard = WriteOutcome(), []
    outcome.when_ended(lambda: 1 / 0)
    outcome.when_ended(lambda: heard.append(outcome.state))
    outcome.land()
    outcome.fail()
    assert (outcome.state, heard) == ("landed", ["landed"])
