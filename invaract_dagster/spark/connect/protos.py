"""Builds Spark Connect's messages, and reads them by reflection, which suits every version."""

from collections.abc import Collection, Iterator
from typing import Any

from google.protobuf.message import Message
from pyspark.sql.connect import proto

Proto = Any
"""A protobuf message."""


def messages_in(root: Proto, skipping: Collection[str] = ()) -> Iterator[Proto]:
    """Yield the message and all within it, apart from those in the fields named in `skipping`."""
    pending = [root]
    while pending:
        message = pending.pop()
        for field, value in message.ListFields():
            if field.message_type and field.name not in skipping:
                pending += (each for each in _values(value) if isinstance(each, Message))
        yield message


def relations_in(root: Proto) -> list[Proto]:
    return [each for each in messages_in(root) if isinstance(each, proto.Relation)]


def text_fields(message: Proto) -> list[tuple[str, str]]:
    pairs = ((field.name, _values(value)) for field, value in message.ListFields())
    return [(name, text) for name, values in pairs for text in values if type(text) is str]


def _values(value: Any) -> list[Any]:
    if isinstance(value, Message | str | bytes) or not hasattr(value, "__len__"):
        return [value]
    return list(value.values() if hasattr(value, "values") else value)


def copy_of(message: Proto) -> Proto:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def lowered(options: Proto) -> dict[str, str]:
    return {key.lower(): value for key, value in options.items()}


def sql_expression(text: str) -> Proto:
    return proto.Expression(expression_string=proto.Expression.ExpressionString(expression=text))


def sql_relation(text: str) -> Proto:
    return proto.Relation(sql=proto.SQL(query=text))


def table_relation(name: str) -> Proto:
    table = proto.Read.NamedTable(unparsed_identifier=name)
    return proto.Relation(read=proto.Read(named_table=table))


def files_relation(file_format: str, paths: Collection[str]) -> Proto:
    source = proto.Read.DataSource(format=file_format, paths=paths)
    return proto.Relation(read=proto.Read(data_source=source))


def twice(relation: Proto) -> Proto:
    union = proto.SetOperation.SET_OP_TYPE_UNION
    both = proto.SetOperation(
        left_input=relation, right_input=relation, set_op_type=union, is_all=True
    )
    return proto.Relation(set_op=both)


def wrap_in_alias(relation: Proto, alias: str) -> None:
    """Wrap a relation in place. It keeps its plan id, by which columns and subqueries find it."""
    inner = copy_of(relation)
    relation.subquery_alias.CopyFrom(proto.SubqueryAlias(input=inner, alias=alias))
