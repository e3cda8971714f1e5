"""The examples in docstrings run, every public function has one, and names are unique."""

import doctest
import inspect
import re
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import invaract_dagster
from invaract_dagster.verify.options import OPTION_DESCRIPTIONS
from tests.docs.test_reference import EXPORTING_PACKAGES

PACKAGE = Path(invaract_dagster.__file__).parent


def modules_with_examples():
    for file in sorted(PACKAGE.rglob("*.py")):
        if ">>> " in (source := file.read_text()):
            name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
            marks = [pytest.mark.spark] if ">>> from pyspark" in source else []
            yield pytest.param(name.removesuffix(".__init__"), marks=marks)


@pytest.mark.parametrize("module", list(modules_with_examples()))
def test_the_examples_run(module, request, tmp_path, monkeypatch):
    if request.node.get_closest_marker("spark"):
        request.getfixturevalue("spark")
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(module), optionflags=doctest.ELLIPSIS)
    assert (failed, attempted > 0) == (0, True)


def test_every_exported_function_names_its_arguments_and_has_an_example():
    modules = map(import_module, EXPORTING_PACKAGES)
    exports = {name: getattr(module, name) for module in modules for name in module.__all__}
    functions = {name: value for name, value in exports.items() if inspect.isfunction(value)}
    lacking = [
        (name, needed)
        for name, function in functions.items()
        for needed in (
            ">>> ",
            *set(inspect.signature(function).parameters) - {*OPTION_DESCRIPTIONS},
        )
        if needed not in function.__doc__
    ]
    assert (lacking, "govern" in functions) == ([], True)


def test_no_class_name_is_defined_twice():
    source = "".join(file.read_text() for file in PACKAGE.rglob("*.py"))
    names = Counter(re.findall(r"^ *class _?(\w+)", source, re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []
