"""Following each statement that the guard let through to its end, on classic Spark."""

from __future__ import annotations

import threading

from invaract_dagster.spark.classic.calls import Call, own_calls
from invaract_dagster.spark.classic.jvm import Jvm
from invaract_dagster.spark.running import RunningWrite

_STARTS_STREAM = frozenset({"start", "toTable"})
_SHOWS_END_OF_STREAM = frozenset(
    {"active", "awaitAnyTermination", "awaitTermination", "exception", "isActive"}
    | {"processAllAvailable", "status", "stop"}
)
_ONLY_PLANS = frozenset({"analyzed", "assertAnalyzed", "executePlan", "explainString"})


class Outcomes:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._streams: dict[RunningWrite, Jvm] = {}

    def call_returned(self, call: Call, result: Jvm) -> None:
        for statement in call.statements:
            if call.method in _STARTS_STREAM:
                self._streams[statement] = result
            elif call.method not in _ONLY_PLANS:
                statement.finish()
        self._look_at_streams_after(call)

    def call_failed(self, call: Call) -> None:
        if call.statements:
            call.statements[-1].outcome.fail()
        self._look_at_streams_after(call)

    def refresh(self) -> None:
        self._end_streams()

    def clear(self) -> None:
        self._streams.clear()

    def _look_at_streams_after(self, call: Call) -> None:
        if self._streams and call.method in _SHOWS_END_OF_STREAM:
            self._end_streams()

    def _end_streams(self) -> None:
        with own_calls():
            for stream, query in list(self._streams.items()):
                if query.isActive():
                    continue
                if query.exception().isDefined():
                    stream.outcome.fail()
                else:
                    stream.finish()
                self._streams.pop(stream, None)


OUTCOMES = Outcomes()
