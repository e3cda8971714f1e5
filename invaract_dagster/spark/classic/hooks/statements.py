"""Taking each statement to the guard once, and its refusal back to the caller.

Spark analyzes one write several times: CREATE TABLE AS SELECT runs an INSERT of its own, and so
on. What is analyzed while an approved statement executes is part of that statement.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from functools import partial

from invaract_dagster.spark.classic.commands.dispatch import changes_in
from invaract_dagster.spark.classic.hooks.outcomes import OUTCOMES
from invaract_dagster.spark.classic.jvm.calls import (
    JvmCall,
    intercepting,
    is_own_call,
    originating_call,
    own_calls,
)
from invaract_dagster.spark.classic.jvm.session import SESSION_CLASS, Session
from invaract_dagster.spark.classic.jvm.values import Jvm, java_class
from invaract_dagster.spark.classic.tables.datasets import find_table
from invaract_dagster.spark.running import submit_statement
from invaract_dagster.verify import ObservedWrite

_log = logging.getLogger("invaract_dagster")


def verify_statement(session: Session, describe: Callable[[], Iterable[ObservedWrite]]) -> bool:
    """Raise if the described writes must not run. Otherwise return whether there are any."""
    with own_calls():
        if statement := submit_statement(session, describe, partial(find_table, session)):
            OUTCOMES.statement_began(statement, session)
    return statement is not None


def refuses(plan: Jvm) -> bool:
    """The analyzer's question. Raising here would reach the caller only as a JVM stack trace."""
    if is_own_call():
        return False
    caller = originating_call(plan._gateway_client)
    if caller is None and _serves_spark_connect(plan):
        return False
    call = caller or JvmCall()
    try:
        call.context.run(_verify_plan, plan, call)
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


def _verify_plan(plan: Jvm, call: JvmCall) -> None:
    if call.verified_whole or call.refusal:
        return
    with own_calls():
        session = Session(java_class(SESSION_CLASS, plan).active())
        execution = (session.execution_id(),)
    if call.approved_in in (None, execution):
        with intercepting(call):
            verify_statement(session, lambda: changes_in(session, plan))
        call.approved_in = execution
