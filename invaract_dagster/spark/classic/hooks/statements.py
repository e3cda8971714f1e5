"""Taking each statement to the guard once, and its refusal back to the caller.

Spark analyzes one write several times: CREATE TABLE AS SELECT runs an INSERT of its own, and so
on. What is analyzed while an approved statement executes is part of that statement.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from invaract_dagster.guard import submit
from invaract_dagster.guard.faults import faulty_write
from invaract_dagster.spark.classic.commands.dispatch import changes_in
from invaract_dagster.spark.classic.hooks.outcomes import OUTCOMES
from invaract_dagster.spark.classic.jvm.calls import (
    Call,
    calling,
    intercepted_call,
    intercepting,
    is_own_call,
    own_calls,
)
from invaract_dagster.spark.classic.jvm.session import SESSION_CLASS, Session
from invaract_dagster.spark.classic.jvm.values import Jvm, java_class
from invaract_dagster.spark.classic.tables.datasets import find_table
from invaract_dagster.spark.running import RunningWrite
from invaract_dagster.spark.session_facts import SessionFacts
from invaract_dagster.spark.settings import session_settings
from invaract_dagster.verify import ObservedWrite
from invaract_dagster.writes.outcome import WriteOutcome

_log = logging.getLogger("invaract_dagster")


def judge(session: Session, describe: Callable[[], Iterable[ObservedWrite]]) -> bool:
    """Raise if the described writes must not run; otherwise say whether there were any."""
    with own_calls():
        try:
            writes = list(describe())
        except Exception as error:
            writes = [faulty_write(session.facts.engine, error)]
        if writes:
            follow(writes, session.facts, session)
    return bool(writes)


def follow(
    writes: Sequence[ObservedWrite], facts: SessionFacts, session: Session | None = None
) -> None:
    """Raise if the writes must not run. Otherwise have the call that makes them end them."""
    outcome, tables = WriteOutcome(), partial(find_table, session) if session else None
    submit(writes, partial(session_settings, facts.settings), outcome, tables)
    if (call := intercepted_call()) and call.method:
        OUTCOMES.statement_began(call, RunningWrite(writes, outcome), session)


def refuses(plan: Jvm) -> bool:
    """The analyzer's question. Raising here would reach the caller only as a JVM stack trace."""
    if is_own_call():
        return False
    caller = calling(plan._gateway_client)
    if caller is None and _serves_spark_connect(plan):
        return False
    call = caller or Call()
    try:
        call.context.run(_examine, plan, call)
    except BaseException as refusal:
        call.refusal = refusal
        if caller is None:
            _log.error("%s", refusal)
    return call.refusal is not None


def _serves_spark_connect(plan: Jvm) -> bool:
    """A local Connect server lives in this JVM, and its requests were judged at the client."""
    with own_calls():
        thread = java_class("java.lang.Thread", plan).currentThread().getName()
    return bool(thread.startswith(("SparkConnectExecuteThread", "grpc-default-executor")))


def _examine(plan: Jvm, call: Call) -> None:
    if call.verified_whole or call.refusal:
        return
    with own_calls():
        session = Session(java_class(SESSION_CLASS, plan).active())
        execution = (session.execution_id(),)
    if call.approved_in in (None, execution):
        with intercepting(call):
            judge(session, lambda: changes_in(session, plan))
        call.approved_in = execution
