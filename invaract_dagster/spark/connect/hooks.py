"""Putting the guard into the Spark Connect client, ahead of each request, and taking it out."""

from __future__ import annotations

import functools
import logging
import weakref
from collections.abc import Callable
from typing import Any

from pyspark.sql.connect import proto
from pyspark.sql.connect.client.core import SparkConnectClient

from invaract_dagster.spark.connect.explain.outline import UnreadablePlanError
from invaract_dagster.spark.connect.protos import Proto
from invaract_dagster.spark.connect.queries import CHECKPOINTS, trace_query
from invaract_dagster.spark.connect.requests import judge_command, judge_query
from invaract_dagster.spark.connect.server import Server, is_own_request
from invaract_dagster.spark.connect.views import VIEW_READERS
from invaract_dagster.spark.lineage.trace import Trace

_log = logging.getLogger("invaract_dagster")
_SENDERS = (
    "execute_command",
    "execute_command_as_iterator",
    "to_pandas",
    "to_table",
    "to_table_as_iterator",
)


class ConnectHooks:
    def __init__(self) -> None:
        self._plain: dict[str, Callable[..., Any]] = {}

    def install(self) -> None:
        for name in _SENDERS:
            if name not in self._plain and hasattr(SparkConnectClient, name):
                self._plain[name] = getattr(SparkConnectClient, name)
                setattr(SparkConnectClient, name, _guarded(self._plain[name]))

    def uninstall(self) -> None:
        while self._plain:
            setattr(SparkConnectClient, *self._plain.popitem())
        CHECKPOINTS.clear()
        VIEW_READERS.clear()


def _guarded(send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    def guarded(client: Any, *arguments: Any, **keywords: Any) -> Any:
        message = arguments[0] if arguments else keywords.get("command", keywords.get("plan"))
        request, server = _unpacked(message), Server(client)
        if is_command := isinstance(request, proto.Command):
            judge_command(server, request)
        elif not is_own_request.get():
            judge_query(server, request)
        result = send(client, *arguments, **keywords)
        if is_command and request.WhichOneof("command_type") == "checkpoint_command":
            _remember_checkpoint(server, request.checkpoint_command.relation, result)
        return result

    return guarded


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
