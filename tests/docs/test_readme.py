"""The README's first example, run from its own code blocks."""

import re
from pathlib import Path

import dagster as dg
import pytest

from tests.support.checks import check_on

README = Path(__file__).parents[2] / "README.md"


def first_block(language):
    return re.search(rf"^```{language}\n(.*?)^```", README.read_text(), re.M | re.S)[1]


@pytest.fixture
def project(spark, tmp_path, monkeypatch):
    (tmp_path / "contracts").mkdir()
    (tmp_path / "contracts" / "daily_orders.yaml").write_text(first_block("yaml"))
    spark.sql("SELECT 1L id, DATE'2026-01-05' day").write.parquet(f"{tmp_path}/bronze/orders")
    spark.sql("SELECT DATE'2026-01-05' day, 7L batch").write.parquet(f"{tmp_path}/control/calendar")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(code, project):
    code = code.replace("s3://lake-prod", str(project))
    names = {}
    exec(compile(code, "README.md", "exec"), names)
    job = names["defs"].resolve_implicit_global_asset_job_def()
    with dg.DagsterInstance.ephemeral() as instance:
        result = job.execute_in_process(instance=instance, raise_on_error=False)
        entries = instance.all_logs(result.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    checks = (entry.dagster_event.event_specific_data for entry in entries)
    return result, [check.check_name for check in checks if not check.passed]


def test_the_check_prints_what_is_shown(spark, project, capfd):
    (project / "definitions.py").write_text(first_block("python").replace("-prod", ".invalid"))
    command, _, shown = first_block("console").partition("\n")
    status = check_on(spark, command.split()[3:])
    assert (status, capfd.readouterr().out) == (1, shown)


def test_the_real_write_is_refused(project):
    result, red = run(first_block("python"), project)
    error = result.failure_data_for_node("daily_orders").error
    assert "ROLE_CONSISTENCY_VIOLATION" in error.message
    assert red == ["contract_roles"]
    assert not (project / "gold").exists()


def test_it_lands_once_the_fix_is_followed(spark, project):
    result, red = run(first_block("python").replace(', "batch"', ""), project)
    assert (result.success, red) == (True, [])
    assert spark.read.parquet(f"{project}/gold/daily_orders").first().asDict() == {"id": 1}
