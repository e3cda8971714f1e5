"""The reference names everything that a user can import, type or be told."""

import argparse
import ast
import inspect
import json
import re
from importlib import import_module
from pathlib import Path

import pytest

from invaract_dagster import DataContractsComponent, cli, govern
from invaract_dagster.verify import ViolationType

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "invaract_dagster"
COMMANDS = next(
    action.choices
    for action in cli._parser()._actions
    if isinstance(action, argparse._SubParsersAction)
)
EXPORTING_PACKAGES = [
    ".".join(file.parent.relative_to(ROOT).parts)
    for file in sorted(PACKAGE.rglob("__init__.py"))
    if "__all__" in file.read_text() and file.parent.name != "internals"
] + ["invaract_dagster.testing"]


def page(name):
    return (ROOT / "docs/reference" / f"{name}.md").read_text()


def sections(name):
    return dict(re.findall(r"^## `?(.*?)`?\n(.*?)(?=^## |\Z)", page(name), re.M | re.S))


def code_words(text):
    spans = re.findall(r"`([^`\n]+)`", re.sub(r"```.*?```", "", text, flags=re.S))
    return set(re.findall(r"[\w-]+", " ".join(spans)))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_flag(command):
    text = page("options") if command == "run" else sections("command-line")[command]
    flags = {flag for action in COMMANDS[command]._actions for flag in action.option_strings}
    long_flags = {flag for flag in flags if flag.startswith("--")}
    assert command in sections("command-line")
    assert {word for word in code_words(text) if word.startswith("--")} == long_flags - {"--help"}


def test_every_argument_and_component_attribute():
    options = {*inspect.signature(govern).parameters, *DataContractsComponent.model_fields}
    assert options - code_words(page("options")) == {"defs"}


@pytest.mark.parametrize("package", EXPORTING_PACKAGES)
def test_every_export_is_described(package):
    assert set(import_module(package).__all__) <= code_words(sections("python-api")[package])


@pytest.mark.parametrize("kind", ["contract", "policy"])
def test_every_key_of_a_file(kind):
    schema = json.loads((ROOT / f"schemas/{kind}.schema.json").read_text())
    keys = {key for it in (schema, *schema["$defs"].values()) for key in it.get("properties", ())}
    assert keys - code_words(page(f"{kind}-keys") + page("options")) == set()


def test_every_violation_has_its_cause_and_fix():
    listed = re.findall(r"^\| `(\S+)` \| [^|]+ \| [^|]+ \|$", page("violations"), re.M)
    spelt_out = {name.replace("<S>", side) for name in listed for side in ("INPUT", "OUTPUT")}
    assert spelt_out == {each.value for each in ViolationType}


def test_troubleshooting_quotes_real_messages():
    nodes = (it for file in PACKAGE.rglob("*.py") for it in ast.walk(ast.parse(file.read_text())))
    strings = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    quoted = re.findall(r"^\| `(.*?)`", (ROOT / "docs/guides/troubleshooting.md").read_text(), re.M)
    parts = [part.strip() for message in quoted for part in message.split("…")]
    assert parts
    assert [part for part in parts if part not in strings] == []
