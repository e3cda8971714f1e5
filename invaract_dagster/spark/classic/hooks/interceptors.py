"""Lists, in `INTERCEPTORS`, the JVM methods that the guard acts on before they are called.

The check rule sees most writes. These are the calls that it would miss or see too late.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

from pyspark import SparkContext

from invaract_dagster.guard.dispatch import needs_queries, note_driver_reads
from invaract_dagster.guard.guard import backup_names, settle_all_backups
from invaract_dagster.spark.backups.catalog import is_not_backup
from invaract_dagster.spark.classic.commands import early_effects, writers
from invaract_dagster.spark.classic.commands.v2_row_changes import mark_merged_dataframe
from invaract_dagster.spark.classic.commands.writers import TracedBatches
from invaract_dagster.spark.classic.hooks.check_rule import GUARDED_SESSIONS
from invaract_dagster.spark.classic.hooks.statements import OUTCOMES, verify_statement
from invaract_dagster.spark.classic.jvm import objects, scala
from invaract_dagster.spark.classic.jvm.builders import JvmWriter
from invaract_dagster.spark.classic.jvm.calls import JvmCall, own_calls
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.jvm.session import SESSION_CLASS, Session, qualified_path
from invaract_dagster.spark.classic.plans.queries import trace_dataset
from invaract_dagster.spark.classic.plans.rdds import CHECKPOINTS
from invaract_dagster.spark.running import streaming, submit_writes
from invaract_dagster.spark.session_facts import SessionFacts
from invaract_dagster.spark.settings import session_settings
from invaract_dagster.spark.sql.statement import SqlStatement
from invaract_dagster.spark.writes import model_deletion, model_save, unverifiable_change
from invaract_dagster.writes.model import DriverRead, NameOrigins, ObservedDataset, ObservedWrite
from invaract_dagster.writes.unknowns import UnknownFact

_MAX_CHAINED_PLANS = 8

_log = logging.getLogger("invaract_dagster")


Interceptor = Callable[[JvmCall], None]
"""Acts on a call that is about to be made. It may raise, or change the call."""
_RDD_SAVES = """saveAsHadoopDataset saveAsHadoopFile saveAsNewAPIHadoopDataset
saveAsNewAPIHadoopFile saveAsObjectFile saveAsSequenceFile saveAsTextFile"""
_RDD = UnknownFact(
    reason="the job saves an RDD, which has no plan to verify",
    remediation="Write it as a DataFrame, or to a scratch location, or outside the guard.",
)
_DYNAMIC_FRAME = UnknownFact(
    reason="the job saves a Glue DynamicFrame, which has no plan to verify",
    remediation="Write it with toDF().write, or outside the guard.",
)


def _guard_new_session(call: JvmCall) -> None:
    """Attach the check rule to a new session. PySpark activates each one that it makes."""
    if call.arguments and objects.is_jvm_object(call.arguments[0]):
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
        if early_effects.may_act_early(statement):
            session = Session(call.receiver)
            verify_statement(session, partial(early_effects.effects_of, session, statement))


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
    mark_merged_dataframe(objects.private_value(call.receiver, "logicalPlan"))
    # Before Spark 4.1 the writer shows no plan, and Spark itself evolves no schema.
    if objects.has_method(call.receiver, "mergeCommand"):
        session = Session(objects.private_value(call.receiver, "sparkSession"))
        merge = call.receiver.mergeCommand
        verify_statement(session, lambda: early_effects.schema_evolution(session, merge()))


def _refuse_convert_to_delta(call: JvmCall) -> None:
    """Refuse CONVERT, the only change by `DeltaTable` to a table's rows that skips the analyzer."""
    if call.arguments and objects.is_jvm_object(call.arguments[0]):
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


def _verify_stream(
    describe: Callable[[JvmWriter, Any], Iterator[ObservedWrite]], call: JvmCall
) -> None:
    if call.is_on("DataStreamWriter"):
        writer, place = JvmWriter(call.receiver), next(iter(call.arguments), None)
        with streaming("start"):
            verify_statement(writer.session, partial(describe, writer, place))
        call.verified_whole = True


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


