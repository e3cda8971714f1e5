"""How the guard's time and memory grow with a plan's width and depth, and with its rows.

The input is declared CONTROL, so each write is verified in full, then refused and never run.
Exits 1 if four times the plan costs over six times as much, or 10,000 times the rows over twice.
"""

import argparse
import tracemalloc
from functools import partial

from pyspark.sql import functions as F

from benchmarks.results import Ratio, report
from benchmarks.support import GuardClock, local_spark, refuse
from benchmarks.timing import interleaved
from tests.support.writes import CAL, contract


def wide(spark, folder, columns):
    folder.mkdir(parents=True)
    schema = ", ".join(f"c{n} long" for n in range(columns))
    table = spark.read.schema(schema).parquet(str(folder))
    return table.selectExpr(*(f"c{n} + c{(n + 1) % columns} AS d{n}" for n in range(columns)))


def deep(spark, folder, steps):
    """Each column is made of both before it, so the paths to the input double at every step."""
    frame = wide(spark, folder, 2)
    for _ in range(steps):
        frame = frame.selectExpr("d0 + d1 AS d0", "d0 - d1 AS d1")
    return frame


def long(spark, folder, rows):
    spark.range(rows).write.parquet(str(folder))
    return spark.read.parquet(str(folder)).select((F.col("id") + 1).alias("next"))


# With the JVM's default, Spark's own analyzer overflows its stack on some runs of 1,000 steps.
DEEP_STACK = {"spark.driver.extraJavaOptions": "-Xss16m"}
SHAPES = [
    ("columns", wide, (500, 2_000), 6),
    ("steps", deep, (250, 1_000), 6),
    ("rows", long, (1_000, 10_000_000), 2),
]


def verify(frame) -> None:
    refuse(frame, contract([CAL]), "ROLE_CONSISTENCY_VIOLATION")


def peak_megabytes(frame) -> float:
    tracemalloc.start()
    try:
        verify(frame)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="after two to warm up")
    rounds = parser.parse_args().rounds
    clock, ratios = GuardClock(), []
    with local_spark(**DEEP_STACK) as (spark, root):
        print(f"Spark {spark.version}; memory is Python's peak")
        for unit, build, sizes, limit in SHAPES:
            frames = {n: build(spark, root / f"{n}{unit}/lake/cal", n) for n in sizes}
            arms = {n: partial(clock.during, partial(verify, frames[n])) for n in sizes}
            times = list(interleaved(arms, rounds, warm_up=2).values())
            peaks = [peak_megabytes(frame) for frame in frames.values()]
            what = f"From {sizes[0]:,} to {sizes[1]:,} {unit}"
            ratios.append(Ratio(f"{what}: time", times[1], times[0], limit))
            ratios.append(Ratio(f"{what}: memory", peaks[1], peaks[0], limit, "MB"))
    return report(*ratios)


if __name__ == "__main__":
    raise SystemExit(main())
