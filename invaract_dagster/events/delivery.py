"""Hands events to sinks off the job's thread, so that no sink can fail or delay a write."""

import atexit
import copy
import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime, timezone
from functools import partial
from typing import Any

from invaract_dagster.contract.credentials import text_without_credentials
from invaract_dagster.errors import is_interrupt
from invaract_dagster.events.openlineage.sink import OpenLineageSink
from invaract_dagster.events.sinks import Sink, event_types_of
from invaract_dagster.verify import Report

RUN_STATES = ("START", "COMPLETE", "FAIL", "ABORT")
"""The types of event that an `OpenLineageSink` gets, and no other sink."""
MAX_WAITING_EVENTS = 10_000
FLUSH_SECONDS = 10.0
FLUSH_SECONDS_ON_INTERRUPT = 0.2

_log = logging.getLogger("invaract_dagster")


class Publisher:
    """Sends events to sinks. Each sink has its own thread, so one that hangs delays no other."""

    def __init__(self, sinks: Sequence[Sink]) -> None:
        self._sinks = [
            (sink, RUN_STATES if isinstance(sink, OpenLineageSink) else event_types_of(sink))
            for sink in sinks
        ]
        self._open_runs: dict[bytes, Report] = {}
        """The write of each run, by the nonce that sets its id apart from others of its moment."""
        self._workers: list[_SinkWorker] = []
        self._lock = threading.RLock()

    def is_asked_for(self, event_type: str) -> bool:
        return any(event_type in event_types for _, event_types in self._sinks)

    def publish(self, event: dict[str, Any]) -> None:
        with self._lock:
            if not self._workers:
                self._workers = [_SinkWorker(sink) for sink, _ in self._sinks]
                atexit.register(self._flush_at_exit)
            for worker, (_, event_types) in zip(self._workers, self._sinks, strict=True):
                if event["eventType"] in event_types:
                    worker.take(event if "run" in event else copy.deepcopy(event))

    def start_run(self, report: Report) -> None:
        """Start the write's run. It ends when the write does, or else at the next flush."""
        nonce = os.urandom(16)
        with self._lock:
            self._open_runs[nonce] = report
            self._publish_state(report, nonce, "START", report.write.observed_at)
        if report.outcome:
            report.outcome.when_ended(partial(self._end_run, nonce))
        else:
            self._end_run(nonce)

    def _end_run(self, nonce: bytes) -> None:
        """End a run, if it is open. A write that is not known to have landed is aborted."""
        with self._lock:
            if report := self._open_runs.pop(nonce, None):
                landed = None if report.state == "skipped" else report.landed
                state = {True: "COMPLETE", False: "FAIL", None: "ABORT"}[landed]
                # A Pipes job's clock may be ahead of this one.
                now = max(datetime.now(timezone.utc), report.write.observed_at)
                self._publish_state(report, nonce, state, now)

    def _publish_state(self, report: Report, nonce: bytes, state: str, at: datetime) -> None:
        key = report.write.target.location
        self.publish({"eventType": state, "writeKey": key, "run": (report, nonce), "time": at})

    def flush(self, is_interrupted: bool = False) -> None:
        """End the open runs, wait a bounded time for what is on its way, and end the threads."""
        with self._lock:
            for nonce in list(self._open_runs):
                self._end_run(nonce)
            workers, self._workers = self._workers, []
            atexit.unregister(self._flush_at_exit)
        seconds = FLUSH_SECONDS_ON_INTERRUPT if is_interrupted else FLUSH_SECONDS
        deadline = time.monotonic() + seconds
        for worker in workers:
            worker.finish(deadline)

    def _flush_at_exit(self) -> None:
        # Python sets `last_value` when an exception ends the script.
        self.flush(is_interrupt(getattr(sys, "last_value", None)))


class _SinkWorker:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._name = getattr(sink, "__qualname__", None) or repr(sink)
        self._events: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="invaract-sink", daemon=True)
        self._thread.start()

    def take(self, event: dict[str, Any]) -> None:
        if self._events.qsize() < MAX_WAITING_EVENTS:
            self._events.put(event)
        else:
            self._log_loss(event, "too many events are waiting for it")

    def finish(self, deadline: float) -> None:
        self._events.put(None)
        # A sink that is already done must not be blamed for the time that another used up.
        self._thread.join(max(deadline - time.monotonic(), 0.1))
        if self._thread.is_alive():
            _log.warning(
                "sink %s is too slow: %d event(s) are undelivered, and lost if this process ends",
                self._name,
                self._events.qsize(),
            )

    def _run(self) -> None:
        sink = self._sink
        connection = sink.connected() if isinstance(sink, OpenLineageSink) else nullcontext(sink)
        try:
            with connection as send:
                self._deliver(send)
        except Exception as error:
            _log.warning("sink %s may have lost events as it closed: %r", self._name, error)

    def _deliver(self, send: Sink) -> None:
        while (event := self._events.get()) is not None:
            described = dict(event)
            try:
                send(event)
            except BaseException as error:
                self._log_loss(described, f"{type(error).__name__}: {error}")

    def _log_loss(self, event: dict[str, Any], cause: str) -> None:
        _log.warning(
            "sink %s lost the %s event for %s: %s",
            self._name,
            event.get("status", event["eventType"]),
            event["writeKey"],
            text_without_credentials(cause),
        )
