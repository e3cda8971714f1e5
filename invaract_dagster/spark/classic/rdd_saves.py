"""Saves that have no plan to verify: those of an RDD, and of AWS Glue's DynamicFrame.

They are refused, unless they go to a scratch location.
"""

from collections.abc import Sequence
from typing import cast

from pyspark import SparkContext

from invaract_dagster.spark.classic.jvm import Jvm
from invaract_dagster.spark.classic.session import qualified_path
from invaract_dagster.spark.classic.statements import follow
from invaract_dagster.spark.session_facts import SessionFacts
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite, UnverifiableReason

RDD_SAVES = """saveAsHadoopDataset saveAsHadoopFile saveAsNewAPIHadoopDataset saveAsNewAPIHadoopFile
saveAsObjectFile saveAsSequenceFile saveAsTextFile"""

_RDD = UnverifiableReason(
    reason="the job saves an RDD, which has no plan to verify",
    remediation="Write it as a DataFrame, or to a scratch location, or outside the guard.",
)
_DYNAMIC_FRAME = UnverifiableReason(
    reason="the job saves a Glue DynamicFrame, which has no plan to verify",
    remediation="Write it with toDF().write, or outside the guard.",
)


def judge_rdd_save(arguments: Sequence[object]) -> None:
    # Whichever method it is, the path is its first text.
    _judge([each for each in arguments if isinstance(each, str)][:1], _RDD)


def judge_dynamic_frame_save() -> None:
    _judge([], _DYNAMIC_FRAME)


def _judge(paths: Sequence[str], obstacle: UnverifiableReason) -> None:
    if (context := cast(Jvm, SparkContext._active_spark_context)) is not None:
        paths = [qualified_path(context._jsc, each) for each in paths]
    facts = SessionFacts(dict(context.getConf().getAll()) if context else {})
    target = ObservedDataset(paths=tuple(paths))
    follow([ObservedWrite(engine=facts.engine, target=target, unverifiable=obstacle)], facts)
