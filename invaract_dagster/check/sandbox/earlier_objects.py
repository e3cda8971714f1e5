"""Examines the JVM objects that were made before a sandbox opened, when a job first uses them.

No interceptor saw them being made, so they may hold a real database, a client or a file system.
"""

from __future__ import annotations

from collections.abc import Iterator

from invaract_dagster.check.sandbox.jobs import SandboxJob
from invaract_dagster.check.sandbox.outside_effects import is_client
from invaract_dagster.check.sandbox.settings import set_aside
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.builders import READERS, WRITERS, JvmBuilder, JvmWriter
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import (
    Jvm,
    class_name,
    is_jvm_object,
    java_class,
    simple_name,
)

_REMEDIATION = "Make it inside the sandbox's block."
_SOURCES_OF_FILES = (
    "org.apache.spark.sql.execution.datasources.HadoopFsRelation",
    "org.apache.spark.sql.delta.",
    "org.apache.spark.sql.v2.avro.",
    *(
        f"org.apache.spark.sql.execution.datasources.v2.{name}."
        for name in ("csv", "json", "orc", "parquet", "text")
    ),
)
# These keep their Dataset in the same field as a `JvmWriter`.
_DATASET_HOLDERS = (*WRITERS, "DataFrameWriterV2", "MergeIntoWriter", "RelationalGroupedDataset")


class EarlierObjects:
    """Recognizes such objects by their ids, which py4j counts up. That takes no call to the JVM."""

    def __init__(self, beside: Jvm) -> None:
        self._first_number = _number_of(java_class("java.lang.Object", beside)())
        self._harmless: set[int] = set()

    def unexamined_in(self, call: JvmCall) -> list[Jvm]:
        return [
            value
            for value in (call.receiver, *call.arguments)
            if is_jvm_object(value)
            and 0 <= (number := _number_of(value)) < self._first_number
            and number not in self._harmless
        ]

    def examine(self, job: SandboxJob, value: Jvm) -> None:
        """Stop the job if the object could reach real data, and otherwise remember it."""
        full_class = class_name(value)
        kind = full_class.rpartition(".")[2]
        if full_class.startswith("io.delta.tables.") or is_client(full_class):
            job.stop(f"the job uses a {kind} that was made before the sandbox", _REMEDIATION)
        if kind in (*READERS, *WRITERS):
            for key in scala.text_map(JvmBuilder(value).scala_options):
                if set_aside(key) != key:
                    job.stop(f"a {kind} from before the sandbox sets {key}", _REMEDIATION)
        if kind == "Dataset":
            refuse_real_sources(job, value)
        elif kind in _DATASET_HOLDERS:
            refuse_real_sources(job, JvmWriter(value).dataset)
        self._harmless.add(_number_of(value))


def refuse_real_sources(job: SandboxJob, dataset: Jvm) -> None:
    """Stop the job if the Dataset reads anything but files, which the sandbox confines."""
    for source in _sources_of(dataset.queryExecution().analyzed()):
        if not source.startswith(_SOURCES_OF_FILES):
            job.stop(
                f"the job uses a DataFrame or a view over a {source.rpartition('.')[2]}, "
                "which was made before the sandbox",
                _REMEDIATION,
            )


def _sources_of(plan: Jvm) -> Iterator[str]:
    """Yield the class of each relation or table that the plan reads."""
    for each in (plan, *scala.items(plan.subqueriesAll())):
        for leaf in scala.items(each.collectLeaves()):
            kind = simple_name(leaf)
            if kind == "LogicalRelation":
                yield class_name(leaf.relation())
            elif kind in ("DataSourceV2Relation", "StreamingRelationV2"):
                yield class_name(leaf.table())
            elif kind == "HiveTableRelation":
                yield kind


def _number_of(value: Jvm) -> int:
    """Return the number in an object's id, or -1 for one of py4j's own objects."""
    digits = value._target_id[1:]
    return int(digits) if digits.isdigit() else -1
