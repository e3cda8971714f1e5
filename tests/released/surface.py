"""Describe the public interface and the stored models of the package that is on the path.

Each name maps to a list of short facts. A release keeps every fact of the releases before it.
"""

import argparse
import dataclasses
import enum
import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

import pydantic

import invaract_dagster
from invaract_dagster import cli
from invaract_dagster.spark.settings import KEYS, PREFIX
from invaract_dagster.writes.stored import Stored

PACKAGE = Path(invaract_dagster.__file__).parent
DEEP_IMPORTS = (
    "launch.submitted.main",
    "orchestration.govern.UnboundOutputWarning",
    "orchestration.governance.recorded.instance_evidence",
)
# Users are handed instances of these, so their attributes are public too.
HANDED_OUT = {
    *("Contract", "ContractTranslatorData", "DagsterContractTranslator", "Dataset", "Draft"),
    *("Evidence", "Field", "Guard", "LintFinding", "LintResult", "ObservedWrite", "OrgPolicy"),
    *("PolicyEntry", "RecordedWrite", "Report", "Violation"),
}
MODULES_THAT_STORE = ("pipes.protocol", "orchestration.govern")

# The name of a class is not stored, so it may change. These are the names that a release had.
FORMER_NAMES = {
    "JobContracts": "JobTerms",
    "JobEnd": "Ending",
    "JobMessage": "News",
    "StoredFinding": "Finding",
    "UnverifiableReason": "Obstacle",
}

# Fields that a release stored, and that are now skipped on reading. The sensor reads from the
# instance what these remembered, which `test_stored_files` holds it to.
RETIRED_FIELDS = {("_Cursor", "reported"), ("_Cursor", "gists"), ("_Cursor", "answered")}


def interface():
    return {
        **{name: facts for each in exports() for name, facts in _described(*each)},
        **dict(_commands()),
        "settings": sorted(PREFIX + key for key in KEYS),
        "metadata keys": _metadata_keys(),
    }


def exports():
    for file in [*sorted(PACKAGE.rglob("__init__.py")), PACKAGE / "testing.py"]:
        parts = file.with_suffix("").relative_to(PACKAGE.parent).parts
        package = ".".join(parts).removesuffix(".__init__")
        if not package.endswith("internals") and "__all__" in file.read_text():
            module = import_module(package)
            yield from ((f"{package}.{name}", getattr(module, name)) for name in module.__all__)
    for path in DEEP_IMPORTS:
        module, _, name = f"invaract_dagster.{path}".rpartition(".")
        yield f"{module}.{name}", getattr(import_module(module), name)


def _described(name, value):
    if not inspect.isclass(value) or typing.get_origin(value):
        yield name, _parameters(value) if inspect.isfunction(value) else []
        return
    yield name, _class_facts(value)
    if value.__name__ in HANDED_OUT:
        ours = [each for each in value.__mro__ if each.__module__.startswith("invaract_dagster")]
        is_guard = value.__name__ == "Guard"
        for member in sorted({"close"} if is_guard else {it for each in ours for it in vars(each)}):
            found = inspect.getattr_static(value, member)
            if isinstance(found, property) and member[0] != "_":
                yield f"{name}.{member}", []
            elif inspect.isroutine(found) and not member.startswith(("_", "model_")):
                yield f"{name}.{member}", _parameters(getattr(value, member))


def _class_facts(kind):
    if issubclass(kind, enum.Enum):
        return [f"{each.name}={each.value!r}" for each in kind]
    if issubclass(kind, BaseException):
        return [f"is {each.__name__}" for each in kind.__mro__[1:-2]]
    if issubclass(kind, pydantic.BaseModel):
        fields = kind.model_fields.items()
        required = [name for name, field in fields if field.is_required()]
        return [_requires(required), *(name + _default(field.default) for name, field in fields)]
    has_constructor = dataclasses.is_dataclass(kind) or "__init__" in vars(kind)
    return _parameters(kind) if has_constructor and not getattr(kind, "_is_protocol", 0) else []


def _parameters(function):
    """`0:contract` may be given by position, and `mode='enforce'` only by keyword."""
    facts, required = [], []
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        start = {
            each.POSITIONAL_ONLY: f"{position}/",
            each.POSITIONAL_OR_KEYWORD: f"{position}:",
            each.VAR_POSITIONAL: "*",
            each.VAR_KEYWORD: "**",
        }.get(each.kind, "")
        facts.append(start + each.name + _default(each.default))
        if each.default is each.empty and "*" not in start:
            required.append(each.name)
    return [_requires(required), *facts]


def _requires(names):
    return f"requires ({', '.join(names)})"


def _default(value):
    is_plain = value is None or type(value) in (bool, int, float, str) or value in ((), [])
    return f"={value!r}" if is_plain else ""


def _commands():
    (commands,) = (
        it for it in cli._parser()._actions if isinstance(it, argparse._SubParsersAction)
    )
    for command, parser in commands.choices.items():
        actions = [each for each in parser._actions if each.dest != "help"]
        facts = [_requires(each.dest for each in actions if each.required)]
        for action in actions:
            for flag in action.option_strings or [action.dest]:
                facts.append(f"{flag} takes {1 if action.nargs is None else action.nargs}")
                facts += [flag + _default(action.default)] if action.default else []
                facts += [f"{flag} {choice}" for choice in action.choices or ()]
        yield f"invaract-dagster {command}", facts


def _metadata_keys():
    source = "".join(file.read_text() for file in PACKAGE.rglob("*.py"))
    return sorted(set(re.findall(r'"(invaract/\w+)"', source)))


def stored_models():
    """Return each `Stored` class by its name."""
    for module in MODULES_THAT_STORE:
        import_module(f"invaract_dagster.{module}")
    return {released_name(each): each for each in Stored.__subclasses__()}


def released_name(kind):
    return FORMER_NAMES.get(kind.__name__, kind.__name__)


def stored_fields(models, is_followed=lambda field: True):
    """Map each of these models, and each model inside them, to the fields that it stores."""
    found, pending = {}, list(models)
    while pending:
        kind = pending.pop()
        pending += typing.get_args(kind)
        is_class = inspect.isclass(kind) and not typing.get_origin(kind)
        if is_class and issubclass(kind, pydantic.BaseModel) and released_name(kind) not in found:
            fields = {
                it.alias or name: it for name, it in kind.model_fields.items() if not it.exclude
            }
            found[released_name(kind)] = fields
            pending += [each.annotation for each in fields.values() if is_followed(each)]
    return found
