"""An example project: ordinary Spark and Polars assets, held to the contracts in contracts/.

Set `mistake` in an asset's run configuration to break its contract on purpose.
"""

import os
from pathlib import Path
from typing import Literal

import dagster as dg
import polars as pl
from pyspark.sql import functions as F

from example.lake import SAMPLE_DATA, Lake, PolarsFiles
from invaract_dagster import govern

HERE = Path(__file__).parent
ROOT = os.environ.get("EXAMPLE_LAKE", str(HERE / "data"))


@dg.multi_asset(specs=[dg.AssetSpec(Path(path).name, group_name="landing") for path in SAMPLE_DATA])
def sample_data(lake: Lake):
    """Stands in for the systems upstream. It has no contract, so nothing checks it."""
    for location, query in SAMPLE_DATA.items():
        lake.write(lake.spark.sql(query), location)
        yield dg.MaterializeResult(asset_key=Path(location).name)


class ReportingConfig(dg.Config):
    mistake: Literal["none", "skip_an_input", "read_another_outputs_input", "subtract_a_fee"] = (
        "none"
    )


@dg.multi_asset(
    specs=[
        dg.AssetSpec("orders_summary", deps=["orders", "customers"]),
        dg.AssetSpec("audit_log", deps=["events"]),
    ],
    group_name="sales",
)
def order_reporting(config: ReportingConfig, lake: Lake):
    orders, events = lake.read("bronze/orders"), lake.read("bronze/events")
    located = orders.join(lake.read("bronze/customers"), "customer_id")
    if config.mistake == "skip_an_input":
        located = orders.withColumn("country", F.lit("unknown"))
    summary = located.groupBy("country").agg(
        F.count("*").alias("orders"), F.sum("amount").alias("revenue")
    )
    if config.mistake == "subtract_a_fee":
        summary = summary.withColumn("revenue", summary.revenue - 60)
    lake.write(summary, "gold/orders_summary")
    yield dg.MaterializeResult(asset_key="orders_summary")

    if config.mistake == "read_another_outputs_input":
        events = events.join(orders, "order_id", "semi")
    lake.write(events, "gold/audit_log")
    yield dg.MaterializeResult(asset_key="audit_log")


class ShareConfig(dg.Config):
    mistake: Literal["none", "wrong_type", "give_percentages"] = "none"


@dg.asset(
    ins={"orders_summary": dg.AssetIn(input_manager_key="frames")},
    io_manager_key="frames",
    group_name="sales",
)
def revenue_share(config: ShareConfig, orders_summary: pl.DataFrame) -> pl.DataFrame:
    revenue = pl.col("revenue").cast(pl.Float64)
    share = revenue / revenue.sum() * (100 if config.mistake == "give_percentages" else 1)
    if config.mistake == "wrong_type":
        share = share.cast(pl.String)
    return orders_summary.select("country", share=share)


@dg.asset(deps=["customers"], group_name="customers")
def customer_master(lake: Lake) -> None:
    lake.write(
        lake.read("bronze/customers").dropDuplicates(["customer_id"]), "gold/customer_master"
    )


@dg.asset(deps=[customer_master], group_name="customers")
def mailing_list(lake: Lake) -> None:
    """`address` is `email` by another name, so its contract has to keep the pii tag."""
    customers = lake.read("gold/customer_master")
    lake.write(customers.select(F.lower("email").alias("address"), "country"), "gold/mailing_list")


class PositionConfig(dg.Config):
    mistake: Literal[
        "none", "leak_the_calendar", "wrong_type", "wrong_location", "wrong_format", "wrong_mode"
    ] = "none"


@dg.asset(deps=[customer_master, "vendor_feed", "processing_calendar"], group_name="customers")
def customer_position(config: PositionConfig, lake: Lake) -> None:
    feed, calendar = lake.read("bronze/vendor_feed"), lake.read("control/processing_calendar")
    day = calendar.as_of_date if config.mistake == "leak_the_calendar" else feed.balance_date
    balance = feed.balance.cast("double") if config.mistake == "wrong_type" else feed.balance
    position = (
        feed.join(calendar, feed.balance_date == calendar.as_of_date)
        .join(lake.read("gold/customer_master"), "customer_id")
        .select("customer_id", "country", day.alias("position_date"), balance.alias("balance"))
    )
    lake.write(
        position,
        "gold/positions" if config.mistake == "wrong_location" else "gold/customer_position",
        format="json" if config.mistake == "wrong_format" else "parquet",
        mode="append" if config.mistake == "wrong_mode" else "overwrite",
    )


defs = govern(
    dg.Definitions(
        assets=[
            sample_data,
            order_reporting,
            revenue_share,
            customer_master,
            mailing_list,
            customer_position,
        ],
        resources={"lake": Lake(root=ROOT), "frames": PolarsFiles(folder=f"{ROOT}/gold")},
        executor=dg.in_process_executor,  # one JVM for the whole run
    ),
    contracts=HERE / "contracts",
    org_policy=HERE / "org-policy.yaml",  # which also forces role consistency on
    reject_undeclared_inputs=True,
    static_data_quality=True,
    runtime_data_quality=True,
    compute_fingerprint=True,
)
