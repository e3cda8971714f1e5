"""Putting the guard into the Spark Connect client, ahead of each request, and taking it out."""

from __future__ import annotations

import logging
import weakref
from typing import Any

import pyspark
from pyspark.errors import StreamingQueryException
from pyspark.sql.connect import proto
from pyspark.sql.connect.client.core import SparkConnectClient

from invaract_dagster.guard.running import OUTCOME_CHECKS
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.spark.connect.commands.dispatch import verify_request
from invaract_dagster.spark.connect.explain.outline import UnreadablePlanError
from invaract_dagster.spark.connect.outcomes import STREAMS, failing_on_error, finishing_when_read
from invaract_dagster.spark.connect.plans.queries import CHECKPOINTS, trace_query
from invaract_dagster.spark.connect.plans.views import VIEW_READERS
from invaract_dagster.spark.connect.protos import Proto
from invaract_dagster.spark.connect.server import Server, is_own_request
from invaract_dagster.spark.lineage.trace import Trace

_log = logging.getLogger("invaract_dagster")
_STREAM_COMMANDS = ("streaming_query_command", "streaming_query_manager_command")


class ConnectHooks:
    def __init__(self) -> None:
        senders = [
            ("execute_command", "command", _send),
            ("to_pandas", "plan", _send),
            ("to_table", "plan", _send),
            ("to_table_as_iterator", "plan", _send_lazily),
        ]
        if not pyspark.__version__.startswith("3."):
            senders.append(("execute_command_as_iterator", "command", _send_lazily))
        self._patches = Patches(
            f"PySpark {pyspark.__version__}",
            [Patch(SparkConnectClient, name, ("self", it), send) for name, it, send in senders],
        )

    def install(self) -> None:
        self._patches.install()

    def uninstall(self) -> None:
        self._patches.uninstall()
        CHECKPOINTS.clear()
        VIEW_READERS.clear()
        STREAMS.clear()


def _send(send: Function, client: Any, message: Proto, *arguments: Any, **keywords: Any) -> Any:
    if is_own_request.get():
        return send(client, message, *arguments, **keywords)
    request, server = _unpacked(message), Server(client)
    kind = request.WhichOneof("command_type") if isinstance(request, proto.Command) else None
    write = verify_request(server, request)
    try:
        with failing_on_error(write):
            result = send(client, message, *arguments, **keywords)
    except StreamingQueryException:
        STREAMS.refresh()
        raise
    if write and kind == "write_stream_operation_start":
        STREAMS.add(write, client, result)
    elif write:
        write.finish()
    elif kind in _STREAM_COMMANDS:
        STREAMS.refresh(after_stop=request.streaming_query_command.stop)
    elif kind == "checkpoint_command":
        _remember_checkpoint(server, request.checkpoint_command.relation, result)
    return result


def _send_lazily(
    send: Function, client: Any, message: Proto, *arguments: Any, **keywords: Any
) -> Any:
    write = verify_request(Server(client), _unpacked(message))
    responses = send(client, message, *arguments, **keywords)
    return finishing_when_read(write, responses) if write else responses


def _unpacked(message: Proto) -> Proto:
    """The command or the relation that a message holds."""
    if isinstance(message, proto.Command):
        return message
    if (kind := message.WhichOneof("op_type")) != "compressed_operation":
        return getattr(message, kind)
    import zstandard

    packed = message.compressed_operation
    inner = proto.Command if packed.op_type == packed.OP_TYPE_COMMAND else proto.Relation
    return inner.FromString(zstandard.decompress(packed.data))


def _remember_checkpoint(server: Server, relation: Proto, result: Any) -> None:
    held = result[1]["checkpoint_command_result"]._plan
    CHECKPOINTS[held._relation_id] = _trace_or_why_not(server, relation)
    weakref.finalize(held, CHECKPOINTS.pop, held._relation_id, None)


def _trace_or_why_not(server: Server, relation: Proto) -> Trace | UnreadablePlanError:
    try:
        return trace_query(server, relation)
    except UnreadablePlanError as error:
        return error
    except Exception:
        _log.warning("could not look into a checkpoint", exc_info=True)
        return UnreadablePlanError("the plan behind a checkpoint cannot be read")


CONNECT = ConnectHooks()
OUTCOME_CHECKS.append(STREAMS.refresh)
