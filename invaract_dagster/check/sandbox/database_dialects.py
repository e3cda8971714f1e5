"""Translates a database's quotes, hints and casts into Spark SQL.

A dialect is the word after `jdbc:` in the database's address.
"""

from __future__ import annotations

import re
from functools import partial
from typing import NamedTuple

from invaract_dagster.contract.names import quoted
from invaract_dagster.spark.sql.statement import SqlStatement

FOLDS_TO_LOWER = ("postgresql", "redshift")
_FOLDS_TO_UPPER = ("db2", "derby", "h2", "oracle", "snowflake")
_DOUBLE_QUOTES_TEXT = ("mariadb", "mysql")
_BRACKETS_NAMES = ("jtds", "sqlite", "sqlserver")
_QUOTED = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)|(?:\b[NE])?'(?P<text>(?:[^']|'')*)'
      | "(?P<name>(?:[^"]|"")*)" | \[(?P<bracketed>[^\]]*)\] | `[^`]*`
      | (?P<name_with_sign>\b[^\W\d]\w*\$[\w$]*)""",
    re.VERBOSE | re.DOTALL,
)
_NO_EFFECT_ON_COLUMNS = re.compile(
    r"""(?P<quoted>'(?:\\.|[^'\\])*'|`[^`]*`) | (?<=\bSELECT)\s+TOP\s*(?:\(\s*\d+\s*\)|\d+)
      | (?:\bWITH\s*)?\(\s*NOLOCK\s*\) | \bFETCH\s+(?:FIRST|NEXT)\s+\d*\s*ROWS?\s+ONLY | ;\s*$
      | (?<=\bAS)\s+(?:NOT\s+)?MATERIALIZED(?=\s*\()""",
    re.VERBOSE | re.IGNORECASE,
)
_SPARK_TYPES = {
    r"n?(var)?char2?|character( varying)?|n?text|n?clob|uuid|uniqueidentifier|jsonb?": "string",
    r"(small)?datetime2?|timestamp(tz| with(out)? time zone)?": "timestamp",
    r"date": "date",
    r"bit|bool(ean)?": "boolean",
    r"int2|smallint": "smallint",
    r"int4?|integer": "int",
    r"int8|bigint|signed( integer)?": "bigint",
    r"float8?|double( precision)?": "double",
    r"(var)?binary|bytea|blob": "binary",
    r"decimal|numeric|number": "decimal",
}
_TYPE = re.compile(
    rf"(?P<name>{'|'.join(_SPARK_TYPES)})\b"
    r"(?:\s*\(\s*(?P<size>\d+(?:\s*,\s*\d+)?|max)\s*\))?(?!\s*[\[(])",
    re.IGNORECASE,
)
_MOST_DIGITS = 38


class DatabaseCast(NamedTuple):
    """A `CAST`, a `CONVERT` or a `::`. Its positions are indexes of tokens."""

    start: int
    end: int
    value: tuple[int, int]
    spark_type: str
    has_style: bool = False
    """Whether it is a `CONVERT` with a style, which gives other values than Spark's cast."""


def with_spark_quotes(text: str, dialect: str) -> str:
    """Return the query with Spark's way of quoting, and without comments, hints and row limits."""
    text = _QUOTED.sub(partial(_quoted_for_spark, dialect), text)
    return _NO_EFFECT_ON_COLUMNS.sub(lambda match: match["quoted"] or "", text)


def folded_name(name: str, dialect: str) -> str:
    """Return a name that has no quotes in the case that the database gives it."""
    if dialect in _FOLDS_TO_UPPER:
        return name.upper()
    return name.lower() if dialect in FOLDS_TO_LOWER else name


def with_spark_casts(text: str) -> str:
    """Return the query with Spark's own cast in place of each that has the same effect."""
    query = SqlStatement(text)
    for cast in casts_in(query):
        tokens, (first, after) = query.tokens, cast.value
        start, end = tokens[cast.start].start, tokens[cast.end - 1].end
        in_spark = f"CAST({text[tokens[first].start : tokens[after - 1].end]} AS {cast.spark_type})"
        if not cast.has_style and text[start:end] != in_spark:
            return with_spark_casts(text[:start] + in_spark + text[end:])
    return text


def casts_in(query: SqlStatement) -> list[DatabaseCast]:
    """Return the casts to the types that Spark's JDBC reader is known to have a type for."""
    found = [_cast_after_colons(query, at) for at in query.positions_after(":", ":")]
    found += [_cast_call(query, at) for at in query.positions_after("CAST", "(")]
    found += [_convert_call(query, at) for at in query.positions_after("CONVERT", "(")]
    return [cast for cast in found if cast and cast.value[0] < cast.value[1]]


def _cast_call(query: SqlStatement, inside: int) -> DatabaseCast | None:
    end = query.after_brackets(inside - 1)
    last_as = max((at for at in range(inside, end) if query.keywords[at] == "AS"), default=end)
    spark_type, after = _type_at(query, last_as + 1)
    if not spark_type or after != end - 1:
        return None
    return DatabaseCast(inside - 2, end, (inside, last_as), spark_type)


def _convert_call(query: SqlStatement, inside: int) -> DatabaseCast | None:
    """Read SQL Server's `CONVERT(type, value, style)`, or MySQL's `CONVERT(value, type)`."""
    end = query.after_brackets(inside - 1)
    arguments = query.list_items(inside, end - 1)
    if len(arguments) < 2:
        return None
    for (first, after), value in (arguments[:2], arguments[1::-1]):
        spark_type, after_type = _type_at(query, first)
        if spark_type and after_type == after:
            return DatabaseCast(inside - 2, end, value, spark_type, len(arguments) > 2)
    return None


def _cast_after_colons(query: SqlStatement, type_start: int) -> DatabaseCast | None:
    spark_type, end = _type_at(query, type_start)
    tokens, start = query.tokens, type_start - 3
    if not spark_type or start < 0 or query.keywords[start] in ("END", "]"):
        return None
    if query.keywords[start] == ")":
        depth = tokens[start].depth
        start = max((at for at in range(start) if tokens[at].depth == depth), default=0)
        is_call = query.is_kind(start - 1, "word") and tokens[start - 1].end == tokens[start].start
        start -= is_call
    while start > 1 and query.keywords[start - 1] == ".":
        start -= 2
    if query.keywords[start - 1] == ":":
        return None  # The cast before it in a chain is translated first.
    return DatabaseCast(start, end, (start, type_start - 2), spark_type)


def _type_at(query: SqlStatement, at: int) -> tuple[str | None, int]:
    """Return Spark's type for the one that starts at a token, and the index after it."""
    match = _TYPE.match(query.text, query.tokens[at].start) if at < len(query.tokens) else None
    if not match:
        return None, at
    name = match["name"].lower()
    spark_type = next(own for names, own in _SPARK_TYPES.items() if re.fullmatch(names, name))
    if spark_type == "decimal":
        precision = (match["size"] or "").partition(",")[0].strip()
        fits = precision.isdecimal() and int(precision) <= _MOST_DIGITS
        spark_type = f"decimal({match['size']})" if fits else f"decimal({_MOST_DIGITS},18)"
    return spark_type, sum(token.start < match.end() for token in query.tokens)


def _quoted_for_spark(dialect: str, match: re.Match[str]) -> str:
    if match["comment"]:
        return " "
    if match["text"] is not None:
        return "'" + match["text"].replace("\\", "\\\\").replace("''", "\\'") + "'"
    if match["name"] is not None and dialect not in _DOUBLE_QUOTES_TEXT:
        return quoted([match["name"].replace('""', '"')])
    if match["bracketed"] is not None and dialect in _BRACKETS_NAMES:
        return quoted([match["bracketed"]])
    return quoted([match[0]]) if match["name_with_sign"] else match[0]
