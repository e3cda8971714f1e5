import runpy
import shlex
from pathlib import Path

import dagster as dg
import pytest

from invaract_dagster.cli import main

FILES = ["contracts/daily_orders.yaml", "definitions.py"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files_in(folder="."):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def test_the_printed_commands_lead_to_a_clean_lint(capsys, monkeypatch):
    assert main(["init", "new/my pröject"]) == 0
    lines = capsys.readouterr().out.splitlines()
    enter, lint, check, _ = (shlex.split(line) for line in lines if line.startswith("  "))
    monkeypatch.chdir(enter[1])
    assert files_in() == FILES
    assert check[1:] == ["check", "-f", FILES[1]]
    assert main(lint[1:]) == 0
    assert "0 blocking, 0 warnings" in capsys.readouterr().out


@pytest.mark.filterwarnings("error")
def test_the_project_loads_from_another_folder_with_its_asset_governed():
    main(["init", "project"])
    defs = runpy.run_path("project/definitions.py")["defs"]
    dg.Definitions.validate_loadable(defs)
    checks = defs.resolve_asset_graph().asset_check_keys
    assert dg.AssetCheckKey(dg.AssetKey("daily_orders"), "contract_output") in checks


def test_it_writes_here_by_default_beside_other_files(capsys):
    Path("README.md").write_text("mine")
    assert main(["init"]) == 0
    assert files_in() == ["README.md", *FILES]
    assert "cd " not in capsys.readouterr().out


@pytest.mark.parametrize("name", [*FILES, "contracts"])
def test_a_file_in_the_way_stops_everything(name, capsys):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("mine")
    assert main(["init"]) == 2
    assert name in capsys.readouterr().err
    assert files_in() == [name]
    assert Path(name).read_text() == "mine"


def test_a_dangling_link_is_not_written_through():
    Path("definitions.py").symlink_to("elsewhere.py")
    assert main(["init"]) == 2
    assert files_in() == []
