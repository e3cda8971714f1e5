"""A run is launched from a code server that still has a contract whose file has been deleted."""

import textwrap

import dagster as dg
import pytest
from dagster._core.test_utils import poll_for_finished_run
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import PythonFileTarget
from dagster_graphql.test.utils import execute_dagster_graphql

DEFINITIONS = """
    from pathlib import Path
    import dagster as dg
    from invaract_dagster import govern

    here = Path(__file__).parent
    names = ("orders", "other")
    assets = [dg.asset(lambda context: (here / context.op.name).touch(), name=it) for it in names]
    defs = govern(dg.Definitions(assets, executor=dg.in_process_executor), here / "contracts")
"""
LAUNCH = """
    mutation ($selector: JobOrPipelineSelector!) {
      launchRun(executionParams: {selector: $selector}) { ... on LaunchRunSuccess { run { id } } }
    }
"""


@pytest.mark.slow
def test_its_asset_fails_with_our_own_message_and_the_others_run(tmp_path):
    (tmp_path / "contracts").mkdir()
    (file := tmp_path / "definitions.py").write_text(textwrap.dedent(DEFINITIONS))
    keys = [{"path": [name]} for name in ("orders", "other")]
    for name in ("orders", "other"):
        outputs = f"[{{name: {name}, location: {name}, optional: true}}]"
        contract = f"{{id: {name}, version: 1.0.0, outputs: {outputs}}}"
        (tmp_path / "contracts" / f"{name}.yaml").write_text(contract)
    checks = [f"contract_{each}" for each in ("inputs", "roles", "output", "lint")]
    selector = {
        "repositoryLocationName": "shop",
        "repositoryName": "__repository__",
        "jobName": "__ASSET_JOB",
        "assetSelection": keys,
        "assetCheckSelection": [{"assetKey": key, "name": it} for key in keys for it in checks],
    }
    target = PythonFileTarget(str(file), None, str(tmp_path), "shop")
    with (
        dg.instance_for_test(synchronous_run_coordinator=True) as instance,
        WorkspaceProcessContext(instance, target) as workspace,
    ):
        (tmp_path / "contracts/orders.yaml").unlink()
        context = workspace.create_request_context()
        launched = execute_dagster_graphql(context, LAUNCH, {"selector": selector})
        run = poll_for_finished_run(instance, launched.data["launchRun"]["run"]["id"], timeout=60)
        events = [it.dagster_event for it in instance.all_logs(run.run_id) if it.dagster_event]
    assert not [each for each in events if "framework error" in (each.message or "")]
    (failure,) = (each for each in events if each.is_step_failure)
    assert "'orders' had an enforced contract" in failure.step_failure_data.error.message
    assert [(tmp_path / name).exists() for name in ("orders", "other")] == [False, True]
