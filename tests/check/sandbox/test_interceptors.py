"""The sandbox knows a JVM method by its name alone, so it would miss one that Spark renamed."""

import pytest

from invaract_dagster.check.sandbox.file_system_calls import FILE_SYSTEM_METHODS
from invaract_dagster.check.sandbox.interceptors.registry import INTERCEPTORS
from invaract_dagster.spark.classic.jvm.builders import READERS, WRITERS
from tests.support.sandboxes import intercepted_methods, methods_of

pytestmark = pytest.mark.classic

SPARK = "org.apache.spark"
CLASSES = [
    f"{SPARK}.api.java.JavaSparkContext",
    f"{SPARK}.sql.execution.streaming.runtime.StreamingQueryWrapper",
    *(f"{SPARK}.sql.classic.{name}" for name in (*READERS, *WRITERS, "DataFrameWriterV2")),
    *(f"{SPARK}.sql.classic.{name}" for name in ("Catalog", "Dataset", "SparkSession")),
    f"{SPARK}.sql.classic.RelationalGroupedDataset",
    f"{SPARK}.sql.classic.StreamingQueryManager",
]
# Spark 3.5 has the first in place of Catalog, and tests/formats checks Delta Lake's.
NOT_IN_THIS_SPARK = {"CatalogImpl", "DeltaTable", "DeltaTableBuilder", "io.delta.tables.DeltaTable"}


def test_spark_has_each_method_that_is_intercepted(spark):
    real = {name.rpartition(".")[2]: methods_of(spark, name) for name in CLASSES}
    missing = [
        (method, each.classes)
        for method, interceptors in INTERCEPTORS.items()
        for each in interceptors
        if (classes := set(each.classes) - NOT_IN_THIS_SPARK)
        and not any(method in real[name] for name in classes)
    ]
    assert missing == []


def test_some_class_has_each_method_that_is_intercepted_on_any(spark):
    others = ["SparkContext", "api.java.JavaPairRDD", "api.python.PythonRDD", "sql.functions"]
    hadoop = ["org.apache.hadoop.fs.FileSystem", "org.apache.hadoop.fs.LocalFileSystem"]
    classes = [*CLASSES, *(f"{SPARK}.{name}" for name in others), *hadoop]
    real = {method for name in classes for method in methods_of(spark, name)}
    assert (intercepted_methods() | FILE_SYSTEM_METHODS) - real == set()
