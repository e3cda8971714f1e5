"""Gives the columns of a frame in a contract's types, at a cost that does not grow with its rows.

Some of a frame's types stand for several of a contract's, and what stores the frame decides which.
Such a column is given the declared type if it can be that, and is listed as not proved.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw

from invaract_dagster.contract.model import Field
from invaract_dagster.contract.types import CONTAINERS, DataType, Member, parse_type
from invaract_dagster.frames import pandas_frames
from invaract_dagster.frames.lazy_frames import without_repeated_names
from invaract_dagster.frames.libraries import library_of
from invaract_dagster.frames.python_values import can_be_stored_as, type_of_values
from invaract_dagster.writes.model import UNKNOWN_TYPE, Column

# The first type is the one that Spark reads from Parquet. The others are those that it may become.
_TYPES_BY_DTYPE = {
    "Boolean": ("boolean",),
    "Int8": ("byte",),
    "Int16": ("short",),
    "Int32": ("integer",),
    "Int64": ("long",),
    "Int128": ("decimal(38,0)", "long"),
    "UInt8": ("short", "byte"),
    "UInt16": ("integer", "short"),
    "UInt32": ("long", "integer"),
    "UInt64": ("decimal(20,0)", "long"),
    "UInt128": ("decimal(38,0)", "long"),
    "Float16": ("float",),
    "Float32": ("float",),
    "Float64": ("double",),
    "String": ("string", "json"),
    "Categorical": ("string",),
    "Enum": ("string",),
    "Binary": ("binary",),
    "Date": ("date",),
    "Time": ("time",),
    "Duration": ("interval day to second", "interval"),
}
_OTHER_DICTS = DataType("dicts_of_other_keys_or_types")


@dataclass(frozen=True)
class FrameSchema:
    """The columns of a frame, and what is only assumed of them."""

    columns: tuple[Column, ...] | None
    """It is None for a frame with no columns, such as `DataFrame()`, which states no schema."""
    assumed_types: dict[str, str]
    """For each column that was given its declared type on trust, the type that the frame has."""
    index_columns: tuple[str, ...] = ()
    """The declared columns that are in a pandas index, which not every IO manager stores."""


def schema_of(frame: Any, declared: Sequence[Field] = ()) -> FrameSchema:
    """Return the frame's columns. A lazy frame is planned for that, and is not run.

    >>> import pandas
    >>> frame = pandas.DataFrame({"quantity": [1, None]})
    >>> str(schema_of(frame).columns[0].type)
    'double'
    >>> schema_of(frame, [Field(name="quantity", type="long")]).assumed_types
    {'quantity': 'float64'}
    """
    wanted = {field.name.lower(): field.data_type for field in declared}
    with_properties = {field.name.lower() for field in declared if field.properties}
    index_columns: tuple[str, ...] = ()
    if library_of(frame) == "pandas":
        index_columns = pandas_frames.declared_index_levels(frame, wanted)
        sampled = pandas_frames.named_series(pandas_frames.sample_of(frame), index_columns)
        found = [
            (name, str(series.dtype), *_pandas_types(series, wanted.get(name.lower())))
            for name, series in sampled
        ]
    else:
        found = [
            (name, type(dtype).__name__, _type_of(dtype), _type_of(dtype, wanted.get(name.lower())))
            for name, dtype in _dtypes_of(frame)
        ]
    columns, assumed = [], {}
    for name, dtype, own, taken in found:
        inner = taken.innermost
        if name.lower() in with_properties and inner.name in CONTAINERS and not inner.members:
            taken = UNKNOWN_TYPE  # Python's dicts state no members to compare properties with.
        elif own != taken:
            assumed[name] = dtype
        columns.append(Column(name=name, type=taken))
    return FrameSchema(tuple(columns) or None, assumed, index_columns)


def plain_arrow_type(arrow_type: Any) -> Any:
    """Return the Arrow type that holds the same values with no special encoding."""
    import pyarrow

    if pyarrow.types.is_dictionary(arrow_type):
        return plain_arrow_type(arrow_type.value_type)
    plain = {
        "large_binary": pyarrow.binary(),
        "binary_view": pyarrow.binary(),
        "string_view": pyarrow.large_string(),
        "date64[ms]": pyarrow.date32(),
    }
    return plain.get(str(arrow_type), arrow_type)


def _dtypes_of(frame: Any) -> list[tuple[str, Any]]:
    if library_of(frame) != "pyarrow":
        return list(nw.from_native(without_repeated_names(frame)).collect_schema().items())
    import pyarrow

    # One column at a time, since Arrow allows two of the same name and narwhals does not.
    schemas = (pyarrow.schema([(f.name, plain_arrow_type(f.type))]) for f in frame.schema)
    return [column for schema in schemas for column in nw.Schema.from_arrow(schema).items()]


def _pandas_types(sample: Any, declared: DataType | None) -> tuple[DataType, DataType]:
    """Return the type that a pandas column has, and the one that it is taken to have."""
    sample = pandas_frames.without_categories(sample)
    if sample.dtype == object:
        values = sample.dropna().tolist()
        own = taken = type_of_values(values)
    else:
        dtype = nw.from_native(sample, series_only=True).dtype
        own, taken = _type_of(dtype), _type_of(dtype, declared)
        if not pandas_frames.may_hold_other_type(sample):
            return own, taken
        values = sample.dropna().tolist()
    if declared is None or declared == taken:
        return own, taken
    if all(can_be_stored_as(value, declared) for value in values):
        is_bare = declared.name == taken.name and not (declared.members or declared.parameters)
        return own, taken if is_bare else declared
    # A type with no members would pass for any struct.
    return (_OTHER_DICTS, _OTHER_DICTS) if taken.innermost.name == "struct" else (own, taken)


def _type_of(dtype: Any, declared: DataType | None = None) -> DataType:
    """Return the type of a narwhals dtype. Of several, it is `declared` if that is among them."""
    kind = type(dtype).__name__
    if members := _member_dtypes(dtype):
        name = {"Struct": "struct", "Map": "map"}.get(kind, "array")
        wanted = {m.name.lower(): m.type for m in (declared.members if declared else None) or ()}
        typed = (Member(key, _type_of(inner, wanted.get(key.lower()))) for key, inner in members)
        return DataType(name, members=tuple(typed))
    if kind == "Decimal":
        return DataType("decimal", (str(dtype.precision), str(dtype.scale)))
    if kind == "Datetime":
        # Spark reads a time with no zone as either type, by its unit and by what stored it.
        texts: Sequence[str] = ("timestamp",) if dtype.time_zone else ("timestamp_ntz", "timestamp")
    else:
        texts = _TYPES_BY_DTYPE.get(kind, ())
    types = [parse_type(text) for text in texts] or [UNKNOWN_TYPE]
    return declared if declared and declared in types else types[0]


def _member_dtypes(dtype: Any) -> list[tuple[str, Any]]:
    match type(dtype).__name__:
        case "List" | "Array":
            return [("element", dtype.inner)]
        case "Map":
            return [("key", dtype.key), ("value", dtype.value)]
        case "Struct":
            return [(field.name, field.dtype) for field in dtype.fields]
    return []
