"""Lists, in `INTERCEPTORS`, the JVM methods that the guard acts on before they are called.

The check rule sees most writes. These are the calls that it would miss or see too late.
"""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from invaract_dagster.guard.backups import streaming
from invaract_dagster.guard.guard import backup_names, settle_all_backups
from invaract_dagster.guard.watcher import needs_queries, note_driver_reads
from invaract_dagster.spark.backups.catalog import LISTING, is_not_backup
from invaract_dagster.spark.classic.commands import writers
from invaract_dagster.spark.classic.commands.early_effects import (
    early_effects,
    may_act_early,
    schema_evolution,
)
from invaract_dagster.spark.classic.commands.v2_row_changes import mark_merged_dataframe
from invaract_dagster.spark.classic.commands.writers import JvmWriter, TracedBatches
from invaract_dagster.spark.classic.hooks import saves
from invaract_dagster.spark.classic.hooks.statements import verify_statement
from invaract_dagster.spark.classic.jvm.calls import JvmCall, own_calls
from invaract_dagster.spark.classic.jvm.objects import (
    Jvm,
    has_method,
    is_jvm_object,
    private_value,
    simple_name,
)
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.queries import trace_dataset
from invaract_dagster.spark.classic.plans.rdds import CHECKPOINTS
from invaract_dagster.spark.settings import session_settings
from invaract_dagster.spark.writes import unverifiable_change
from invaract_dagster.writes.model import DriverRead, NameOrigins, ObservedWrite

_MAX_CHAINED_PLANS = 8
_ERROR_HANDLER = re.compile(r"\b(CONTINUE|EXIT)\s+HANDLER\b", re.IGNORECASE)

_log = logging.getLogger("invaract_dagster")


@dataclass
class Invocation:
    """A call that is about to be made. An interceptor may raise, or change these fields."""

    receiver: Jvm
    arguments: tuple[Any, ...]
    call: JvmCall
    attach: Callable[[Jvm], None]
    afterwards: Callable[[Any], None] | None = None
    narrowed: Callable[[Any], Any] | None = None
    """Turns the call's result into the one that the job gets."""

    def is_on(self, *classes: str) -> bool:
        return is_jvm_object(self.receiver) and simple_name(self.receiver) in classes


Interceptor = Callable[[Invocation], None]


def _session_activated(invocation: Invocation) -> None:
    """Attach the check rule to a new session. PySpark activates each one that it makes."""
    if invocation.arguments and is_jvm_object(invocation.arguments[0]):
        invocation.attach(invocation.arguments[0])


def _sql(invocation: Invocation) -> None:
    if invocation.arguments and invocation.is_on("SparkSession"):
        invocation.attach(invocation.receiver)
        if not isinstance(statement := invocation.arguments[0], str):
            return
        invocation.call.may_hide_errors = _ERROR_HANDLER.search(statement) is not None
        if LISTING.match(statement):
            _hide_backups(invocation)
        if may_act_early(statement):
            session = Session(invocation.receiver)
            verify_statement(session, partial(early_effects, session, statement))


def _tables_listed(invocation: Invocation) -> None:
    if invocation.is_on("Catalog", "CatalogImpl"):
        _hide_backups(invocation)


def _hide_backups(invocation: Invocation) -> None:
    if names := backup_names():
        invocation.narrowed = lambda it: it.where(is_not_backup(names, list(it.columns())))


def _stopped(invocation: Invocation) -> None:
    if invocation.is_on("JavaSparkContext", "SparkContext", "SparkSession"):
        settle_all_backups()


def _merge(invocation: Invocation) -> None:
    if not invocation.is_on("MergeIntoWriter"):
        return
    mark_merged_dataframe(private_value(invocation.receiver, "logicalPlan"))
    # Before Spark 4.1 the writer shows no plan, and Spark itself evolves no schema.
    if has_method(invocation.receiver, "mergeCommand"):
        session = Session(private_value(invocation.receiver, "sparkSession"))
        verify_statement(
            session, lambda: schema_evolution(session, invocation.receiver.mergeCommand())
        )


def _convert_to_delta(invocation: Invocation) -> None:
    """Refuse CONVERT, the only change by `DeltaTable` to a table's rows that skips the analyzer."""
    if invocation.arguments and is_jvm_object(invocation.arguments[0]):
        session = Session(invocation.arguments[0])
        verify_statement(session, lambda: [unverifiable_change(session, "ConvertToDelta")])


