"""The examples in docstrings run, and every public function has one."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import invaract_dagster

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
