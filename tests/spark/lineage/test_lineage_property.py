"""Lineage judged by the data itself: every input value is marked with the column that it is in.

Whatever marker comes out of a pipeline, the lineage must list. `LINEAGE_SEEDS=500` runs more.
"""

import os
import re

import pytest

from invaract_dagster.plan.lineage import operators
from tests.support.random_pipelines import Pipelines
from tests.support.spark import observe
from tests.support.tpcds import source_names

SEEDS = range(int(os.environ.get("LINEAGE_SEEDS", "12")))


@pytest.fixture(scope="module")
def inputs(spark, tmp_path_factory):
    root = tmp_path_factory.mktemp("marked")
    for name in ("red", "green", "blue"):
        marked = [f"concat('<{name}.{column}>', id) {column}" for column in "uvw"]
        spark.range(3).selectExpr("id % 2 k", *marked).write.parquet(str(root / name))
    return [spark.read.parquet(str(folder)) for folder in sorted(root.iterdir())]


def arrivals(inputs, seed):
    """For each column and each struct field: the markers found in it, and its listed sources."""
    frames = []

    def build():
        frames.append(Pipelines(seed, inputs).frame(steps=4))
        return frames[0]

    write = observe(build)
    assert write.unknown("lineage") is None
    rows = frames[0].collect()
    pending = [(column, [row[column.name] for row in rows]) for column in write.lineage]
    for column, values in pending:
        listed = source_names(write, column.sources + column.possible_sources)
        yield column.name, set(re.findall(r"<(\w+\.\w)>", repr(values))), listed
        structs = [it for value in values for it in (value if type(value) is list else [value])]
        pending += [(field, [it[field.name] for it in structs if it]) for field in column.members]


def omissions(found):
    return {name: markers - listed for name, markers, listed in found if markers - listed}


@pytest.mark.parametrize("seed", SEEDS)
def test_no_marker_reaches_a_column_whose_lineage_omits_it(inputs, seed):
    assert omissions(arrivals(inputs, seed)) == {}


def test_the_judge_catches_a_union_that_forgets_its_second_branch(inputs, monkeypatch):
    monkeypatch.setattr(operators, "_stacked", lambda branches: branches[0])
    assert any(omissions(arrivals(inputs, seed)) for seed in range(12))
