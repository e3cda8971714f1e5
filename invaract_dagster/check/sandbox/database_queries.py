"""Reads the query that a job sends to a database, and rewrites it for Spark where that is easy."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from invaract_dagster.contract.names import Name, quoted
from invaract_dagster.spark.sql.references import SqlReferences

_QUOTED = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)|(?:\b[NE])?'(?P<text>(?:[^']|'')*)'
      | "(?P<name>(?:[^"]|"")*)" | \[(?P<bracketed>[^\]]*)\] | `[^`]*`""",
    re.VERBOSE | re.DOTALL,
)
_NO_EFFECT_ON_COLUMNS = re.compile(
    r"""(?P<quoted>'(?:\\.|[^'\\])*'|`[^`]*`) | (?<=\bSELECT)\s+TOP\s*(?:\(\s*\d+\s*\)|\d+)
      | (?:\bWITH\s*)?\(\s*NOLOCK\s*\) | \bFETCH\s+(?:FIRST|NEXT)\s+\d*\s*ROWS?\s+ONLY | ;\s*$""",
    re.VERBOSE | re.IGNORECASE,
)
_DOUBLE_QUOTES_TEXT = ("mariadb", "mysql")
_BRACKETS_NAMES = ("jtds", "sqlite", "sqlserver")
_FOLDS_TO_LOWER = ("postgresql", "redshift")
_FOLDS_TO_UPPER = ("db2", "derby", "h2", "oracle", "snowflake")
_ENDS_CONDITION = frozenset({"EXCEPT", "GROUP", "INTERSECT", "LIMIT", "ORDER", "UNION"})
_BUILT_IN_NAME = re.compile(
    r"""(current|utc)_\w+|local(time|timestamp)|sys(date|timestamp)|row(id|num)|ora_rowscn|level
      | ctid|xmin|xmax|yy|yyyy|qq|mm|dd|wk|hh|mi|ss|ms""",
    re.VERBOSE | re.IGNORECASE,
)


class SelectedColumn(NamedTuple):
    """An item in a query's SELECT list."""

    name: str
    """The name that the database gives it, or `*`."""
    column: str | None
    """The column that it selects, perhaps under an alias. It is None for a computed value."""


class DatabaseQuery(SqlReferences):
    """A query with Spark's way of quoting. `dialect` is the word after `jdbc:` in the address."""

    def __init__(self, text: str, dialect: str) -> None:
        self._dialect = dialect
        text = _QUOTED.sub(self._quoted_for_spark, text)
        super().__init__(_NO_EFFECT_ON_COLUMNS.sub(lambda match: match["quoted"] or "", text))

    @property
    def tables(self) -> list[Name]:
        """The tables that it reads, less the one-row table of Oracle and MySQL."""
        names = (name.parts for name in self.names() if name.role == "read")
        return [parts for parts in dict.fromkeys(names) if parts[-1].lower() != "dual"]

    def on_folders(self, folders: Mapping[Name, str]) -> str:
        """Return a query for Spark that reads each table from its folder of Parquet files."""
        aliases: dict[Name, str] = {}
        for table in folders:
            is_taken = table[-1].lower() in map(str.lower, aliases.values())
            aliases[table] = f"{table[-1]}_{len(aliases)}" if is_taken else table[-1]
        text = self.text
        for name in reversed(list(self.names())):
            table = name.parts if name.role == "read" else name.parts[:-1]
            if table in aliases:
                renamed = quoted((aliases[table], *name.parts[len(table) :]))
                text = text[: name.start] + renamed + text[name.end :]
        definitions = [
            f"{quoted([aliases[table]])} AS (SELECT * FROM parquet.{quoted([folder])})"
            for table, folder in folders.items()
        ]
        return f"WITH {', '.join([*definitions, 'dual AS (SELECT 1)'])} SELECT * FROM ({text})"

    def without_conditions(self) -> DatabaseQuery:
        """Return the query without its WHERE clauses, which do not change its columns."""
        kept, skipped_depth = [], None
        for token, following in zip(self.tokens, [*self.tokens[1:], None], strict=True):
            if skipped_depth is not None and (
                token.depth < skipped_depth
                or (token.depth == skipped_depth and token.keyword in _ENDS_CONDITION)
            ):
                skipped_depth = None
            if skipped_depth is None and token.keyword == "WHERE":
                skipped_depth = token.depth
                kept.append("WHERE true ")
            if skipped_depth is None:
                kept.append(self.text[token.start : following.start if following else None])
        query = DatabaseQuery("", self._dialect)
        query.text = "".join(kept)
        return query

    def selected_columns(self) -> list[SelectedColumn]:
        """Return the items of the SELECT that gives the result its columns."""
        selects = list(self.positions_after("SELECT"))
        start = min(selects, key=lambda at: self.tokens[at - 1].depth, default=None)
        return [] if start is None else list(self._columns_of_select(start))

    def _columns_of_select(self, start: int) -> Iterator[SelectedColumn]:
        depth = self.tokens[start - 1].depth
        if self.keywords[start : start + 2] == ["DISTINCT", "ON"]:
            start = self.after_brackets(start + 2)
        start += self.keywords[start : start + 1] in (["ALL"], ["DISTINCT"])
        ends = (
            at
            for at, token in enumerate(self.tokens[start:], start)
            if token.depth < depth or (token.depth == depth and token.keyword in ("FROM", "UNION"))
        )
        end = next(ends, len(self.tokens))
        for first, after in self.list_items(start, end):
            is_all = self.keywords[after - 1] == "*"
            if is_all and self.keywords[end : end + 3] == ["FROM", "(", "SELECT"]:
                yield from self._columns_of_select(end + 3)
            else:
                yield SelectedColumn("*", "*") if is_all else self._selected_column(first, after)

    def _selected_column(self, start: int, end: int) -> SelectedColumn:
        parts, after = self.name_at(start)
        last = self.tokens[end - 1]
        if parts and after == end:
            return SelectedColumn(parts[-1], parts[-1])
        has_alias = (
            self.name_at(end - 1)[0]
            and last.keyword != "END"
            and (self.keywords[end - 2] == ")" or self.tokens[end - 2].kind != "sign")
        )
        if has_alias:
            is_renamed = parts and self.keywords[after : end - 1] in ([], ["AS"])
            name = last.identifier if last.kind == "name" else self._folded(last.text)
            return SelectedColumn(name, parts[-1] if is_renamed else None)
        # PostgreSQL names `max(id)` after the function, and `id::text` after the column.
        if parts and self._dialect in _FOLDS_TO_LOWER:
            return SelectedColumn(parts[-1].lower(), None)
        return SelectedColumn(self.text[self.tokens[start].start : last.end], None)

    def _folded(self, name: str) -> str:
        if self._dialect in _FOLDS_TO_UPPER:
            return name.upper()
        return name.lower() if self._dialect in _FOLDS_TO_LOWER else name

    def _quoted_for_spark(self, match: re.Match[str]) -> str:
        if match["comment"]:
            return " "
        if match["text"] is not None:
            return "'" + match["text"].replace("\\", "\\\\").replace("''", "\\'") + "'"
        if match["name"] is not None and self._dialect not in _DOUBLE_QUOTES_TEXT:
            return _in_backticks(match["name"].replace('""', '"'))
        if match["bracketed"] is not None and self._dialect in _BRACKETS_NAMES:
            return _in_backticks(match["bracketed"])
        return match[0]


def is_built_in_name(name: str) -> bool:
    """Return whether some database knows this name without a column, as Oracle does SYSDATE."""
    return _BUILT_IN_NAME.fullmatch(name) is not None


def _in_backticks(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
