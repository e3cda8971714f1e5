"""Reads a SQL script for the statements that it holds, or builds and then runs."""

import re
from collections.abc import Callable, Iterator, Sequence

from invaract_dagster.contract.names import Name
from invaract_dagster.spark.lexer import Token
from invaract_dagster.spark.sql.statement import SqlStatement

_OPENS_TEXT = ("(", "CONCAT", "FORMAT_STRING", "PRINTF", "REPLACE", "TRIM")


def executed_expressions(script: SqlStatement) -> Iterator[str]:
    """Yield the expression that gives each EXECUTE IMMEDIATE its text."""
    for at in script.positions_after("EXECUTE", "IMMEDIATE"):
        parts = script.tokens_until(at, ";", "INTO", "USING")
        yield script.text[parts[0].start : parts[-1].end] if parts else ""


def possible_starts(
    script: SqlStatement, value_of: Callable[[str], str | None]
) -> Iterator[SqlStatement]:
    """Yield each way in which the text of an EXECUTE IMMEDIATE can start. An unknown one is empty.

    A variable has what the script assigns to it, or else the value that `value_of` finds for it.
    """

    def starts(rest: Sequence[Token], seen: set[str]) -> list[str]:
        first = next((token for token in rest if token.keyword not in _OPENS_TEXT), None)
        if first is None or first.kind not in ("string", "word", "name"):
            return [""]
        if first.kind == "string":
            return [_content(first)]
        if (name := first.identifier.lower()) in seen:
            return []
        seen.add(name)
        found = [start for value in _values_of(name, script) for start in starts(value, seen)]
        earlier = value_of(first.text)
        return [*found, earlier or ""] if earlier is not None or not found else found

    for expression in executed_expressions(script):
        yield from map(SqlStatement, starts(SqlStatement(expression).tokens, set()))


def possible_pieces(script: SqlStatement) -> Iterator[SqlStatement]:
    """Yield the text in each string of a script that can join its strings and run them.

    Such a piece may start within quotes, so all of its own quotes are left out.
    """
    if script.has("EXECUTE", "IMMEDIATE"):
        strings = (token for token in script.tokens if token.kind == "string")
        yield from (SqlStatement(re.sub("['\"]", ",", _content(token))) for token in strings)


def hides_statement(start: SqlStatement) -> bool:
    """Return whether the start of a text leaves open which procedure it calls, if any."""
    is_call = start.starts_with("CALL")
    return not start.tokens or (is_call and not start.opens_brackets(start.name_at(1)[1]))


def called_procedures(script: SqlStatement) -> Iterator[Name]:
    for name, after in map(script.name_at, script.positions_after("CALL")):
        if name and script.opens_brackets(after):
            yield name


def evolving_tables(script: SqlStatement) -> Iterator[Name]:
    """Yield the target of each write WITH SCHEMA EVOLUTION, or `()` if it is not spelled out."""
    for name, after in map(script.name_at, script.positions_after("SCHEMA", "EVOLUTION", "INTO")):
        # Unless a space follows, a variable or another string may go on with the name.
        is_whole = name and script.text[script.tokens[after - 1].end :][:1].isspace()
        yield name if is_whole and not script.opens_brackets(after) else ()


def _values_of(variable: str, script: SqlStatement) -> Iterator[Sequence[Token]]:
    """Yield the tokens from the start of each value that a script gives a variable."""
    for at, token in enumerate(script.tokens[1:], 1):
        before = script.keywords[at - 1]
        if token.identifier.lower() != variable:
            continue
        if before == "INTO":
            yield ()
        elif before in ("SET", "DECLARE", "VAR", "VARIABLE"):
            rest = script.tokens_until(at + 1, ";")
            if signs := [n for n, sign in enumerate(rest) if sign.keyword in ("=", "DEFAULT")]:
                yield rest[signs[0] + 1 :]


def _content(string: Token) -> str:
    return re.sub(r"\\[nrt]", " ", string.text.lstrip("rR")[1:-1])
