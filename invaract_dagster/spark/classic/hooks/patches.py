"""Installs the guard between PySpark and its JVM, and removes it.

Every call to the JVM goes through py4j's `JavaMember`, whether PySpark, Delta's API or the job
itself makes it. So that one patch covers them all, on every Spark version.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import py4j
from py4j.java_gateway import GatewayClient, JavaMember
from py4j.protocol import Py4JJavaError, get_return_value, is_error
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from invaract_dagster.errors import InvaractError
from invaract_dagster.guard.running import OUTCOME_CHECKS
from invaract_dagster.guard.watcher import reporting_unsupported_platform
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.spark.classic.hooks.check_rule import CheckRule
from invaract_dagster.spark.classic.hooks.interceptors import INTERCEPTORS, Invocation
from invaract_dagster.spark.classic.hooks.statements import OUTCOMES, refuses
from invaract_dagster.spark.classic.jvm import calls
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.plans.rdds import CHECKPOINTS

_log = logging.getLogger("invaract_dagster")


class ClassicHooks:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._rule: CheckRule | None = None
        self._patches = Patches(
            f"py4j {py4j.__version__}",
            [
                Patch(JavaMember, "__call__", ("self", "*args"), self._call),
                Patch(GatewayClient, "send_command", ("self", "command"), _send_command),
            ],
        )

    def install(self) -> None:
        with self._lock:
            self._patches.install()
            for session in (SparkSession._instantiatedSession, SparkSession._activeSession):
                self.watch(session)

    def uninstall(self) -> None:
        with self._lock, calls.own_calls():
            CHECKPOINTS.clear()
            try:
                if self._rule:
                    self._rule.detach_all()
                OUTCOMES.clear()
            except Exception:
                _log.debug("the JVM is gone, and the check rule with it", exc_info=True)
                self._rule = None
            finally:
                self._patches.uninstall()

    def watch(self, session: object) -> None:
        if (jvm_session := getattr(session, "__dict__", {}).get("_jsparkSession")) is not None:
            self._attach(jvm_session)

    def _attach(self, session: Jvm) -> None:
        with self._lock, calls.own_calls():
            rule = (
                self._rule if self._rule and self._rule.gateway is SparkContext._gateway else None
            )
            if not self._patches.are_installed or (rule and rule.has(session)):
                return
            if not session.sparkContext().isStopped():
                self._rule = rule or CheckRule(refuses)
                self._rule.attach(session)

    def _call(self, send: Function, member: JavaMember, *arguments: Any, **keywords: Any) -> Any:
        if keywords or calls.is_own_call() or not is_sparks(member.gateway_client):
            return send(member, *arguments, **keywords)
        call = calls.begin_call(member.name, member.gateway_client)
        call.receiver, call.arguments = member.container, arguments
        try:
            result = self._intercepted(send, member, arguments, call)
        except Exception as error:
            # After any other error, such as a lost connection, the JVM may still be writing.
            if isinstance(error, Py4JJavaError | PySparkException | InvaractError):
                OUTCOMES.call_failed(call, error)
                _end_row_check(call, error)
            if call.refusal is None:
                raise
        else:
            OUTCOMES.call_returned(call, result)
        finally:
            calls.end_call(call)
            OUTCOMES.call_ended(call)
            _release_rows(call)
            _end_row_check(call, None)
        # Raised out here, so that it does not trail the JVM's stack trace as its context.
        if call.refusal is not None:
            raise call.refusal
        return result

    def _intercepted(
        self, send: Function, member: JavaMember, arguments: tuple[Any, ...], call: JvmCall
    ) -> Any:
        interceptor = INTERCEPTORS.get(member.name)
        if interceptor is None:
            return _sent(partial(send, member, *arguments), call)
        invocation = Invocation(member.container, arguments, call, self._attach)
        with calls.intercepting(call), reporting_unsupported_platform():
            interceptor(invocation)
        result = _sent(partial(send, member, *invocation.arguments), call)
        if invocation.afterwards:
            with calls.own_calls():
                invocation.afterwards(result)
        if invocation.narrowed:
            with calls.own_statements(member.gateway_client):
                return invocation.narrowed(result)
        return result


def _sent(send: Callable[[], Any], call: JvmCall) -> Any:
    """Make the call, or the one that checks its rows, for which the check rule stops the first."""
    if call.replacement is None:
        try:
            return send()
        except (Py4JJavaError, PySparkException):
            if call.replacement is None or call.refusal:
                raise
    replacement, call.replacement, call.verified_whole = call.replacement, None, True
    with calls.own_calls():
        return replacement(send)


def _release_rows(call: JvmCall) -> None:
    while call.releases:
        try:
            with calls.own_calls():
                call.releases.pop()()
        except Exception:
            _log.debug("could not free the rows of a write, so Spark will", exc_info=True)


def _end_row_check(call: JvmCall, error: Exception | None) -> None:
    """Have the guard report a write whose rows were checked inside it, and keep its refusal."""
    ended, call.check_ended = call.check_ended, None
    if ended is None:
        return
    with calls.own_calls():
        # PySpark keeps the causes of an error that it has converted out of that error's text.
        causes = (getattr(error, name, None) for name in ("_stackTrace", "stackTrace"))
        text = "\n".join(map(str, filter(None, (error, *causes))))
    try:
        ended(text)
    except InvaractError as refusal:
        # Spark's error names the files that were being written, and so the values of partitions.
        refusal.__context__ = None
        call.refusal = call.refusal or refusal


def is_sparks(client: GatewayClient) -> bool:
    """Return whether this is Spark's gateway. Other libraries use py4j too, with their own."""
    return client is getattr(SparkContext._gateway, "_gateway_client", None)


def _send_command(send: Function, client: Jvm, *arguments: Any, **keywords: Any) -> Any:
    """Close this thread's connection if an interrupt leaves an answer unread on it.

    py4j does so for Ctrl-C only. After SIGTERM, our next question to the JVM would wait for the
    interrupted write to commit, and would then be given that write's answer.
    """
    try:
        answer = send(client, *arguments, **keywords)
    except BaseException as error:
        if not isinstance(error, Exception) and is_sparks(client):
            calls.close_thread_connection(client)
        raise
    if calls.is_refused() and is_error(answer)[0]:
        # The refusal replaces this error. Raising it here spares PySpark 70 calls to classify it.
        get_return_value(answer, client)
    return answer


CLASSIC = ClassicHooks()
OUTCOME_CHECKS.append(OUTCOMES.refresh)
