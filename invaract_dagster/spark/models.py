"""Verifies the save of an MLlib model as one write, before MLlib deletes the old model.

A save is a delete and then many small writes, of metadata, data and each stage of a pipeline. These
patches cover the writers that do this from Python; classic Spark's interceptors, the JVM's.
"""

import os
import sys
from typing import Any

import pyspark

from invaract_dagster.errors import is_interrupt
from invaract_dagster.guard.dispatch import verified_as_whole
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.spark.running import submit_writes
from invaract_dagster.spark.session_facts import AnySession
from invaract_dagster.spark.writes import model_save


def writer_patches(module: str, name: str) -> Patches:
    """Return the patch of the `save` method of one of PySpark's classes."""
    patch = Patch(getattr(sys.modules[module], name), "save", ("self", "path"), _save)
    return Patches(f"PySpark {pyspark.__version__}", [patch])


def _save(original: Function, writer: Any, path: str, *others: Any, **keywords: Any) -> Any:
    from pyspark.sql import SparkSession

    # The models of `pyspark.ml.connect` save themselves, with no writer.
    session = _session_of(getattr(writer, "sparkSession", None) or SparkSession.active())
    overwrites = keywords.get("overwrite", getattr(writer, "shouldOverwrite", False))
    write = model_save(session, os.fspath(path), overwrites=overwrites)
    running = submit_writes(session.facts, [write])
    try:
        with verified_as_whole(write.target.paths[0]):
            result = original(writer, path, *others, **keywords)
    except Exception as error:
        if not is_interrupt(error):
            running.outcome.fail()
        raise
    running.finish()
    return result


def _session_of(spark: Any) -> AnySession:
    if "_jsparkSession" in vars(spark):
        from invaract_dagster.spark.classic.jvm.session import Session

        return Session(spark._jsparkSession)
    from invaract_dagster.spark.connect.server import Server

    return Server(spark.client)
