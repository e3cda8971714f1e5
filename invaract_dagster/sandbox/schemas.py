"""The schema of a stand-in: what all declarations of a dataset say of it, as Spark types."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from invaract_dagster.contract.model import Dataset, Field
from invaract_dagster.contract.types import DataType, Member, clashing_names, name_fold, parse_type
from invaract_dagster.errors import ConfigurationError

if TYPE_CHECKING:
    from pyspark.sql.types import StructType

_BARE_DEFAULTS = {
    "decimal": "decimal(38,18)",
    "array": "array<string>",
    "map": "map<string,string>",
    # No file format stores a struct without fields.
    "struct": "struct<value:string>",
}
_HOLDING_STRUCTS = {"array": "array<struct>", "map": "map<string,struct>"}
_SPARK_CLASSES = {
    "string": "StringType",
    "json": "StringType",
    "boolean": "BooleanType",
    "binary": "BinaryType",
    "byte": "ByteType",
    "short": "ShortType",
    "integer": "IntegerType",
    "long": "LongType",
    "float": "FloatType",
    "double": "DoubleType",
    "decimal": "DecimalType",
    "date": "DateType",
    "time": "TimeType",
    "timestamp": "TimestampType",
    "timestamp_ntz": "TimestampNTZType",
    "variant": "VariantType",
}
_INTERVAL_UNITS = {
    "DayTimeIntervalType": ("day", "hour", "minute", "second"),
    "YearMonthIntervalType": ("year", "month"),
}
_MAX_PRECISION = 38


def merged_fields(*datasets: Dataset) -> tuple[Field, ...]:
    """Return the union of the fields of several declarations of one dataset.

    The first that has fields decides their order, their types and the partitioning. Later ones add
    columns, struct members, constraints and not-null, and say what a bare container holds.
    """
    return _union([dataset.fields for dataset in datasets if dataset.fields])


def promised_fields(
    fields: Sequence[Field], producers: Sequence[Sequence[Field]], asked: Sequence[Field]
) -> tuple[Field, ...]:
    """Return the fields less those, at any depth, that a producer need not write.

    Such a field stays if it is among those that the reader `asked` for, or is a partition key.
    """
    by_producer, by_reader = _by_name(chain(*producers)), _by_name(asked)
    kept = []
    for field in fields:
        theirs, own = (it.get(field.name.lower(), []) for it in (by_producer, by_reader))
        if own or field.partitioned or all(it.must_be_written for it in theirs):
            members = promised_fields(
                field.properties,
                [it.properties for it in theirs],
                [member for it in own for member in _declared_members(it)],
            )
            kept.append(field.model_copy(update={"properties": members}))
    return tuple(kept)


def _by_name(fields: Iterable[Field]) -> dict[str, list[Field]]:
    found: dict[str, list[Field]] = {}
    for field in fields:
        found.setdefault(field.name.lower(), []).append(field)
    return found


def _union(declarations: Sequence[Sequence[Field]]) -> tuple[Field, ...]:
    fold = name_fold(any(clashing_names(it.name for it in each) for each in declarations))
    merged: dict[str, Field] = {}
    for rank, fields in enumerate(declarations):
        for field in fields:
            if (name := fold(field.name)) in merged:
                merged[name] = _merged(merged[name], field)
            elif rank:
                unpartitioned = {"partitioned": False, "partition_key_position": None}
                merged[name] = field.model_copy(update=unpartitioned)
            else:
                merged[name] = field
    return tuple(merged.values())


def _merged(first: Field, later: Field) -> Field:
    added = [it for it in later.constraints if it not in first.constraints]
    update: dict[str, Any] = {
        "nullable": first.nullable and later.nullable,
        "constraints": (*first.constraints, *added),
    }
    if (refined := _refined(first.data_type, later.data_type)) != first.data_type:
        update["type"] = refined.text(nullability=True)
    if (first.properties or later.properties) and first.data_type.name == later.data_type.name:
        update["properties"] = _union([_declared_members(first), _declared_members(later)])
    return first.model_copy(update=update)


def _refined(first: DataType, later: DataType) -> DataType:
    """Return the first type, with what the later one says where the first is silent."""
    if first.name != later.name:
        return first
    if _is_bare(first):
        return later
    if first.members is None or later.members is None:
        return first
    fields = _union([_as_fields(first.members), _as_fields(later.members)])
    return replace(
        first, members=tuple(Member(it.name, it.data_type, it.nullable) for it in fields)
    )


def _is_bare(data_type: DataType) -> bool:
    return data_type.name in _BARE_DEFAULTS and not (data_type.members or data_type.parameters)


def _as_fields(members: Sequence[Member]) -> list[Field]:
    return [
        Field.model_construct(
            name=it.name, type=it.type.text(nullability=True), nullable=it.nullable
        )
        for it in members
    ]


def _declared_members(field: Field) -> tuple[Field, ...]:
    """Return the members of the field's innermost struct: those of its type, then `properties`."""
    spelled = _as_fields(field.data_type.innermost.members or ())
    places = {it.name.lower(): place for place, it in enumerate(spelled)}
    members = _union([field.properties, spelled])
    return tuple(sorted(members, key=lambda it: places.get(it.name.lower(), len(places))))


