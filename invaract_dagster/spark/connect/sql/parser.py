"""Parses a SQL statement into the changes that it would make, leaving its query as text.

Only the head of a statement is parsed, and strictly: what is not recognized is not allowed.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from invaract_dagster.spark.backups.catalog import RemovalClauses
from invaract_dagster.spark.connect.sql.tokens import (
    QUERY_STARTS,
    Reader,
    UnsupportedStatementError,
)
from invaract_dagster.spark.iceberg import MAIN, Argument
from invaract_dagster.spark.places import Name
from invaract_dagster.writes.model import Operation, SaveMode

_NAME = r"[^ ]+(?:\ \.\ [^ ]+)*"
# These change no rows. commands/definitions.py also checks those that define a table or a view.
_HARMLESS = re.compile(
    rf"""( SHOW | DESC | DESCRIBE | SET | RESET | USE | CACHE | UNCACHE | CLEAR | ANALYZE
        | COMMENT | MSCK | REPAIR | LIST | ADD | DECLARE | OPEN | FETCH | CLOSE
        | OPTIMIZE | VACUUM | REORG | GENERATE
        | REFRESH (?!\ MATERIALIZED\ VIEW|\ STREAMING\ TABLE)
        | EXPLAIN (?!(\ \w+)?\ (CALL|EXECUTE|BEGIN|EXPLAIN|\$)|.*\ WITH\ SCHEMA\ EVOLUTION)
        | (CREATE(\ OR\ REPLACE)?|ALTER|DROP) (\ GLOBAL)? (\ TEMP|\ TEMPORARY)?
          \ (VIEW|FUNCTION|VARIABLE|VAR|INDEX)
        | CREATE\ (DATABASE|SCHEMA|NAMESPACE)
        | ALTER\ (DATABASE|SCHEMA|NAMESPACE)\ {_NAME}
          \ ((UN)?SET\ (DB)?PROPERTIES|DEFAULT\ COLLATION)
        | ALTER\ TABLE\ {_NAME}
          \ ( (UN)?SET\ TBLPROPERTIES | ADD | RECOVER\ PARTITIONS | CLUSTER\ BY | WRITE
            | DROP\ (CONSTRAINT|FEATURE|BRANCH|TAG) | (DROP|REPLACE)\ PARTITION\ FIELD
            | (SET|DROP)\ IDENTIFIER\ FIELDS | (CREATE|REPLACE|CREATE\ OR\ REPLACE)\ TAG )
        )(\ |$)""",
    re.VERBOSE,
)
_KEEPS_COLUMN_TYPE = re.compile(
    rf"""{_NAME}\ ( COMMENT(\ \?)+ | (SET|DROP)\ NOT\ NULL | DROP\ DEFAULT | SET\ DEFAULT\ .+
                  | FIRST | AFTER\ [^ ]+ | SYNC\ IDENTITY )""",
    re.VERBOSE,
)
_LABELLED_SCRIPT = re.compile(r"\S+ : BEGIN ")
_ROW_CHANGES = ("MERGE", "UPDATE", "DELETE")


@dataclass(frozen=True)
class Insert:
    table: Name
    query: str
    mode: SaveMode
    partition: dict[str, bool] = field(default_factory=dict)
    """Each column of the PARTITION clause, and whether the clause gives its value."""
    columns: tuple[str, ...] = ()
    by_name: bool = False
    replaces: str | None = None
    """The condition or the keys by which a REPLACE clause selects rows."""
    partition_values: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Creation:
    """A CREATE TABLE AS SELECT, or an INSERT OVERWRITE DIRECTORY if `table` is None."""

    table: Name | None
    query: str
    mode: SaveMode
    provider: str | None
    options: dict[str, str]
    partition_keys: tuple[str, ...]


@dataclass(frozen=True)
class Removal:
    name: Name
    operation: Operation
    in_part: bool = False
    is_namespace: bool = False
    partition_values: tuple[str, ...] = field(default=(), compare=False)
    clauses: RemovalClauses = field(default=RemovalClauses(), compare=False)


@dataclass(frozen=True)
class Assignment:
    """A SET VARIABLE, whose query's result counts as fetched to the driver."""

    query: str


@dataclass(frozen=True)
class Renaming:
    table: Name
    new_name: Name


