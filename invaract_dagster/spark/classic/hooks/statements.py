"""Submits each statement to the guard once, and records how it ended.

Spark analyzes one write several times: CREATE TABLE AS SELECT runs an INSERT of its own, and so on.
What is analyzed while an approved statement executes is part of that statement.
"""

import logging
from collections.abc import Callable, Iterable
from functools import partial

from invaract_dagster.spark.classic.commands.dispatch import changes_in
from invaract_dagster.spark.classic.hooks.statistics import StatisticsReader, delta_version
from invaract_dagster.spark.classic.jvm import calls
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import Jvm, java_class, static_method
from invaract_dagster.spark.classic.jvm.session import SESSION_CLASS, Session
from invaract_dagster.spark.classic.row_source import table_rows
from invaract_dagster.spark.classic.tables.datasets import find_table
from invaract_dagster.spark.classic.tables.own_catalog import own_catalog
from invaract_dagster.spark.running import RunningWrite, Tables, submit_statement
from invaract_dagster.writes.model import ObservedWrite

_log = logging.getLogger("invaract_dagster")
_STARTS_STREAM = frozenset({"start", "toTable"})
_SHOWS_END_OF_STREAM = frozenset(
    {"active", "awaitAnyTermination", "awaitTermination", "exception", "isActive"}
    | {"processAllAvailable", "status", "stop"}
)
_ONLY_PLANS = frozenset({"analyzed", "assertAnalyzed", "executePlan", "explainString"})


def verify_statement(session: Session, describe: Callable[[], Iterable[ObservedWrite]]) -> bool:
    """Raise if the described writes must not run. Otherwise return whether there are any."""
    with calls.own_calls():
        call = calls.intercepted_call()
        catalog = None
        if call and call.method not in _ONLY_PLANS:
            catalog = own_catalog(session, call.command)
        find, rows = partial(find_table, session), partial(table_rows, session)
        tables = Tables(find, rows, partial(delta_version, session), catalog)
        if statement := submit_statement(session, describe, tables):
            OUTCOMES.statement_began(statement, session)
    return statement is not None


def refuses(plan: Jvm) -> bool:
    """Verify a plan for the check rule, and return whether Spark must stop it.

    The refusal is kept on the call: raised here, it would reach the job as a JVM stack trace.
    """
    if calls.is_own_call():
        return False
    caller = calls.originating_call(plan._gateway_client)
    if caller is None and _serves_spark_connect(plan):
        return False
    call = caller or JvmCall(plan._gateway_client)
    try:
        call.context.run(_verify_plan, plan, call)
    except BaseException as refusal:
        call.refusal = refusal
        if caller is None:
            _log.error("%s", refusal)
    return call.refusal is not None or call.replacement is not None


def _serves_spark_connect(plan: Jvm) -> bool:
    """Return whether this thread serves a local Connect client, which verifies its own requests."""
    with calls.own_calls():
        thread = java_class("java.lang.Thread", plan).currentThread().getName()
    return bool(thread.startswith(("SparkConnectExecuteThread", "grpc-default-executor")))


def _verify_plan(plan: Jvm, call: JvmCall) -> None:
    if call.verified_whole or call.refusal:
        return
    with calls.own_calls():
        session = Session(static_method(SESSION_CLASS, "active", plan._gateway_client)())
        execution = (session.execution_id(),)
    if call.approved_in in (None, execution):
        call.command = plan
        with calls.intercepting(call):
            verify_statement(session, lambda: changes_in(session, plan))
        call.approved_in = execution


class _StatementOutcomes:
    """Records how statements end: with the call that submits them, or later for a stream."""

    def __init__(self) -> None:
        self._statements: dict[JvmCall, list[tuple[RunningWrite, StatisticsReader]]] = {}
        self._streams: dict[RunningWrite, tuple[Jvm, StatisticsReader]] = {}

    def statement_began(self, statement: RunningWrite, session: Session | None) -> None:
        call = calls.intercepted_call()
        if not (call and call.method) or call.method in _ONLY_PLANS or call.may_hide_errors:
            return
        reader = StatisticsReader(session, statement.writes)
        self._statements.setdefault(call, []).append((statement, reader))
        if call.method not in _STARTS_STREAM:
            reader.start()

    def call_returned(self, call: JvmCall, result: Jvm) -> None:
        for statement, reader in self._statements.get(call, ()):
            if call.method in _STARTS_STREAM:
                self._streams[statement] = result, reader
            else:
                statement.finish(reader.read())
        self._refresh_after(call)

    def call_failed(self, call: JvmCall, error: Exception) -> None:
        """Fail the call's last statement. The outcome of any before it stays unknown."""
        if call in self._statements and call.refusal is None:
            self._statements[call][-1][0].fail(error)
        self._refresh_after(call)

    def call_ended(self, call: JvmCall) -> None:
        for _, reader in self._statements.pop(call, ()):
            reader.stop()

    def refresh(self, *, after_stop: bool = False) -> None:
        with calls.own_calls():
            for stream, (query, reader) in list(self._streams.items()):
                if query.isActive():
                    continue
                if query.exception().isDefined():
                    stream.outcome.fail()
                # A stream that is stopped during its first batch has written nothing.
                elif not after_stop or query.lastProgress() is not None:
                    stream.finish(reader.read())
                self._streams.pop(stream, None)

    def clear(self) -> None:
        self._streams.clear()

    def _refresh_after(self, call: JvmCall) -> None:
        if self._streams and call.method in _SHOWS_END_OF_STREAM:
            try:
                self.refresh(after_stop=call.method == "stop")
            except Exception:
                _log.debug("could not ask Spark how a stream ended", exc_info=True)


OUTCOMES = _StatementOutcomes()
