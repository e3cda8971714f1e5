"""All that a guard costs one write, against Spark's parsing, analysis and planning of its query.

Each TPC-DS query is written under a contract with one input too many, so the guard does all its
work and then refuses, and Spark runs nothing. The time is that of the whole `with enforce(...)`
block: opening the guard, Spark's analysis of the write, verifying, raising the refusal and closing.
Exits 1 if that is over the limit, summed over the corpus, or if the guard starts a Spark job.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

from benchmarks.support import local_spark, refuse
from benchmarks.timing import interleaved, misses_limit, seconds
from tests.support import format_builds, tpcds
from tests.support.writes import CAL, contract

LIMIT = 0.35
USING = {"folders": None, "catalog": "parquet", "delta": "delta"}


def planning(spark, query) -> float:
    return seconds(lambda: spark.sql(query.text)._jdf.queryExecution().executedPlan())


def verifying(spark, query) -> float:
    frame, against = query.frame(spark), contract([*query.inputs("SOURCE"), CAL])
    spark.sparkContext.setJobGroup("guard", "")
    try:
        return seconds(lambda: refuse(frame, against, "MISSING_INPUT"))
    finally:
        spark.sparkContext.setJobGroup("spark", "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="after one to warm up")
    parser.add_argument("--tables", choices=USING, default="folders", help="delta fetches its jars")
    arguments = parser.parse_args()
    if not (queries := tpcds.queries()):
        parser.error(f"the TPC-DS corpus is not at {tpcds.FOLDER}")
    settings = format_builds.settings(Path()) if arguments.tables == "delta" else {}
    with local_spark(**settings) as (spark, root):
        tpcds.create_tables(spark, root, USING[arguments.tables])
        planning(spark, queries[0])
        print(f"The first guard of this JVM: {verifying(spark, queries[0]):.2f} s")
        arms = {}
        for query in queries:
            arms["spark", query.name] = partial(planning, spark, query)
            arms["guard", query.name] = partial(verifying, spark, query)
        medians = interleaved(arms, arguments.rounds)
        jobs = len(spark.sparkContext.statusTracker().getJobIdsForGroup("guard"))
        print(f"Spark {spark.version}, {len(queries)} queries; jobs that the guard started: {jobs}")
    times = {side: [medians[side, it.name] for it in queries] for side in ("guard", "spark")}
    for side, each in times.items():
        print(f"{side}: median {statistics.median(each) * 1000:.0f} ms")
    missed = misses_limit(arguments.tables, sum(times["guard"]), sum(times["spark"]), LIMIT)
    return int(missed or jobs > 0)


if __name__ == "__main__":
    raise SystemExit(main())
