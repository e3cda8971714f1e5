"""Leaves the guard's backups out of the listings of tables that a Connect client asks for."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from pyspark.sql.connect import proto

from invaract_dagster.guard.guard import backup_names
from invaract_dagster.spark.backups.catalog import is_not_backup
from invaract_dagster.spark.connect import protos
from invaract_dagster.spark.connect.protos import Proto
from invaract_dagster.spark.connect.server import Server
from invaract_dagster.spark.sql.statement import SqlStatement

_RESULT = "sql_command_result"


def without_backups(message: Proto) -> Proto:
    """Return the request of `listTables` with a filter, and any other request as it is."""
    is_listing = isinstance(message, proto.Plan) and message.root.catalog.HasField("list_tables")
    if not (is_listing and (names := backup_names())):
        return message
    return proto.Plan(root=_filter_out_backups(message.root, names, ["name"]))


def hide_backups(server: Server, command: Proto, answer: dict[str, Any]) -> None:
    """Filter the server's answer to a SQL command, if that was SHOW TABLES or the like."""
    if _RESULT not in answer or not (names := backup_names()):
        return
    fields = chain.from_iterable(map(protos.text_fields, protos.messages_in(command)))
    statements = (SqlStatement(text) for field, text in fields if field in ("sql", "query"))
    if any(statement.lists_tables() for statement in statements):
        columns = server.schema(answer[_RESULT]).names
        answer[_RESULT] = _filter_out_backups(answer[_RESULT], names, columns)


def _filter_out_backups(listing: Proto, names: Sequence[str], columns: Sequence[str]) -> Proto:
    condition = protos.sql_expression(is_not_backup(names, columns))
    return proto.Relation(filter=proto.Filter(input=listing, condition=condition))
