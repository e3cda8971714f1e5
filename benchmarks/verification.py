"""Verifying a write, against Spark's own parsing, analysis and planning of its query.

Each TPC-DS query is written under a contract with one input too many, so the guard does all its
work and then refuses, and Spark runs nothing. Exits 1 if the guard takes over half of Spark's time,
summed over the corpus, or if a Spark job starts.
"""

import argparse
import statistics
from functools import partial

from benchmarks.support import GuardClock, local_spark, refuse
from benchmarks.timing import interleaved, seconds
from tests.support import tpcds
from tests.support.writes import CAL, contract

LIMIT = 0.5


def planning(spark, query) -> float:
    return seconds(lambda: spark.sql(query.text)._jdf.queryExecution().executedPlan())


def verifying(spark, query, clock) -> float:
    frame, against = query.frame(spark), contract([*query.inputs("SOURCE"), CAL])
    return clock.during(lambda: refuse(frame, against, "MISSING_INPUT"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="after one to warm up")
    rounds = parser.parse_args().rounds
    if not (queries := tpcds.queries()):
        parser.error(f"the TPC-DS corpus is not at {tpcds.FOLDER}")
    clock = GuardClock()
    with local_spark() as (spark, root):
        tpcds.create_tables(spark, root)
        arms = {}
        for query in queries:
            arms["spark", query.name] = partial(planning, spark, query)
            arms["guard", query.name] = partial(verifying, spark, query, clock)
        medians = interleaved(arms, rounds)
        jobs = len(spark.sparkContext.statusTracker().getJobIdsForGroup())
        print(f"Spark {spark.version}, {len(queries)} queries")
    times = {side: [medians[side, it.name] for it in queries] for side in ("spark", "guard")}
    for side, each in times.items():
        print(f"{side}: {sum(each):.2f} s in all, median {statistics.median(each) * 1000:.0f} ms")
    ratio = sum(times["guard"]) / sum(times["spark"])
    print(f"ratio {ratio:.2f}, of at most {LIMIT}; Spark jobs started: {jobs}")
    return int(ratio > LIMIT or jobs > 0)


if __name__ == "__main__":
    raise SystemExit(main())
