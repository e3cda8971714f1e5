"""Building a DataFrame of 200 steps, with and without a guard."""

import argparse

from pyspark.sql import functions as F

from benchmarks.results import Ratio, report
from benchmarks.support import local_spark
from benchmarks.timing import interleaved, seconds
from invaract_dagster.spark import enforce
from tests.support.writes import contract

STEPS = 200
LIMIT = 1.25


def build(spark) -> None:
    frame = spark.range(1).select("id", F.col("id").alias("amount"))
    for step in range(STEPS // 2):
        frame = frame.withColumn("amount", F.col("amount") + step).where(F.col("id") != step)


def guarded(spark) -> float:
    with enforce(spark, contract()):
        return seconds(lambda: build(spark))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="after one to warm up")
    rounds = parser.parse_args().rounds
    with local_spark() as (spark, _):
        arms = {"plain": lambda: seconds(lambda: build(spark)), "guarded": lambda: guarded(spark)}
        times = interleaved(arms, rounds)
    what = f"Building a DataFrame of {STEPS} steps, against no guard"
    return report(Ratio(what, times["guarded"], times["plain"], LIMIT))


if __name__ == "__main__":
    raise SystemExit(main())
