"""Parses the statements that define a table or a view, and change none of its rows themselves.

They concern the guard only if they name a declared output. So what follows the name is parsed on
request, and a clause that is not understood stops no other statement.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from invaract_dagster.contract.names import Name
from invaract_dagster.spark.sql.reader import Reader, UnsupportedStatementError
from invaract_dagster.writes.model import SaveMode

_VARIABLE = re.compile(r"\$\{[\w.:-]+\}")
_AFTER_TYPE = ("NOT", "COMMENT", "DEFAULT", "FIRST", "AFTER", "GENERATED")


@dataclass
class StorageClauses:
    """What USING, OPTIONS and LOCATION say. A LOCATION is the option `path`."""

    provider: str | None = None
    options: dict[str, str] = field(default_factory=dict)

    def read_clause(self, reader: Reader) -> bool:
        """Read one of these clauses, and return whether one was there."""
        if reader.take("USING"):
            self.provider = ".".join(reader.name())
        elif reader.take("OPTIONS"):
            self.options.update(map(_table_option, reader.items()))
        elif reader.take("LOCATION"):
            self.options["path"] = reader.string()
        else:
            return False
        return True


def _table_option(item: Reader) -> tuple[str, str]:
    key = item.string() if item.is_string() else ".".join(item.name())
    item.take("=")
    value = item.string() if item.is_string() else item.identifier()
    item.expect_end()
    return key.lower(), value


@dataclass(frozen=True)
class Definition:
    name: Name
    rest: Reader
    """The tokens after the name."""


@dataclass(frozen=True)
class ViewDefinition(Definition):
    mode: SaveMode | None

    def columns_and_query(self) -> tuple[list[str], str | None]:
        items = self.rest.copy().items() if self.rest.peek() == "(" else []
        query = next((clause.query() for clause in self.rest.clauses("AS")), None)
        return [item.identifier() for item in items], query


class ViewDrop(Definition):
    """A DROP VIEW."""


@dataclass(frozen=True)
class TableDefinition(Definition):
    """A CREATE TABLE with no query."""

    replaces: bool

    def storage(self) -> StorageClauses:
        storage, reader = StorageClauses(), self.rest.copy()
        while reader.peek():
            if reader.tokens[reader.position].depth or not storage.read_clause(reader):
                reader.position += 1
        return storage


class ManagedTable(Definition):
    """A CREATE TABLE that gives no folder, so a table that it makes has no earlier rows."""


class PropertyChange(Definition):
    def keys(self) -> list[str]:
        items = self.rest.copy().items()
        return [item.tokens[0].text.strip("'\"`") for item in items if item.tokens]


class NewPartitions(Definition):
    def locations(self) -> list[str]:
        return [clause.string() for clause in self.rest.clauses("LOCATION")]


class NewColumns(Definition):
    def columns(self) -> Iterator[tuple[Name, str]]:
        """Yield the path to each column, and the text of its type."""
        tokens = self.rest.tokens[1:-1] if self.rest.peek() == "(" else self.rest.tokens
        # A type such as a map has commas too, and a struct's fields have clauses of their own.
        commas, type_ends, nesting = [-1], [], 0
        for at, token in enumerate(tokens):
            nesting += {"<": 1, ">": -1}.get(token.keyword, 0)
            if token.depth == tokens[0].depth and nesting <= 0:
                commas += [at] if token.keyword == "," else []
                type_ends += [at] if token.keyword in _AFTER_TYPE else []
        for comma, end in pairwise([*commas, len(tokens)]):
            item = Reader(self.rest.sql, tokens[comma + 1 : end])
            path = item.name()
            ends = (at - comma - 1 for at in [*type_ends, end] if at <= end)
            type_end = next((at for at in ends if at > item.position), None)
            if type_end is None:
                raise UnsupportedStatementError("a new column has no type")
            yield path, item.text_of(item.position, type_end)


@dataclass(frozen=True)
class ComputedName:
    """A definition whose name only the server knows, split around the query for that name."""

    before: str
    query: str
    after: str


def computed_name(reader: Reader) -> Iterator[ComputedName]:
    """Read the `IDENTIFIER(...)` that stands here, or else the statement's first `${variable}`.

    Any other name that could not be read is one that Spark rejects too.
    """
    sql, start = reader.sql, reader.position
    if reader.take("IDENTIFIER ("):
        ends = (token.end for token in reader.tokens[reader.position :] if not token.depth)
        begin, end = reader.tokens[start].start, next(ends, len(sql))
        if "${" not in (expression := sql[reader.tokens[start].end : end]):
            yield ComputedName(sql[:begin], f"SELECT {expression}", f" {sql[end:]}")
            return
    if found := _VARIABLE.search(sql):
        yield ComputedName(sql[: found.start()], f"SELECT r'{found[0]}'", sql[found.end() :])
