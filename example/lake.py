"""A data lake in a folder or a bucket."""

from pathlib import Path

import dagster as dg
import polars as pl
from pyspark.sql import DataFrame, SparkSession

LOGGING = Path(__file__).with_name("log4j2.properties").as_uri()
SAMPLE_DATA = {
    "bronze/customers": """
        VALUES ('c1', 'c1@example.com', 'NL'), ('c2', 'c2@example.com', 'SE')
        AS t(customer_id, email, country)""",
    "bronze/orders": """
        SELECT order_id, customer_id, CAST(amount AS decimal(12,2)) amount
        FROM VALUES ('o1', 'c1', 40.50), ('o2', 'c1', 12.00), ('o3', 'c2', 99.90)
        AS t(order_id, customer_id, amount)""",
    "bronze/events": """
        VALUES ('e1', 'o1', 'placed'), ('e2', 'o1', 'shipped'), ('e3', 'o3', 'placed')
        AS t(event_id, order_id, action)""",
    "bronze/vendor_feed": """
        SELECT customer_id, DATE(day) balance_date, CAST(balance AS decimal(12,2)) balance
        FROM VALUES ('c1', '2026-03-01', 100), ('c1', '2026-03-02', 140), ('c2', '2026-03-02', 75)
        AS t(customer_id, day, balance)""",
    "control/processing_calendar": "SELECT DATE'2026-03-02' as_of_date",
}


class Lake(dg.ConfigurableResource):
    root: str

    @property
    def spark(self) -> SparkSession:
        return (
            SparkSession.builder.master("local[1]")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.extraJavaOptions", f"-Dlog4j2.configurationFile={LOGGING}")
            .config("spark.sql.shuffle.partitions", "1")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .getOrCreate()
        )

    def read(self, location: str) -> DataFrame:
        return self.spark.read.parquet(f"{self.root}/{location}")

    def write(self, frame: DataFrame, location: str, *, format="parquet", mode="overwrite") -> None:
        frame.write.save(f"{self.root}/{location}", format=format, mode=mode)


class PolarsFiles(dg.ConfigurableIOManager):
    """Stores and loads Polars frames as Parquet, in a folder named after the asset."""

    folder: str

    def handle_output(self, context: dg.OutputContext, obj: pl.DataFrame) -> None:
        obj.write_parquet(f"{self.folder}/{context.asset_key.path[-1]}/part.parquet", mkdir=True)

    def load_input(self, context: dg.InputContext) -> pl.DataFrame:
        return pl.read_parquet(f"{self.folder}/{context.asset_key.path[-1]}/*.parquet")
