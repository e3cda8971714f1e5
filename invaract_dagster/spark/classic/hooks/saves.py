"""Verifies the saves that have no plan: an MLlib model's, an RDD's, and a Glue DynamicFrame's.

The last two are refused, unless they go to a scratch location.
"""

from collections.abc import Sequence
from typing import cast

from pyspark import SparkContext

from invaract_dagster.spark.classic.hooks.statements import OUTCOMES, verify_statement
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import (
    Jvm,
    is_jvm_object,
    java_class,
    private_value,
    simple_name,
)
from invaract_dagster.spark.classic.jvm.session import SESSION_CLASS, Session, qualified_path
from invaract_dagster.spark.running import submit_writes
from invaract_dagster.spark.session_facts import SessionFacts
from invaract_dagster.spark.writes import model_deletion, model_save
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite
from invaract_dagster.writes.unknowns import UnknownFact

RDD_SAVES = """saveAsHadoopDataset saveAsHadoopFile saveAsNewAPIHadoopDataset saveAsNewAPIHadoopFile
saveAsObjectFile saveAsSequenceFile saveAsTextFile"""
_RDD = UnknownFact(
    reason="the job saves an RDD, which has no plan to verify",
    remediation="Write it as a DataFrame, or to a scratch location, or outside the guard.",
)
_DYNAMIC_FRAME = UnknownFact(
    reason="the job saves a Glue DynamicFrame, which has no plan to verify",
    remediation="Write it with toDF().write, or outside the guard.",
)


def verify_model_save(call: JvmCall) -> None:
    """Verify a call of a method named `save`, if it saves a model."""
    receiver, arguments = call.receiver, call.arguments
    has_path = arguments and isinstance(arguments[-1], str)
    if receiver is None or not has_path or call.is_on("DataFrameWriter"):
        return
    methods = set(dir(receiver))
    is_writer = "saveImpl" in methods
    # The models of `pyspark.mllib` take the SparkContext first.
    is_rdd_model = is_jvm_object(arguments[0]) and simple_name(arguments[0]) == "SparkContext"
    if is_writer or is_rdd_model or {"uid", "write"} <= methods:
        session = _session(receiver)
        overwrites = is_writer and private_value(receiver, "shouldOverwrite")
        call.verified_whole = verify_statement(
            session, lambda: [model_save(session, arguments[-1], overwrites=overwrites)]
        )


def verify_model_deletion(call: JvmCall) -> None:
    if call.is_on("FileSystemOverwrite") and call.arguments[1]:
        session = _session(call.receiver)
        verify_statement(session, lambda: [model_deletion(session, call.arguments[0])])


def _session(beside: Jvm) -> Session:
    """Return the active session, or create one as MLlib would: a job of RDDs may have none yet."""
    sessions = java_class(SESSION_CLASS, beside)
    return Session(scala.optional(sessions.getActiveSession()) or sessions.builder().getOrCreate())


def verify_rdd_save(call: JvmCall) -> None:
    # Whichever method it is, the path is its first text.
    _submit_unverifiable(call.text_arguments[:1], _RDD)


def verify_dynamic_frame_save(_: JvmCall) -> None:
    _submit_unverifiable([], _DYNAMIC_FRAME)


def _submit_unverifiable(paths: Sequence[str], why: UnknownFact) -> None:
    if (context := cast(Jvm, SparkContext._active_spark_context)) is not None:
        paths = [qualified_path(context._jsc, each) for each in paths]
    facts = SessionFacts(dict(context.getConf().getAll()) if context else {})
    target = ObservedDataset(paths=tuple(paths))
    write = ObservedWrite(engine=facts.engine, target=target, unknowns=(why,))
    OUTCOMES.statement_began(submit_writes(facts, [write]), None)
