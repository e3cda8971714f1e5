"""Building a DataFrame of 200 steps, with and without a guard. Exits 1 over 1.25 times."""

import argparse

from pyspark.sql import functions as F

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
    parser.add_argument("--rounds", type=int, default=15, help="after three to warm up")
    rounds = parser.parse_args().rounds
    with local_spark() as (spark, _):
        arms = {"plain": lambda: seconds(lambda: build(spark)), "guarded": lambda: guarded(spark)}
        plain, under_guard = interleaved(arms, rounds, warm_up=3).values()
        print(f"Spark {spark.version}: plain {plain:.2f} s, guarded {under_guard:.2f} s")
    print(f"ratio {under_guard / plain:.2f}, of at most {LIMIT}")
    return int(under_guard / plain > LIMIT)


if __name__ == "__main__":
    raise SystemExit(main())
