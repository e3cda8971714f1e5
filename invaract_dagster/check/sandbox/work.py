"""Ends what Spark is still doing for a job, so that none of it outlives the stand-ins.

The JVM goes on with a call that Python has stopped waiting for. A write would then commit to
whichever file system is in place by that time.
"""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from py4j.java_gateway import get_method
from py4j.protocol import Py4JJavaError

from invaract_dagster.check.sandbox.signals import interrupts_deferred
from invaract_dagster.errors import InvaractError
from invaract_dagster.spark.classic.jvm.calls import own_calls
from invaract_dagster.spark.classic.jvm.objects import Jvm, java_class

_CALL_FRAME = "py4j.Gateway.invoke("
_TASK_FRAME = "Executor$TaskRunner.run("
_OWN_FRAME = "Thread.getAllStackTraces("
_HAS_TASKS = re.compile(r"-> [1-9]")
_POLL_SECONDS = 0.05
_SECONDS_BEFORE_INTERRUPT = 2
_SECONDS_BEFORE_WARNING = 15
_SECONDS_FOR_CALLERS_TO_END = 1

_log = logging.getLogger("invaract_dagster")


class SparkWork:
    """The calls, tasks and streams that have begun in a sandbox."""

    def __init__(self) -> None:
        self.has_abandoned_call = False
        """Whether Python has stopped waiting for a call, which the JVM may still be serving."""
        self._callers: list[threading.Thread] = []
        self._closing_thread: threading.Thread | None = None
        self._refused_callers: set[threading.Thread] = set()
        self._context: Jvm = None

    def watch(self, session: Jvm) -> None:
        """Take the JVM's session, and note the calls and streams that are not the sandbox's."""
        context = session.sparkContext()
        self._scheduler = context.taskScheduler()
        self._streams = session.sharedState().activeStreamingQueries()
        self._earlier_streams = self.stream_ids()
        self._earlier_threads = set(_threads_in(context, _CALL_FRAME))
        self._context = context

    def stream_ids(self) -> frozenset[str]:
        """Return the ids of the streams that are running, in any session."""
        return frozenset(re.findall(r"[\w-]+", self._streams.keySet().toString()))

    @contextmanager
    def job_call(self) -> Iterator[None]:
        """Count the block as a call in progress. Raise if another thread is ending the work."""
        self._callers.append(thread := threading.current_thread())
        try:
            if self._closing_thread not in (None, thread):
                self._refused_callers.add(thread)
                raise InvaractError(
                    "The sandbox is closing, and this thread still uses Spark. "
                    "Wait for the thread before the job ends."
                )
            yield
        finally:
            self._callers.remove(thread)

    @contextmanager
    def stopped(self, kept_streams: frozenset[str] = frozenset()) -> Iterator[None]:
        """End the work, and run the block with no interrupt and no call from another thread.

        The block also runs if the JVM is dead, since the work has then ended too.
        """
        with interrupts_deferred(), own_calls():
            before, self._closing_thread = self._closing_thread, threading.current_thread()
            try:
                try:
                    if self._context is not None:
                        self._stop(kept_streams | self._earlier_streams)
                finally:
                    yield
            finally:
                self._closing_thread = before

    def _stop(self, kept_streams: frozenset[str]) -> None:
        callers = self._other_callers()
        is_cut_short = self.has_abandoned_call or bool(callers)
        if not (is_cut_short or self.stream_ids() - kept_streams or self._has_tasks()):
            return
        # Cancelling would also fail a stream that is kept, whose tasks end by themselves.
        cancels = is_cut_short or not kept_streams
        start, has_warned, quiet_polls = time.monotonic(), False, 0
        # A call or a task that is just starting shows in the second poll.
        while quiet_polls < 2:
            if cancels:
                with suppress(Py4JJavaError):
                    self._context.cancelAllJobs()
            self._stop_streams(kept_streams)
            threads = self._busy_threads()
            is_busy = threads or self._other_callers() or self.stream_ids() - kept_streams
            quiet_polls = 0 if is_busy or self._has_tasks() else quiet_polls + 1
            waited = time.monotonic() - start
            if cancels and waited > _SECONDS_BEFORE_INTERRUPT:
                _interrupt_waiting(threads)
            if waited > _SECONDS_BEFORE_WARNING and not has_warned:
                has_warned = True
                _log.warning(
                    "The sandbox is waiting for Spark's cancelled work to end, since it could "
                    "otherwise reach real data. It is safe to kill this process."
                )
            time.sleep(_POLL_SECONDS)
        self.has_abandoned_call = False
        # A thread's retries, and the writes that are queued in its pool, are refused meanwhile.
        deadline = time.monotonic() + _SECONDS_FOR_CALLERS_TO_END
        for thread in callers | self._refused_callers:
            if not isinstance(thread, threading._DummyThread):
                thread.join(max(0, deadline - time.monotonic()))
        self._refused_callers.clear()

    def _other_callers(self) -> set[threading.Thread]:
        return set(self._callers) - {threading.current_thread()}

    def _has_tasks(self) -> bool:
        counts = self._scheduler.runningTasksByExecutors().toString()
        return bool(_HAS_TASKS.search(counts)) and not self._context.isStopped()

    def _stop_streams(self, kept_streams: frozenset[str]) -> None:
        for stream in _values_of(self._streams):
            if stream.id().toString() not in kept_streams:
                with suppress(Py4JJavaError):
                    stream.stop()

    def _busy_threads(self) -> list[Jvm]:
        threads = _threads_in(self._context, _CALL_FRAME, _TASK_FRAME)
        return [thread for number, thread in threads.items() if number not in self._earlier_threads]


def _threads_in(beside: Jvm, *frames: str) -> dict[int, Jvm]:
    """Return, by id, the JVM's other threads that have one of these frames on their stack."""
    stacks = java_class("java.lang.Thread", beside).getAllStackTraces()
    threads = stacks.keySet().toArray()
    texts = java_class("java.util.Arrays", beside).deepToString(_values_of(stacks))
    found = [
        threads[at]
        for at, text in enumerate(texts.split("], ["))
        if _OWN_FRAME not in text and any(frame in text for frame in frames)
    ]
    return {thread.getId(): thread for thread in found}


def _values_of(java_map: Jvm) -> Jvm:
    """Return a map's values as a Java array. py4j hides the method behind Python's own."""
    return get_method(java_map, "values")().toArray()


def _interrupt_waiting(threads: list[Jvm]) -> None:
    """Wake the threads that sleep or wait. An interrupt could break one that is loading a class."""
    for thread in threads:
        if thread.getState().toString().endswith("WAITING"):
            thread.interrupt()
