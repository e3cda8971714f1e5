"""The JVM methods by which MLlib saves a model, or deletes the old one."""

from collections.abc import Sequence
from typing import Any

from invaract_dagster.spark.classic.jvm import (
    Jvm,
    is_jvm_object,
    java_class,
    optional,
    private_value,
    simple_name,
)
from invaract_dagster.spark.classic.session import SESSION_CLASS, Session
from invaract_dagster.spark.classic.statements import judge
from invaract_dagster.spark.writes import model_deletion, model_save


def judge_model_save(receiver: Jvm, arguments: Sequence[Any]) -> bool:
    """Judge a call of a method named `save`, and return whether it saves a model."""
    if not (is_jvm_object(receiver) and arguments and isinstance(path := arguments[-1], str)):
        return False
    if simple_name(receiver) == "DataFrameWriter":
        return False
    methods = set(dir(receiver))
    is_writer = "saveImpl" in methods
    # The models of `pyspark.mllib` take the SparkContext first.
    is_rdd_model = is_jvm_object(arguments[0]) and simple_name(arguments[0]) == "SparkContext"
    if not (is_writer or is_rdd_model or {"uid", "write"} <= methods):
        return False
    session = _session(receiver)
    overwrites = is_writer and private_value(receiver, "shouldOverwrite")
    return judge(session, lambda: [model_save(session, path, overwrites=overwrites)])


def judge_model_deletion(receiver: Jvm, arguments: Sequence[Any]) -> None:
    if is_jvm_object(receiver) and simple_name(receiver) == "FileSystemOverwrite" and arguments[1]:
        session = _session(receiver)
        judge(session, lambda: [model_deletion(session, arguments[0])])


def _session(beside: Jvm) -> Session:
    """A job of RDDs may have no session yet, and MLlib would make one in the same way."""
    sessions = java_class(SESSION_CLASS, beside)
    return Session(optional(sessions.getActiveSession()) or sessions.builder().getOrCreate())
