"""Finds the type of Python values, which a pandas column of dtype `object` holds."""

import math
import numbers
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from invaract_dagster.contract.types import DataType, Member
from invaract_dagster.writes.model import UNKNOWN_TYPE

WHOLE_NUMBERS = ("byte", "short", "integer", "long")
_MIXED = DataType("mixed")
_SAMPLED_ELEMENTS = 10
# A bool is also an integer, and a datetime a date, so the order matters.
_TYPE_NAMES: tuple[tuple[Any, str], ...] = (
    (str, "string"),
    (bool, "boolean"),
    (timedelta, "interval day to second"),
    (numbers.Integral, "long"),
    (Decimal, "decimal"),
    (numbers.Real, "double"),
    ((bytes, bytearray), "binary"),
    (datetime, "timestamp"),
    (date, "date"),
    (time, "time"),
    (Mapping, "struct"),
    ((list, tuple, set), "array"),
)
_STORABLE_AS = {
    "string": ("json",),
    "long": (*WHOLE_NUMBERS, "float", "double"),
    "double": ("float",),
    "timestamp": ("timestamp_ntz",),
    "timestamp_ntz": ("timestamp",),
    "interval day to second": ("interval",),
}


def is_null(value: Any, nan_is_null: bool = True) -> bool:
    """Return whether the value is None, or one of pandas' own nulls: NA, NaT and NaN."""
    is_nan = nan_is_null and isinstance(value, float) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def type_of_values(values: Sequence[Any]) -> DataType:
    """Return the type that these values share. It is `mixed` if none does, and may be unknown."""
    values = [value for value in values if not is_null(value)]
    names = set(map(_type_name, values))
    if not names or UNKNOWN_TYPE.name in names:
        return UNKNOWN_TYPE
    if len(names) > 1:
        return DataType("double") if names == {"long", "double"} else _MIXED
    (name,) = names
    if name == "array":
        elements = [element for value in values for element in islice(value, _SAMPLED_ELEMENTS)]
        return DataType(name, members=(Member("element", type_of_values(elements)),))
    # A struct gets no members, because its keys may be the job's data, which no record may hold.
    return DataType(name)


def can_be_stored_as(value: Any, declared: DataType) -> bool:
    """Return whether a column of the declared type can take the value with no loss."""
    name = _type_name(value)
    if is_null(value) or name == UNKNOWN_TYPE.name:
        return True
    if name in ("array", "struct"):
        return _can_members_be_stored_as(value, declared)
    if name == "double" and declared.name in WHOLE_NUMBERS:
        return float(value).is_integer()
    if name == "timestamp_ntz" and declared.name == "date":
        return isinstance(value, datetime) and value.time() == time()
    return declared.name in (name, *_STORABLE_AS.get(name, ()))


def _can_members_be_stored_as(container: Any, declared: DataType) -> bool:
    is_mapping = isinstance(container, Mapping)
    if declared.name not in (("struct", "map") if is_mapping else ("array", "map")):
        return False
    if declared.members is None:
        return True
    types = [member.type for member in declared.members]
    if declared.name == "struct":
        by_name = {member.name.lower(): member.type for member in declared.members}
        return all(
            str(key).lower() in by_name and can_be_stored_as(value, by_name[str(key).lower()])
            for key, value in container.items()
        )
    items = islice(container.items() if is_mapping else container, _SAMPLED_ELEMENTS)
    if declared.name == "array":
        return all(can_be_stored_as(element, types[0]) for element in items)
    # Arrow gives pandas a map as a list of pairs.
    return all(
        isinstance(pair, tuple) and len(pair) == 2 and all(map(can_be_stored_as, pair, types))
        for pair in items
    )


def _type_name(value: Any) -> str:
    if type(value).__module__ == "numpy":
        if value.ndim:
            return "array"
        value = (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).item()
    name = next((name for cls, name in _TYPE_NAMES if isinstance(value, cls)), UNKNOWN_TYPE.name)
    return "timestamp_ntz" if name == "timestamp" and value.tzinfo is None else name
