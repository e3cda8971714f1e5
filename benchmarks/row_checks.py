"""What checking rows costs, beside the plain job and beside pandera with the same checks.

The job joins orders to customers and writes every order as Parquet. An append is checked inside
the write. An overwrite's rows are computed and kept, then checked, and then written. All arms
share one warm JVM and take turns.
"""

import argparse
import shutil
import sys
from contextlib import nullcontext
from functools import partial
from itertools import count

import pandera.pyspark as pandera
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, LongType, StringType

from benchmarks.support import local_spark
from benchmarks.timing import interleaved, misses_limit, seconds
from invaract_dagster.spark import enforce
from tests.support.row_checks import POSITIVE, field, when_checked
from tests.support.writes import contract

REGIONS = [f"region {number}" for number in range(5)]
FIELDS = [
    field("id", "long", nullable=False),
    field("day", "long", {"type": "range", "gte": 0, "lte": 365}),
    field("amount", "double", POSITIVE, nullable=False),
    field("region", "string", {"type": "oneOf", "values": REGIONS}),
]
_groups = count()


def pandera_schema() -> pandera.DataFrameSchema:
    return pandera.DataFrameSchema(
        {
            "id": pandera.Column(LongType(), nullable=False),
            "day": pandera.Column(LongType(), pandera.Check.in_range(0, 365), nullable=True),
            "amount": pandera.Column(DoubleType(), pandera.Check.ge(0), nullable=False),
            "region": pandera.Column(StringType(), pandera.Check.isin(REGIONS), nullable=True),
        }
    )


def create_inputs(spark, root, rows) -> None:
    orders = ("id", "id % 50000 customer", "id % 365 day", "CAST(id % 997 AS double) amount")
    spark.range(rows).selectExpr(*orders).write.parquet(f"{root}/orders")
    customers = ("id customer", "concat('region ', id % 5) region")
    spark.range(50_000).selectExpr(*customers).write.parquet(f"{root}/customers")


def validated(frame):
    assert not pandera_schema().validate(frame).pandera.errors
    return frame


def filtered(frame):
    kept = F.col("day").between(0, 365) & F.col("amount").between(0, 1e9)
    return frame.where(kept & F.col("id").isNotNull() & F.col("region").isin(REGIONS))


def job(spark, root, mode, last_step=lambda frame: frame, guarded=False):
    """Run the job into an empty folder, and return how long it took and its guard's report."""
    shutil.rmtree(root / "out", ignore_errors=True)
    (root / "out").mkdir()
    terms = contract((), location=f"{root}/out", schema={"fields": FIELDS})
    guards = []

    def run():
        guard = enforce(spark, terms, runtime_data_quality=True) if guarded else nullcontext()
        with guard:
            orders, customers = (
                spark.read.parquet(f"{root}/{it}") for it in ("orders", "customers")
            )
            last_step(orders.join(customers, "customer")).write.mode(mode).parquet(f"{root}/out")
        guards.append(guard)

    return seconds(run), guards[0].reports[0] if guarded else None


def spark_jobs(spark, action) -> int:
    context, group = spark.sparkContext, f"benchmark {next(_groups)}"
    context.setJobGroup(group, group)
    action()
    context._jsc.sc().listenerBus().waitUntilEmpty()
    return len(context.statusTracker().getJobIdsForGroup(group))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    with local_spark() as (spark, root):
        create_inputs(spark, root, arguments.rows)
        run = partial(job, spark, root)

        def checked(mode, when):
            time, report = run(mode, guarded=True)
            assert (report.landed, when_checked(report)) == (True, when)
            return time

        arms = {
            "plain": lambda: run("append")[0],
            "inside": partial(checked, "append", "in_write"),
            "first": partial(checked, "overwrite", "before_write"),
            "pandera": lambda: run("overwrite", validated)[0],
        }
        times = interleaved(arms, arguments.rounds)
        plain, proved = (
            spark_jobs(spark, partial(run, "overwrite", filtered, guarded=it))
            for it in (False, True)
        )
    print(f"{arguments.rows:,} rows, median of {arguments.rounds} rounds")
    for name in ("first", "pandera"):
        print(f"{name}: {times[name] / times['plain']:.2f}x the plain job")
    missed = [
        misses_limit(
            "inside the write, against the plain job", times["inside"], times["plain"], 1.1
        ),
        misses_limit("checked first, against pandera", times["first"], times["pandera"], 1.0),
    ]
    print(f"all proved: {proved} Spark jobs, against the plain job's {plain}")
    return int(any(missed) or proved != plain)


if __name__ == "__main__":
    sys.exit(main())
