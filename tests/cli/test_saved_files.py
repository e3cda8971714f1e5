"""Each way in which people save a file gives the clean file's result, or names the cause."""

import json
from pathlib import Path

import dagster as dg
import pytest

from invaract_dagster import govern, load_contract
from invaract_dagster.cli import main
from invaract_dagster.contract import parse_contract
from invaract_dagster.errors import InvaractError
from invaract_dagster.evidence import load_evidence
from invaract_dagster.verify import RecordedWrite
from tests.support.writes import observed

CONTRACT = """\
id: ventes
version: 1.0.0
outputs:
  - name: orders
    type: DATA_ASSET
    location: ref://café
    description: |
      Première ligne.
      Deuxième.
    schema:
      fields:
        - {name: coût, type: long}
"""
POLICY = "version: '1'\npolicies:\n  - id: rôle\n    type: require_dataset_type\n"
MAP = "# Où\ncafé=/lake/été 100%/orders\n"
FOLDER = Path("mes contrats é 50%20")
FILE, POLICY_FILE, MAP_FILE = FOLDER / "a b%s é.yml", Path("règles 1%.yml"), Path("où 1%d")
COMMANDS = {
    "lint": ["lint", FOLDER, "--org-policy", POLICY_FILE],
    "graph": ["graph", FOLDER, "--location-map", MAP_FILE, "--org-policy", POLICY_FILE],
    "diff": ["diff", "clean", FOLDER],
    "merge-drafts": ["merge-drafts", FOLDER, "--id", "ventes"],
    "run": ["run", "--contract", FILE, "--location-map", MAP_FILE, "job.py"],
}
ENCODINGS = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "no last newline": lambda text: text.rstrip().encode(),
}
FRAMES = ["---\n{}...\n", "%YAML 1.1\n---\n{}", "# note\n---\n{}---\n# end\n"]
REFUSED = {
    "comments only": (b"# to do\n", "the document is empty"),
    "two documents": (f"{CONTRACT}---\n{CONTRACT}".encode(), "a second YAML document"),
    "Windows-1252": (CONTRACT.encode("cp1252"), "Save the file as UTF-8"),
    "UTF-16 with no mark": (CONTRACT.encode("utf-16-le"), "Save the file as UTF-8"),
}


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FOLDER.mkdir()
    Path("clean").mkdir()
    Path("clean/a.yaml").write_bytes(CONTRACT.encode())
    Path("job.py").write_text("print('ran')")
    save()


@pytest.fixture
def command(capsys):
    return lambda name: (main(list(map(str, COMMANDS[name]))), "".join(capsys.readouterr()))


def save(encode=str.encode, frame="{}"):
    FILE.write_bytes(encode(frame.format(CONTRACT)))
    POLICY_FILE.write_bytes(encode(frame.format(POLICY)))
    MAP_FILE.write_bytes(encode(MAP))


def governed():
    defs = dg.Definitions(assets=[dg.AssetSpec("orders")])
    defs = govern(defs, FOLDER, org_policy=POLICY_FILE, locations=MAP_FILE)
    spec = defs.resolve_assets_def("orders").get_asset_spec()
    return spec.description, spec.metadata["invaract/location"]


@pytest.mark.parametrize(
    ("encode", "frame"),
    [*((it, "{}") for it in ENCODINGS.values()), *((str.encode, it) for it in FRAMES)],
    ids=[*ENCODINGS, "markers", "directive", "empty last document"],
)
def test_every_entry_gives_the_clean_result(command, encode, frame):
    names = [name for name in COMMANDS if name != "run"]
    clean = list(map(command, names))
    assert [status for status, _ in clean] == [0] * len(names), clean
    save(encode, frame)
    assert list(map(command, names)) == clean
    assert load_contract(FILE) == parse_contract(CONTRACT)
    assert governed() == ("Première ligne.\nDeuxième.", "/lake/été 100%/orders")


@pytest.mark.parametrize("file", [FILE, POLICY_FILE], ids=["contract", "policy"])
@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_every_entry_names_the_file_and_the_cause(command, file, content, cause):
    file.write_bytes(content)
    for name in ("lint", "graph", "diff", "run") if file == FILE else ("lint", "graph"):
        status, printed = command(name)
        assert (status > 0, cause in printed, file.name in printed) == (True,) * 3, printed
    with pytest.raises(InvaractError, match=cause):
        governed()


def test_merge_drafts_takes_several_documents_and_names_a_wrong_encoding(command):
    FILE.write_bytes(REFUSED["two documents"][0])
    assert command("merge-drafts")[0] == 0
    FILE.write_bytes(REFUSED["Windows-1252"][0])
    assert "Save the file as UTF-8" in command("merge-drafts")[1]


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_evidence_is_read_however_it_was_saved(encode):
    record = RecordedWrite(contract_id="é", contract_version="1.0.0", write=observed("/été"))
    text = json.dumps(record.to_json(), indent=1, ensure_ascii=False)
    (FOLDER / "é 1%.json").write_bytes(encode(text))
    assert load_evidence(FOLDER).records == (record,)
