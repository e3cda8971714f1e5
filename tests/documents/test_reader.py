import json
import pickle

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from invaract_dagster.documents import reader
from invaract_dagster.documents.files import find_documents
from invaract_dagster.documents.problems import InvalidDocumentError
from invaract_dagster.documents.reader import parse_document, read_document
from invaract_dagster.documents.scalars import as_value
from invaract_dagster.text import nearest


@pytest.fixture(params=["libyaml", "python"])
def parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.delattr(yaml, "CSafeLoader", raising=False)


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("12", 12),
        ("-1.5", -1.5),
        ("1e3", 1000.0),
        ("1_000", 1000),
        ("True", True),
        ("~", None),
        ("'12'", "12"),
        ("!!str 12", "12"),
        ("!!int '12'", 12),
        ("010", "010"),
        ("NO", "NO"),
        ("12:30", "12:30"),
        ("2026-01-31", "2026-01-31"),
        ("2026-13-45", "2026-13-45"),
        (".nan", ".nan"),
        ("1e999", "1e999"),
        ("=", "="),
        ("{on: 1, 2: x}", {"on": 1, "2": "x"}),
    ],
)
def test_a_free_value_means_what_was_typed(typed, value):
    found = as_value(parse_document(f"key: {typed}").data["key"])
    assert json.dumps(found) == json.dumps(value)


def test_a_number_keeps_its_spelling():
    number = pickle.loads(pickle.dumps(as_value(parse_document("key: 1.10").data["key"])))
    assert (number, str(number), f"{number}", json.dumps(number)) == (1.1, "1.10", "1.10", "1.1")


@pytest.mark.usefixtures("parser")
def test_own_keys_win_over_merged_ones_and_keep_their_positions():
    document = parse_document("a: &a {x: a, y: a}\nb: &b {y: b, z: b}\nc:\n  x: c\n  <<: [*a, *b]")
    assert document.data["c"] == {"x": "c", "y": "a", "z": "b"}
    assert document.source_map.position(("c", "x")) == (4, 3)
    assert document.source_map.position(("c", "z")) == (2, 14)
    assert document.source_map.position(("c", "absent", 0)) == (3, 1)


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("frame", ["{}", "---\r\n{}...\r\n", "%YAML 1.1\r\n---\r\n{}---\r\n# end"])
def test_encodings_line_ends_and_markers(encoding, frame):
    document = parse_document(frame.format("a: é\r\nb: c\r\n").encode(encoding))
    assert (document.data, document.problems) == ({"a": "é", "b": "c"}, ())


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
DEEP_ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("", 1, "empty"),
        ("# only a comment\n", 1, "empty"),
        ("- a\n", 1, "a list, not a mapping"),
        ("words", 1, "text, not a mapping"),
        ("a: 1\n---\na: 2\n", 3, "second YAML document"),
        ("a: 1\nb: 2\n'a': 3\n", 3, "duplicate key 'a', first given on line 1"),
        ("a:\n\tb: 1\n", 2, "tabs"),
        ("```yaml\na: 1\n```\n", 1, "Markdown fence"),
        ("a:\xa01\nb: 2\n", 2, "no-break space on line 1"),
        ("a: b: c\n", 1, "not valid YAML"),
        ('a: "C:\\data"\n', 1, "single quotes"),
        ("a: *nowhere\n", 1, "no anchor"),
        ("a: &a [*a]\n", 1, "no anchor"),
        ("a: {<<: 1}\n", 1, "only mappings"),
        ("a: {{ template }}\n", 1, "a key must be text"),
        ("a: !!python/object/apply:os.getcwd []\n", 1, "not allowed"),
        ("a: 1\nb: café\n".encode("cp1252"), 2, "UTF-8"),
        ("a: \x00", 1, "UTF-8"),
        pytest.param("a: " + "[" * 200_000, 1, "levels deep", id="deep"),
        pytest.param(DEEP_ALIASES, 128, "levels deep", id="deep aliases"),
        pytest.param(LAUGHS, 8, "expands to more than", id="laughs"),
    ],
)
def test_bad_yaml_is_one_placed_problem(content, line, words):
    (problem,) = parse_document(content).problems
    assert (problem.is_error, problem.line) == (True, line)
    assert words in str(problem)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from([*"[]{}:,-?\n '\"#|%\\a1", "&a ", "*a", "<<: ", "!", "---"])))
def test_any_text_gives_data_or_a_problem(pieces):
    document = parse_document("".join(pieces))
    assert document.data is not None or document.problems


def test_a_mapping_that_holds_itself_is_refused():
    data = {}
    data["self"] = data
    assert "holds itself" in parse_document(data).problems[0].message


def test_files_that_cannot_be_read(tmp_path, monkeypatch):
    (tmp_path / "orders.yml").write_text("a: 123456789")
    monkeypatch.setattr(reader, "MAX_FILE_BYTES", 8)
    assert "folder" in str(read_document(tmp_path).problems[0])
    assert "larger than" in str(read_document(tmp_path / "orders.yml").problems[0])
    assert "orders.yml'?" in str(read_document(tmp_path / "orders.yaml").problems[0])
    assert "cannot be read" in str(read_document(tmp_path / "orders.yml" / "x").problems[0])


def test_problems_print_as_text_and_pickle():
    document = parse_document("a: 1")
    problems = document.all_problems([document.root["\x1b[2J\n"].error("is bad", "Mend it.")])
    error = pickle.loads(pickle.dumps(InvalidDocumentError(problems)))
    assert str(error).splitlines() == [
        "The document has 1 error.",
        "<text>:1:1: error: \\x1b[2J\\n: is bad",
        "  fix: Mend it.",
    ]


@pytest.mark.parametrize(
    ("word", "guess"),
    [
        ("DERIVED_FROM", "derivedFrom"),
        ("derivdFrm", "derivedFrom"),
        ("tpye", "type"),
        ("tap", None),
    ],
)
def test_nearest(word, guess):
    assert nearest(word, ["type", "derivedFrom"]) == guess


def test_find_documents(tmp_path):
    for name in ("b.yaml", "a/c.YML", "a/notes.txt", ".git/d.yaml", "._b.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    found = find_documents([tmp_path, tmp_path / "a" / ".." / "b.yaml", tmp_path / "missing"])
    assert found == [tmp_path / "a/c.YML", tmp_path / "b.yaml", tmp_path / "missing"]
    assert find_documents(str(tmp_path)) == found[:2]
