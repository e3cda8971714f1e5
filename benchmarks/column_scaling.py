"""How the guard's work grows with the number of constrained columns, from 300 to 3,000.

Each column has two constraints that no plan proves. The limit is on the guard's own process.
The whole write is shown beside it, since Spark plans and runs the check.
"""

import argparse
import sys
import time
from contextlib import nullcontext

from benchmarks.support import local_spark
from benchmarks.timing import misses_limit, seconds
from invaract_dagster.spark import enforce
from tests.support.row_checks import POSITIVE, field, when_checked
from tests.support.writes import contract

MOST_GROWTH = 12
ARMS = {
    "plain": ("append", None, None),
    "proofs": ("append", "static_data_quality", None),
    "inside the write": ("append", "runtime_data_quality", "in_write"),
    "checked first": ("overwrite", "runtime_data_quality", "before_write"),
}


def measured(spark, root, width) -> dict[str, tuple[float, float]]:
    """Each arm's seconds of CPU in Python, and its seconds in all."""
    names, source = [f"c{at}" for at in range(width)], f"{root}/in{width}"
    spark.range(1).selectExpr(*(f"id {name}" for name in names)).write.parquet(source)
    fields = [field(name, "long", POSITIVE, nullable=False) for name in names]
    found = {}
    for arm, (mode, option, when) in ARMS.items():
        (out := root / f"{arm} {width}").mkdir()
        terms = contract((), location=str(out), schema={"fields": fields})
        writer = spark.read.parquet(source).write.mode(mode)
        with enforce(spark, terms, **{option: True}) if option else nullcontext() as guard:
            began = time.process_time()
            elapsed = seconds(lambda: writer.parquet(str(out)))  # noqa: B023
            found[arm] = time.process_time() - began, elapsed
        assert when is None or when_checked(guard.reports[0]) == when
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=300, help="then ten times as many")
    columns = parser.parse_args().columns
    with local_spark() as (spark, root):
        measured(spark, root, max(columns // 10, 1))  # to warm up
        few, many = (measured(spark, root, width) for width in (columns, 10 * columns))
    for arm in ARMS:
        print(f"{arm}, the whole write: {few[arm][1]:.2f} s, then {many[arm][1]:.2f} s")
    missed = [
        misses_limit(f"{arm}, CPU at ten times the columns", many[arm][0], few[arm][0], MOST_GROWTH)
        for arm in ARMS
        if arm != "plain"
    ]
    return int(any(missed))


if __name__ == "__main__":
    sys.exit(main())
