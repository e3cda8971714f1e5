"""An ordinary Spark asset, held to contracts/daily_orders.yaml.

Check it:   invaract-dagster check -f definitions.py
Run it:     dagster asset materialize -f definitions.py --select "*"
See it:     pip install dagster-webserver, then dagster dev -f definitions.py
"""

from pathlib import Path

import dagster as dg
from pyspark.sql import SparkSession

from invaract_dagster import govern

HERE = Path(__file__).resolve().parent
LAKE = HERE / "data"
SAMPLES = {
    "bronze/orders": """
        SELECT order_id, DATE(day) AS day, CAST(amount AS decimal(12,2)) AS amount
        FROM VALUES ('o1', '2026-03-01', 40.50), ('o2', '2026-03-02', 12.00)
        AS t(order_id, day, amount)""",
    "control/calendar": "SELECT DATE '2026-03-02' AS open_day",
}


def spark() -> SparkSession:
    return SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate()


@dg.asset
def sample_data() -> None:
    """Stands in for the systems upstream. It has no contract, so nothing checks it."""
    for location, query in SAMPLES.items():
        spark().sql(query).write.parquet(str(LAKE / location), mode="overwrite")


@dg.asset(deps=[sample_data])
def daily_orders() -> None:
    orders = spark().read.parquet(str(LAKE / "bronze/orders"))
    calendar = spark().read.parquet(str(LAKE / "control/calendar"))
    due = orders.join(calendar, orders.day == calendar.open_day)
    # To see a write refused, take the day from the CONTROL input: calendar.open_day.alias("day")
    result = due.select(orders.order_id, orders.day, orders.amount)
    result.write.parquet(str(LAKE / "gold/daily_orders"), mode="overwrite")


defs = govern(
    dg.Definitions(
        assets=[sample_data, daily_orders],
        executor=dg.in_process_executor,  # one JVM for the whole run
    ),
    contracts=HERE / "contracts",
    role_consistency=True,
    reject_undeclared_inputs=True,
)
