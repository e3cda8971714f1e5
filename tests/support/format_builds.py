"""The builds of each table format for each Spark line, and a session that has them."""

import pyspark

SPARK_LINE = ".".join(pyspark.__version__.split(".")[:2])
PACKAGES = {
    "3.5": {
        "delta": "io.delta:delta-spark_2.12:3.3.3",
        "iceberg": "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0",
    },
    "4.1": {"iceberg": "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0"},
    "4.3": {"delta": "io.delta:delta-spark_4.3_2.13:4.5.0"},
}.get(SPARK_LINE, {})
# A reader with a V1 relation of its own. Spark 4 reads XML itself.
LIBRARIES = ["com.databricks:spark-xml_2.12:0.18.0"] if SPARK_LINE == "3.5" else []
LEFT_OUT = {
    "delta": "it is tested on the oldest and the newest Spark",
    "iceberg": "it has no build for this Spark",
}

_EXTENSIONS = {
    "delta": "io.delta.sql.DeltaSparkSessionExtension",
    "iceberg": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
}


def settings(home):
    catalogs = {
        "delta": {
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.databricks.delta.snapshotPartitions": "1",
            "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
        },
        "iceberg": {
            "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.ice.type": "hadoop",
            "spark.sql.catalog.ice.warehouse": str(home / "ice"),
        },
    }
    return {
        "spark.jars.packages": ",".join([*PACKAGES.values(), *LIBRARIES]),
        "spark.jars.excludes": "io.unitycatalog:unitycatalog-client,"
        "io.unitycatalog:unitycatalog-hadoop",
        "spark.sql.extensions": ",".join(_EXTENSIONS[name] for name in PACKAGES),
        **{key: value for name in PACKAGES for key, value in catalogs[name].items()},
    }