@dataclass(frozen=True)
class ColumnRestated:
    """An ALTER that states a column's type, as Hive's `CHANGE COLUMN id id long` does."""

    table: Name


@dataclass(frozen=True)
class MainReplaced:
    """An ALTER that sets the main branch of an Iceberg table to a snapshot."""

    table: Name
    snapshot: int


@dataclass(frozen=True)
class ProcedureCall:
    procedure: Name
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Unknown:
    kind: str


Change = (
    Insert
    | Creation
    | Removal
    | Assignment
    | Renaming
    | ColumnRestated
    | MainReplaced
    | ProcedureCall
    | Unknown
)


def changes_in(sql: str) -> list[Change]:
    reader = Reader(sql)
    keywords = " ".join(token.keyword for token in reader.tokens)
    if _LABELLED_SCRIPT.match(keywords):
        return [Unknown("BEGIN")]
    if reader.take("SET VAR") or reader.take("SET VARIABLE"):
        return _assignment(reader)
    if not reader.tokens or _HARMLESS.match(keywords):
        return []
    if reader.peek() in (*QUERY_STARTS, "INSERT", *_ROW_CHANGES):
        return list(_inserts(reader))
    if reader.take("CREATE TABLE") or reader.take("CREATE EXTERNAL TABLE"):
        return _create(reader, "ignore" if reader.take("IF NOT EXISTS") else "error")
    if reader.take("CREATE OR REPLACE TABLE") or reader.take("REPLACE TABLE"):
        return _create(reader, "overwrite")
    if reader.take("ALTER TABLE"):
        return _alteration(reader, reader.name())
    if reader.take("CALL"):
        return [ProcedureCall(reader.name(), tuple(map(_argument, reader.items())))]
    return _removal(reader)


def with_query(sql: str, query: str) -> str | None:
    """Return a statement that writes one query with this query in its place, and else None."""
    changes = changes_in(sql)
    if len(changes) != 1 or not isinstance(write := changes[0], Insert | Creation):
        return None
    tokens = Reader(sql).tokens
    # The CTEs or the FROM that stand before an INSERT belong to its query.
    start = 0
    if tokens[0].keyword in QUERY_STARTS:
        start = next(
            token.start
            for token, following in pairwise(tokens)
            if (token.keyword, token.depth) == ("INSERT", 0)
            and following.keyword in ("INTO", "OVERWRITE")
        )
    own = write.query[start:]
    end = sql.rfind(own, start, tokens[-1].end)
    if end <= start or not sql.startswith(write.query[:start]):
        return None
    # An alias may follow a query in parentheses.
    return f"{sql[start:end]} {f'({query})' if own[0] == '(' else query}{sql[end + len(own) :]}"


def positional_parameters_in(sql: str) -> int:
    return sum(token.text == "?" for token in Reader(sql).tokens)


def table_created_by(sql: str) -> Name | None:
    """Return the table that a statement creates if it is absent, unless it is given a location."""
    reader = Reader(sql)
    if not any(map(reader.take, ("CREATE TABLE", "CREATE OR REPLACE TABLE"))):
        return None
    reader.take("IF NOT EXISTS")
    name = reader.name()
    clauses = {token.keyword for token in reader.tokens[reader.position :] if not token.depth}
    has_path = "OPTIONS" in clauses and re.search(r"\bpath\b", sql, re.IGNORECASE)
    return None if has_path or "LOCATION" in clauses else name


def _alteration(reader: Reader, table: Name) -> list[Change]:
    if reader.take("DROP PARTITION") or reader.take("DROP IF EXISTS PARTITION"):
        return [_partition_removal(reader, table)]
    if reader.take("RENAME TO"):
        return [Renaming(table, reader.name())]
    if reader.take("ALTER") or reader.take("CHANGE"):
        reader.take("COLUMN")
        rest = reader.tokens[reader.position :]
        text = " ".join("\n" if it.keyword == "," and not it.depth else it.keyword for it in rest)
        keeps_types = all(map(_KEEPS_COLUMN_TYPE.fullmatch, text.split(" \n ")))
        return [] if keeps_types else [ColumnRestated(table)]
    if any(reader.take(f"{it} BRANCH") for it in ("CREATE", "REPLACE", "CREATE OR REPLACE")):
        reader.take("IF NOT EXISTS")
        if reader.identifier() != MAIN or not reader.take("AS OF VERSION"):
            return []
        if reader.peek().isdecimal():
            return [MainReplaced(table, int(reader.identifier()))]
    return [Unknown("ALTER TABLE")]


