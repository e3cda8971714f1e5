"""Measures the rows, bytes and table version of a finished write, from what Spark already has.

Nothing here reads data, and nothing here can fail a job: what cannot be had is left out.
"""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from pyspark import SparkContext

from invaract_dagster.contract.locations import same_dataset
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.calls import own_calls
from invaract_dagster.spark.classic.jvm.handles import Handles
from invaract_dagster.spark.classic.jvm.objects import Jvm, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.tables.existing import delta_logs
from invaract_dagster.spark.iceberg import MAIN
from invaract_dagster.spark.places import FORMATS_WITH_NO_FOLDER
from invaract_dagster.writes.model import TABLE_FORMATS, ObservedDataset, ObservedWrite
from invaract_dagster.writes.outcome import WriteStatistics

_EXECUTION_END = "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd"
_MOST_EXECUTIONS = 32
_WRAPPED_PLAN = {"AdaptiveSparkPlanExec": "executedPlan", "ResultQueryStageExec": "plan"}
_ICEBERG_COUNTS = {
    "row_count": "added-records",
    "bytes_written": "added-files-size",
    "file_count": "added-data-files",
}

_log = logging.getLogger("invaract_dagster")
_idle_listeners: list[_Listener] = []
_queue_numbers = itertools.count()


class StatisticsReader:
    """Reads the statistics of one statement. `start` comes before it runs, and `read` after."""

    def __init__(self, session: Session | None, writes: Sequence[ObservedWrite]) -> None:
        self._session, self._write = session, writes[0]
        target = self._write.target
        self._is_measured = len(writes) == 1 and self._write.lands_rows and bool(target.paths)
        self._listener: _Listener | None = None

    def start(self) -> None:
        write, has_no_metrics = self._write, (*TABLE_FORMATS, *FORMATS_WITH_NO_FOLDER)
        is_of_files = write.target.format not in has_no_metrics and not write.unknown("query")
        if self._session and self._is_measured and is_of_files:
            with _ignoring_errors():
                self._listener = _idle_listener()
                self._listener.start(self._session)

    def stop(self) -> list[Jvm]:
        """Return the events of the SQL executions that have ended since `start`."""
        listener, self._listener = self._listener, None
        if listener:
            with _ignoring_errors():
                events = listener.stop()
                _idle_listeners.append(listener)
                return events
        return []

    def read(self) -> WriteStatistics | None:
        events, session, write = self.stop(), self._session, self._write
        if session and self._is_measured:
            with _ignoring_errors():
                if write.target.format == "delta":
                    log = delta_logs(session).forTable(session.jvm, write.target.paths[0])
                    return WriteStatistics(delta_version=log.unsafeVolatileSnapshot().version())
                if write.target.format == "iceberg":
                    return _iceberg_statistics(session, write)
                return _file_statistics(events, write.target.paths[0])
        return None


def delta_version(session: Session, table: ObservedDataset) -> int | None:
    """Return the newest version in a Delta table's log, or None if there is none."""
    with _ignoring_errors():
        found = delta_logs(session).forTableWithSnapshot(session.jvm, table.paths[0])
        return version if (version := int(found._2().version())) >= 0 else None
    return None


class _Listener:
    """Collects the event that ends each SQL execution, which alone holds a write's metrics.

    It lives wholly in the JVM, on a queue of its own in Spark's listener bus. Stopping that queue
    delivers what it holds, so the events are complete whatever other listeners are doing.
    """

    def __init__(self) -> None:
        self.gateway = cast(Jvm, SparkContext._gateway)
        java, handles = self.gateway.jvm.java, Handles(self.gateway)
        self._queue_name = f"invaract{next(_queue_numbers)}"
        self._events = java.util.concurrent.ArrayBlockingQueue(_MOST_EXECUTIONS)
        keep = handles.method("java.util.Queue", "offer", "java.lang.Object").bindTo(self._events)
        # Asking this function whether it is defined for an event runs `keep` on those that fit.
        keeper = handles.partial_function({_EXECUTION_END: keep})
        interface = handles.class_named("org.apache.spark.scheduler.SparkListenerInterface")
        self._listener = java.beans.EventHandler.create(
            interface, keeper, "isDefinedAt", "", "onOtherEvent"
        )
        self._bus: Jvm = None

    def start(self, session: Session) -> None:
        self._bus = session.jvm.sparkContext().listenerBus()
        self._bus.addToQueue(self._listener, self._queue_name)

    def stop(self) -> list[Jvm]:
        queues = reversed(list(self._bus.queues().toArray()))
        next(each for each in queues if each.name() == self._queue_name).stop()
        self._bus.removeListener(self._listener)
        self._bus = None
        return list(iter(self._events.poll, None))


def _idle_listener() -> _Listener:
    """Return a listener, reusing one if possible, since making one takes dozens of JVM calls."""
    while _idle_listeners:
        if (listener := _idle_listeners.pop()).gateway is SparkContext._gateway:
            return listener
    return _Listener()


def _file_statistics(events: Sequence[Jvm], folder: str) -> WriteStatistics | None:
    """Return the metrics of the write to a folder, or None if another thread wrote there too."""
    own = [command for command in _file_writes(events) if same_dataset(_folder_of(command), folder)]
    if len(own) != 1 or len(events) == _MOST_EXECUTIONS:
        return None
    metrics = own[0].metrics()
    return WriteStatistics(
        row_count=metrics.apply("numOutputRows").value(),
        bytes_written=metrics.apply("numOutputBytes").value(),
        file_count=metrics.apply("numFiles").value(),
    )


def _file_writes(events: Sequence[Jvm]) -> Iterator[Jvm]:
    for event in events:
        if event.executionFailure().isDefined():
            continue
        plan = event.qe().executedPlan()
        while (kind := simple_name(plan)) in _WRAPPED_PLAN:
            plan = getattr(plan, _WRAPPED_PLAN[kind])()
        if kind == "DataWritingCommandExec":
            yield plan.cmd()


def _folder_of(command: Jvm) -> str:
    kind = simple_name(command)
    if kind == "InsertIntoHiveTable":
        return scala.path_text(command.table().location())
    return str(command.outputPath().toString()) if kind.endswith("FsRelationCommand") else ""


def _iceberg_statistics(session: Session, write: ObservedWrite) -> WriteStatistics | None:
    target = write.target
    if not target.table:
        return None
    catalog, identifier = session.v2_identifier(target.table)
    snapshot = catalog.loadTable(identifier).table().snapshot(target.branch or MAIN)
    summary = scala.java_options(snapshot.summary()) if snapshot is not None else {}
    # The newest snapshot may be another job's, or an older one if this write committed nothing.
    if not summary or summary.get("spark.app.id") != write.engine.run_id:
        return None
    if snapshot.timestampMillis() < int(write.observed_at.timestamp() * 1000):
        return None
    # A MERGE, UPDATE or DELETE also adds the rows that it only copies.
    counts = {} if write.changes_rows_in_place else _ICEBERG_COUNTS
    added = {name: int(summary.get(key, 0)) for name, key in counts.items()}
    return WriteStatistics(iceberg_snapshot_id=snapshot.snapshotId(), **added)


@contextmanager
def _ignoring_errors() -> Iterator[None]:
    try:
        with own_calls():
            yield
    except Exception:
        _log.debug("could not measure a write", exc_info=True)
