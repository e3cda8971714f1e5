"""What the Spark benchmarks share."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyspark.sql import SparkSession

from invaract_dagster import ContractViolationError
from invaract_dagster.spark import enforce
from invaract_dagster.spark.classic.hooks import interceptors, listener
from tests.support.writes import types_of


@contextmanager
def local_spark(**settings: str) -> Iterator[tuple[SparkSession, Path]]:
    """A session with Spark's own defaults, unlike the tests', and a folder for its files."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["PYSPARK_PYTHON"] = sys.executable
    with tempfile.TemporaryDirectory() as folder:
        defaults = {
            "spark.driver.memory": "4g",
            "spark.log.level": "ERROR",
            "spark.sql.warehouse.dir": folder,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        builder = SparkSession.builder.master("local[2]").config(map={**defaults, **settings})
        with builder.getOrCreate() as spark:
            yield spark, Path(folder)


def refuse(frame, contract, violation: str) -> None:
    """Have a write verified in full, lineage included, and stopped for this one reason."""
    guard = enforce(frame.sparkSession, contract, role_consistency=True)
    with guard, suppress(ContractViolationError):
        frame.write.parquet("/nowhere/out")
    (report,) = guard.reports
    assert types_of(report) == [violation]
    assert report.write.lineage


class Stopwatch:
    """Adds up the time that is spent in some functions."""

    def __init__(self) -> None:
        self.total = 0.0

    def during(self, action: Callable[[], object]) -> float:
        before = self.total
        action()
        return self.total - before

    def timed(self, function):
        def timed(*arguments):
            start = time.perf_counter()
            try:
                return function(*arguments)
            finally:
                self.total += time.perf_counter() - start

        return timed


class GuardClock(Stopwatch):
    """Times all that the guard does about a write, at the two places where it is entered.

    Make it before the first guard opens.
    """

    def __init__(self) -> None:
        super().__init__()
        listener.refuses = self.timed(listener.refuses)
        for method, interceptor in interceptors.INTERCEPTORS.items():
            interceptors.INTERCEPTORS[method] = self.timed(interceptor)
