"""A check's records judge the proposed code, and never pass for those of a real run."""

import json

import pytest
import yaml

from invaract_dagster.cli import main
from invaract_dagster.drafts import draft_of
from invaract_dagster.evidence import Evidence, save_record
from invaract_dagster.evidence.retention import current
from invaract_dagster.lint import Level, lint_contracts
from invaract_dagster.lint.findings import Subject
from invaract_dagster.lint.guarantees.custom import run_custom
from invaract_dagster.lint.replay import replay
from invaract_dagster.verify.report import JobRun
from tests.support.flows import contract, dataset, document, field, record, seen
from tests.support.lint import guarantees

TAGS, CONTROL = "sensitivity_tag_propagation", "control_data_containment"
SILVER = dataset("silver", field("email", "pii"), "id")
CLEAN = contract("clean", SILVER, dataset("raw", field("email", "pii"), "id", type="SOURCE"))
REPORT = contract("report", dataset("gold", "contact"), dataset("silver", "email", "id"))
CLEANED = record("clean", "silver", ["raw"], {"email": "email", "id": "id"}, days=9)


def real(column, *, days=3, job="report.py", target="gold", reads=("silver",), **facts):
    made = record("report", target, reads, {"contact": column}, days=days, **facts)
    run = JobRun(id=f"{job} {days}", job=job, finished=not made.blocked)
    return made.model_copy(update={"run": run})


def checked(column, *, days=0, **facts):
    return real(column, days=days, on_stand_ins=True, **facts)


@pytest.mark.parametrize("save_mode", ["append", "overwrite"])
@pytest.mark.parametrize("days", [0, 50, 200])
def test_a_check_and_a_real_run_never_replace_each_other(days, save_mode):
    both = [
        real("id", days=100, save_mode=save_mode),
        checked("id", days=days, save_mode=save_mode),
    ]
    assert len(current(both)) == 2


@pytest.mark.parametrize(
    "later", [{"save_mode": "append"}, {"blocked": True}, {"target": "another_output"}]
)
def test_a_second_check_replaces_all_that_the_first_saved_of_its_job(later):
    first = checked("email", days=1, save_mode="overwrite")
    other_job, second = checked("id", days=2, job="other.py", blocked=True), checked("id", **later)
    assert current([first, other_job, second]) == (other_job, second)


def in_run(made, **facts):
    return made.model_copy(update={"run": made.run.model_copy(update=facts)})


def lost_tags(*records):
    result = lint_contracts(
        [CLEAN, REPORT], guarantees(TAGS), evidence=current([CLEANED, *records])
    )
    return [each.message for each in result.findings if each.level is Level.FAIL]


@pytest.mark.parametrize(
    ("records", "is_lost"),
    [
        ([real("id"), checked("email")], True),
        ([real("email"), checked("id")], False),
        ([real("email"), checked("id", days=5)], False),
        ([real("id", save_mode="overwrite"), checked("email", days=5)], True),
        ([real("email"), checked("id", blocked=True)], True),
        ([real("email"), in_run(checked("id"), finished=False)], True),
        ([real("email"), in_run(checked("id"), job="both", parts=("a", "report.py"))], False),
        ([real("email", job="other.py"), checked("id", save_mode="append")], True),
        ([real("email", job="other.py"), checked("id", save_mode="overwrite")], False),
    ],
)
def test_the_guarantees_judge_the_proposed_code(records, is_lost):
    assert bool(lost_tags(*records)) == is_lost


def test_a_finding_says_that_it_rests_on_a_check():
    assert "check" not in lost_tags(real("email"))[0]
    assert lost_tags(checked("email"))[0].endswith("UTC, partly seen in a check)")
    terms = contract("report", dataset("gold", "contact"), dataset("silver", "id", type="CONTROL"))
    (found,) = lint_contracts([terms], guarantees(CONTROL), evidence=[checked("id")]).findings
    assert found.level is Level.FAIL
    assert found.message.endswith("UTC, seen in a check)")


def replayed(terms, *records):
    return [(it.level, it.message) for it in replay([terms], None, Evidence(current(records)))]


def test_a_job_and_its_contract_can_change_together():
    terms = contract("report", dataset("gold", field("contact", type="long")), dataset("silver"))
    old, new = real("id"), checked("id", target=seen("gold", contact="long"))
    assert [level for level, _ in replayed(terms, old)] == [Level.FAIL]
    (warned, _), (passed, message) = replayed(terms, old, new)
    assert (warned, passed) == (Level.WARN, Level.OK)
    assert "by report.py, seen in a check, would pass" in message


def test_a_check_does_not_excuse_a_contract_that_is_wrong_about_real_data():
    terms = contract("report", dataset("gold"), dataset("silver", field("id", type="long")))
    old, new = (
        real("id", reads=[seen("silver", id="string")]),
        checked("id", reads=[seen("silver", id="long")]),
    )
    assert [level for level, _ in replayed(terms, old, new)] == [Level.FAIL, Level.OK]


def test_a_users_guarantee_is_given_real_runs_only():
    given = []

    class Guarantee:
        def check(self, contracts, evidence):
            given.extend(evidence)
            return []

    run_custom("ran_today", Guarantee(), Subject(), [REPORT], [CLEANED, checked("id")])
    assert given == [CLEANED]


def test_nothing_is_drafted_from_stand_ins():
    assert draft_of(real("id").write).contract
    draft = draft_of(checked("id").write)
    assert draft.contract is None
    assert "stand-ins" in draft.notes[0]


def test_the_impact_of_a_diff_follows_the_proposed_code(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for side, version, columns in (("old", "1.0.0", ["email", "id"]), ("new", "2.0.0", ["id"])):
        silver = dataset("silver", *columns)
        (tmp_path / side).mkdir()
        for each in (
            document("clean", silver, version=version),
            document("report", dataset("gold", "contact"), silver, version=version),
        ):
            (tmp_path / side / f"{each['id']}.yaml").write_text(yaml.safe_dump(each))

    def users_after(added):
        save_record(added, "evidence")
        main(["diff", "old", "new", "--evidence", "evidence", "--format", "json"])
        (impact,) = json.loads(capsys.readouterr().out)["impact"]
        return impact["users"]

    assert [each["use"] for each in users_after(real("email"))] == ["feeds"]
    (user,) = users_after(checked("id", version="2.0.0"))
    assert user["use"] == "not_seen"
    assert user["evidence"].endswith("UTC, seen in a check")
