"""Following each request that the guard let through to its end, on Spark Connect."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import grpc
from pyspark.errors import PySparkException
from pyspark.sql.connect import proto

from invaract_dagster.spark.connect.protos import Proto
from invaract_dagster.spark.connect.server import own_requests
from invaract_dagster.spark.running import RunningWrite

# The client retries a server that is gone for ten minutes, and a guard must close sooner.
_REFRESH_SECONDS = 2.0

_log = logging.getLogger("invaract_dagster")


@contextmanager
def failing_on_error(write: RunningWrite | None) -> Iterator[None]:
    """Fail the write if the server says that it failed. After a lost connection it is unknown."""
    try:
        yield
    except PySparkException as error:
        if write and _is_servers_answer(error):
            write.outcome.fail()
        raise


def finishing_when_read(write: RunningWrite, responses: Iterator[Any]) -> Iterator[Any]:
    """A request that answers with an iterator is sent only when the job reads from it."""
    with failing_on_error(write):
        yield from responses
    write.finish()


def _is_servers_answer(error: PySparkException) -> bool:
    cause = error.__context__
    is_answer = isinstance(cause, grpc.ProcedureCall) and cause.code() == grpc.StatusCode.INTERNAL
    # With this one, the server says that it has lost track of the session or the request.
    return is_answer and "INVALID_HANDLE" not in str(error)


@dataclass(frozen=True)
class _Query:
    client: Any
    id: Proto

    def ask(self, **question: bool) -> Proto:
        command = proto.StreamingQueryCommand(query_id=self.id, **question)  # type: ignore[arg-type]
        with own_requests():
            answer = self.client.execute_command(proto.Command(streaming_query_command=command))
        return answer[1]["streaming_query_command_result"]


class RunningStreams:
    """The streams that were let through, and that have not been seen to end."""

    def __init__(self) -> None:
        self._queries: dict[RunningWrite, _Query] = {}

    def add(self, stream: RunningWrite, client: Any, answer: Any) -> None:
        started = answer[1]["write_stream_operation_start_result"]
        self._queries[stream] = _Query(client, started.query_id)

    def refresh(self, *, after_stop: bool = False) -> None:
        if self._queries:
            asking = threading.Thread(
                target=copy_context().run, args=(self._end_finished, after_stop), daemon=True
            )
            asking.start()
            asking.join(_REFRESH_SECONDS)

    def clear(self) -> None:
        self._queries.clear()

    def _end_finished(self, after_stop: bool) -> None:
        for stream, query in list(self._queries.items()):
            try:
                if query.ask(status=True).status.is_active:
                    continue
                if query.ask(exception=True).exception.HasField("exception_message"):
                    stream.outcome.fail()
                elif not after_stop or _has_progress(query):
                    stream.finish()
                self._queries.pop(stream, None)
            except Exception:
                _log.debug("could not ask the server how a stream ended", exc_info=True)


def _has_progress(query: _Query) -> bool:
    """A stream that is stopped during its first batch has written nothing that we know of."""
    return bool(query.ask(last_progress=True).recent_progress.recent_progress_json)


STREAMS = RunningStreams()
