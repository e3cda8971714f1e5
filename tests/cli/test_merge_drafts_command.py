import io
from pathlib import Path

import pytest

from invaract_dagster.cli import main
from invaract_dagster.contract import load_contract
from invaract_dagster.drafts.files import drafts_text, save_drafts
from tests.support.drafts import dataset, merged, write

WRITES = [write("/gold/a", "/in"), write("/gold/b", "/in")]


@pytest.fixture(autouse=True)
def _drafts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_drafts(WRITES, Path("drafts"))


def test_it_saves_a_contract_and_keeps_one_that_was_edited(capsys):
    command = [
        "merge-drafts",
        "drafts",
        "--id",
        "shop",
        "--version",
        "1.10",
        "--output",
        "c/s.yaml",
    ]
    assert [main(command), main(command)] == [0, 0]
    assert load_contract("c/s.yaml").reference == "shop@1.10.0"
    Path("c/s.yaml").write_text("reviewed")
    assert main(command) == 2
    assert "--force" in capsys.readouterr().err
    assert Path("c/s.yaml").read_text() == "reviewed"
    assert main([*command, "--force"]) == 0
    assert load_contract("c/s.yaml").id == "shop"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("source", ["-", "job.log"])
def test_it_finds_drafts_amid_what_the_job_printed(source, encoding, monkeypatch, capsys):
    printed = f"+---+\n---\nrows: [1{drafts_text(WRITES)}\nbye: {{\n".replace("\n", "\r\n")
    Path("job.log").write_bytes(printed.encode(encoding))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(printed.encode(encoding))))
    assert main(["merge-drafts", source]) == 0
    assert capsys.readouterr().out == merged(*WRITES).text


def test_a_conflict_names_both_files_and_nothing_is_written(capsys):
    save_drafts([write("/gold/c", dataset("/in", columns="id int, day date"))], Path("drafts"))
    assert main(["merge-drafts", "drafts", "--output", "out.yaml"]) == 1
    assert "long in drafts/a.yaml but integer in drafts/c.yaml" in capsys.readouterr().err
    assert not Path("out.yaml").exists()


def test_every_unreadable_draft_is_placed_in_its_file(capsys):
    text = drafts_text(WRITES).replace("[input]", "[inptu]")
    Path("all.yaml").write_text(text)
    Path("binary.yaml").write_bytes(b"id: \x80")
    assert main(["merge-drafts", "all.yaml", "binary.yaml", "draft.yaml"]) == 1
    error = capsys.readouterr().err
    lines = [number for number, line in enumerate(text.splitlines(), 1) if "inptu" in line]
    for place in (*(f"all.yaml:{line}:" for line in lines), "binary.yaml:1", "no such file"):
        assert place in error


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["empty"], 1, "There is no draft"),
        (["drafts", "--version", "one"], 2, "--version: 'one' is not a version"),
        (["drafts", "--id", " "], 2, "--id: must not be blank"),
        (["drafts", "--output", "empty"], 2, "empty cannot be written"),
    ],
)
def test_bad_input(arguments, status, words, capsys):
    Path("empty").mkdir()
    assert main(["merge-drafts", *arguments]) == status
    assert words in capsys.readouterr().err
