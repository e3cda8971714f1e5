"""Governance overlaps a run that is then refused, with the daemon at its default intervals."""

import runpy
import shutil

import dagster as dg
import pytest

from tests.support import servers
from tests.support.lake import contract, save
from tests.ui import overlapping
from tests.ui.test_ui import expect_at_a_glance, expect_result, open_check

pytestmark = [pytest.mark.slow, pytest.mark.browser]

LAUNCH_GOVERNANCE = """mutation {
  launchRun(executionParams: {selector: {
    repositoryLocationName: "shop", repositoryName: "__repository__", jobName: "contract_governance"
  }}) { ... on LaunchRunSuccess { run { id } } }
}"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Its folder and its instance, after one good run."""
    folder = tmp_path_factory.mktemp("overlap")
    save(folder / "contracts/orders.yaml", contract("orders"))
    defs = runpy.run_path(shutil.copy(overlapping.__file__, folder))["defs"]()
    (folder / "column").write_text("id")
    with dg.DagsterInstance.from_config(str(servers.dagster_home(folder / "home"))) as instance:
        defs.resolve_implicit_global_asset_job_def().execute_in_process(instance=instance)
        (folder / "column").unlink()
        yield folder, instance


@pytest.fixture(scope="module")
def deployment(chromium, project):
    folder, home = project[0], project[0] / "home"
    location = {"python_file": {"relative_path": "overlapping.py", "location_name": "shop"}}
    workspace = save(folder / "workspace.yaml", {"load_from": [location]})
    with servers.daemon(home, workspace), servers.webserver(home, workspace) as url:
        yield url


def test_a_refusal_is_red_although_governance_ran_since_its_launch(page, project):
    folder, instance = project
    page.goto("/assets/orders")
    page.get_by_role("button", name="Materialize").first.click()
    launched = servers.wait_for(
        lambda: instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])), "the run"
    )
    answer = page.request.post("/graphql", data={"query": LAUNCH_GOVERNANCE}).json()
    governance = answer["data"]["launchRun"]["run"]["id"]
    servers.wait_for(lambda: instance.get_run_by_id(governance).is_success, "governance")
    (folder / "wrong").write_text("wrong")
    (folder / "wrong").rename(folder / "column")
    servers.wait_for(lambda: instance.get_run_by_id(launched[0].run_id).is_failure, "the refusal")

    def expect_the_refusal():
        open_check(page, "orders", "contract_output")
        expect_result(page, "Failed")
        expect_at_a_glance(page, "MISSING_OUTPUT_FIELD")

    def sensor_has_seen_the_run():
        states = (each.instigator_data for each in instance.all_instigator_state())
        cursors = "".join(getattr(each, "cursor", None) or "" for each in states)
        return "runsPosition" in cursors and '"runsPosition": 0' not in cursors

    expect_the_refusal()
    servers.wait_for(sensor_has_seen_the_run, "the sensor's next tick")
    expect_the_refusal()
    open_check(page, "orders", "contract_lint")
    expect_result(page, "Passed")
