"""Reads the settings that `spark-submit` was given, before the script has made a session."""

import os

from pyspark import SparkConf, SparkContext


def submitted_settings() -> dict[str, str]:
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        return {}
    # This joins the JVM that is already there. The script still makes its own context.
    SparkContext._ensure_initialized()
    return dict(SparkConf().getAll())
