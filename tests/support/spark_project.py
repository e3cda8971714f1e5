"""A project on real Spark, which worker processes can load by name."""

import os
from pathlib import Path

import dagster as dg

from tests.support.sessions import local_session
from tests.support.shop import govern_quietly


def write_orders(spark, lake, column="raw.id"):
    raw = spark.read.parquet(f"{lake}/bronze/raw").alias("raw")
    calendar = spark.read.parquet(f"{lake}/control/calendar").alias("calendar")
    joined = raw.join(calendar, raw["id"] >= calendar["id"])
    joined.select(column).write.mode("overwrite").parquet(f"{lake}/gold/orders")


class Job(dg.Config):
    lake: str
    column: str = "raw.id"


@dg.asset
def orders(config: Job) -> None:
    spark = local_session(Path(config.lake) / str(os.getpid()))
    try:
        write_orders(spark, config.lake, config.column)
    finally:
        spark.stop()


def job():
    defs = dg.Definitions(assets=[orders], jobs=[dg.define_asset_job("job")])
    return govern_quietly(defs, role_consistency=True).resolve_job_def("job")
