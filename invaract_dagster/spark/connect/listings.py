"""Leaves the guard's backups out of the listings of tables that a Connect client asks for."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql.connect import proto

from invaract_dagster.guard.guard import backup_names
from invaract_dagster.spark.backups.catalog import LISTING, is_not_backup
from invaract_dagster.spark.connect import protos
from invaract_dagster.spark.connect.protos import Proto
from invaract_dagster.spark.connect.server import Server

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
    texts = (pair for each in protos.messages_in(command) for pair in protos.text_fields(each))
    if any(field in ("sql", "query") and LISTING.match(text) for field, text in texts):
        columns = server.schema(answer[_RESULT]).names
        answer[_RESULT] = _filter_out_backups(answer[_RESULT], names, columns)


def _filter_out_backups(listing: Proto, names: Sequence[str], columns: Sequence[str]) -> Proto:
    text = proto.Expression.ExpressionString(expression=is_not_backup(names, columns))
    condition = proto.Expression(expression_string=text)
    return proto.Relation(filter=proto.Filter(input=listing, condition=condition))
