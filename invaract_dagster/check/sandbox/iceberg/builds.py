"""Chooses the build of Iceberg for the installed Spark, and adds it to the settings of a check."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NoReturn

import pyspark

from invaract_dagster.check.sandbox.jobs import SandboxJob
from invaract_dagster.contract import Dataset

_SPARK_LINE = ".".join(pyspark.__version__.split(".")[:2])
_PACKAGES = {
    "3.5": "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0",
    "4.0": "org.apache.iceberg:iceberg-spark-runtime-4.0_2.13:1.12.0",
    "4.1": "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
}
_EXTENSION = "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_RUNTIME_JAR = "iceberg-spark"
_ICEBERG_SETTING = re.compile(rf"org\.apache\.iceberg|{_RUNTIME_JAR}|^iceberg$")


def is_declared_iceberg(dataset: Dataset) -> bool:
    """Return whether the dataset's format, or else its catalog's technology, is Iceberg."""
    stated = (dataset.format, dataset.catalog and dataset.catalog.technology)
    names = (name.strip().lower() for name in stated if name)
    return next((name for name in names if name != "table"), None) == "iceberg"


def uses_iceberg(datasets: Iterable[Dataset], setting_values: Iterable[str]) -> bool:
    """Return whether a contract or a Spark setting shows that the project uses Iceberg."""
    is_in_settings = any(map(_ICEBERG_SETTING.search, setting_values))
    return is_in_settings or any(map(is_declared_iceberg, datasets))


def settings_with_iceberg(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the settings with Iceberg's jar and extension, if there is a build for this Spark.

    Nessie's extension is left out, since the sandbox answers its statements.
    """
    chosen = dict(settings)
    extensions = [
        name
        for name in map(str.strip, chosen.get("spark.sql.extensions", "").split(","))
        if name and not name.startswith(("org.apache.iceberg.", "org.projectnessie."))
    ]
    has_delta = chosen.get("spark.sql.catalog.spark_catalog", "").endswith(".DeltaCatalog")
    if has_delta and _DELTA_EXTENSION not in extensions:
        # Naming Iceberg's extension with --conf takes the place of Delta Lake's.
        extensions.insert(0, _DELTA_EXTENSION)
    packages = chosen.get("spark.jars.packages", "")
    if _RUNTIME_JAR in packages or _RUNTIME_JAR in chosen.get("spark.jars", ""):
        extensions.append(_EXTENSION)
    elif _SPARK_LINE in _PACKAGES:
        extensions.append(_EXTENSION)
        chosen["spark.jars.packages"] = f"{packages},{_PACKAGES[_SPARK_LINE]}".lstrip(",")
    return chosen | {"spark.sql.extensions": ",".join(extensions)}


def stop_for_missing_iceberg(job: SandboxJob, subject: str) -> NoReturn:
    """Stop a job that needs Iceberg in a Spark that lacks it, and say how to get one that has."""
    if _SPARK_LINE not in _PACKAGES:
        *older, newest = _PACKAGES
        job.stop(
            f"{subject} uses Iceberg, which has no build for the installed Spark {_SPARK_LINE}",
            f"Install the Spark that production runs, which is {', '.join(older)} or {newest}: "
            f"pip install 'pyspark=={newest}.*'.",
        )
    job.stop(
        f"{subject} uses Iceberg, and Spark was started without it",
        f"Give the table `format: iceberg` in its contract, or pass --conf spark.sql.extensions="
        f"{_EXTENSION} to `check`. In a test, give the sandbox a session that has Iceberg.",
    )
