"""With long names and paths, each reason and each fix is still wholly on the screen."""

import re
import runpy
import shutil

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.support import servers
from tests.support.lake import run_governance, save
from tests.ui import long_names
from tests.ui.long_names import AMOUNT, ASSET, LEDGER
from tests.ui.test_ui import expect_at_a_glance, expect_uncut, open_check, row

pytestmark = [pytest.mark.slow, pytest.mark.browser]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Its folder, a run that was refused, and a governance run."""
    folder = tmp_path_factory.mktemp("long_names")
    long_names.save_contracts(folder / "contracts")
    defs = runpy.run_path(shutil.copy(long_names.__file__, folder))["defs"]()
    with dg.DagsterInstance.from_config(str(servers.dagster_home(folder / "home"))) as instance:
        job = defs.resolve_implicit_global_asset_job_def()
        refused = job.execute_in_process(instance=instance, raise_on_error=False)
        return folder, refused.run_id, run_governance(defs, instance)[0].run_id


@pytest.fixture(scope="module")
def deployment(chromium, project):
    folder = project[0]
    workspace = save(folder / "workspace.yaml", {"load_from": [{"python_file": "long_names.py"}]})
    with servers.webserver(folder / "home", workspace) as url:
        yield url


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ("contract_inputs", "MISSING_INPUT"),
        ("contract_roles", "ROLE_CONSISTENCY_VIOLATION"),
        ("contract_output", "MISSING_OUTPUT_FIELD"),
        ("contract_lint", "but a SOURCE"),
    ],
)
def test_a_check_shows_its_reason_its_fix_and_its_button(page, check, reason):
    open_check(page, ASSET, check)
    expect_at_a_glance(page, reason)
    expect_at_a_glance(page, re.compile("^Fix: "))
    expect(page.get_by_role("button", name=re.compile("Execute$"))).to_be_in_viewport(ratio=1)
    for table in page.get_by_role("table").all():
        box = table.bounding_box()
        assert box["x"] + box["width"] <= page.viewport_size["width"]


def test_the_summary_leads_with_what_is_red_and_its_fix(page, project):
    folder, _, governance = project
    page.goto(f"/runs/{governance}?logs=type%3ASTEP_FAILURE")
    page.get_by_text("[Show Markdown]").first.click()
    dialog = page.get_by_role("dialog")
    for text in ("but a SOURCE", "Fix: Declare input", "MISSING_INPUT", "Fix: Read"):
        paragraph = dialog.get_by_role("paragraph").filter(has_text=text).first
        expect(paragraph).to_be_in_viewport(ratio=1)
    assert str(folder) not in dialog.inner_text()


def test_a_failed_run_says_without_a_click_that_nothing_was_written(page, project):
    page.goto(f"/runs/{project[1]}")
    expect(page.get_by_text("Error: Nothing was written.").last).to_be_in_viewport()


def test_a_materialization_shows_which_column_comes_from_which(page):
    page.goto(f"/assets/{LEDGER}?view=events")
    row(page, "invaract/columns").get_by_text("[Show Markdown]").click()
    expect(row(page.get_by_role("dialog"), AMOUNT)).to_contain_text(f"raw_postings.{AMOUNT}")


def test_the_verdict_is_whole_beside_a_long_path(page):
    page.goto(f"/assets/{LEDGER}")
    verdict = row(page, "invaract/verdict").get_by_role("paragraph").first
    expect(verdict).to_contain_text("no violation of")
    expect_uncut(page, "invaract/verdict")
