from pathlib import Path

import pytest

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.spark import enforce
from invaract_dagster.spark.settings import KEYS, job_config
from tests.support.writes import contract


def config(**settings):
    return job_config({f"spark.invaract.{key}": value for key, value in settings.items()})


def test_values_are_read_in_any_case_and_lists_by_commas():
    read = config(roleConsistency=" TRUE", mode="Warn", orgPolicy="a", orgPolicyOverlays="b, c,")
    assert (read.options.role_consistency, read.mode) == (True, "warn")
    assert read.policy_files == ("a", "b", "c")


@pytest.mark.parametrize(
    ("settings", "remediation"),
    [
        ({"roleconsistancy": "true"}, "did you mean spark.invaract.roleConsistency"),
        ({"dry_run": "true"}, "did you mean spark.invaract.dryRun"),
        ({"dryRun": "yes"}, "true or false"),
        ({"mode": "off"}, "enforce or warn"),
        ({"orgPolicyOverlays": "b"}, "set spark.invaract.orgPolicy too"),
        ({"notifyConfig": "f"}, "not supported; .* spark.invaract.sinks"),
        ({"job.metadata.team": "a"}, "not supported"),
        ({"zzz": "1", "dryRun": "1"}, "(?s)true or false.*use one of: computeFingerprint"),
    ],
)
def test_a_bad_setting_comes_with_its_cure(settings, remediation):
    with pytest.raises(ConfigurationError, match=remediation):
        config(**settings)


def test_the_docs_list_every_key():
    page = (Path(__file__).parents[2] / "docs/reference/options.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in page] == []


def test_a_misspelt_setting_of_the_session_stops_its_writes(lake, out):
    lake.spark.conf.set("spark.invaract.roleConsistancy", "true")
    try:
        with enforce(None, contract()), pytest.raises(ConfigurationError, match="did you mean"):
            lake.orders.write.parquet(out)
    finally:
        lake.spark.conf.unset("spark.invaract.roleConsistancy")
    assert not Path(out).exists()


def test_a_misspelt_sink_is_an_error_that_suggests_the_name():
    with pytest.raises(ConfigurationError, match="Did you mean 'log'"):
        config(sinks="events.jsonl,logs").guard_settings()
