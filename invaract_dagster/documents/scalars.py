"""Keeps scalars as their author typed them. The key decides whether `1.10` is text or a number."""

import datetime
import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {"true": True, "false": False}
_BOOLEAN_WORDS = _BOOLEANS | {"yes": True, "no": False, "on": True, "off": False}
# Leading zeros, `0x1F` and `12:30` are left out: people mean a code or a time by them.
_INTEGER = re.compile(r"[-+]?(?:0|[1-9](?:_?[0-9]){0,99})")
_FLOAT = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


class Unquoted(str):
    """The text of a YAML scalar that could also be a number or a boolean."""

    __slots__ = ()


class SpelledFloat(float):
    """A number whose `str` is what its author typed, such as `1.10`."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


def unquoted_scalar(text: str) -> str | None:
    if text in _NULLS:
        return None
    return Unquoted(text) if text[0] in "0123456789+-." or text.lower() in _BOOLEANS else text


def as_text(value: object) -> str | None:
    """Return any scalar's text, and None for a null, a list or a mapping."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.date):
        return value.isoformat()
    return str(value) if isinstance(value, int | float | Decimal) else None


def as_boolean(value: object) -> bool | None:
    return _BOOLEAN_WORDS.get((as_text(value) or "").strip().lower())


def as_integer(value: object) -> int | None:
    text = (as_text(value) or "").strip()
    return int(text) if _INTEGER.fullmatch(text) else None


def as_value(value: object) -> Any:
    """Convert to plain JSON values, for a key whose type no model fixes. Dates stay text."""
    if isinstance(value, Unquoted):
        return _number_or_boolean(str(value))
    if isinstance(value, Mapping):
        return {as_text(key) or str(key): as_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_value(item) for item in value]
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if (text := as_text(value)) is None:
        raise ValueError(f"a {type(value).__name__} cannot be stored as JSON")
    return text


def as_spelled_value(value: object) -> Any:
    """Convert as `as_value` does, but keep as text a scalar that JSON would spell differently.

    The type of a column then decides whether `+15550100` or `1.10` is a number.
    """
    if isinstance(value, Mapping):
        return {as_text(key) or str(key): as_spelled_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_spelled_value, value))
    plain = as_value(value)
    return as_text(value) if isinstance(value, Unquoted) and json.dumps(plain) != value else plain


def _number_or_boolean(text: str) -> bool | int | float | str:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
        return number if str(number) == text else SpelledFloat(text)
    return _BOOLEANS.get(text.lower(), text)
