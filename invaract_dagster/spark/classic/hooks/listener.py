"""Installs the guard between PySpark and its JVM, and follows each of a job's calls to its end."""

from collections.abc import Callable
from typing import Any

from py4j.protocol import Py4JJavaError, get_return_value, is_error
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from invaract_dagster.errors import InvaractError
from invaract_dagster.guard.watcher import OUTCOME_CHECKS, reporting_unsupported_platform
from invaract_dagster.spark.classic.hooks.check_rule import GUARDED_SESSIONS
from invaract_dagster.spark.classic.hooks.interceptors import INTERCEPTORS
from invaract_dagster.spark.classic.hooks.statements import OUTCOMES, refuses
from invaract_dagster.spark.classic.jvm import calls, gateway
from invaract_dagster.spark.classic.jvm.calls import CONSTRUCTOR, JvmCall
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.plans.rdds import CHECKPOINTS


class ClassicHooks:
    """The guard's `EngineHooks` for classic Spark, and its `GatewayListener`."""

    order = gateway.ListenerOrder.GUARD

    def install(self) -> None:
        gateway.add_listener(self)
        GUARDED_SESSIONS.start(refuses)
        for session in (SparkSession._instantiatedSession, SparkSession._activeSession):
            self.watch(session)

    def uninstall(self) -> None:
        CHECKPOINTS.clear()
        OUTCOMES.clear()
        try:
            GUARDED_SESSIONS.stop()
        finally:
            gateway.remove_listener(self)

    def watch(self, session: object) -> None:
        if (jvm_session := getattr(session, "__dict__", {}).get("_jsparkSession")) is not None:
            GUARDED_SESSIONS.add(jvm_session)

    def around_call(self, call: JvmCall, proceed: Callable[[], Any]) -> Any:
        if call.method == CONSTRUCTOR:
            return proceed()
        calls.begin_call(call)
        try:
            if interceptor := INTERCEPTORS.get(call.method):
                with calls.intercepting(call), reporting_unsupported_platform():
                    interceptor(call)
            result = _send_or_replace(call, proceed)
        except Exception as error:
            # After any other error, such as a lost connection, the JVM may still be writing.
            if isinstance(error, Py4JJavaError | PySparkException | InvaractError):
                OUTCOMES.call_failed(call, error)
                if call.check_ended:
                    call.end_row_check(_text_with_causes(error))
            if call.refusal is None:
                raise
        else:
            OUTCOMES.call_returned(call, result)
        finally:
            calls.end_call(call)
            OUTCOMES.call_ended(call)
            if call.releases:
                with calls.own_calls():
                    call.release_rows()
            call.end_row_check()
        # Raised out here, so that it does not trail the JVM's stack trace as its context.
        if call.refusal is not None:
            raise call.refusal
        return result

    def around_command(self, client: Jvm, proceed: Callable[[str], str], text: str) -> str:
        """Close this thread's connection if an interrupt leaves an answer unread on it.

        py4j does so for Ctrl-C only. After SIGTERM, our next question to the JVM would wait for the
        interrupted write to commit, and would then be given that write's answer.
        """
        try:
            answer = proceed(text)
        except BaseException as error:
            if not isinstance(error, Exception):
                calls.close_thread_connection(client)
            raise
        if calls.is_refused() and is_error(answer)[0]:
            # The refusal replaces this error, so PySpark is spared 70 calls to classify it.
            get_return_value(answer, client)
        return answer


def _send_or_replace(call: JvmCall, send: Callable[[], Any]) -> Any:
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


def _text_with_causes(error: Exception) -> str:
    """Return an error's text with its causes, which PySpark keeps apart in a converted error."""
    with calls.own_calls():
        causes = (getattr(error, name, None) for name in ("_stackTrace", "stackTrace"))
        return "\n".join(map(str, filter(None, (error, *causes))))


CLASSIC = ClassicHooks()
OUTCOME_CHECKS.append(OUTCOMES.refresh)
