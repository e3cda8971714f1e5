"""A platform or a setting that the guard cannot work with gives one clear message."""

import pytest

from invaract_dagster import InvaractError
from invaract_dagster.guard import Guard, GuardSettings
from invaract_dagster.lint import lint_contracts
from invaract_dagster.policy import parse_policy
from tests.support.writes import contract, types_of

FORBIDDEN = "py4j.security.Py4JSecurityException: Method public x org.Session.sessionState() is not"


class LockedDown:
    def install(self):
        raise RuntimeError(FORBIDDEN)

    def uninstall(self):
        pass


def test_a_platform_that_forbids_a_call_stops_a_job_that_enforces():
    with pytest.raises(InvaractError, match=r"forbids the call to org\.Session\.sessionState"):
        Guard([contract()], engines=[LockedDown()]).open()


def test_warn_mode_reports_it_once_and_goes_on():
    with Guard([contract()], GuardSettings(mode="warn"), engines=[LockedDown()] * 2) as guard:
        (report,) = guard.reports
    assert (types_of(report), report.landed) == (["UNVERIFIABLE_WRITE"], None)


def test_pinned_settings_are_refused_with_the_cure(monkeypatch):
    monkeypatch.setenv("INVARACT_PINNED_CONF", "pinned.properties")
    with pytest.raises(InvaractError, match="organizational policy"):
        Guard([contract()]).open()


def test_the_lint_names_an_injected_option_that_no_write_can_meet():
    inject = {"minVerificationOptions": {"staticDataQuality": True}}
    result = lint_contracts([contract()], parse_policy({"version": "1.0", "inject": inject}))
    assert [each.check for each in result.findings if "staticDataQuality" in each.message] == [
        "unsupported_option"
    ]
