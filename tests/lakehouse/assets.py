"""A small retail lakehouse, as a team would write it. Nothing here knows of contracts."""

import dagster as dg
from delta.tables import DeltaTable
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

daily = dg.DailyPartitionsDefinition(start_date="2026-01-01", end_date="2026-01-06")


class Lake(dg.ConfigurableResource):
    root: str
    catalog: str = "spark_catalog"

    @property
    def spark(self) -> SparkSession:
        return SparkSession.builder.getOrCreate()

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def table(self, name: str) -> str:
        return f"{self.catalog}.{name}"

    def drop_file(self, name: str, day: str, schema: str):
        path = self.path(f"landing/{name}/{name}_{day}.csv")
        return self.spark.read.option("header", True).schema(schema).csv(path)

    def audit(self, context: dg.AssetExecutionContext, rows: int) -> None:
        entry = [(context.asset_key.to_user_string(), context.run.run_id, rows)]
        frame = self.spark.createDataFrame(entry, "asset string, run_id string, row_count long")
        frame = frame.withColumn("logged_at", F.current_timestamp())
        frame.write.format("delta").mode("append").saveAsTable(self.table("ops.audit_log"))


@dg.asset(partitions_def=daily, key_prefix="bronze")
def raw_orders(context: dg.AssetExecutionContext, lake: Lake) -> None:
    day = context.partition_key
    schema = "order_id long, customer_id long, amount decimal(10,2), status string"
    orders = (
        lake.drop_file("orders", day, schema)
        .withColumn("source_file", F.col("_metadata.file_name"))
        .withColumn("ingest_date", F.lit(day).cast("date"))
    )
    (
        orders.write.format("delta")
        .mode("overwrite")
        .option("replaceWhere", f"ingest_date = '{day}'")
        .partitionBy("ingest_date")
        .save(lake.path("bronze/shop_orders"))
    )
    lake.audit(context, orders.count())


@dg.asset(partitions_def=daily, key_prefix="silver", deps=[raw_orders])
def orders(context: dg.AssetExecutionContext, lake: Lake) -> None:
    spark, marks = lake.spark, lake.path("ops/watermarks")
    new = spark.read.format("delta").load(lake.path("bronze/shop_orders"))
    if DeltaTable.isDeltaTable(spark, marks):
        mark = spark.read.format("delta").load(marks).agg(F.max("loaded_until")).first()[0]
        new = new.where(F.col("ingest_date") > F.lit(mark))
    if new.isEmpty():
        context.log.info("No new orders")
        return

    newest_first = Window.partitionBy("order_id").orderBy(F.desc("ingest_date"))
    latest = (
        new.withColumn("rank", F.row_number().over(newest_first))
        .where("rank = 1")
        .select("order_id", "customer_id", "amount", "status", F.lit(False).alias("is_deleted"))
    )
    if not spark.catalog.tableExists(lake.table("silver.orders")):
        latest.write.format("delta").saveAsTable(lake.table("silver.orders"))
    else:
        (
            DeltaTable.forName(spark, lake.table("silver.orders"))
            .alias("t")
            .merge(latest.alias("s"), "t.order_id = s.order_id")
            .whenMatchedUpdate(set={"amount": "s.amount", "status": "s.status"})
            .whenNotMatchedInsertAll()
            .execute()
        )

    cancelled = lake.drop_file("cancellations", context.partition_key, "order_id long")
    (
        DeltaTable.forName(spark, lake.table("silver.orders"))
        .alias("t")
        .merge(cancelled.alias("c"), "t.order_id = c.order_id")
        .whenMatchedUpdate(set={"is_deleted": "true"})
        .execute()
    )

    until = new.agg(F.max("ingest_date")).first()[0]
    mark_row = spark.createDataFrame([("orders", until)], "source string, loaded_until date")
    mark_row.write.format("delta").mode("append").save(marks)
    lake.audit(context, latest.count())


@dg.asset(partitions_def=daily, key_prefix="silver")
def customer_history(context: dg.AssetExecutionContext, lake: Lake) -> None:
    day, customers = context.partition_key, lake.table("silver.dim_customer")
    lake.spark.sql(f"""
        CREATE TABLE IF NOT EXISTS {customers} (
            customer_id BIGINT, region STRING, valid_from DATE, valid_to DATE, is_current BOOLEAN
        ) USING delta
    """)
    updates = lake.drop_file("customers", day, "customer_id long, region string")
    updates.createOrReplaceTempView("updates")
    lake.spark.sql(f"""
        MERGE INTO {customers} d
        USING (
            SELECT customer_id AS merge_key, customer_id, region FROM updates
            UNION ALL
            SELECT NULL, u.customer_id, u.region
            FROM updates u JOIN {customers} c ON u.customer_id = c.customer_id
            WHERE c.is_current AND u.region <> c.region
        ) s
        ON d.customer_id = s.merge_key AND d.is_current
        WHEN MATCHED AND d.region <> s.region THEN
            UPDATE SET is_current = false, valid_to = DATE'{day}'
        WHEN NOT MATCHED THEN
            INSERT (customer_id, region, valid_from, is_current)
            VALUES (s.customer_id, s.region, DATE'{day}', true)
    """)


@dg.asset(partitions_def=daily, key_prefix="silver", deps=[orders])
def open_orders(lake: Lake) -> None:
    lake.spark.sql(f"""
        CREATE OR REPLACE VIEW {lake.table("silver.open_orders")} AS
        SELECT order_id, customer_id, amount AS open_amount FROM {lake.table("silver.orders")}
        WHERE status = 'open' AND NOT is_deleted
    """)


@dg.asset(partitions_def=daily, key_prefix="gold", deps=[open_orders, customer_history])
def revenue(lake: Lake) -> None:
    customers = lake.spark.table(lake.table("silver.dim_customer")).where("is_current")
    by_region = (
        lake.spark.table(lake.table("silver.open_orders"))
        .join(customers, "customer_id")
        .groupBy("region")
        .agg(F.sum("open_amount").alias("revenue"))
    )
    by_region.write.mode("overwrite").parquet(lake.path("gold/revenue_by_region"))


@dg.asset(partitions_def=daily, deps=[revenue])
def finance_export(context: dg.AssetExecutionContext, lake: Lake) -> None:
    stamp = context.partition_key.replace("-", "")
    report = lake.spark.read.parquet(lake.path("gold/revenue_by_region")).coalesce(1)
    report.write.mode("overwrite").csv(lake.path(f"exports/revenue_{stamp}"), header=True)
