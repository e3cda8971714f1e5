"""A platform or a setting that the guard cannot work with gives one clear message."""

import pytest

from invaract_dagster import InvaractError
from invaract_dagster.guard import Guard
from invaract_dagster.guard.settings import GuardSettings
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
