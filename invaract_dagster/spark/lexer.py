"""Splits Spark SQL into tokens.

Comments and quotes must start and end where Spark's lexer has them, or a statement could hide in
one. So the `*/` that ends a hint is one sign, whose slash opens no comment, and a URL is one word.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from invaract_dagster.contract.names import split_name

_TOKEN = re.compile(
    r"""(?P<space>\s+|--(?:\\\n|[^\r\n])*)
      | (?P<string>[rR]'[^']*'|[rR]"[^"]*"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")
      | (?P<name>`(?:[^`]|``)*`)
      | (?P<code>(?P<tag>\$[A-Za-z]*\$).*?(?:(?P=tag)|\Z))
      | (?P<unclosed>['"`].*)
      | (?P<word>[^\W\d_]+://[\w/.?=&\#%-]+|\w+)
      | (?P<sign>\*/|/\*\+|.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*(?!\+)|\*/")


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    depth: int
    """How many parentheses enclose it."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def keyword(self) -> str:
        """Return a word in capitals, or a sign, or `?` for quoted text."""
        return self.text.upper() if self.kind in ("word", "sign") else "?"

    @property
    def identifier(self) -> str:
        """Return the text, without the backticks of a quoted name."""
        return split_name(self.text)[0] if self.kind == "name" else self.text


def tokens_of(sql: str) -> Iterator[Token]:
    position = depth = 0
    while position < len(sql):
        if sql.startswith("/*", position) and not sql.startswith("/*+", position):
            position = _end_of_comment(sql, position)
            continue
        match = _TOKEN.match(sql, position)
        assert match
        depth -= match[0] == ")"
        if match.lastgroup != "space":
            yield Token(str(match.lastgroup), match[0], position, depth)
        depth += match[0] == "("
        position = match.end()


def _end_of_comment(sql: str, start: int) -> int:
    nesting = 0
    for mark in _COMMENT_MARK.finditer(sql, start):
        nesting += 1 if mark[0] == "/*" else -1
        if nesting == 0:
            return mark.end()
    return len(sql)
