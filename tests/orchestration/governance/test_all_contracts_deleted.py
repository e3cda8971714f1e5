"""Governance is launched from a code server whose folder of contracts has since been emptied."""

import shutil
import textwrap

import dagster as dg
import pytest
from dagster._core.test_utils import poll_for_finished_run
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import PythonFileTarget
from dagster_graphql.test.utils import execute_dagster_graphql

from tests.orchestration.binding.test_deleted_contract import DEFINITIONS, LAUNCH
from tests.support.lake import contract, save


@pytest.mark.slow
def test_governance_names_the_assets_that_lost_them(tmp_path):
    (file := tmp_path / "definitions.py").write_text(textwrap.dedent(DEFINITIONS))
    for name in ("orders", "other"):
        save(tmp_path / "contracts" / f"{name}.yaml", contract(name))
    selector = {
        "repositoryLocationName": "shop",
        "repositoryName": "__repository__",
        "jobName": "contract_governance",
    }
    target = PythonFileTarget(str(file), None, str(tmp_path), "shop")
    with (
        dg.instance_for_test(synchronous_run_coordinator=True) as instance,
        WorkspaceProcessContext(instance, target) as workspace,
    ):
        for name in ("orders", "other"):
            linted = dg.AssetCheckEvaluation(dg.AssetKey(name), "contract_lint", passed=True)
            instance.report_runless_asset_event(linted)
        shutil.rmtree(tmp_path / "contracts")
        context = workspace.create_request_context()
        launched = execute_dagster_graphql(context, LAUNCH, {"selector": selector})
        run = poll_for_finished_run(instance, launched.data["launchRun"]["run"]["id"], timeout=60)
        (failure,) = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    summary = failure.dagster_event.step_failure_data.user_failure_data.metadata["summary"].value
    assert "2 red assets" in summary
    assert "Assets 'orders', 'other' had a contract and have none now" in summary
