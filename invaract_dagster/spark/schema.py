"""Converts Spark's JSON for schemas and types to columns and `DataType`s."""

from functools import lru_cache
from typing import Any

from invaract_dagster.contract.types import DataType, Member, TypeSyntaxError, parse_type
from invaract_dagster.writes.model import Column


def columns_of(schema: dict[str, Any]) -> tuple[Column, ...]:
    return tuple(
        Column(name=field["name"], type=data_type(field["type"]), nullable=field["nullable"])
        for field in schema["fields"]
    )


def data_type(spark_type: Any) -> DataType:
    match spark_type:
        case str(name):
            return _named(name)
        case []:  # how a plan's JSON spells a struct with no fields
            return DataType("struct", members=())
        case {"type": "struct", "fields": fields}:
            members = (Member(it["name"], data_type(it["type"]), it["nullable"]) for it in fields)
            return DataType("struct", members=tuple(members))
        case {"type": "array", "elementType": element}:
            return DataType("array", members=(Member("element", data_type(element)),))
        case {"type": "map", "keyType": key, "valueType": value}:
            entry = (Member("key", data_type(key)), Member("value", data_type(value)))
            return DataType("map", members=entry)
        case {"class": str(user_defined)} | {"pyClass": str(user_defined)}:
            return _named(user_defined.rpartition(".")[2].removesuffix("UDT"))
    return _named(str(spark_type["type"]))


@lru_cache(maxsize=1024)
def _named(name: str) -> DataType:
    try:
        # A collation is spelled out for a lone column, and left out within a schema.
        return parse_type(name.partition(" collate ")[0])
    except TypeSyntaxError:
        return DataType("".join(it if it.isalnum() else "_" for it in name.lower()) or "unknown")
