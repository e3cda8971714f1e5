"""Finds the tables, namespaces and data sources that a SQL statement names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from invaract_dagster.spark.connect.sql.tokens import Reader
from invaract_dagster.spark.lexer import Token, tokens_of
from invaract_dagster.spark.places import Name

Role = Literal["read", "change", "change rows", "create", "namespace", "new namespace", "other"]

JAVA_CALLERS = ("java_method", "reflect", "try_reflect")
"""The SQL functions that call a static Java method."""

_CHANGES_ROWS = frozenset({"MERGE", "UPDATE", "DELETE", "OPTIMIZE", "VACUUM", "RESTORE"})
_VERBS = frozenset({"CREATE", "INSERT", "REPLACE", "SELECT", "SHOW", *_CHANGES_ROWS})
_BEFORE_READ = frozenset({"JOIN", "CLONE"})
_BEFORE_TARGET = frozenset({"INTO", "OVERWRITE", "TABLE", "VIEW"})
_BEFORE_NAMESPACE = frozenset({"DATABASE", "SCHEMA", "NAMESPACE"})
_TAKES_TABLE = frozenset({"DESC", "DESCRIBE", "OPTIMIZE", "REFRESH", "RESTORE", "VACUUM"})
_SKIPPED = frozenset({"IF", "NOT", "EXISTS", "EXTENDED", "FORMATTED", "HISTORY", "DETAIL"})
_NO_NAME = frozenset({"SELECT", "VALUES", "TABLE", "SET", "DIRECTORY", "LOCAL", "LATERAL", "WITH"})
_ENDS_FROM = frozenset(
    {"SELECT", "WHERE", "GROUP", "ORDER", "SORT", "CLUSTER", "DISTRIBUTE", "HAVING", "WINDOW"}
    | {"VIEW", "VALUES", "SET", "WHEN", "INSERT", "QUALIFY", "|", ";"}
)
# Within a SELECT, only these come before a table. `view` or `update` is a column there.
_BEFORE_TABLE_IN_SELECT = frozenset({"JOIN", "TABLE"})
_FUNCTIONS_WITH_FROM = frozenset({"EXTRACT", "OVERLAY", "SUBSTR", "SUBSTRING", "TRIM"})


@dataclass(frozen=True)
class SqlName:
    """A dotted name, where it stands in the text, and what the statement does with it."""

    parts: Name
    start: int
    end: int
    role: Role


class SqlText:
    """One SQL text, or a script of several statements."""

    def __init__(self, text: str, parameters: Mapping[str, str] | None = None) -> None:
        """Take the text, and the values of its named parameters."""
        self.text, self._parameters = text, parameters or {}
        self.tokens = list(tokens_of(text))
        self.keywords = [token.keyword for token in self.tokens]
        self._verbs = list(_verbs_of(self.tokens))

    def has(self, first: str, second: str) -> bool:
        return (first, second) in pairwise(self.keywords)

    def runs_script(self) -> bool:
        """Return whether it pipes rows through a command, as `TRANSFORM ... USING 'cat'` does."""
        pairs = pairwise(self.tokens)
        return any(one.keyword == "USING" and other.kind == "string" for one, other in pairs)

    def java_calls(self) -> Iterator[tuple[str, str] | None]:
        """Yield the class and the method of each `reflect`, or None where they are no literals."""
        for at, token in enumerate(self.tokens):
            is_call = self.keywords[at + 1 : at + 2] == ["("]
            if is_call and token.text.strip("`").lower() in JAVA_CALLERS:
                names = [self._text_of(self.tokens[it : it + 1]) for it in (at + 2, at + 4)]
                ends = self.keywords[at + 3 : at + 6 : 2]
                is_plain = ends in ([",", ","], [",", ")"])
                yield (names[0], names[1]) if is_plain and names[0] and names[1] else None

    def providers(self) -> Iterator[str]:
        """Yield the data source after each USING that names one."""
        for at, token in enumerate(self.tokens[:-1]):
            is_definition = self._verbs[at] in ("CREATE", "REPLACE", "INSERT")
            if token.keyword == "USING" and is_definition and self.keywords[at + 1] not in "(?":
                yield ".".join(self._name_at(at + 1)[0] or [self.tokens[at + 1].text])
            elif token.keyword == "USING" and is_definition and self.tokens[at + 1].kind == "name":
                yield self.tokens[at + 1].text[1:-1]

    def names(self) -> Iterator[SqlName]:
        """Yield every name in order, less those of common table expressions."""
        defined_at = self._common_tables()
        in_select: dict[int, bool] = {}
        in_from: dict[int, bool] = {}
        opened_by: dict[int, str] = {}
        role: Role = "other"
        at = 0
        while at < len(self.tokens):
            token, keyword = self.tokens[at], self.keywords[at]
            parts, after = self._name_at(at)
            is_word = after == at + 1
            if role != "other" and keyword in _SKIPPED and is_word and self._is_followed(at):
                at += 1
                continue
            is_keyword = is_word and keyword in _NO_NAME | _BEFORE_NAMESPACE
            if parts and (len(parts) > 1 or (role != "other" and not is_keyword)):
                is_call = role == "read" and self.keywords[after : after + 1] == ["("]
                if not is_call and at < defined_at.get(".".join(parts).lower(), after):
                    yield SqlName(parts, token.start, self.tokens[after - 1].end, role)
                role, at = "other", after
                continue
            if keyword == "(":
                opened_by[token.depth + 1] = self.keywords[at - 1] if at else ""
                in_from[token.depth + 1] = role == "read"
                in_select[token.depth + 1] = in_select.get(token.depth, False)
                role = (
                    "read" if role == "read" and opened_by[token.depth + 1] != "USING" else "other"
                )
            elif keyword == ",":
                role = "read" if in_from.get(token.depth) else "other"
            elif keyword == "FROM":
                is_operator = self.keywords[at - 2 : at] in (
                    ["IS", "DISTINCT"],
                    ["NOT", "DISTINCT"],
                )
                is_clause = (
                    not is_operator and opened_by.get(token.depth) not in _FUNCTIONS_WITH_FROM
                )
                role = self._after_from(at) if is_clause else "other"
                in_from[token.depth] = role == "read"
            else:
                in_from[token.depth] = in_from.get(token.depth, False) and keyword not in _ENDS_FROM
                if keyword in ("SELECT", "INSERT", ";"):
                    in_select[token.depth] = keyword == "SELECT"
                is_column = in_select.get(token.depth) and keyword not in _BEFORE_TABLE_IN_SELECT
                role = "other" if is_column else self._after(at)
            at += 1

    def _common_tables(self) -> dict[str, int]:
        """Return each common table expression's name, with the token from which it hides a table.

        Unless it is recursive, its own query still reads the table of that name.
        """
        found: dict[str, int] = {}
        for at in range(1, len(self.tokens)):
            if self.keywords[at - 1] not in ("WITH", "RECURSIVE", ","):
                continue
            has_columns = self.keywords[at + 1 : at + 2] == ["("]
            body = self._after_brackets(at + 1) if has_columns else at + 1
            if self.keywords[body : body + 2] == ["AS", "("]:
                start = at if self.has("WITH", "RECURSIVE") else self._after_brackets(body + 1)
                found.setdefault(self.tokens[at].text.strip("`").lower(), start)
        return found

    def _after_brackets(self, opening: int) -> int:
        later = range(opening + 1, len(self.tokens))
        depth = self.tokens[opening].depth
        return next((at + 1 for at in later if self.tokens[at].depth == depth), len(self.tokens))

    def _after_from(self, at: int) -> Role:
        if self.keywords[at - 1] in ("TABLES", "VIEWS"):
            return "namespace"
        return "change rows" if at and self.keywords[at - 1] == "DELETE" else "read"

    def _after(self, at: int) -> Role:
        """Return the role of a name that follows this token."""
        keyword, verb = self.keywords[at], self._verbs[at]
        before = self.keywords[at - 1] if at else ";"
        is_first = before in (";", "BEGIN")
        if keyword in _BEFORE_READ or (keyword == "USING" and verb == "MERGE"):
            return "read"
        if keyword == "LIKE" and verb == "CREATE" and "SELECT" not in self.keywords[:at]:
            return "read"
        if keyword in _BEFORE_NAMESPACE and before in (
            "CREATE",
            "DROP",
            "ALTER",
            "DESCRIBE",
            "USE",
        ):
            return "new namespace" if before == "CREATE" else "namespace"
        if keyword == "IN" and before in ("TABLES", "VIEWS"):
            return "namespace"
        if keyword == "TO" and before == "RENAME":
            return "create"
        if keyword == "UPDATE" and before != "THEN":
            return "change rows"
        if keyword in _BEFORE_TARGET and before not in ("LATERAL", "TEMP", "TEMPORARY"):
            return _target_role(verb, before, keyword)
        if verb == "SHOW" and keyword in ("PARTITIONS", "TBLPROPERTIES", "IN"):
            return "change"
        if is_first and keyword in _TAKES_TABLE:
            return "change rows" if keyword in _CHANGES_ROWS else "change"
        return "other"

    def _is_followed(self, at: int) -> bool:
        return at + 1 < len(self.tokens) and self.tokens[at + 1].kind in ("word", "name")

    def _name_at(self, at: int) -> tuple[Name, int]:
        """Return the dotted name that starts at a token, if one does, and the index after it."""
        tokens = self.tokens
        if self.keywords[at : at + 2] == ["IDENTIFIER", "("]:
            end = self._after_brackets(at + 1)
            if text := self._text_of(tokens[at + 2 : end - 1]):
                inner = SqlText(text)
                parts, after = inner._name_at(0) if inner.tokens else ((), 0)
                if parts and after == len(inner.tokens):
                    return parts, end
        if not _is_identifier(tokens[at : at + 1]) or tokens[at].text.isdigit():
            return (), at + 1
        end = at + 1
        while self.keywords[end : end + 1] == ["."] and _is_identifier(tokens[end + 1 : end + 2]):
            end += 2
        reader = Reader(self.text, tokens[at:end:2])
        return tuple(reader.identifier() for _ in reader.tokens), end

    def _text_of(self, tokens: Sequence[Token]) -> str | None:
        """Return the value of literals and named parameters that are joined by `||`."""
        pieces = []
        for at, token in enumerate(tokens):
            if token.kind == "string":
                pieces.append(token.text[1:-1])
            elif at and tokens[at - 1].text == ":" and token.text in self._parameters:
                pieces.append(self._parameters[token.text])
            elif token.text not in (":", "|"):
                return None
        return "".join(pieces)


def _is_identifier(tokens: Sequence[Token]) -> bool:
    return bool(tokens) and tokens[0].kind in ("word", "name")


def _verbs_of(tokens: Sequence[Token]) -> Iterator[str]:
    """Yield, for each token, the keyword that says what its statement does, if one has yet."""
    verb = ""
    for token in tokens:
        if token.keyword == ";":
            verb = ""
        elif not verb and token.depth == 0 and token.keyword in _VERBS:
            verb = token.keyword
        yield verb


def _target_role(verb: str, before: str, keyword: str) -> Role:
    if before in ("CREATE", "REPLACE", "EXTERNAL"):
        return "create"
    if keyword == "TABLE" and before in (";", "(", "AS", "ALL", "UNION"):
        return "read"
    return "change rows" if verb in _CHANGES_ROWS else "change"