def _note_fetch(call: JvmCall, *, returns_values: bool = True, as_rdd: bool = False) -> None:
    """Record the reads behind data that is fetched to the driver."""

    def reads(dataset: Jvm) -> Iterator[DriverRead | NameOrigins]:
        with own_calls():
            trace = trace_dataset(dataset)
        return trace.as_driver_reads(returns_values=returns_values, as_rdd=as_rdd)

    if call.is_on("Dataset"):
        note_driver_reads(partial(reads, call.receiver))
    elif call.is_on("DataFrameStatFunctions"):
        note_driver_reads(partial(reads, objects.private_value(call.receiver, "df")))


def _verify_model_save(call: JvmCall) -> None:
    """Verify a call of a method named `save`, if it saves a model."""
    receiver, arguments = call.receiver, call.arguments
    has_path = arguments and isinstance(arguments[-1], str)
    if receiver is None or not has_path or call.is_on("DataFrameWriter"):
        return
    methods = set(dir(receiver))
    is_writer = "saveImpl" in methods
    # The models of `pyspark.mllib` take the SparkContext first.
    is_rdd_model = (
        objects.is_jvm_object(arguments[0]) and objects.simple_name(arguments[0]) == "SparkContext"
    )
    if is_writer or is_rdd_model or {"uid", "write"} <= methods:
        session = _active_session(receiver)
        overwrites = is_writer and objects.private_value(receiver, "shouldOverwrite")
        call.verified_whole = verify_statement(
            session, lambda: [model_save(session, arguments[-1], overwrites=overwrites)]
        )


def _verify_model_deletion(call: JvmCall) -> None:
    if call.is_on("FileSystemOverwrite") and call.arguments[1]:
        session = _active_session(call.receiver)
        verify_statement(session, lambda: [model_deletion(session, call.arguments[0])])


def _active_session(beside: Jvm) -> Session:
    """Return the active session, or create one as MLlib would: a job of RDDs may have none yet."""
    sessions = objects.java_class(SESSION_CLASS, beside)
    return Session(scala.optional(sessions.getActiveSession()) or sessions.builder().getOrCreate())


def _verify_rdd_save(call: JvmCall) -> None:
    # Whichever method it is, the path is its first text.
    _submit_unverifiable(call.text_arguments[:1], _RDD)


def _submit_unverifiable(paths: Sequence[str], why: UnknownFact) -> None:
    """Submit a save that has no plan, which is refused unless it goes to a scratch location."""
    if (context := cast(Jvm, SparkContext._active_spark_context)) is not None:
        paths = [qualified_path(context._jsc, each) for each in paths]
    facts = SessionFacts(dict(context.getConf().getAll()) if context else {})
    target = ObservedDataset(paths=tuple(paths))
    write = ObservedWrite(engine=facts.engine, target=target, unknowns=(why,))
    OUTCOMES.statement_began(submit_writes(facts, [write]), None)


def _for_methods(interceptor: Interceptor, methods: str) -> dict[str, Interceptor]:
    return dict.fromkeys(methods.split(), interceptor)


INTERCEPTORS: dict[str, Interceptor] = {
    **_for_methods(_guard_writers_session, "mergeInto write writeStream writeTo"),
    **_for_methods(_trace_checkpoint, "checkpoint localCheckpoint"),
    **_for_methods(partial(_note_fetch, returns_values=False), "count isEmpty"),
    **_for_methods(_note_fetch, "approxQuantile collectAsArrowToPython collectAsList corr cov"),
    **_for_methods(_note_fetch, "collectToPython tailToPython takeAsList toJSON toPythonIterator"),
    **_for_methods(_verify_rdd_save, _RDD_SAVES),
    "callForeachBatch": _trace_batches,
    "convertToDelta": _refuse_convert_to_delta,
    "handleOverwrite": _verify_model_deletion,
    "javaToPython": partial(_note_fetch, as_rdd=True),
    "listTables": _hide_backups_from_catalog,
    "merge": _verify_merge,
    "pyWriteDynamicFrame": lambda _: _submit_unverifiable([], _DYNAMIC_FRAME),
    "save": _verify_model_save,
    "saveAsTable": _verify_table_overwrite,
    "setActiveSession": _guard_new_session,
    "sql": _prepare_for_sql,
    "start": partial(_verify_stream, writers.stream_start),
    "stop": _settle_backups,
    "toTable": partial(_verify_stream, writers.stream_to_table),
}
