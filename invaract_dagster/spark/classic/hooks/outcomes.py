"""Following each statement that the guard let through to its end, on classic Spark."""

from __future__ import annotations

import logging

from invaract_dagster.spark.classic.hooks.statistics import StatisticsReader
from invaract_dagster.spark.classic.jvm.calls import JvmCall, intercepted_call, own_calls
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.jvm.values import Jvm
from invaract_dagster.spark.running import RunningWrite

_log = logging.getLogger("invaract_dagster")

_STARTS_STREAM = frozenset({"start", "toTable"})
_SHOWS_END_OF_STREAM = frozenset(
    {"active", "awaitAnyTermination", "awaitTermination", "exception", "isActive"}
    | {"processAllAvailable", "status", "stop"}
)
_ONLY_PLANS = frozenset({"analyzed", "assertAnalyzed", "executePlan", "explainString"})


class Outcomes:
    """Spark runs a statement within the call that submits it. A stream outlives its call."""

    def __init__(self) -> None:
        self._statements: dict[JvmCall, list[tuple[RunningWrite, StatisticsReader]]] = {}
        self._streams: dict[RunningWrite, tuple[Jvm, StatisticsReader]] = {}

    def statement_began(self, statement: RunningWrite, session: Session | None) -> None:
        call = intercepted_call()
        if not (call and call.method) or call.method in _ONLY_PLANS or call.may_hide_errors:
            return
        reader = StatisticsReader(session, statement.writes)
        self._statements.setdefault(call, []).append((statement, reader))
        if call.method not in _STARTS_STREAM:
            reader.start()

    def call_returned(self, call: JvmCall, result: Jvm) -> None:
        for statement, reader in self._statements.get(call, ()):
            if call.method in _STARTS_STREAM:
                self._streams[statement] = result, reader
            else:
                statement.finish(reader.read())
        self._refresh_after(call)

    def call_failed(self, call: JvmCall) -> None:
        """Only the last statement can have failed. Those before it are left unknown."""
        if call in self._statements and call.refusal is None:
            self._statements[call][-1][0].outcome.fail()
        self._refresh_after(call)

    def call_ended(self, call: JvmCall) -> None:
        for _, reader in self._statements.pop(call, ()):
            reader.stop()

    def refresh(self, *, after_stop: bool = False) -> None:
        with own_calls():
            for stream, (query, reader) in list(self._streams.items()):
                if query.isActive():
                    continue
                if query.exception().isDefined():
                    stream.outcome.fail()
                # A stream that is stopped during its first batch has written nothing.
                elif not after_stop or query.lastProgress() is not None:
                    stream.finish(reader.read())
                self._streams.pop(stream, None)

    def clear(self) -> None:
        self._streams.clear()

    def _refresh_after(self, call: JvmCall) -> None:
        if self._streams and call.method in _SHOWS_END_OF_STREAM:
            try:
                self.refresh(after_stop=call.method == "stop")
            except Exception:
                _log.debug("could not ask Spark how a stream ended", exc_info=True)


OUTCOMES = Outcomes()
