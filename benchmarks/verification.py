"""All that a guard costs one write, against Spark's parsing, analysis and planning of its query.

Each TPC-DS query is written under a contract with one input too many, so the guard does all its
work and then refuses, and Spark runs nothing. The time is that of the whole `with enforce(...)`
block: opening the guard, Spark's analysis of the write, verifying, raising the refusal and closing.
A first pass over the corpus is reported apart, since the JVM speeds up on queries that it has seen.
The floor is Spark's own share of that time: analyzing the write, and turning its plan into JSON.
Exits 1 if either is over its limit, or if the guard starts a Spark job.
"""

import argparse
import statistics
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.results import Ratio, report
from benchmarks.support import GuardClock, Stopwatch, local_spark, refuse
from benchmarks.timing import interleaved, seconds
from invaract_dagster.spark.classic.hooks import listener
from invaract_dagster.spark.classic.plans import plan_json
from tests.support import format_builds, tpcds
from tests.support.writes import CAL, contract

FIRST_PASS_LIMIT, WARM_LIMIT = 0.35, 0.5
USING = {"folders": None, "catalog": "parquet", "delta": "delta"}


class Arms:
    """Times Spark and the guard on a query, and keeps the floor of each of the guard's turns."""

    def __init__(self, spark) -> None:
        self.spark, self.floors = spark, defaultdict(list)
        self._guard, self._job_calls, self._json = GuardClock(), Stopwatch(), Stopwatch()
        listener._send_or_replace = self._job_calls.timed(listener._send_or_replace)
        plan_json.json_of = self._json.timed(plan_json.json_of)

    def planning(self, query) -> float:
        return seconds(lambda: self.spark.sql(query.text)._jdf.queryExecution().executedPlan())

    def verifying(self, query) -> float:
        frame, against = query.frame(self.spark), contract([*query.inputs("SOURCE"), CAL])
        self.spark.sparkContext.setJobGroup("guard", "")
        before = self._sparks_share()
        spent = seconds(lambda: refuse(frame, against, "MISSING_INPUT"))
        self.floors[query.name].append(self._sparks_share() - before)
        self.spark.sparkContext.setJobGroup("spark", "")
        return spent

    def _sparks_share(self) -> float:
        return self._job_calls.total - self._guard.total + self._json.total

    def ratio(self, name, times, turns: slice, limit) -> Ratio:
        ours = sum(times["guard", query] for query in self.floors)
        sparks = sum(times["spark", query] for query in self.floors)
        floor = sum(statistics.median(floors[turns]) for floors in self.floors.values())
        note = f"floor {floor / sparks:.2f}\N{MULTIPLICATION SIGN}"
        return Ratio(name, ours, sparks, limit, note=note)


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
        timer = Arms(spark)
        timer.planning(queries[0])
        print(f"The first guard of this JVM: {timer.verifying(queries[0]):.2f} s")
        timer.floors.clear()
        arms = {}
        for query in queries:
            arms["spark", query.name] = partial(timer.planning, query)
            arms["guard", query.name] = partial(timer.verifying, query)
        first_pass = interleaved(arms, 1, warm_up=0)
        medians = interleaved(arms, arguments.rounds, warm_up=0)
        jobs = len(spark.sparkContext.statusTracker().getJobIdsForGroup("guard"))
        print(f"Spark {spark.version}, {len(queries)} queries; jobs that the guard started: {jobs}")
    is_over = report(
        timer.ratio("First pass", first_pass, slice(1), FIRST_PASS_LIMIT),
        timer.ratio("Later passes", medians, slice(1, None), WARM_LIMIT),
    )
    return int(is_over or jobs > 0)


if __name__ == "__main__":
    raise SystemExit(main())