def _argument(item: Reader) -> Argument:
    name = None
    if [token.keyword for token in item.tokens[1:3]] == ["=", ">"]:
        name = item.identifier()
        item.expect("= >")
    if len(item.tokens) != item.position + 1:
        return name, None
    if item.is_string():
        text = item.tokens[item.position].text
        return name, None if "${" in text or "\\" in text else item.string()
    number = item.peek().removesuffix("L")
    return name, number if number.isdecimal() else None


def _assignment(reader: Reader) -> list[Change]:
    equals = next((it for it in reader.tokens if it.keyword == "=" and not it.depth), None)
    if equals is None or not any(token.keyword in QUERY_STARTS[:4] for token in reader.tokens):
        return []
    return [Assignment(f"SELECT {reader.sql[equals.end :]}")]


def _removal(reader: Reader) -> list[Change]:
    kind = " ".join(token.keyword for token in reader.tokens[:2] if token.kind == "word")
    if any(reader.take(f"DROP {it}") for it in ("DATABASE", "SCHEMA", "NAMESPACE")):
        reader.take("IF EXISTS")
        name = reader.name()
        is_empty = reader.take("RESTRICT") or not reader.peek()
        return [] if is_empty else [Removal(name, "drop", is_namespace=True)]
    if reader.take("DROP TABLE"):
        reader.take("IF EXISTS")
        return [Removal(reader.name(), "drop", clauses=RemovalClauses(reader.take("PURGE")))]
    if reader.take("TRUNCATE TABLE"):
        table = reader.name()
        in_part = reader.take("PARTITION")
        return [_partition_removal(reader, table) if in_part else Removal(table, "truncate")]
    return [Unknown(kind or "This statement")]


def _inserts(reader: Reader) -> Iterator[Insert | Creation]:
    """Parse each INSERT, giving it any CTEs or shared FROM that stand before the first one."""
    outer = [(at, token) for at, token in enumerate(reader.tokens) if not token.depth]
    for (_, before), (_, token) in pairwise([(0, outer[0][1]._replace(text=")")), *outer]):
        follows_ctes = before.text == ")" and reader.peek() in ("WITH", *_ROW_CHANGES)
        if follows_ctes and token.keyword in _ROW_CHANGES:
            raise UnsupportedStatementError(f"{token.keyword} is not verified")
        if token.keyword == "$" and reader.peek() != "SELECT":
            raise UnsupportedStatementError("a ${variable} may change what the statement does")
    starts = [
        at
        for (at, token), (_, following) in pairwise(outer)
        if token.keyword == "INSERT" and following.keyword in ("INTO", "OVERWRITE", "WITH")
    ]
    if reader.peek() == "INSERT" and not starts:
        raise UnsupportedStatementError("this form of INSERT is not understood")
    shared = reader.sql[: reader.tokens[starts[0]].start] if starts else ""
    for start, end in pairwise([*starts, len(reader.tokens)]):
        yield _insert(Reader(reader.text_of(start, end)), shared)


def _insert(reader: Reader, shared: str) -> Insert | Creation:
    if reader.take("INSERT OVERWRITE DIRECTORY") or reader.take("INSERT OVERWRITE LOCAL DIRECTORY"):
        options = {"path": reader.string()} if reader.peek() == "?" else {}
        provider, more, _ = _table_clauses(reader)
        return Creation(None, shared + reader.query(), "overwrite", provider, options | more, ())
    mode: SaveMode = "append" if reader.take("INSERT INTO") else "overwrite"
    if mode == "overwrite":
        reader.expect("INSERT OVERWRITE")
    reader.take("TABLE")
    table = reader.name()
    if reader.take("AS"):
        reader.identifier()
    specs = reader.items() if reader.take("PARTITION") else []
    values = _literal_values(specs)
    partition = {spec.identifier(): bool(spec.peek()) for spec in specs}
    reader.take("IF NOT EXISTS")
    has_columns = reader.peek() == "(" and not reader.opens_query()
    columns = tuple(item.identifier() for item in reader.items()) if has_columns else ()
    by_name = reader.take("BY NAME")
    replaces = _replace_clause(reader) if reader.take("REPLACE") else None
    mode = "overwrite" if replaces else mode
    return Insert(
        table, shared + reader.query(), mode, partition, columns, by_name, replaces, values
    )


