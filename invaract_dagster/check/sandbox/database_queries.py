"""Reads the query that a job sends to a database, and rewrites it for Spark where that is easy."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from invaract_dagster.check.sandbox.database_dialects import (
    FOLDS_TO_LOWER,
    casts_in,
    folded_name,
    with_spark_casts,
    with_spark_quotes,
)
from invaract_dagster.contract.names import Name, quoted
from invaract_dagster.spark.sql.references import SqlReferences

_ENDS_CONDITION = frozenset({"EXCEPT", "GROUP", "INTERSECT", "LIMIT", "ORDER", "UNION"})
_ENDS_FROM = _ENDS_CONDITION | {"HAVING", "WHERE", "WINDOW"}
_BEFORE_TABLE = ("FROM", "JOIN", "APPLY", ",")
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
    cast_type: str | None = None
    """The Spark type of a value that the query casts."""
    table: Name | None = None
    """The table that a `*` stands for. It is None if the columns behind it cannot be known."""


class DatabaseQuery(SqlReferences):
    """A query with Spark's way of quoting. `dialect` is the word after `jdbc:` in the address."""

    def __init__(self, text: str, dialect: str) -> None:
        super().__init__(text)
        self._dialect = dialect

    @classmethod
    def of(cls, text: str, dialect: str) -> DatabaseQuery:
        """Return the query for a text in the database's own dialect."""
        return cls(with_spark_quotes(text, dialect), dialect)

    @property
    def tables(self) -> list[Name]:
        """The tables that it reads, less the one-row table of Oracle and MySQL."""
        names = (name.parts for name in self.names() if name.role == "read")
        return [parts for parts in dict.fromkeys(names) if parts[-1].lower() != "dual"]

    @property
    def selects_one_row(self) -> bool:
        """Whether it only computes values, as `SELECT current_version()` does."""
        sources = (self.keywords[at : at + 1] for at in self.positions_after("FROM"))
        return not self.has("UNION") and all(source in (["("], ["DUAL"]) for source in sources)

    def with_functions_as_tables(self, is_declared: Callable[[Name], bool]) -> DatabaseQuery:
        """Return the query with each call of a declared table function as a table of its name."""
        clauses = (self._sources(at - 1) for at in self.positions_after("FROM"))
        for at, _ in chain.from_iterable(clauses):
            name, opening = self.name_at(at)
            if name and self.opens_brackets(opening) and is_declared(name):
                start, end = self.tokens[opening], self.tokens[self.after_brackets(opening) - 1]
                text = f"{self.text[: start.start]} {self.text[end.end :]}"
                return DatabaseQuery(text, self._dialect).with_functions_as_tables(is_declared)
        return self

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
        definitions.append("dual AS (SELECT 1)")
        return f"WITH {', '.join(definitions)} SELECT * FROM ({with_spark_casts(text)})"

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
        return DatabaseQuery("".join(kept), self._dialect)

    def selected_columns(self) -> list[SelectedColumn]:
        """Return the items of the SELECT that gives the result its columns."""
        return list(self._columns_of_query(0, len(self.tokens)))

    def _columns_of_query(self, start: int, end: int) -> Iterator[SelectedColumn]:
        """Yield the items of the outermost SELECT between these tokens."""
        selects = [at for at in self.positions_after("SELECT") if start < at <= end]
        if selects:
            yield from self._columns_of_select(min(selects, key=self._depth_before))

    def _depth_before(self, at: int) -> int:
        return self.tokens[at - 1].depth

    def _columns_of_select(self, start: int) -> Iterator[SelectedColumn]:
        depth = self._depth_before(start)
        if self.keywords[start : start + 2] == ["DISTINCT", "ON"]:
            start = self.after_brackets(start + 2)
        start += self.keywords[start : start + 1] in (["ALL"], ["DISTINCT"])
        end = self._end_of_clause(start, depth, {"FROM", *_ENDS_FROM})
        for first, after in self.list_items(start, end):
            if self.keywords[after - 1] != "*":
                yield self._selected_column(first, after)
                continue
            qualifier = self.tokens[after - 3].identifier.lower() if after - first > 2 else None
            sources = [
                source for source, names in self._sources(end) if qualifier in (None, *names)
            ]
            for source in sources:
                yield from self._columns_of_source(source)
            if not sources:
                yield SelectedColumn("*", "*")

    def _end_of_clause(self, start: int, depth: int, keywords: Collection[str]) -> int:
        ends = (
            at
            for at, token in enumerate(self.tokens[start:], start)
            if token.depth < depth or (token.depth == depth and token.keyword in keywords)
        )
        return next(ends, len(self.tokens))

    def _sources(self, start: int) -> Iterator[tuple[int, list[str]]]:
        """Yield where each source in the FROM clause at this token starts, with its names."""
        if self.keywords[start : start + 1] != ["FROM"]:
            return
        depth = self.tokens[start].depth
        end = self._end_of_clause(start, depth, _ENDS_FROM)
        for at in range(start + 1, end):
            if self._depth_before(at) == depth and self.keywords[at - 1] in _BEFORE_TABLE:
                first = at + (self.keywords[at] == "LATERAL")
                name, after = ((), first) if self.opens_brackets(first) else self.name_at(first)
                after = self.after_brackets(after) if self.opens_brackets(after) else after
                alias = self.name_at(after + (self.keywords[after : after + 1] == ["AS"]))[0]
                yield first, [part.lower() for part in (*name[-1:], *alias)]

    def _columns_of_source(self, at: int) -> Iterator[SelectedColumn]:
        """Yield the columns of a table, a subquery or a common table expression."""
        name = self.name_at(at)[0]
        is_table = name in self.tables and any(
            each.start == self.tokens[at].start for each in self.names()
        )
        body = at if self.opens_brackets(at) else self._common_table_before(at)
        if is_table or body is None:
            yield SelectedColumn("*", "*", table=name if is_table else None)
        else:
            columns = list(self._columns_of_query(body, self.after_brackets(body)))
            yield from columns or [SelectedColumn("*", "*")]

    def _common_table_before(self, use: int) -> int | None:
        """Return where the query opens that an earlier WITH gives the name at this token."""
        name = self.tokens[use].identifier.lower()
        openings = (
            inside - 1
            for inside in self.positions_after("AS", "(")
            if self.tokens[inside - 3].identifier.lower() == name
            and self.after_brackets(inside - 1) <= use
        )
        return max(openings, default=None)

    def _selected_column(self, start: int, end: int) -> SelectedColumn:
        parts, after = self.name_at(start)
        last = self.tokens[end - 1]
        if parts and after == end:
            return SelectedColumn(parts[-1], parts[-1])
        cast_type = self._cast_type(start, end)
        has_alias = (
            not cast_type
            and self.name_at(end - 1)[0]
            and last.keyword != "END"
            and (self.keywords[end - 2] == ")" or self.tokens[end - 2].kind != "sign")
        )
        if has_alias:
            is_renamed = parts and self.keywords[after : end - 1] in ([], ["AS"])
            name = last.identifier if last.kind == "name" else folded_name(last.text, self._dialect)
            cast_type = self._cast_type(start, end - 1 - (self.keywords[end - 2] == "AS"))
            return SelectedColumn(name, parts[-1] if is_renamed else None, cast_type)
        # PostgreSQL names `max(id)` after the function, and `id::text` after the column.
        if parts and self._dialect in FOLDS_TO_LOWER:
            return SelectedColumn(parts[-1].lower(), None, cast_type)
        return SelectedColumn(self.text[self.tokens[start].start : last.end], None, cast_type)

    def _cast_type(self, start: int, end: int) -> str | None:
        """Return the Spark type of the value between these tokens, if all of it is one cast."""
        casts = (cast for cast in casts_in(self) if (cast.start, cast.end) == (start, end))
        return next((cast.spark_type for cast in casts), None)


def is_built_in_name(name: str) -> bool:
    """Return whether some database knows this name without a column, as Oracle does SYSDATE."""
    return _BUILT_IN_NAME.fullmatch(name) is not None
