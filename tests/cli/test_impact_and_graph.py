import json
import re
import subprocess

import pytest
import yaml

from invaract_dagster.cli import main
from invaract_dagster.evidence import save_record
from invaract_dagster.writes.model import PlanShape
from tests.support.flows import dataset, document, field, record, source

SILVER = dataset("silver", "email", "id")
READERS = ("copies", "joins", "filters", "declares", "silent", "opaque")
RECORDS = [
    record("clean", "silver", ["raw"], {"email": "email", "id": "id"}),
    record("copies", "copies", ["silver"], {"x": "email"}, days=2),
    record("outside", "far", ["copies"], {"y": "x", "z": ""}),
    record(
        "joins",
        "joins",
        ["silver", "other"],
        {"x": "id"},
        join_keys=((source("email"), source("1:mail")),),
    ),
    record(
        "filters", "filters", ["silver"], {"x": "id"}, shape=PlanShape(filtered_columns=["EMAIL"])
    ),
    record("declares", "declares", ["silver"], {"x": "id"}),
    record("opaque", "opaque", ["silver"], {"x": "!"}),
    record("stranger", "stranger", ["silver"], {"x": "id"}),
]
USERS = {
    ("feeds", "copies", "x"),
    ("feeds", "outside", "y"),
    ("joins", "joins", None),
    ("possible", "filters", None),
    ("declared_only", "declares", None),
    ("unknown", "silent", "*"),
    ("unknown", "opaque", None),
    ("not_seen", "stranger", None),
}


def put(folder, *documents):
    folder.mkdir(exist_ok=True)
    for each in documents:
        (folder / f"{each['id']}.yaml").write_text(yaml.safe_dump(each))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    raw = dataset("raw", field("email", "pii"), type="SOURCE")
    readers = [document(name, dataset(name, "x"), SILVER) for name in READERS]
    for side in ("old", "new"):
        put(tmp_path / side, document("clean", SILVER, raw), *readers)
    for each in RECORDS:
        save_record(each, "evidence")
    return tmp_path


def users(capsys, *arguments):
    assert main(["diff", *arguments, "--evidence", "evidence", "--format", "json"]) == 0
    (impact,) = json.loads(capsys.readouterr().out)["impact"]
    return {(each["use"], each["contractId"], each["column"]) for each in impact["users"]}


@pytest.mark.parametrize("fields", [["id"], ["id", field("email", type="long")]])
def test_real_users_are_told_from_those_that_only_declare(project, capsys, fields):
    put(project / "new", document("clean", dataset("silver", *fields), version="2.0.0"))
    assert users(capsys, "old", "new") == USERS
    main(["diff", "old", "new", "--evidence", "evidence"])
    path = "feeds 'y' of outside/far: silver.email -> copies.x -> /lake/far.y (evidence 2 days old"
    assert path in capsys.readouterr().out


def test_users_outside_the_diffed_path_are_named_by_their_records(project, capsys):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (["init"], ["add", "new"], [*identity, "commit", "-m", "Start"]):
        subprocess.run(["git", *command], check=True, capture_output=True)
    put(project / "new", document("clean", dataset("silver", "id"), version="2.0.0"))
    found = users(capsys, "--against", "HEAD", "new/clean.yaml")
    assert {("feeds", "copies", "x"), ("feeds", "outside", "y"), ("joins", "joins", None)} < found


def test_a_record_tells_where_a_reference_points(project, capsys):
    put(project / "old", document("clean", {**SILVER, "location": "ref://people"}))
    after = {**dataset("silver", "id"), "location": "ref://people"}
    put(project / "new", document("clean", after, version="2.0.0"))
    assert users(capsys, "old", "new") == USERS


def test_a_removed_contract_loses_every_column_and_a_damaged_record_is_named(project, capsys):
    (project / "new/clean.yaml").unlink()
    (project / "evidence/broken.json").write_text("{")
    assert main(["diff", "old", "new", "--evidence", "evidence"]) == 1
    printed = capsys.readouterr().out
    assert "feeds 'x' of declares/declares: silver.id -> declares.x" in printed
    assert "broken.json was skipped" in printed


def test_the_graph_shows_roles_flow_and_findings(project, capsys):
    policy = {"version": "1", "typeGuarantees": {"enabled": ["sensitivity_tag_propagation"]}}
    (project / "policy.yaml").write_text(yaml.safe_dump(policy))
    main(["graph", "old", "--evidence", "evidence", "--org-policy", "policy.yaml"])
    chart = capsys.readouterr().out
    ids = {name: node for node, name in re.findall(r'(\w+)\[\(?"([^<"]+)', chart)}
    silver, copies, silent = ids["silver"], ids["copies#64;1.0.0"], ids["silent#64;1.0.0"]
    assert '[("silver<br/>DATA_ASSET<br/>FAIL sensitivity_tag_propagation")]' in chart
    assert f'{silver} ==>|"email"| {copies}\n' in chart
    assert f"{silver} -.-> {silent}\n" in chart
    assert f'{ids["copies"]} ==>|"x<br/>not declared"| {ids["outside#64;1.0.0"]}\n' in chart
    assert silver in re.search(r"class (\S+) FAIL", chart)[1].split(",")


@pytest.mark.parametrize(
    "name", ['a"]) --> b[("', "`a` *b* _c_", "%%{init: {}}%%", "<b>&amp;#35;", "a direction TB"]
)
def test_names_stay_text_in_the_graph(tmp_path, capsys, name):
    put(tmp_path, document("c", dataset(f"{name}\nend", "x")))
    assert main(["graph", str(tmp_path)]) == 0
    label = re.search(r'd0\[\("([\w #;(-]+)<br/>DATA_ASSET"\)\]\n', capsys.readouterr().out)[1]
    assert "direction " not in label
    assert re.sub(r"#(\d+);", lambda it: chr(int(it[1])), label) == f"{name}\\nend"


def test_a_contract_that_cannot_be_drawn_is_named(project, capsys):
    (project / "old/broken.yaml").write_text("id: broken")
    assert main(["graph", "old"]) == 1
    printed = capsys.readouterr()
    assert printed.out.startswith("flowchart LR\n")
    assert "broken.yaml" in printed.err
