"""Shows each of a job's calls into the JVM to the listeners, in a fixed order.

Every call goes through py4j, whether PySpark, Delta's API or the job itself makes it. So one patch
covers them all, on every Spark version. It is in place for as long as there is a listener.
"""

import threading
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import Any, Protocol

import py4j
from py4j.java_gateway import GatewayClient, JavaClass, JavaMember
from pyspark import SparkContext

from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.spark.classic.jvm import calls
from invaract_dagster.spark.classic.jvm.calls import JvmCall


class ListenerOrder(IntEnum):
    """The order in which listeners see a call. They see its result in the reverse order."""

    SANDBOX = 1
    """It comes first, since the guard must see the stand-ins and the names that Spark will."""
    GUARD = 2


class GatewayListener(Protocol):
    """Acts before and after a call. `proceed` hands that to the next listener, or to the JVM."""

    order: ListenerOrder

    def around_call(self, call: JvmCall, proceed: Callable[[], Any]) -> Any:
        """Return the result of a job's call of a method or a constructor."""

    def around_command(
        self, client: GatewayClient, proceed: Callable[[str], str], text: str
    ) -> str:
        """Return the answer to a command of py4j's protocol. Our own calls send these too."""


_lock = threading.RLock()
_listeners_last_first: list[GatewayListener] = []


def add_listener(listener: GatewayListener) -> None:
    """Add a listener, unless it is there already."""
    global _listeners_last_first
    with _lock:
        _PATCHES.install()
        # The list is replaced and never changed, since other threads read it with no lock.
        listeners = {*_listeners_last_first, listener}
        _listeners_last_first = sorted(listeners, key=lambda each: each.order, reverse=True)


def remove_listener(listener: GatewayListener) -> None:
    global _listeners_last_first
    with _lock:
        _listeners_last_first = [each for each in _listeners_last_first if each is not listener]
        if not _listeners_last_first:
            _PATCHES.uninstall()


def _call(send: Function, target: Any, *arguments: Any, **keywords: Any) -> Any:
    client = target._gateway_client if isinstance(target, JavaClass) else target.gateway_client
    if calls.is_own_call() or not _is_sparks(client):
        return send(target, *arguments, **keywords)
    call = JvmCall.to(target, arguments, client)
    proceed = partial(_send_call, send, call, keywords)
    for listener in _listeners_last_first:
        proceed = partial(listener.around_call, call, proceed)
    return proceed()


def _send_call(send: Function, call: JvmCall, keywords: dict[str, Any]) -> Any:
    """Make the call as the listeners have left it."""
    result = call.answer() if call.answer else send(call.target, *call.arguments, **keywords)
    for step in call.afterwards:
        with calls.own_statements(call.client):
            if (replaced := step(result)) is not None:
                result = replaced
    return result


def _send_command(send: Function, client: Any, text: str, *arguments: Any, **keywords: Any) -> Any:
    def send_text(text: str) -> Any:
        return send(client, text, *arguments, **keywords)

    proceed: Callable[[str], Any] = send_text
    for listener in _listeners_last_first if _is_sparks(client) else ():
        proceed = partial(listener.around_command, client, proceed)
    return proceed(text)


def _is_sparks(client: GatewayClient) -> bool:
    """Return whether this is Spark's gateway. Other libraries use py4j too, with their own."""
    return client is getattr(SparkContext._gateway, "_gateway_client", None)


_PATCHES = Patches(
    f"py4j {py4j.__version__}",
    [
        Patch(JavaMember, "__call__", ("self", "*args"), _call),
        Patch(JavaClass, "__call__", ("self", "*args"), _call),
        Patch(GatewayClient, "send_command", ("self", "command"), _send_command),
    ],
)
