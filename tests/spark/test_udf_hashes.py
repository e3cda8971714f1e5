"""The hash of a UDF follows its code, and not where that code is written."""

import subprocess
import sys
from types import ModuleType

import pytest
from pyspark import cloudpickle

from invaract_dagster.spark.fingerprints.python_code import hash_of_udf

SOURCE = """
import functools, logging, re
RATES = {"eur": 2, "gbp": 3}
CODES = {"a", "b", "c"}
DIGITS = re.compile("[0-9]+")
LOG = logging.getLogger(__name__)

class Rounder:
    places = 2
    def __init__(self, extra): self.extra = extra
    def apply(self, value): return round(value, self.places) + self.extra

ROUNDER = Rounder(0.5)

def helper(value, depth=1):
    return helper(value, depth - 1) if depth else value + 10

def udf(value, code):
    LOG.debug("called")
    if code in CODES and DIGITS.match(code):
        return [ROUNDER.apply(helper(each) * RATES[code]) for each in value]
"""


def hashed(source, monkeypatch, *, is_imported, name="job"):
    module = ModuleType(name)
    module.__file__ = f"/project/{name}.py"
    if is_imported:
        monkeypatch.setitem(sys.modules, name, module)
    exec(compile(source, module.__file__, "exec"), vars(module))
    return hash_of_udf(cloudpickle.dumps((module.udf, "long")))


@pytest.mark.parametrize("is_imported", [True, False])
def test_paths_lines_comments_and_names_do_not_count(monkeypatch, is_imported):
    moved = "\n\n# A comment.\n" + SOURCE.replace("helper", "plus_ten").replace("each", "item")
    moved = moved.replace("    LOG.debug", '    """A docstring."""\n\n    LOG.debug')
    assert hashed(SOURCE, monkeypatch, is_imported=is_imported) == hashed(
        moved, monkeypatch, is_imported=is_imported, name="elsewhere"
    )


@pytest.mark.parametrize("is_imported", [True, False])
@pytest.mark.parametrize(
    "edit",
    [
        ("+ 10", "+ 11"),
        ("depth=1", "depth=2"),
        ('"gbp": 3', '"gbp": 4'),
        ('"c"}', '"d"}'),
        ("[0-9]+", "[0-8]+"),
        ("places = 2", "places = 3"),
        ("+ self.extra", "- self.extra"),
        ("Rounder(0.5)", "Rounder(0.6)"),
        ("* RATES", "/ RATES"),
        (".match", ".search"),
    ],
)
def test_all_that_the_function_uses_counts(monkeypatch, is_imported, edit):
    before, after = (
        hashed(source, monkeypatch, is_imported=is_imported)
        for source in (SOURCE, SOURCE.replace(*edit))
    )
    assert before != after


def test_another_process_gives_the_same_hash():
    script = (
        f"{SOURCE}\nfrom pyspark import cloudpickle\n"
        "from invaract_dagster.spark.fingerprints.python_code import hash_of_udf\n"
        "print(hash_of_udf(cloudpickle.dumps((udf, 'long'))))"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second


def test_no_object_of_the_job_is_constructed(tmp_path):
    class Connection:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    connection = Connection()
    hash_of_udf(cloudpickle.dumps((lambda: connection, "long")))
    assert not (tmp_path / "opened").exists()
