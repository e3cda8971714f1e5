"""Makes a text that a regular expression or a LIKE pattern matches."""

from __future__ import annotations

import re
import string
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

_PARSER = import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_CHARACTERS = "1aA" + string.printable
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}


def text_matching_regex(regex: str, group: int = 0, content: str | None = None) -> str:
    r"""Return a short text that matches, with this content in one group, or raise `re.error`.

    >>> text_matching_regex(r"^(?<kind>[A-Z]{2})-(\d+)$", 2, "42")
    'AA-42'
    """
    in_python = re.sub(r"\(\?<(?=\w)", "(?P<", regex)
    parsed = _PARSER.parse(in_python)
    for text in (_text_of(parsed, {group: content} if content else {}), _text_of(parsed, {})):
        if re.search(in_python, text):
            return text
    raise re.error("no matching text was found")


def text_matching_like(pattern: str) -> str:
    """Return a text that a LIKE pattern matches.

    >>> text_matching_like("%@shop._")
    '1@shop.1'
    """
    return re.sub(r"\\(.)|[%_]", lambda part: part[1] or "1", pattern)


def _text_of(parts: Iterable[tuple[Any, Any]], groups: dict[int, str]) -> str:
    text = ""
    for code, value in parts:
        match code.name:
            case "LITERAL":
                text += chr(value)
            case "ANY" | "IN" | "NOT_LITERAL":
                text += next((each for each in _CHARACTERS if _accepts(code, value, each)), "")
            case "BRANCH":
                text += _text_of(value[1][0], groups)
            case "SUBPATTERN":
                text += groups.get(value[0]) or _text_of(value[-1], groups)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                text += _text_of(value[2], groups) * max(value[0], 1)
    return text


def _accepts(code: Any, value: Any, character: str) -> bool:
    """Return whether one part of a parsed expression, or of a set in it, matches the character."""
    match code.name:
        case "LITERAL" | "NOT_LITERAL":
            return bool((ord(character) == value) == (code.name == "LITERAL"))
        case "RANGE":
            return bool(value[0] <= ord(character) <= value[1])
        case "CATEGORY":
            is_member = re.match(_CATEGORIES[value.name.rpartition("_")[2]], character)
            return bool(is_member) != ("_NOT_" in value.name)
        case "IN":
            is_negated = bool(value[0][0].name == "NEGATE")
            members = value[is_negated:]
            return any(_accepts(kind, own, character) for kind, own in members) != is_negated
    return True
