"""Lists the engines that a guard can watch. None is imported until the job imports it."""

from invaract_dagster.beam.enforcement import BEAM_ENGINE
from invaract_dagster.guard.watcher import EngineHooks
from invaract_dagster.spark.engines import SPARK_ENGINES


def available_engines() -> tuple[EngineHooks, ...]:
    return (*SPARK_ENGINES, BEAM_ENGINE)
