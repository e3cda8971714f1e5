"""Reads a list of keys and values in a SQL statement, such as that of OPTIONS or TBLPROPERTIES."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from invaract_dagster.spark.lexer import Token
from invaract_dagster.spark.sql.statement import SqlStatement

_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED_SPACES = {"n": "\n", "r": "\r", "t": "\t"}


class SqlProperty(NamedTuple):
    key: str
    value: str
    key_start: int
    """Where the key starts in the statement's text."""
    key_end: int


def properties_at(statement: SqlStatement, opening: int) -> Iterator[SqlProperty]:
    """Yield each property in the parentheses that open at this token."""
    tokens = statement.tokens
    for start, end in statement.list_items(opening + 1, statement.after_brackets(opening) - 1):
        parts, after = statement.name_at(start)
        key = ".".join(parts) or text_value(tokens[start:after])
        value = [token for token in tokens[after:end] if token.keyword != "="]
        yield SqlProperty(key, text_value(value), tokens[start].start, tokens[after - 1].end)


def text_value(tokens: Sequence[Token]) -> str:
    """Return the text that these literals spell, less their quotes and escapes."""
    text = ""
    for at, token in enumerate(tokens):
        if token.kind != "string":
            text += token.text
        elif token.text[0] in "rR":
            text += token.text[2:-1]
        else:
            # The lexer splits a literal at a doubled quote.
            text += token.text[0] if at and tokens[at - 1].end == token.start else ""
            text += _ESCAPE.sub(
                lambda escape: _ESCAPED_SPACES.get(escape[1], escape[1]), token.text[1:-1]
            )
    return text
