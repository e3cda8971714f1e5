"""Converts the schemas that a pipeline can state (Arrow, Avro, BigQuery, Beam) to columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow
from apache_beam.portability.api import schema_pb2
from apache_beam.typehints.schemas import schema_from_element_type

from invaract_dagster.contract.types import DataType, Member, parse_type
from invaract_dagster.writes.model import UNKNOWN_TYPE, Column

Columns = tuple[Column, ...] | None


def _types_by_name(**names_by_type: str) -> dict[str, DataType]:
    return {
        name: parse_type(type_text)
        for type_text, names in names_by_type.items()
        for name in names.split()
    }


_ARROW = _types_by_name(
    boolean="bool",
    byte="int8",
    short="int16",
    integer="int32",
    long="int64",
    float="float",
    double="double",
    string="string large_string string_view",
    binary="binary large_binary binary_view fixed_size_binary",
    date="date32 date64",
)
_AVRO = _types_by_name(
    **{name: name for name in ("boolean", "long", "float", "double", "date")},
    integer="int",
    string="string enum uuid",
    binary="bytes fixed",
    timestamp="timestamp-millis timestamp-micros",
    timestamp_ntz="local-timestamp-millis local-timestamp-micros",
)
_BIGQUERY = _types_by_name(
    **{name: name.upper() for name in ("string", "date", "timestamp", "time", "json")},
    geography="GEOGRAPHY",
    boolean="BOOL BOOLEAN",
    long="INT64 INTEGER",
    double="FLOAT FLOAT64",
    binary="BYTES",
    timestamp_ntz="DATETIME",
)
_BEAM = _types_by_name(
    **{name: name.upper() for name in ("boolean", "byte", "float", "double", "string")},
    short="INT16",
    integer="INT32",
    long="INT64",
    binary="BYTES",
    date="date",
    timestamp="micros_instant millis_instant",
)


def _columns(members: Iterable[Member]) -> tuple[Column, ...]:
    return tuple(Column(name=own.name, type=own.type, nullable=own.nullable) for own in members)


def _struct(members: Iterable[Member]) -> DataType:
    return DataType("struct", members=tuple(members))


def _array(element: DataType) -> DataType:
    return DataType("array", members=(Member("element", element),))


def _map(key: DataType, value: DataType) -> DataType:
    return DataType("map", members=(Member("key", key), Member("value", value)))


def _decimal(precision: Any, scale: object) -> DataType:
    return parse_type(f"decimal({precision},{scale})") if int(precision) <= 38 else UNKNOWN_TYPE


def arrow_columns(schema: Any) -> Columns:
    return None if schema is None else _columns(map(_arrow_field, schema))


def _arrow_field(field: Any) -> Member:
    return Member(field.name, _arrow_type(field.type), field.nullable)


def _arrow_type(stated: Any) -> DataType:
    kinds = pyarrow.types
    if kinds.is_struct(stated):
        return _struct(map(_arrow_field, stated))
    if kinds.is_map(stated):
        return _map(_arrow_type(stated.key_type), _arrow_type(stated.item_type))
    if kinds.is_dictionary(stated):
        return _arrow_type(stated.value_type)
    if hasattr(stated, "value_type"):
        return _array(_arrow_type(stated.value_type))
    if kinds.is_decimal(stated):
        return _decimal(stated.precision, stated.scale)
    if kinds.is_timestamp(stated):
        return parse_type("timestamp" if stated.tz else "timestamp_ntz")
    return _ARROW.get(str(stated).partition("[")[0], UNKNOWN_TYPE)


def avro_columns(schema: Any) -> Columns:
    is_record = isinstance(schema, Mapping) and "fields" in schema
    return _columns(map(_avro_field, schema["fields"])) if is_record else None


def _avro_field(field: Mapping[str, Any]) -> Member:
    choices = field["type"] if isinstance(field["type"], list) else [field["type"]]
    return Member(field["name"], _avro_type(choices), "null" in choices)


def _avro_type(stated: Any) -> DataType:
    match stated:
        case list(choices):
            present = [choice for choice in choices if choice != "null"]
            return _avro_type(present[0]) if len(present) == 1 else UNKNOWN_TYPE
        case {"fields": fields}:
            return _struct(map(_avro_field, fields))
        case {"items": element}:
            return _array(_avro_type(element))
        case {"type": "map", "values": value}:
            return _map(_AVRO["string"], _avro_type(value))
        case {"logicalType": "decimal"}:
            return _decimal(stated["precision"], stated.get("scale", 0))
        case {"logicalType": name} | {"type": name}:
            return _avro_type(name)
    return _AVRO.get(str(stated), UNKNOWN_TYPE)


def bigquery_columns(schema: Mapping[str, Any]) -> tuple[Column, ...]:
    return _columns(map(_bigquery_field, schema["fields"]))


def _bigquery_field(field: Mapping[str, Any]) -> Member:
    name, mode = field["type"].upper(), (field.get("mode") or "NULLABLE").upper()
    data_type = _BIGQUERY.get(name, UNKNOWN_TYPE)
    if name in ("RECORD", "STRUCT"):
        data_type = _struct(map(_bigquery_field, field["fields"]))
    elif name == "NUMERIC":
        precision = field.get("precision")
        data_type = _decimal(precision, field.get("scale", 0)) if precision else _decimal(38, 9)
    data_type = _array(data_type) if mode == "REPEATED" else data_type
    return Member(field["name"], data_type, mode == "NULLABLE")


def row_columns(element_type: Any) -> Columns:
    """Return the columns of a collection of `beam.Row`s or named tuples, or None for any other."""
    try:
        schema = schema_from_element_type(element_type)
    except (TypeError, ValueError):
        return None
    return _columns(map(_beam_field, schema.fields))


def _beam_field(field: Any) -> Member:
    return Member(field.name, _beam_type(field.type), field.type.nullable)


def _beam_type(stated: Any) -> DataType:
    match stated.WhichOneof("type_info"):
        case "row_type":
            return _struct(map(_beam_field, stated.row_type.schema.fields))
        case "array_type" | "iterable_type" as kind:
            return _array(_beam_type(getattr(stated, kind).element_type))
        case "map_type":
            entry = stated.map_type
            return _map(_beam_type(entry.key_type), _beam_type(entry.value_type))
        case "logical_type":
            # Such as `beam:logical_type:date:v1`.
            names = (name for name in stated.logical_type.urn.split(":") if name in _BEAM)
            return _BEAM.get(next(names, ""), UNKNOWN_TYPE)
    return _BEAM.get(schema_pb2.AtomicType.Name(stated.atomic_type), UNKNOWN_TYPE)
