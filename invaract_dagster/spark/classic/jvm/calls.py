"""Tracks the calls from Python into the JVM, so that each callback can be tied to its caller."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any

from py4j.java_gateway import JavaClass

from invaract_dagster.spark.classic.jvm.objects import Jvm


@dataclass(slots=True, eq=False)
class JvmCall:
    """One call from the job into the JVM, with what the guard has decided during it."""

    method: str = ""
    """The name of the JVM method; empty if the work began on one of the JVM's own threads."""
    jvm_thread: int | None = None
    """The JVM thread that serves it; unknown where PySpark's thread pinning is turned off."""
    context: Context = field(default_factory=copy_context)
    """The caller's context, which holds its guard: py4j may call back on another thread."""
    refusal: BaseException | None = None
    approved_in: tuple[str | None] | None = None
    """The execution, if any, in which the last approved statement was analyzed."""
    verified_whole: bool = False
    may_hide_errors: bool = False
    """Whether it can return although a statement failed, as a SQL script with a handler can."""
    receiver: Jvm = None
    arguments: tuple[Any, ...] = ()
    command: Jvm = None
    """The plan that the check rule is deciding on."""
    replacement: Callable[[Callable[[], Any]], Any] | None = None
    """What runs in its place so that its rows are checked. It is given the call itself."""
    check_ended: Callable[[str], None] | None = None
    """Takes the text of the error that such a write ended with, and raises if a row was bad."""
    releases: list[Callable[[], Any]] = field(default_factory=list)
    """Each frees some rows that were kept for it, and is called when it has ended in any way."""


class _ThreadState(threading.local):
    is_ours = False
    connection: object = None
    jvm_thread: int | None = None
    intercepted: JvmCall | None = None
    latest: JvmCall | None = None


_thread = _ThreadState()
_in_progress: list[JvmCall] = []


@contextmanager
def own_calls() -> Iterator[None]:
    """Mark this block's calls to the JVM as the guard's own, which the hooks do not intercept."""
    before, _thread.is_ours = _thread.is_ours, True
    try:
        yield
    finally:
        _thread.is_ours = before


@contextmanager
def own_statements(client: Jvm) -> Iterator[None]:
    """Mark this block's calls as our own, and let the statements that they run go unverified."""
    call = begin_call("", client)
    call.verified_whole = True
    try:
        with own_calls():
            yield
    finally:
        end_call(call)


def is_own_call() -> bool:
    return _thread.is_ours


@contextmanager
def intercepting(call: JvmCall) -> Iterator[None]:
    """Attribute the statements verified in this block to a call that is about to be made."""
    before, _thread.intercepted = _thread.intercepted, call
    try:
        with own_calls():
            yield
    finally:
        _thread.intercepted = before


def intercepted_call() -> JvmCall | None:
    return _thread.intercepted


def begin_call(method: str, client: Jvm) -> JvmCall:
    _in_progress.append(call := JvmCall(method, _pinned_thread(client)))
    _thread.latest = call
    return call


def end_call(call: JvmCall) -> None:
    _in_progress.remove(call)
    _thread.latest = None


def is_refused() -> bool:
    """Return whether the guard has refused the call that this thread is making."""
    return not _thread.is_ours and _thread.latest is not None and _thread.latest.refusal is not None


def originating_call(client: Jvm) -> JvmCall | None:
    """Return the call that led the JVM to call back, or None if one of its own threads did."""
    calls = list(_in_progress)
    if not _pins_threads(client):
        return calls[0] if len(calls) == 1 else None
    jvm_thread = _current_jvm_thread(client)
    return next((call for call in reversed(calls) if call.jvm_thread == jvm_thread), None)


def close_thread_connection(client: Jvm) -> None:
    """Close this thread's py4j connection. Its next call gets a new one, and a new JVM thread."""
    if _pins_threads(client) and (connection := client.get_thread_connection()):
        connection.close()


def _pinned_thread(client: Jvm) -> int | None:
    if not _pins_threads(client):
        return None
    # A Python thread keeps its JVM thread for as long as it keeps its connection.
    connection = client.get_thread_connection()
    if connection is None or connection.socket is None or connection is not _thread.connection:
        _thread.jvm_thread = _current_jvm_thread(client)
        _thread.connection = client.get_thread_connection()
    return _thread.jvm_thread


def _pins_threads(client: Jvm) -> bool:
    return hasattr(client, "get_thread_connection")


def _current_jvm_thread(client: Jvm) -> int:
    with own_calls():
        return int(JavaClass("java.lang.Thread", client).currentThread().getId())
