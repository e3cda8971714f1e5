"""All that a guard costs one write, against Spark's parsing, analysis and planning of its query.

Each TPC-DS query is written under a contract with one input too many, so the guard does all its
work and then refuses, and Spark runs nothing. The time is that of the whole `with enforce(...)`
block: opening the guard, Spark's analysis of the write, verifying, raising the refusal and closing.
A first pass over the corpus is reported apart, since the JVM speeds up on queries that it has seen.
Exits 1 if the later passes are over the limit, or if the guard starts a Spark job.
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


def report(name, times, queries) -> bool:
    """Print the guard's times beside Spark's, and return whether their sum is over the limit."""
    ours, sparks = ([times[side, it.name] for it in queries] for side in ("guard", "spark"))
    typical = [f"{statistics.median(each) * 1000:.0f} ms" for each in (ours, sparks)]
    print(f"{name}, median: {' against '.join(typical)}")
    return misses_limit(f"{name}, sum", sum(ours), sum(sparks), LIMIT)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="after the first pass")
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
        first_pass = interleaved(arms, 1, warm_up=0)
        medians = interleaved(arms, arguments.rounds, warm_up=0)
        jobs = len(spark.sparkContext.statusTracker().getJobIdsForGroup("guard"))
        print(f"Spark {spark.version}, {len(queries)} queries; jobs that the guard started: {jobs}")
    report("first pass", first_pass, queries)
    return int(report("later passes", medians, queries) or jobs > 0)


if __name__ == "__main__":
    raise SystemExit(main())
