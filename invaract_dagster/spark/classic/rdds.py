"""What can be told of an RDD that a plan scans."""

from invaract_dagster.spark.classic.checkpoints import CHECKPOINTS
from invaract_dagster.spark.classic.jvm import Jvm, private_value, scala_object, simple_name
from invaract_dagster.spark.lineage import leaves
from invaract_dagster.spark.lineage.trace import Trace


def trace_rdd(rdd: Jvm, width: int) -> Trace:
    if checkpointed := CHECKPOINTS.recall(rdd):
        return leaves.recalled(checkpointed, width)
    steps = [rdd]
    while (parents := steps[-1].dependencies()).size() == 1:
        steps.append(parents.head().rdd())
    origin = simple_name(steps[-1])
    if origin == "EmptyRDD":
        return leaves.local_rows(width, is_empty=rdd.getNumPartitions() == 0)
    if origin != "ParallelCollectionRDD":
        return leaves.opaque(leaves.RDD, width)
    # `createDataFrame(rows)` makes an RDD too, but one that starts from the driver's own list.
    starts_empty = private_value(steps[-1], "data").isEmpty()
    return leaves.local_rows(width, is_empty=starts_empty and _only_converts_rows(steps))


def _only_converts_rows(steps: list[Jvm]) -> bool:
    """Whether the job put no code of its own, which could make rows, between a list and the plan.

    PySpark runs one Python function to convert the rows. It fuses any further one with that,
    into a function named `pipeline_func`.
    """
    python = [step for step in steps if simple_name(step) == "PythonRDD"]
    if len(python) != 1:
        return not python
    as_bytes = scala_object("scala.reflect.ClassTag", python[0]).Byte()
    return b"pipeline_func" not in private_value(python[0], "func").command().toArray(as_bytes)
