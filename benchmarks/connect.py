"""The time that the guard adds to one write over Spark Connect, on a local server."""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.results import Ratio, report
from benchmarks.timing import interleaved, seconds
from invaract_dagster.spark import enforce
from tests.support.sessions import local_session
from tests.support.writes import CAL, ORDERS, contract


def write(spark, root: Path, through_views: bool) -> None:
    orders, cal = (spark.read.parquet(str(root / "lake" / name)) for name in ("orders", "cal"))
    if through_views:
        orders.createOrReplaceTempView("orders")
        cal.createOrReplaceTempView("cal")
        orders, cal = spark.table("orders"), spark.table("cal")
    totals = orders.join(cal, "day").groupBy("cust").sum("id").toDF("cust", "total")
    totals.write.parquet(str(root / "out"), "overwrite")


def guarded(spark, root: Path, through_views: bool) -> None:
    with enforce(spark, contract([ORDERS, CAL]), role_consistency=True) as guard:
        write(spark, root, through_views)
    assert guard.reports[0].column_lineage["total"] == ("orders.id",)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="after one to warm up")
    rounds = parser.parse_args().rounds
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        spark = local_session(root, remote=True)
        orders = spark.range(100_000).selectExpr("id", "id % 100 cust", "id % 7 day")
        orders.write.parquet(str(root / "lake" / "orders"))
        spark.range(5).toDF("day").write.parquet(str(root / "lake" / "cal"))
        arms = {
            (job, views): partial(seconds, partial(job, spark, root, views))
            for job in (write, guarded)
            for views in (False, True)
        }
        medians = interleaved(arms, rounds)
        spark.stop()
    labels = {False: "A write over Spark Connect", True: "The same, through views"}
    return report(
        *(Ratio(labels[views], medians[guarded, views], medians[write, views]) for views in labels)
    )


if __name__ == "__main__":
    sys.exit(main())
