"""`invaract-dagster run`, in a process of its own. These scripts describe their writes by hand."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from invaract_dagster import cli
from invaract_dagster.contract import load_contract
from invaract_dagster.drafts import read_drafts
from invaract_dagster.drafts.files import parse_drafts
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.evidence import load_evidence
from invaract_dagster.spark.settings import job_config

CONTRACT = """
id: job
version: 1.0
inputs: [{name: orders, location: lake/orders, type: CONTROL}]
outputs: [{name: out, location: out}, {name: other, location: other}]
"""
PRELUDE = """
import sys
from tests.support.writes import submit
from tests.support.writes import observed
def write(target="/data/out", reads=("/lake/orders",)):
    submit([observed(target, reads)])
    print("landed", target)
"""
REFUSAL_STATUSES = pytest.mark.parametrize(
    ("options", "status"), [((), 1), (("--refusal-exit-code", "3"), 3)]
)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "job.yaml").write_text(CONTRACT)
    (tmp_path / "jobs").mkdir()

    def run(body, *options, arguments=(), contract=("--contract", "job.yaml")):
        (tmp_path / "jobs" / "script.py").write_text(PRELUDE + textwrap.dedent(body))
        command = ["run", *contract, *options, "jobs/script.py", *arguments]
        return subprocess.run(
            [sys.executable, "-m", "invaract_dagster", *command],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])},
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


def test_the_script_runs_as_python_would_run_it(run, tmp_path):
    (tmp_path / "jobs" / "sibling.py").write_text("NAME = 'found'")
    body = "import sibling; print(__name__, sibling.NAME, sys.argv); write(); write('/other')"
    done = run(body, arguments=["--dry-run", "-h", "a b"])
    assert done.returncode == 0
    assert done.stdout.startswith("__main__ found ['jobs/script.py', '--dry-run', '-h', 'a b']")
    assert done.stderr == "invaract-dagster: 2 writes verified\n"


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [("sys.exit(7)", 7, ""), ("sys.exit('no data')", 1, "no data"), ("1 / 0", 1, "ZeroDivision")],
)
def test_its_own_failure_is_its_own(run, ending, status, said):
    done = run(f"write(); {ending}", "--refusal-exit-code", "3")
    assert done.returncode == status
    assert said in done.stderr
    assert "runpy" not in done.stderr


@pytest.mark.parametrize(
    "body",
    [
        "write(reads=())",
        "try: write(reads=())\nexcept Exception: sys.exit(0)",
        "import threading; threading.Timer(0.5, write, kwargs={'reads': ()}).start()",
    ],
    ids=["raised", "swallowed", "on a thread that outlives the script"],
)
@REFUSAL_STATUSES
def test_a_violation_fails_the_job_with_the_refusal(run, body, options, status):
    done = run(body, *options)
    assert (done.returncode, done.stdout) == (status, "")
    assert "error[MISSING_INPUT]" in done.stderr
    assert done.stderr.endswith("Nothing was written: the target is exactly as it was.\n")
    assert ("Traceback" in done.stderr) == ("threading" in body)


@pytest.mark.parametrize("code", ["0", "256", "-1", "three", ""])
def test_a_refusal_cannot_be_given_an_exit_code_that_is_no_failure(code, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli._parser().parse_args(["run", f"--refusal-exit-code={code}", "script.py"])
    assert "a number from 1 to 255" in capsys.readouterr().err
    with pytest.raises(ConfigurationError, match="a number from 1 to 255"):
        job_config({"spark.invaract.refusalExitCode": code})


def test_an_exit_handler_cannot_write_past_the_guard(run):
    done = run("import atexit; atexit.register(write, reads=())")
    assert "landed" not in done.stdout
    assert "MISSING_INPUT" in done.stderr


def test_warn_mode_reports_and_lets_through(run, tmp_path):
    done = run("write()", "--role-consistency", "--mode", "warn", "--sink", "events.jsonl")
    assert (done.returncode, done.stdout) == (0, "landed /data/out\n")
    assert "warning[ROLE_CONSISTENCY_VIOLATION]" in done.stderr
    assert json.loads((tmp_path / "events.jsonl").read_text())["status"] == "FAILED"


@pytest.mark.parametrize(("options", "status"), [((), 0), (("--fail-on-missing-output",), 1)])
def test_an_output_that_was_never_written_is_reported(run, options, status):
    done = run("write()", *options)
    assert done.returncode == status
    assert "[MISSING_OUTPUT]: output 'other' (other) of job@1.0.0 was never written" in done.stderr
    assert "'out'" not in done.stderr


@REFUSAL_STATUSES
def test_a_policy_stops_the_job_before_its_first_line(run, tmp_path, options, status):
    policy = "{version: '1', policies: [{id: typed, type: require_dataset_type}]}"
    (tmp_path / "policy.yaml").write_text(policy)
    done = run("print('started')", "--org-policy", "policy.yaml", *options)
    assert (done.returncode, done.stdout) == (status, "")
    assert "ORG_POLICY_VIOLATION" in done.stderr


def test_a_dry_run_blocks_nothing_and_prints_or_saves_drafts(run, tmp_path):
    printed = run("write(reads=()); sys.exit(3)", "--dry-run")
    assert printed.returncode == 3
    assert "landed" in printed.stdout
    assert "derivedFrom: []" in printed.stdout

    assert run("write()", "--dry-run", "--drafts", "drafts", contract=()).returncode == 0
    (draft,) = map(load_contract, (tmp_path / "drafts").iterdir())
    assert [each.location for each in draft.inputs] == ["/lake/orders"]


@pytest.mark.parametrize("options", [(), ("--drafts", "drafts")])
def test_a_dry_run_drafts_paths_relative_to_its_root(run, tmp_path, options):
    done = run("write('/lake/out')", "--dry-run", "--root", "/lake", *options)
    saved = read_drafts([tmp_path / "drafts"]) if options else parse_drafts(done.stdout)
    (contract,) = (draft.contract for draft in saved)
    assert [it.location for it in (*contract.inputs, *contract.outputs)] == ["orders", "out"]


@pytest.mark.parametrize(
    ("options", "status", "remediation"),
    [
        ((), 2, "--dry-run"),
        (("--contract", "job.yaml", "--drafts", "d"), 2, "Add --dry-run"),
        (("--contract", "s3://lake/job.yaml"), 2, "--files"),
        (("--dry-run", "--drafts", "job.yaml"), 2, "Name a folder"),
        (("--contract", "absent.yaml"), 1, "absent.yaml"),
    ],
)
def test_bad_usage_never_starts_the_script(run, options, status, remediation):
    done = run("print('started')", contract=options)
    assert (done.returncode, done.stdout) == (status, "")
    assert remediation in done.stderr
    assert "Traceback" not in done.stderr


def test_evidence_is_saved_where_it_was_asked_for_even_of_a_blocked_write(run, tmp_path):
    done = run("import os; os.chdir('jobs'); write(); write('/nowhere')", "--evidence", "evidence")
    assert done.returncode == 1
    records = load_evidence(tmp_path / "evidence").records
    assert [(it.output, it.blocked) for it in records] == [("out", False), (None, True)]


def test_a_root_refuses_the_same_path_in_another_environment(run):
    body = """
        write("/dev/out", ["/dev/lake/orders"])
        write("/prod/out", ["/dev/lake/orders"])
    """
    done = run(body, "--root", "/dev")
    assert (done.returncode, done.stdout) == (1, "landed /dev/out\n")
    assert "/dev/out" in done.stderr


def test_list_flags_are_split_at_commas_and_may_be_repeated(run, tmp_path):
    body = "for name in 'abc': write(f'/data/{name}')\nwrite()"
    done = run(body, "--scratch", "a, b", "--scratch", "c", "--sink", "one.jsonl,two.jsonl")
    assert done.returncode == 0, done.stderr
    assert sorted(file.name for file in tmp_path.glob("*.jsonl")) == ["one.jsonl", "two.jsonl"]


def test_a_comma_in_the_query_of_a_url_separates_nothing():
    url = "https://events.invalid/in?tags=a,b"
    assert cli._parser().parse_args(["run", "--sink", f"log,{url}", "job.py"]).sink == ["log", url]


@pytest.mark.parametrize("flag", ["--root", "--scratch", "--sink"])
def test_an_unset_shell_variable_is_bad_usage(flag, capsys):
    assert cli.main(["run", flag, "", "job.py"]) == 2
    assert "empty" in capsys.readouterr().err


@REFUSAL_STATUSES
@pytest.mark.parametrize(
    "ending",
    [
        "os._exit(0)",
        "atexit.register(os._exit, 0)",
        "threading.Timer(0.2, os._exit, [0]).start()",
        "threading.Timer(0.2, atexit.register, [os._exit, 0]).start()",
    ],
)
def test_a_script_that_ends_its_process_after_a_refusal_still_fails(run, ending, options, status):
    body = f"""
        import atexit, contextlib, os, threading
        with contextlib.suppress(Exception):
            write("/elsewhere")
        {ending}
    """
    done = run(body, *options)
    assert done.returncode == status
    assert done.stderr.count("error[") == 1


def test_a_script_that_ends_its_process_with_no_refusal_keeps_its_status(run):
    done = run("import os; os.fork() or os._exit(0); os.wait(); write(); os._exit(7)")
    assert (done.returncode, done.stderr.count("1 write verified")) == (7, 1)
