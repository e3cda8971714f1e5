"""Files over a limit are refused by a process that has little memory."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from invaract_dagster.contract import InvalidContractError, parse_contract
from invaract_dagster.documents.composer import MAX_DEPTH, MAX_EXPANDED_VALUES
from invaract_dagster.documents.files import MAX_FILE_BYTES
from invaract_dagster.documents.problems import MAX_ERRORS

ROOT = Path(__file__).parents[2]
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
from invaract_dagster.cli import main
for command in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        status = main(command)
    print(json.dumps([status, out.getvalue()]))
"""
HEAD = "id: a\nversion: 1.0\n"
VALID = HEAD + "outputs: [{name: o, location: o}]\n"


def aliases(first, holder):
    levels = (f"a{n + 1}: &a{n + 1} {holder.format(f'*a{n},' * 9)}\n" for n in range(30))
    return f"a0: &a0 {first}\n{''.join(levels)}"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_every_entry_refuses_within_the_cap(tmp_path):
    files = {
        "huge.yaml": ("", "larger than 32 MiB"),
        "deep.yaml": ("a: " + "[" * 1_000_000, "levels deep"),
        "indented.yaml": ("a:\n" + "- " * 1_000_000, "levels deep"),
        "aliases.yaml": (aliases("[x]", "[{}]"), "expands to more than"),
        "merges.yaml": (aliases("{k: v}", "{{<<: [{}]}}"), "expands to more than"),
        "text.yaml": (aliases("x" * 1_000_000, "[{}]"), "expands to more than"),
    }
    valid, evidence = tmp_path / "valid.yaml", tmp_path / "evidence"
    valid.write_text(VALID)
    evidence.mkdir()
    (evidence / "deep.json").write_text("[" * 1_000_000)
    for name, (text, _) in files.items():
        (tmp_path / name).write_text(text)
    for sparse in (tmp_path / "huge.yaml", evidence / "huge.json"):
        with sparse.open("wb") as stream:
            stream.truncate(2**31)
    expected = [
        ([*command, tmp_path / name], cause)
        for name, (_, cause) in files.items()
        for command in (["lint"], ["graph"], ["diff", valid], ["lint", valid, "--org-policy"])
    ] + [
        (["merge-drafts", "--id", "a", tmp_path / "huge.yaml"], "larger than 32 MiB"),
        (["merge-drafts", "--id", "a", tmp_path / "aliases.yaml"], "expands to more than"),
        (["graph", valid, "--location-map", tmp_path / "huge.yaml"], "larger than 32 MiB"),
        (["lint", valid, "--evidence", evidence], "larger than 32 MiB"),
    ]
    done = subprocess.run(
        [sys.executable, "-c", CAPPED],
        input=json.dumps([command for command, _ in expected], default=str),
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    for (command, cause), line in zip(expected, done.stdout.splitlines(), strict=True):
        status, printed = json.loads(line)
        assert cause in printed, command
        assert status or "--evidence" in command


def test_errors_are_listed_up_to_a_limit():
    with pytest.raises(InvalidContractError, match="only the first 1,000 errors") as caught:
        parse_contract(f"{HEAD}outputs: [{'1,' * 5000}]")
    assert len(caught.value.errors) == MAX_ERRORS + 1


def test_the_docs_state_the_limits():
    page = (ROOT / "docs/reference/contract-keys.md").read_text(encoding="utf-8")
    limits = (f"{MAX_FILE_BYTES >> 20} MiB", f"{MAX_DEPTH} levels", f"{MAX_EXPANDED_VALUES:,}")
    assert all(f"| {limit} |" in page for limit in (*limits, f"{MAX_ERRORS:,}"))