def _writer_made(invocation: Invocation) -> None:
    if invocation.is_on("Dataset"):
        invocation.attach(invocation.receiver.sparkSession())


def _save_as_table(invocation: Invocation) -> None:
    if invocation.is_on("DataFrameWriter"):
        writer = JvmWriter(invocation.receiver)
        describe = partial(writers.table_overwrite, writer, invocation.arguments[0])
        invocation.call.verified_whole = verify_statement(writer.session, describe)


def _stream_started(describe: Callable[[JvmWriter, Any], Iterator[ObservedWrite]]) -> Interceptor:
    def intercept(invocation: Invocation) -> None:
        if invocation.is_on("DataStreamWriter"):
            writer, place = JvmWriter(invocation.receiver), next(iter(invocation.arguments), None)
            with streaming("start"):
                verify_statement(writer.session, partial(describe, writer, place))
            invocation.call.verified_whole = True

    return intercept


def _foreach_batch(invocation: Invocation) -> None:
    writer, function = invocation.arguments
    invocation.arguments = (writer, TracedBatches(function, JvmWriter(writer).dataset))


def _saved(invocation: Invocation) -> None:
    invocation.call.verified_whole = saves.verify_model_save(
        invocation.receiver, invocation.arguments
    )


def _checkpoint(invocation: Invocation) -> None:
    if invocation.is_on("Dataset"):
        invocation.afterwards = partial(_remember_as, invocation.receiver)


def _remember_as(original: Jvm, checkpoint: Jvm) -> None:
    try:
        trace, settings = trace_dataset(original), Session(original.sparkSession()).facts.settings
        # A plan keeps the checkpoints that it reads in Spark's storage, so few plans are kept.
        is_wanted = needs_queries(partial(session_settings, settings))
        if not is_wanted or trace.checkpoint_depth >= _MAX_CHAINED_PLANS:
            trace.plan = None
        CHECKPOINTS.remember(checkpoint, trace)
    except Exception:
        # It then stays an RDD that cannot be seen into, which is the safe side.
        _log.warning("could not look into a checkpoint", exc_info=True)


def _fetch(*, returns_values: bool, as_rdd: bool = False) -> Interceptor:
    """Return an interceptor that records the reads behind data that is fetched to the driver."""

    def reads(dataset: Jvm) -> Iterator[DriverRead | NameOrigins]:
        with own_calls():
            trace = trace_dataset(dataset)
        return trace.as_driver_reads(returns_values=returns_values, as_rdd=as_rdd)

    def intercept(invocation: Invocation) -> None:
        if invocation.is_on("Dataset"):
            note_driver_reads(partial(reads, invocation.receiver))
        elif invocation.is_on("DataFrameStatFunctions"):
            note_driver_reads(partial(reads, private_value(invocation.receiver, "df")))

    return intercept


def _each(interceptor: Interceptor, methods: str) -> dict[str, Interceptor]:
    return dict.fromkeys(methods.split(), interceptor)


INTERCEPTORS: dict[str, Interceptor] = {
    **_each(_writer_made, "mergeInto write writeStream writeTo"),
    **_each(_checkpoint, "checkpoint localCheckpoint"),
    **_each(_fetch(returns_values=False), "count isEmpty"),
    **_each(
        _fetch(returns_values=True),
        """approxQuantile collectAsArrowToPython collectAsList collectToPython corr cov
        tailToPython takeAsList toJSON toPythonIterator""",
    ),
    **_each(lambda it: saves.verify_rdd_save(it.arguments), saves.RDD_SAVES),
    "callForeachBatch": _foreach_batch,
    "convertToDelta": _convert_to_delta,
    "handleOverwrite": lambda it: saves.verify_model_deletion(it.receiver, it.arguments),
    "javaToPython": _fetch(returns_values=True, as_rdd=True),
    "listTables": _tables_listed,
    "merge": _merge,
    "pyWriteDynamicFrame": lambda _: saves.verify_dynamic_frame_save(),
    "save": _saved,
    "saveAsTable": _save_as_table,
    "setActiveSession": _session_activated,
    "sql": _sql,
    "start": _stream_started(writers.stream_start),
    "stop": _stopped,
    "toTable": _stream_started(writers.stream_to_table),
}
