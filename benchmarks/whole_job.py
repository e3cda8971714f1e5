"""One job, side by side: plain, guarded, under the OpenLineage listener, validated by pandera.

The job joins orders to customers, ranks and totals them, and writes Parquet. All arms share one
warm JVM and take turns. Each is timed until Spark's listeners have drained, since OpenLineage
works on their thread. The tools do different things, so the one target is that the guard's value
checks are no slower than pandera's.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import pandera.pyspark as pandera
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, LongType, StringType

from benchmarks.results import Ratio, report
from benchmarks.support import local_spark
from benchmarks.timing import interleaved, seconds
from invaract_dagster.spark import enforce
from tests.support.row_checks import POSITIVE, field, when_checked
from tests.support.writes import contract

COLUMNS = {
    "customer": LongType(),
    "region": StringType(),
    "total": DoubleType(),
    "orders": LongType(),
}


def create_inputs(spark, root, rows) -> None:
    orders = ("id", "id % 50000 customer", "id % 365 day", "CAST(id % 997 AS double) amount")
    spark.range(rows).selectExpr(*orders).write.parquet(f"{root}/orders")
    customers = ("id customer", "concat('region ', id % 20) region")
    spark.range(50_000).selectExpr(*customers).write.parquet(f"{root}/customers")


def job(spark, root, check=lambda frame: None) -> None:
    orders, customers = (spark.read.parquet(f"{root}/{name}") for name in ("orders", "customers"))
    recency = F.row_number().over(Window.partitionBy("customer").orderBy(F.desc("day"), "id"))
    totals = (
        orders.withColumn("recency", recency)
        .where("recency <= 10")
        .join(customers, "customer")
        .groupBy("customer", "region")
        .agg(F.sum("amount").alias("total"), F.count("*").alias("orders"))
    )
    check(totals)
    totals.write.mode("overwrite").parquet(f"{root}/out")


def guarded(spark, root, *, values: bool) -> None:
    inputs = [
        {"name": name, "location": name, "type": "SOURCE"} for name in ("orders", "customers")
    ]
    fields = {name: field(name, kind.typeName()) for name, kind in COLUMNS.items()}
    if values:
        fields["total"] = field("total", "double", POSITIVE)
        fields["region"] = field("region", "string", nullable=False)
    terms = contract(inputs, schema={"fields": list(fields.values())})
    with enforce(spark, terms, role_consistency=True, runtime_data_quality=values) as guard:
        job(spark, root)
    (verdict,) = guard.reports
    assert verdict.passed
    assert not values or when_checked(verdict) == "before_write"


def listened_to(spark, root, listener) -> None:
    context = spark.sparkContext._jsc.sc()
    context.addSparkListener(listener)
    job(spark, root)
    context.listenerBus().waitUntilEmpty()
    context.removeSparkListener(listener)


def validated(spark, root, *, values: bool) -> None:
    checks = {"total": [pandera.Check.ge(0)]} if values else {}
    schema = pandera.DataFrameSchema(
        {
            name: pandera.Column(kind, checks.get(name), nullable=not (values and name == "region"))
            for name, kind in COLUMNS.items()
        }
    )

    def check(frame):
        assert not schema.validate(frame).pandera.errors

    job(spark, root, check)


def until_quiet(spark, arm) -> float:
    listeners = spark.sparkContext._jsc.sc().listenerBus()
    return seconds(lambda: (arm(), listeners.waitUntilEmpty()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("openlineage_jar", type=Path, help="openlineage-spark, for Spark's Scala")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=7, help="after two to warm up")
    options = parser.parse_args()
    if not options.openlineage_jar.is_file():
        parser.error(f"{options.openlineage_jar} is not a file; see docs/internals/performance.md")
    with local_spark(**{"spark.driver.extraClassPath": str(options.openlineage_jar)}) as (
        spark,
        root,
    ):
        create_inputs(spark, root, options.rows)
        settings = spark.sparkContext._jsc.sc().conf()
        settings.set("spark.openlineage.transport.type", "file")
        settings.set("spark.openlineage.transport.location", f"{root}/events.json")
        listener = spark._jvm.io.openlineage.spark.agent.OpenLineageSparkListener(settings)
        arms = {
            "plain": partial(job, spark, root),
            "guard": partial(guarded, spark, root, values=False),
            "guard, two value checks": partial(guarded, spark, root, values=True),
            "OpenLineage": partial(listened_to, spark, root, listener),
            "pandera, types": partial(validated, spark, root, values=False),
            "pandera, two value checks": partial(validated, spark, root, values=True),
        }
        timed = {name: partial(until_quiet, spark, arm) for name, arm in arms.items()}
        medians = interleaved(timed, options.rounds, warm_up=2)
        print(f"Spark {spark.version}, {options.rows:,} rows")
        events = "".join(path.read_text() for path in root.glob("events.json*"))
        assert "columnLineage" in events, "OpenLineage drew no lineage, so its time means nothing"
    ours, theirs = (medians[f"{name}, two value checks"] for name in ("guard", "pandera"))
    plain = medians.pop("plain")
    return report(
        *(Ratio(f"{name}, against plain", spent, plain) for name, spent in medians.items()),
        Ratio("The guard's value checks, against pandera's", ours, theirs, 1),
    )


if __name__ == "__main__":
    sys.exit(main())