def stored_type(field: Field) -> DataType:
    """Return the field's own type, with a default in place of a bare one."""
    data_type = field.data_type
    if not _is_bare(data_type):
        return data_type
    defaults = _BARE_DEFAULTS | (_HOLDING_STRUCTS if field.properties else {})
    return parse_type(defaults[data_type.name])


def parts_of(field: Field) -> tuple[Field, ...]:
    """Return a struct's members, an array's element, or a map's key and value, as fields."""
    data_type = stored_type(field)
    if data_type.name == "struct" and field.properties:
        return _declared_members(field)
    parts = _as_fields(data_type.members or ())
    if parts and field.properties:
        parts[-1] = parts[-1].model_copy(update={"properties": field.properties})
    return tuple(parts)


def struct_type(fields: Sequence[Field]) -> StructType:
    """Return the Spark schema of the fields. It starts no JVM."""
    return _struct(fields, "")


def _struct(fields: Sequence[Field], prefix: str) -> StructType:
    from pyspark.sql.types import StructField, StructType

    return StructType(
        [StructField(it.name, _spark_type(it, prefix + it.name), it.nullable) for it in fields]
    )


def _spark_type(field: Field, path: str) -> Any:
    import pyspark
    from pyspark.sql import types

    data_type, parts = stored_type(field), parts_of(field)
    if data_type.name == "struct":
        return _struct(parts, f"{path}.")
    if parts:
        container: Any = types.ArrayType if data_type.name == "array" else types.MapType
        return container(*(_spark_type(it, path) for it in parts), parts[-1].nullable)
    name, arguments = _spark_class(data_type)
    if not hasattr(types, name):
        raise ConfigurationError(
            f"The field {path!r} has the type {data_type}, which Spark {pyspark.__version__} "
            "cannot store. Declare it with one of Spark's types."
        )
    return getattr(types, name)(*arguments)


def _spark_class(data_type: DataType) -> tuple[str, list[int]]:
    """Return the name of PySpark's class for a scalar type, or "", and its arguments."""
    match data_type.name.split(), data_type.parameters:
        case ["interval", *units], () if len(units) == 1 or units[1:-1] == ["to"]:
            for name, known in _INTERVAL_UNITS.items():
                if units[0] in known and units[-1] in known:
                    first, last = known.index(units[0]), known.index(units[-1])
                    return name if first <= last else "", [first, last]
        case ["decimal"], (precision, scale):
            if 0 <= int(scale) <= int(precision) <= _MAX_PRECISION:
                return "DecimalType", [int(precision), int(scale)]
        case ["time"], (precision,) if precision.isdecimal():
            return "TimeType", [int(precision)]
        case [name], ():
            return _SPARK_CLASSES.get(name, ""), []
    return "", []
