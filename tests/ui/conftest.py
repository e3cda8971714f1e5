"""A copy of the example, deployed from its workspace.yaml, and a browser to look at it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import servers

ROOT = Path(__file__).parents[2]
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
GOOD_RUN_THEN_BLOCKED_RUN = """
import dagster as dg
from example.demo import materialize

with dg.DagsterInstance.get() as instance:
    assert materialize(instance).success
    blocked = materialize(instance, ["customer_position"], customer_position="leak_the_calendar")
    assert not blocked.success
"""


@pytest.fixture(scope="session")
def chromium():
    names = [os.environ.get("CHROMIUM") or "chromium", "chromium-browser", "google-chrome"]
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        reason = "No browser: put chromium on PATH, or set CHROMIUM to its executable"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


@pytest.fixture(scope="module")
def deployment(chromium, tmp_path_factory):
    """Its URL, after a good run, a blocked run, and an edit that only the sensor has seen."""
    project = copy_of_example(tmp_path_factory.mktemp("project"))
    home = servers.dagster_home(project / ".dagster")
    env = {"DAGSTER_HOME": str(home), "EXAMPLE_LAKE": str(project / "lake")}
    command = [sys.executable, "-c", GOOD_RUN_THEN_BLOCKED_RUN]
    subprocess.run(command, cwd=project, env={**os.environ, **env}, check=True, timeout=600)

    edit(project / "contracts/mailing_list.yaml", ", sensitivityTags: [pii]", "")
    described = "{name: position_date, description: 'Not an array<date> or _a_ *b*',"
    edit(project / "contracts/customer_position.yaml", "{name: position_date,", described)
    workspace = project / "workspace.yaml"
    with servers.daemon(home, workspace, env), servers.webserver(home, workspace, env=env) as url:
        with dg.DagsterInstance.from_config(str(home)) as instance:
            servers.wait_for(lambda: lint_is_red(instance, "mailing_list"), "the sensor's finding")
        yield url


@pytest.fixture(scope="module")
def page(chromium, deployment):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_page(
            base_url=deployment,
            viewport={"width": 1280, "height": 800},
            locale="en-US",
            timezone_id="UTC",
        )
        page.set_default_timeout(60_000)
        yield page
        browser.close()


def copy_of_example(project):
    for name in ("definitions.py", "workspace.yaml", "org-policy.yaml"):
        shutil.copy(ROOT / name, project)
    for name in ("contracts", "example"):
        shutil.copytree(ROOT / name, project / name)
    return project


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def lint_is_red(instance, asset):
    check = dg.AssetCheckKey(dg.AssetKey(asset), "contract_lint")
    return not instance.get_latest_asset_check_evaluation_record(check).evaluation.passed
