"""Sends a job's calls to the open sandbox: for a session, to the JVM, and to other engines."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any, NoReturn, Protocol

import py4j
import pyspark
from py4j.java_gateway import GatewayClient, JavaClass, JavaMember
from py4j.protocol import (
    CALL_COMMAND_NAME,
    CONSTRUCTOR_COMMAND_NAME,
    ERROR,
    Py4JError,
    Py4JJavaError,
)
from pyspark import SparkContext
from pyspark.sql import SparkSession

from invaract_dagster.check.sandbox.formats import OPT_OUT
from invaract_dagster.check.sandbox.job_calls import JobCall
from invaract_dagster.check.sandbox.jobs import CALLING_FRAME
from invaract_dagster.check.sandbox.settings import set_aside
from invaract_dagster.check.sandbox.work import SparkWork
from invaract_dagster.guard.late_hooks import LateHooks
from invaract_dagster.guard.recorder import Recorder
from invaract_dagster.guard.watcher import EngineHooks
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.spark.classic.hooks.patches import is_sparks
from invaract_dagster.spark.classic.jvm import calls
from invaract_dagster.spark.engines import SPARK_ENGINES

_GUARDED = "a sandbox"


class Confinement(Protocol):
    """What the patches need of the sandbox."""

    work: SparkWork

    def session(self, settings: Mapping[str, Any] | None = None) -> SparkSession:
        """Return the one session, with the settings of a builder applied."""

    def intercepts(self, call: JobCall) -> bool: ...

    def intercept(self, call: JobCall) -> None: ...

    def mount_all_in(self, text: str) -> None: ...

    def stop(self, reason: str, remediation: str) -> NoReturn: ...


@contextmanager
def patched(sandbox: Confinement) -> Iterator[None]:
    hooks: list[EngineHooks] = [
        _jvm_patches(sandbox),
        _session_patches(sandbox),
        LateHooks("pyspark.sql.connect.session", partial(_connect_patches, sandbox)),
        LateHooks("apache_beam", partial(_beam_patches, sandbox)),
    ]
    with ExitStack() as undo:
        # A watcher that opens and closes removes the guard's patches, once ours are off them.
        undo.callback(lambda: Recorder(engines=SPARK_ENGINES).open().close())
        # With the guard's patches in place, ours go around them, and so act first.
        with Recorder(engines=SPARK_ENGINES):
            for each in hooks:
                each.install()
                undo.callback(each.uninstall)
        yield


def _jvm_patches(sandbox: Confinement) -> Patches:
    return Patches(
        f"py4j {py4j.__version__}",
        [
            Patch(JavaMember, "__call__", ("self", "*args"), partial(_call, sandbox)),
            Patch(JavaClass, "__call__", ("self", "*args"), partial(_call, sandbox)),
            Patch(
                GatewayClient, "send_command", ("self", "command"), partial(_send_command, sandbox)
            ),
        ],
        _GUARDED,
    )


def _call(
    sandbox: Confinement, send: Function, target: Any, *arguments: Any, **keywords: Any
) -> Any:
    client = target._gateway_client if isinstance(target, JavaClass) else target.gateway_client
    if not _is_jobs_call(client):
        return send(target, *arguments, **keywords)
    token = CALLING_FRAME.set(inspect.currentframe())
    try:
        with sandbox.work.job_call():
            if sandbox.intercepts(call := JobCall(target, list(arguments))):
                with calls.own_statements(client):
                    sandbox.intercept(call)
            result = (
                call.answer[0] if call.answer else send(call.target, *call.arguments, **keywords)
            )
            if call.afterwards:
                with calls.own_calls():
                    call.afterwards(result)
            return result
    finally:
        CALLING_FRAME.reset(token)


def _send_command(
    sandbox: Confinement, send: Function, client: Any, text: str, *arguments: Any, **keywords: Any
) -> Any:
    if not is_sparks(client):
        return send(client, text, *arguments, **keywords)
    if ":/" in text:
        # py4j marks each text argument with a leading `s`, and escapes its line breaks.
        sandbox.mount_all_in(text.replace("\ns", "\n").replace("\\n", "\n"))
    try:
        answer = send(
            client, text if calls.is_own_call() else set_aside(text), *arguments, **keywords
        )
    except Py4JJavaError:
        raise
    except BaseException:
        sandbox.work.has_abandoned_call = True
        # The answer that is still to come would be taken for that of the next call.
        calls.close_thread_connection(client)
        raise
    # py4j turns an ordinary exception from a signal handler into an error with no text.
    if answer == ERROR and text.startswith((CALL_COMMAND_NAME, CONSTRUCTOR_COMMAND_NAME)):
        sandbox.work.has_abandoned_call = True
    return answer


def _is_jobs_call(client: GatewayClient) -> bool:
    return not calls.is_own_call() and is_sparks(client)


def _session_patches(sandbox: Confinement) -> Patches:
    def new_context(context: SparkContext, *arguments: Any, **keywords: Any) -> None:
        conf = keywords.get("conf")
        vars(context).update(
            vars(sandbox.session(dict(conf.getAll()) if conf else {}).sparkContext)
        )

    def active() -> SparkSession:
        return sandbox.session()

    def cancel(original: Function, context: SparkContext) -> None:
        # PySpark's handler of Ctrl-C calls this on a connection that is busy. On Spark 3.5, the
        # error would take the place of the KeyboardInterrupt.
        with suppress(Py4JError):
            original(context)

    builders = [name for name in ("getOrCreate", "create") if hasattr(SparkSession.Builder, name)]
    return Patches(
        f"PySpark {pyspark.__version__}",
        [
            *(Patch(SparkSession.Builder, it, ("self",), _built(sandbox)) for it in builders),
            Patch(SparkSession, "getActiveSession", (), _in_place_of_jobs(active)),
            Patch(SparkContext, "__init__", ("self",), _in_place_of_jobs(new_context)),
            Patch(SparkContext, "cancelAllJobs", ("self",), cancel),
            Patch(SparkSession, "stop", ("self",), _in_place_of_jobs(lambda _: None)),
            Patch(SparkContext, "stop", ("self",), _in_place_of_jobs(lambda _: None)),
        ],
        _GUARDED,
    )


def _built(sandbox: Confinement) -> Function:
    return _in_place_of_jobs(lambda builder: sandbox.session(builder._options))


def _in_place_of_jobs(replacement: Callable[..., Any]) -> Function:
    """Return a wrapper that calls the replacement for the job, and the original for the sandbox."""

    def wrapper(original: Function, *arguments: Any, **keywords: Any) -> Any:
        return (original if calls.is_own_call() else replacement)(*arguments, **keywords)

    return wrapper


def _connect_patches(sandbox: Confinement) -> Patches:
    def connect(*_: Any, **__: Any) -> NoReturn:
        sandbox.stop(
            "the job opens a Spark Connect client of its own",
            "Get the session from a builder's getOrCreate(), which gives the sandbox's.",
        )

    builder = import_module("pyspark.sql.connect.session").SparkSession.Builder
    client = import_module("pyspark.sql.connect.client.core").SparkConnectClient
    return Patches(
        f"PySpark {pyspark.__version__}",
        [
            *(Patch(builder, it, ("self",), _built(sandbox)) for it in ("getOrCreate", "create")),
            Patch(client, "__init__", ("self",), connect),
        ],
        _GUARDED,
    )


def _beam_patches(sandbox: Confinement) -> Patches:
    def run(*_: Any, **__: Any) -> NoReturn:
        sandbox.stop("the job runs a Beam pipeline, and only Spark has stand-ins", OPT_OUT)

    beam = import_module("apache_beam")
    return Patches("Apache Beam", [Patch(beam.Pipeline, "run", ("self",), run)], _GUARDED)
