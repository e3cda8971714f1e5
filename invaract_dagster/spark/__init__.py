"""Guards PySpark's writes, on classic Spark and over Spark Connect. Nothing here needs Dagster."""

from invaract_dagster.spark.enforcement import enforce

__all__ = ["enforce"]
