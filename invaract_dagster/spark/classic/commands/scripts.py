"""Reads the text of a SQL script for the statements that it holds, or builds and then runs."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, takewhile

from invaract_dagster.spark.lexer import Token, tokens_of

_ENDS_TEXT = (";", "INTO", "USING")
_OPENS_TEXT = ("(", "CONCAT", "FORMAT_STRING", "PRINTF", "REPLACE", "TRIM")


def executed_expressions(script: str) -> Iterator[str]:
    """Yield the expression that gives each EXECUTE IMMEDIATE its text."""
    tokens = list(tokens_of(script))
    for at, (first, second) in enumerate(pairwise(tokens)):
        if (first.keyword, second.keyword) == ("EXECUTE", "IMMEDIATE"):
            parts = list(takewhile(lambda it: it.keyword not in _ENDS_TEXT, tokens[at + 2 :]))
            yield script[parts[0].start : parts[-1].end] if parts else ""


def possible_starts(
    expression: str, script: str, value_of: Callable[[str], str | None]
) -> list[str | None]:
    """Return how the text of an expression in a script can start, with None for any unknown way.

    A variable has what the script assigns to it, or else the value that `value_of` finds for it.
    """
    tokens, seen = list(tokens_of(script)), set()

    def starts(rest: Sequence[Token]) -> list[str | None]:
        first = next((each for each in rest if each.keyword not in _OPENS_TEXT), None)
        if first is None or first.kind not in ("string", "word", "name"):
            return [None]
        if first.kind == "string":
            return [re.sub(r"\\[nrt]", " ", first.text.lstrip("rR")[1:-1])]
        if (name := _name(first)) in seen:
            return []
        seen.add(name)
        found = [each for value in _assigned(name, tokens) for each in starts(value)]
        earlier = value_of(first.text)
        return [*found, earlier] if earlier is not None or not found else found

    return starts(list(tokens_of(expression)))


def _assigned(name: str, script: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """Yield the tokens from the start of each value that SET or DECLARE gives a variable."""
    for at, (before, token) in enumerate(pairwise(script), 1):
        if before.keyword in ("SET", "DECLARE", "VAR", "VARIABLE", "INTO") and _name(token) == name:
            rest = list(takewhile(lambda it: it.keyword != ";", script[at + 1 :]))
            signs = [index for index, it in enumerate(rest) if it.keyword in ("=", "DEFAULT")]
            if before.keyword == "INTO":
                yield ()
            elif signs:
                yield rest[signs[0] + 1 :]


def _name(token: Token) -> str:
    return token.text.strip("`").lower()
