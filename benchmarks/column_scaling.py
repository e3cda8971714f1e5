"""How the guard's work grows with the number of constrained columns, from 100 to 1,000.

Each column has two constraints that no plan proves. The limit is on the guard's own process.
The whole write is shown beside it, since Spark plans and runs the check.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import mkdtemp

from benchmarks.results import Ratio, noise_of, report
from benchmarks.support import local_spark
from benchmarks.timing import cpu_seconds_outside_collector
from invaract_dagster.spark import enforce
from tests.support.row_checks import POSITIVE, field, when_checked
from tests.support.writes import contract

LIMIT = 12
ARMS = {
    "By proofs alone": ("append", "static_data_quality", None),
    "Inside the write": ("append", "runtime_data_quality", "in_write"),
    "Before the write": ("overwrite", "runtime_data_quality", "before_write"),
}


def write_times(spark, root, arm, width) -> tuple[float, float]:
    """Return the seconds of CPU that one write takes in Python, and its seconds in all."""
    mode, option, when = ARMS[arm]
    names, source, out = (
        [f"c{at}" for at in range(width)],
        Path(root, f"in{width}"),
        mkdtemp(dir=root),
    )
    if not source.exists():
        spark.range(1).selectExpr(*(f"id {name}" for name in names)).write.parquet(str(source))
    fields = [field(name, "long", POSITIVE, nullable=False) for name in names]
    terms = contract((), location=out, schema={"fields": fields})
    writer = spark.read.parquet(str(source)).write.mode(mode)
    with enforce(spark, terms, **{option: True}) as guard:
        start = time.perf_counter()
        cpu = cpu_seconds_outside_collector(partial(writer.parquet, out))
        elapsed = time.perf_counter() - start
    assert when is None or when_checked(guard.reports[0]) == when
    return cpu, elapsed


def growth(spark, root, arm, columns) -> list[Ratio]:
    """The narrow write is made before and after the wide one, to cancel a drift in speed."""
    write_times(spark, root, arm, 2)  # to warm up
    widths = (columns, 10 * columns, columns)
    before, wide, after = (write_times(spark, root, arm, width) for width in widths)
    cpu, elapsed = zip(before, after, strict=True)
    what = f"{arm}, {10 * columns:,} columns against {columns:,}"
    return [
        Ratio(f"{what}: the guard", wide[0], mean(cpu), LIMIT, "CPU s", noise_of(cpu)),
        Ratio(f"{what}: the whole write", wide[1], mean(elapsed)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=100, help="then ten times as many")
    columns = parser.parse_args().columns
    with local_spark() as (spark, root):
        ratios = [ratio for arm in ARMS for ratio in growth(spark, root, arm, columns)]
    return report(*ratios)


if __name__ == "__main__":
    sys.exit(main())
