"""The hash of a UDF follows its code, and not where that code is written."""

import re
import subprocess
import sys
from types import ModuleType

import pytest
from pyspark import cloudpickle

from invaract_dagster.spark.udfs.python_code import hash_of_udf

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


def hashed(source, monkeypatch, *, is_imported, name="job", note_unseen=lambda _: None):
    module = ModuleType(name)
    module.__file__ = f"/project/{name}.py"
    if is_imported:
        monkeypatch.setitem(sys.modules, name, module)
    exec(compile(source, module.__file__, "exec"), vars(module))
    return hash_of_udf(cloudpickle.dumps((module.udf, "long")), note_unseen)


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


IMPORTS = """
import array, collections, dataclasses, datetime, enum, fractions, math, operator
import pathlib, string, types, typing, zoneinfo
import numpy, pandas
"""
# Each makes an object from the number that stands for N.
OBJECTS = [
    "numpy.array([1, N])",
    "numpy.int64(N)",
    "numpy.array([1, N]).take",
    "numpy.vectorize(abs, otypes='fd'[N - 1])",
    "pandas.Series([1, N])",
    "zoneinfo.ZoneInfo(['UTC', 'Asia/Tokyo'][N - 1])",
    "datetime.timezone(datetime.timedelta(hours=N))",
    "datetime.date(2026, 1, N)",
    "20260100 + N",
    "fractions.Fraction(N, 3)",
    "pathlib.PurePath('N')",
    "bytearray([N])",
    "array.array('i', [N])",
    "collections.deque([N])",
    "collections.defaultdict(lambda: N)",
    "types.SimpleNamespace(a=N)",
    "string.Template('N')",
    "operator.itemgetter(N)",
    "{'a': N}.get",
    "slice(N)",
    "[{'a': numpy.array([N])}]",
]
HOLDERS = [
    "HELD = {}\ndef udf(): return HELD",
    "def make(held): return lambda: held\nudf = make({})",
    "def udf(held={}): return held",
    "def udf(): return udf.held\nudf.held = {}",
    "class Box:\n  held = {}\ndef udf(): return Box.held",
    "class Box:\n  __slots__ = ['held']\nBOX = Box()\nBOX.held = {}\ndef udf(): return BOX.held",
    "class Base:\n  held = {}\nclass Box(Base): pass\ndef udf(): return Box.held",
    "class Box(enum.Enum):\n  held = ({},)\ndef udf(): return Box.held",
    "__HELD = {}\ndef udf(): return __HELD",
]


@pytest.mark.parametrize("is_imported", [True, False])
@pytest.mark.parametrize(
    "source",
    [HOLDERS[0].format(it) for it in OBJECTS] + [it.format(OBJECTS[0]) for it in HOLDERS[1:]],
)
def test_another_object_moves_the_hash_or_is_listed(monkeypatch, is_imported, source):
    unseen = []
    before, after = (
        hashed(
            IMPORTS + re.sub(r"\bN\b", number, source),
            monkeypatch,
            is_imported=is_imported,
            note_unseen=unseen.append,
        )
        for number in "12"
    )
    assert before != after or unseen


@pytest.mark.parametrize("is_imported", [True, False])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (SOURCE, []),
        ("def udf(it):\n  import json\n  return json.dumps(numpy.sqrt(math.pi * it))", []),
        ("from numpy import sqrt, mean\ndef udf(it): return sqrt(mean(it)), str.upper", []),
        ("def udf():\n  from shop.rates import VAT", ["what is imported from shop.rates"]),
        ("def udf(name): return globals()[name]", ["what comes from globals"]),
        ("import os\ndef udf(): return os.environ['RATE']", ["what comes from environ"]),
        ("RULES = {}\ndef udf(): return [*RULES.items()]", ["the order of the keys of RULES"]),
        ("import yaml\ndef udf(it): return yaml.safe_load(it)", ["the code of yaml"]),
        ("def udf(it): return it > '2026-01-01'", ["the dates and UUIDs"]),
    ],
)
def test_only_what_the_hash_cannot_see_is_listed(monkeypatch, is_imported, source, expected):
    unseen = []
    hashed(IMPORTS + source, monkeypatch, is_imported=is_imported, note_unseen=unseen.append)
    assert unseen == expected


def test_another_process_gives_the_same_hash():
    script = (
        f"{SOURCE}\nfrom pyspark import cloudpickle\n"
        "from invaract_dagster.spark.udfs.python_code import hash_of_udf\n"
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