def _literal_values(specs: Sequence[Reader]) -> tuple[str, ...]:
    """Return the text of each item of a PARTITION clause that gives its column a literal."""
    texts = (spec.text_of(0, len(spec.tokens)) for spec in specs if len(spec.tokens) > 2)
    marks = [any(it.text in ("?", ":") for it in spec.tokens) for spec in specs]
    return () if any(marks) else tuple(texts)


def _partition_removal(reader: Reader, table: Name) -> Removal:
    """Parse a removal of partitions. With several PARTITION clauses, any may be meant."""
    specs = []
    while reader.peek() == "(":
        specs.append(reader.items())
        if not reader.take(", PARTITION"):
            break
    texts = [", ".join(it.text_of(0, len(it.tokens)) for it in each if it.tokens) for each in specs]
    values = _literal_values(specs[0]) if len(specs) == 1 else ()
    clauses = RemovalClauses(partitions=tuple(texts))
    return Removal(table, "truncate", True, partition_values=values, clauses=clauses)


def _replace_clause(reader: Reader) -> str:
    """Read a REPLACE clause up to the query, and drop the alias that REPLACE ON gives the query."""
    if not any(map(reader.take, ("WHERE", "USING", "ON"))):
        raise UnsupportedStatementError("the statement's REPLACE clause is not understood")
    start, tokens = reader.position, reader.tokens
    while reader.peek() and (tokens[reader.position].depth or not reader.opens_query()):
        if not reader.take("DISTINCT FROM"):
            reader.position += 1
    if reader.position == start or any(
        it.keyword in ("SELECT", "TABLE", "$") for it in tokens[start : reader.position]
    ):
        raise UnsupportedStatementError("the statement's REPLACE clause is not understood")
    if reader.peek() == "(":
        closing = (at for at in range(reader.position + 1, len(tokens)) if not tokens[at].depth)
        end = next(closing, len(tokens))
        if len([it for it in tokens[end + 1 :] if it.keyword != "AS"]) == 1:
            del tokens[end + 1 :]
    return reader.text_of(start, reader.position)


def _create(reader: Reader, mode: SaveMode) -> list[Change]:
    table = reader.name()
    later = {token.keyword for token in reader.tokens[reader.position :] if not token.depth}
    if "CLONE" in later:
        return [Unknown("CLONE")]
    if not has_query(reader):
        return [Removal(table, "truncate")] if mode == "overwrite" else []
    provider, options, keys = _table_clauses(reader)
    reader.take("AS")
    return [Creation(table, reader.query(), mode, provider, options, keys)]


def has_query(reader: Reader) -> bool:
    """Return whether a query follows. The column list is skipped: it may hold the same keywords."""
    rest = Reader(reader.sql, reader.tokens[reader.position :])
    if rest.peek() == "(" and not rest.opens_query():
        rest.items()
    later = rest.tokens[rest.position :]
    return any(token.keyword in ("SELECT", "VALUES", "TABLE", "FROM", "$") for token in later)


def _table_clauses(reader: Reader) -> tuple[str | None, dict[str, str], tuple[str, ...]]:
    provider = None
    options: dict[str, str] = {}
    keys: list[str] = []
    while True:
        if reader.take("USING"):
            provider = ".".join(reader.name())
        elif reader.take("OPTIONS"):
            options.update(map(table_option, reader.items()))
        elif reader.take("LOCATION"):
            options["path"] = reader.string()
        elif reader.take("PARTITIONED BY"):
            keys += filter(None, map(_partition_key, reader.items()))
        elif reader.take("COMMENT"):
            reader.string()
        elif reader.take("TBLPROPERTIES") or reader.take("CLUSTER BY"):
            reader.items()
        else:
            return provider, options, tuple(keys)


def table_option(item: Reader) -> tuple[str, str]:
    key = item.string() if item.is_string() else ".".join(item.name())
    item.take("=")
    value = item.string() if item.is_string() else item.identifier()
    item.expect_end()
    return key.lower(), value


def _partition_key(item: Reader) -> str | None:
    first = item.identifier()
    if item.peek() != "(":
        return first
    return None if "bucket" in first.lower() else item.items()[-1].identifier()
