"""Reads a value from a contract, a YAML file or a test as the Python value of a column type."""

import math
import struct
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from invaract_dagster.contract.types import NUMERIC, DataType
from invaract_dagster.documents.scalars import as_boolean, as_text, as_value, unquoted_scalar

_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
_LARGEST_FLOAT = {"float": Fraction(3.4028234e38), "double": Fraction(1.7976931348623157e308)}
_MAX_EXPONENT = 400
FLOATING = frozenset(_LARGEST_FLOAT)


def number_grid(data_type: DataType) -> tuple[Fraction, Fraction, Fraction]:
    """Return a numeric type's least value, its greatest, and a step that divides all of them.

    A bare `decimal` counts as `decimal(38,18)`, which PySpark gives to a Python `Decimal`.
    """
    if bits := _BITS.get(data_type.name):
        return Fraction(-(2 ** (bits - 1))), Fraction(2 ** (bits - 1) - 1), Fraction(1)
    if largest := _LARGEST_FLOAT.get(data_type.name):
        return -largest, largest, Fraction(1, 2**1074)
    parameters = data_type.parameters or (38, 18)
    precision, scale = (min(abs(int(digits)), _MAX_EXPONENT) for digits in parameters)
    step = Fraction(1, 10**scale)
    return (1 - 10**precision) * step, (10**precision - 1) * step, step


def exact_number(value: object) -> Fraction:
    """Return the number as it is written, so that 0.1 is one tenth. Raise ValueError if none."""
    if isinstance(value, Fraction):
        return value
    try:
        number = Decimal(str(value))
    except ArithmeticError:
        raise ValueError("not a number") from None
    if not number.is_finite() or abs(number.adjusted()) > _MAX_EXPONENT:
        raise ValueError("not a finite number")
    return Fraction(number)


def plain_number(text: str | None) -> Any:
    """Return the finite int or float that YAML reads the text as, or else None."""
    value = as_value(unquoted_scalar((text or "").strip()))
    with suppress(ValueError):
        exact_number(value)
        return None if isinstance(value, str) else value
    return None


def typed_value(value: object, data_type: DataType) -> Any:
    """Convert a value to a scalar type. Raise ValueError if the type cannot hold it.

    >>> typed_value("2026-01-31", DataType("date"))
    datetime.date(2026, 1, 31)
    """
    if data_type.name in NUMERIC:
        return _number(value, data_type)
    convert = _CONVERSIONS.get(data_type.name.partition(" ")[0])
    if convert is None or (converted := convert(value)) is None:
        raise ValueError(f"not a {data_type}")
    return converted


def nearest_floating(number: Fraction | float, data_type: DataType) -> float:
    """Return the nearest value of a `float` or a `double` column, which may be infinite."""
    try:
        code = "f" if data_type.name == "float" else "d"
        return float(struct.unpack(code, struct.pack(f"={code}", float(number)))[0])
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _number(value: object, data_type: DataType) -> int | float | Decimal:
    if data_type.name in FLOATING:
        return nearest_floating(
            value if isinstance(value, Fraction) else float(str(value)), data_type
        )
    number, (least, greatest, step) = exact_number(value), number_grid(data_type)
    if number % step or not least <= number <= greatest:
        raise ValueError(f"does not fit {data_type}")
    if data_type.name != "decimal":
        return int(number)
    return Decimal(f"{number // step}E-{len(str(step.denominator)) - 1}")


def _date(value: object) -> date | None:
    if isinstance(value, str):
        return date.fromisoformat(value)
    return value if isinstance(value, date) and not isinstance(value, datetime) else None


def _timestamp(value: object) -> datetime | None:
    if isinstance(value, datetime):
        return value
    if isinstance(value, str | date):
        return datetime.fromisoformat(str(value).replace("Z", "+00:00"))
    return None


def _binary(value: object) -> bytes | None:
    if isinstance(value, str):
        return value.encode()
    return bytes(value) if isinstance(value, bytes | bytearray) else None


_CONVERSIONS: dict[str, Callable[[object], object]] = {
    "string": as_text,
    "json": as_text,
    "boolean": as_boolean,
    "date": _date,
    "timestamp": _timestamp,
    "timestamp_ntz": _timestamp,
    "time": lambda value: time.fromisoformat(str(value)),
    "binary": _binary,
    "interval": lambda value: value if isinstance(value, timedelta) else None,
}
READABLE_TYPES = frozenset({*NUMERIC, *_CONVERSIONS})
"""The names of the types that `typed_value` can convert to."""
