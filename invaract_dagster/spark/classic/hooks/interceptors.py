"""Lists, in `INTERCEPTORS`, the JVM methods that the guard acts on before they are called.

The check rule sees most writes. These are the calls that it would miss or see too late.
"""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from invaract_dagster.guard.dispatch import needs_queries, note_driver_reads
from invaract_dagster.guard.guard import backup_names, settle_all_backups
from invaract_dagster.spark.backups.catalog import is_not_backup
from invaract_dagster.spark.classic.commands import writers
from invaract_dagster.spark.classic.commands.early_effects import (
    early_effects,
    may_act_early,
    schema_evolution,
)
from invaract_dagster.spark.classic.commands.v2_row_changes import mark_merged_dataframe
from invaract_dagster.spark.classic.commands.writers import TracedBatches
from invaract_dagster.spark.classic.hooks import saves
from invaract_dagster.spark.classic.hooks.check_rule import GUARDED_SESSIONS
from invaract_dagster.spark.classic.hooks.statements import verify_statement
from invaract_dagster.spark.classic.jvm.builders import JvmWriter
from invaract_dagster.spark.classic.jvm.calls import JvmCall, own_calls
from invaract_dagster.spark.classic.jvm.objects import Jvm, has_method, is_jvm_object, private_value
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.queries import trace_dataset
from invaract_dagster.spark.classic.plans.rdds import CHECKPOINTS
from invaract_dagster.spark.running import streaming
from invaract_dagster.spark.settings import session_settings
from invaract_dagster.spark.sql.statement import SqlStatement
from invaract_dagster.spark.writes import unverifiable_change
from invaract_dagster.writes.model import DriverRead, NameOrigins, ObservedWrite

_MAX_CHAINED_PLANS = 8

_log = logging.getLogger("invaract_dagster")


Interceptor = Callable[[JvmCall], None]
"""Acts on a call that is about to be made. It may raise, or change the call."""


def _guard_new_session(call: JvmCall) -> None:
    """Attach the check rule to a new session. PySpark activates each one that it makes."""
    if call.arguments and is_jvm_object(call.arguments[0]):
        GUARDED_SESSIONS.add(call.arguments[0])


def _prepare_for_sql(call: JvmCall) -> None:
    if call.arguments and call.is_on("SparkSession"):
        GUARDED_SESSIONS.add(call.receiver)
        if not isinstance(call.arguments[0], str):
            return
        statement = SqlStatement(call.arguments[0])
        call.may_hide_errors = statement.handles_errors()
        if statement.lists_tables():
            _hide_backups(call)
        if may_act_early(statement):
            session = Session(call.receiver)
            verify_statement(session, partial(early_effects, session, statement))


def _hide_backups_from_catalog(call: JvmCall) -> None:
    if call.is_on("Catalog", "CatalogImpl"):
        _hide_backups(call)


def _hide_backups(call: JvmCall) -> None:
    if names := backup_names():
        call.afterwards += (lambda rows: rows.where(is_not_backup(names, list(rows.columns()))),)


def _settle_backups(call: JvmCall) -> None:
    if call.is_on("JavaSparkContext", "SparkContext", "SparkSession"):
        settle_all_backups()


def _verify_merge(call: JvmCall) -> None:
    if not call.is_on("MergeIntoWriter"):
        return
    mark_merged_dataframe(private_value(call.receiver, "logicalPlan"))
    # Before Spark 4.1 the writer shows no plan, and Spark itself evolves no schema.
    if has_method(call.receiver, "mergeCommand"):
        session = Session(private_value(call.receiver, "sparkSession"))
        verify_statement(session, lambda: schema_evolution(session, call.receiver.mergeCommand()))


def _refuse_convert_to_delta(call: JvmCall) -> None:
    """Refuse CONVERT, the only change by `DeltaTable` to a table's rows that skips the analyzer."""
    if call.arguments and is_jvm_object(call.arguments[0]):
        session = Session(call.arguments[0])
        verify_statement(session, lambda: [unverifiable_change(session, "ConvertToDelta")])


def _guard_writers_session(call: JvmCall) -> None:
    if call.is_on("Dataset"):
        GUARDED_SESSIONS.add(call.receiver.sparkSession())


def _verify_table_overwrite(call: JvmCall) -> None:
    if call.is_on("DataFrameWriter"):
        writer = JvmWriter(call.receiver)
        describe = partial(writers.table_overwrite, writer, call.arguments[0])
        call.verified_whole = verify_statement(writer.session, describe)


def _stream_verifier(describe: Callable[[JvmWriter, Any], Iterator[ObservedWrite]]) -> Interceptor:
    def intercept(call: JvmCall) -> None:
        if call.is_on("DataStreamWriter"):
            writer, place = JvmWriter(call.receiver), next(iter(call.arguments), None)
            with streaming("start"):
                verify_statement(writer.session, partial(describe, writer, place))
            call.verified_whole = True

    return intercept


def _trace_batches(call: JvmCall) -> None:
    writer, function = call.arguments
    call.arguments = [writer, TracedBatches(function, JvmWriter(writer).dataset)]


def _trace_checkpoint(call: JvmCall) -> None:
    if call.is_on("Dataset"):
        call.afterwards += (partial(_remember_checkpoint, call.receiver),)


def _remember_checkpoint(original: Jvm, checkpoint: Jvm) -> None:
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


def _fetch_recorder(*, returns_values: bool, as_rdd: bool = False) -> Interceptor:
    """Return an interceptor that records the reads behind data that is fetched to the driver."""

    def reads(dataset: Jvm) -> Iterator[DriverRead | NameOrigins]:
        with own_calls():
            trace = trace_dataset(dataset)
        return trace.as_driver_reads(returns_values=returns_values, as_rdd=as_rdd)

    def intercept(call: JvmCall) -> None:
        if call.is_on("Dataset"):
            note_driver_reads(partial(reads, call.receiver))
        elif call.is_on("DataFrameStatFunctions"):
            note_driver_reads(partial(reads, private_value(call.receiver, "df")))

    return intercept


def _for_methods(interceptor: Interceptor, methods: str) -> dict[str, Interceptor]:
    return dict.fromkeys(methods.split(), interceptor)


INTERCEPTORS: dict[str, Interceptor] = {
    **_for_methods(_guard_writers_session, "mergeInto write writeStream writeTo"),
    **_for_methods(_trace_checkpoint, "checkpoint localCheckpoint"),
    **_for_methods(_fetch_recorder(returns_values=False), "count isEmpty"),
    **_for_methods(
        _fetch_recorder(returns_values=True),
        """approxQuantile collectAsArrowToPython collectAsList collectToPython corr cov
        tailToPython takeAsList toJSON toPythonIterator""",
    ),
    **_for_methods(saves.verify_rdd_save, saves.RDD_SAVES),
    "callForeachBatch": _trace_batches,
    "convertToDelta": _refuse_convert_to_delta,
    "handleOverwrite": saves.verify_model_deletion,
    "javaToPython": _fetch_recorder(returns_values=True, as_rdd=True),
    "listTables": _hide_backups_from_catalog,
    "merge": _verify_merge,
    "pyWriteDynamicFrame": saves.verify_dynamic_frame_save,
    "save": saves.verify_model_save,
    "saveAsTable": _verify_table_overwrite,
    "setActiveSession": _guard_new_session,
    "sql": _prepare_for_sql,
    "start": _stream_verifier(writers.stream_start),
    "stop": _settle_backups,
    "toTable": _stream_verifier(writers.stream_to_table),
}
