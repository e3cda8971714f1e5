"""What checking rows costs, beside the plain job and beside pandera with the same checks.

The job joins orders to customers and writes every order as Parquet. An append is checked inside
the write. An overwrite's rows are computed and kept, then checked, and then written. pandera
runs twice: as it comes, when it checks one run of the query and writes another, and on a cached
frame, when it too writes the rows that it checked. The floor is Spark's own cost of computing the
rows once and writing them, with no check. All arms share one warm JVM and take turns.
"""

import argparse
import shutil
import sys
from contextlib import nullcontext
from functools import partial
from itertools import chain, count

import pandera.pyspark as pandera
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, LongType, StringType

from benchmarks.results import Ratio, report
from benchmarks.support import local_spark
from benchmarks.timing import interleaved, seconds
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
COMPRESSES_CACHE = "spark.sql.inMemoryColumnarStorage.compressed"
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


def cached_and_validated(frame):
    return validated(frame.cache())


def computed_once(frame):
    frame.cache().count()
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
                spark.read.parquet(f"{root}/{name}") for name in ("orders", "customers")
            )
            last_step(orders.join(customers, "customer")).write.mode(mode).parquet(f"{root}/out")
        guards.append(guard)

    elapsed = seconds(run)
    spark.catalog.clearCache()
    return elapsed, guards[0].reports[0] if guarded else None


def spark_jobs(spark, action) -> int:
    context, group = spark.sparkContext, f"benchmark {next(_groups)}"
    context.setJobGroup(group, group)
    action()
    context._jsc.sc().listenerBus().waitUntilEmpty()
    return len(context.statusTracker().getJobIdsForGroup(group))


def checked(spark, root, mode, when) -> float:
    elapsed, verdict = job(spark, root, mode, guarded=True)
    assert (verdict.landed, when_checked(verdict)) == (True, when)
    return elapsed


def floor(spark, root) -> float:
    # The guard keeps its rows uncompressed, which is the fastest way that Spark has.
    spark.conf.set(COMPRESSES_CACHE, "false")
    elapsed, _ = job(spark, root, "overwrite", computed_once)
    spark.conf.unset(COMPRESSES_CACHE)
    return elapsed


def compare_inside(spark, root, rounds) -> list[Ratio]:
    arms = {
        "plain": lambda: job(spark, root, "append")[0],
        "inside": partial(checked, spark, root, "append", "in_write"),
    }
    times = interleaved(arms, rounds)
    return [Ratio("Inside the write, against the plain job", times["inside"], times["plain"], 1.1)]


def compare_first(spark, root, rounds) -> list[Ratio]:
    arms = {
        "first": partial(checked, spark, root, "overwrite", "before_write"),
        "floor": partial(floor, spark, root),
        "pandera": lambda: job(spark, root, "overwrite", validated)[0],
        "cached": lambda: job(spark, root, "overwrite", cached_and_validated)[0],
    }
    times = interleaved(arms, rounds)
    what, note = (
        "Before the write, against pandera",
        f"floor {times['floor'] / times['pandera']:.2f}",
    )
    return [
        Ratio(f"{what} on a cached frame", times["first"], times["cached"], 1),
        Ratio(f"{what} with no cache", times["first"], times["pandera"], note=note),
    ]


def compare_proved(spark, root, _) -> list[Ratio]:
    plain, proved = (
        spark_jobs(spark, partial(job, spark, root, "overwrite", filtered, guarded))
        for guarded in (False, True)
    )
    return [Ratio("All proved, against the plain job", proved, plain, 1, "Spark jobs")]


PARTS = {"inside": compare_inside, "first": compare_first, "proved": compare_proved}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} rows, median of {arguments.rounds} rounds")
    with local_spark() as (spark, root):
        create_inputs(spark, root, arguments.rows)
        parts = [PARTS[name](spark, root, arguments.rounds) for name in arguments.parts]
    return report(*chain(*parts))


if __name__ == "__main__":
    sys.exit(main())
