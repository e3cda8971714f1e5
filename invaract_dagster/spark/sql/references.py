"""Finds the tables, namespaces and data sources that a SQL statement names."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from invaract_dagster.contract.names import Name
from invaract_dagster.spark.lexer import Token
from invaract_dagster.spark.sql.statement import SqlStatement

Role = Literal["read", "change", "change rows", "create", "namespace", "new namespace", "other"]

JAVA_CALLERS = ("java_method", "reflect", "try_reflect")
"""The SQL functions that call a static Java method."""

_CHANGES_ROWS = frozenset({"MERGE", "UPDATE", "DELETE", "OPTIMIZE", "VACUUM", "RESTORE"})
_VERBS = frozenset({"CREATE", "INSERT", "REPLACE", "SELECT", "SHOW", *_CHANGES_ROWS})
_BEFORE_READ = frozenset({"JOIN", "CLONE"})
_BEFORE_TARGET = frozenset({"INTO", "OVERWRITE", "TABLE", "VIEW"})
_BEFORE_NAMESPACE = frozenset({"DATABASE", "SCHEMA", "NAMESPACE"})
_NAMESPACE_VERBS = ("CREATE", "DROP", "ALTER", "DESC", "DESCRIBE", "USE")
_TAKES_TABLE = frozenset({"DESC", "DESCRIBE", "OPTIMIZE", "REFRESH", "RESTORE", "VACUUM"})
_SKIPPED = frozenset({"IF", "NOT", "EXISTS", "EXTENDED", "FORMATTED", "HISTORY", "DETAIL"})
_LISTED_KINDS = {
    **dict.fromkeys(("DATABASES", "NAMESPACES", "SCHEMAS"), "NAMESPACES"),
    **{kind: kind for kind in ("CATALOGS", "TABLES", "VIEWS")},
}
_NO_NAME = frozenset({"SELECT", "VALUES", "TABLE", "SET", "DIRECTORY", "LOCAL", "LATERAL", "WITH"})
_ENDS_FROM = frozenset(
    {"SELECT", "WHERE", "GROUP", "ORDER", "SORT", "CLUSTER", "DISTRIBUTE", "HAVING", "WINDOW"}
    | {"VIEW", "VALUES", "SET", "WHEN", "INSERT", "QUALIFY", "|", ";"}
)
# Within a SELECT, only these come before a table. `view` or `update` is a column there.
_BEFORE_TABLE_IN_SELECT = frozenset({"JOIN", "TABLE"})
_BEFORE_FROM_IN_COMPARISON = (["IS", "DISTINCT"], ["NOT", "DISTINCT"])
_FUNCTIONS_WITH_FROM = frozenset({"EXTRACT", "OVERLAY", "SUBSTR", "SUBSTRING", "TRIM"})


@dataclass(frozen=True)
class SqlName:
    """A dotted name, where it stands in the text, and what the statement does with it."""

    parts: Name
    start: int
    end: int
    role: Role


class SqlListing(NamedTuple):
    """What a statement such as `SHOW TABLES IN gold LIKE 'daily*'` asks for."""

    kind: str
    """CATALOGS, NAMESPACES, TABLES or VIEWS."""
    within: Name
    pattern: str | None


class TextEdit(NamedTuple):
    """A text to put in the place of some of a statement's characters."""

    start: int
    end: int
    text: str


class SqlReferences(SqlStatement):
    """A statement or a script, of any kind, with the places where it names something."""

    @cached_property
    def _verbs(self) -> list[str]:
        return list(_verbs_of(self.tokens))

    def java_calls(self) -> Iterator[tuple[str, str] | None]:
        """Yield the class and the method of each `reflect`, or None where they are no literals."""
        for at, token in enumerate(self.tokens):
            if self.opens_brackets(at + 1) and token.identifier.lower() in JAVA_CALLERS:
                names = [self.literal_value(self.tokens[n : n + 1]) for n in (at + 2, at + 4)]
                ends = self.keywords[at + 3 : at + 6 : 2]
                is_plain = ends in ([",", ","], [",", ")"])
                yield (names[0], names[1]) if is_plain and names[0] and names[1] else None

    def providers(self) -> Iterator[str]:
        """Yield the data source after each USING that names one."""
        for at in self.positions_after("USING"):
            is_named = self.is_kind(at, "word", "name", "sign") and not self.opens_brackets(at)
            if is_named and self._verbs[at - 1] in ("CREATE", "REPLACE", "INSERT"):
                yield ".".join(self.name_at(at)[0] or [self.tokens[at].text])

    def created_format(self, name: SqlName) -> str | None:
        """Return the format that the statement states for what it creates, or `view` for a view."""
        before = reversed(self.keywords[: self._index_after(name)])
        if next((word for word in before if word in ("TABLE", "VIEW")), None) == "VIEW":
            return "view"
        return next(self.providers(), None)

    def listing(self) -> SqlListing | None:
        """Return what the statement lists, if it is a SHOW of tables, namespaces or catalogs."""
        if not self.starts_with(*(f"SHOW {kind}" for kind in _LISTED_KINDS)):
            return None
        within, at = self.name_at(3) if self.keywords[2:3] in (["IN"], ["FROM"]) else ((), 2)
        rest = [token for token in self.tokens[at:] if token.keyword not in ("LIKE", ";")]
        if (pattern := self.literal_value(rest)) is None or within == ("global_temp",):
            return None
        return SqlListing(_LISTED_KINDS[self.keywords[1]], within, pattern or None)

    def version_after(self, name: SqlName) -> Token | None:
        """Return the number or the text in the VERSION AS OF that follows a table's name."""
        at = self._index_after(name)
        at += self.keywords[at : at + 1] == ["FOR"]
        clause = " ".join(self.keywords[at : at + 3]).removeprefix("SYSTEM_")
        has_version = clause == "VERSION AS OF" and self.is_kind(at + 3, "word", "string")
        return self.tokens[at + 3] if has_version else None

    def procedure_calls(self) -> Iterator[tuple[SqlName, SqlName | None]]:
        """Yield the procedure of each CALL, with the table that its literal argument names."""
        for at in self.positions_after("CALL"):
            parts, opening = self.name_at(at)
            if parts and self.opens_brackets(opening):
                start, end = self.tokens[at].start, self.tokens[opening - 1].end
                yield SqlName(parts, start, end, "other"), self._table_argument(opening)

    def _table_argument(self, opening: int) -> SqlName | None:
        """Return the table in the argument named `table`, or else in the first one."""
        inside = range(opening + 1, self.after_brackets(opening))
        named = (at + 3 for at in inside if self.keywords[at : at + 3] == ["TABLE", "=", ">"])
        tokens = self.tokens_until(next(named, opening + 1), ",", ")")
        text = SqlStatement(self.literal_value(tokens) or "")
        parts, after = text.name_at(0)
        if not parts or after != len(text.tokens):
            return None
        return SqlName(parts, tokens[0].start, tokens[-1].end, "read")

    def _index_after(self, name: SqlName) -> int:
        return bisect_left(self.tokens, name.end, key=lambda token: token.start)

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
            parts, after = self.name_at(at)
            is_word = after == at + 1
            is_skipped = is_word and keyword in _SKIPPED and self.is_kind(after, "word", "name")
            if role != "other" and is_skipped:
                at += 1
                continue
            is_keyword = is_word and keyword in _NO_NAME | _BEFORE_NAMESPACE
            if parts and (len(parts) > 1 or (role != "other" and not is_keyword)):
                is_procedure = at > 0 and self.keywords[at - 1] == "CALL"
                is_call = (role == "read" or is_procedure) and self.opens_brackets(after)
                if not is_call and at < defined_at.get(".".join(parts).lower(), after):
                    yield SqlName(parts, token.start, self.tokens[after - 1].end, role)
                role, at = "other", after
                continue
            if keyword == "(":
                inner = token.depth + 1
                opened_by[inner] = self.keywords[at - 1] if at else ""
                in_from[inner], in_select[inner] = role == "read", in_select.get(token.depth, False)
                role = "read" if role == "read" and opened_by[inner] != "USING" else "other"
            elif keyword == ",":
                role = "read" if in_from.get(token.depth) else "other"
            elif keyword == "FROM":
                is_operator = self.keywords[at - 2 : at] in _BEFORE_FROM_IN_COMPARISON
                is_argument = opened_by.get(token.depth) in _FUNCTIONS_WITH_FROM
                role = "other" if is_operator or is_argument else self._role_after_from(at)
                in_from[token.depth] = role == "read"
            else:
                in_from[token.depth] = in_from.get(token.depth, False) and keyword not in _ENDS_FROM
                if keyword in ("SELECT", "INSERT", ";"):
                    in_select[token.depth] = keyword == "SELECT"
                is_column = in_select.get(token.depth) and keyword not in _BEFORE_TABLE_IN_SELECT
                role = "other" if is_column else self._role_after(at)
            at += 1

    def _common_tables(self) -> dict[str, int]:
        """Return each common table expression's name, with the token from which it hides a table.

        Unless it is recursive, its own query still reads the table of that name.
        """
        found: dict[str, int] = {}
        for at in range(1, len(self.tokens)):
            if self.keywords[at - 1] not in ("WITH", "RECURSIVE", ","):
                continue
            body = self.after_brackets(at + 1) if self.opens_brackets(at + 1) else at + 1
            if self.keywords[body : body + 2] == ["AS", "("]:
                start = at if self.has("WITH", "RECURSIVE") else self.after_brackets(body + 1)
                found.setdefault(self.tokens[at].identifier.lower(), start)
        return found

    def _role_after_from(self, at: int) -> Role:
        if self.keywords[at - 1] in ("TABLES", "VIEWS") or self._is_extended_listing(at):
            return "namespace"
        return "change rows" if at and self.keywords[at - 1] == "DELETE" else "read"

    def _is_extended_listing(self, at: int) -> bool:
        return at == 3 and self.keywords[:at] == ["SHOW", "TABLE", "EXTENDED"]

    def _role_after(self, at: int) -> Role:
        """Return the role of a name that follows this token."""
        keyword, verb = self.keywords[at], self._verbs[at]
        before = self.keywords[at - 1] if at else ";"
        is_first = before in (";", "BEGIN")
        if keyword in _BEFORE_READ or (keyword == "USING" and verb == "MERGE"):
            return "read"
        if keyword == "LIKE" and verb == "CREATE" and "SELECT" not in self.keywords[:at]:
            return "read"
        if keyword in _BEFORE_NAMESPACE and before in _NAMESPACE_VERBS:
            return "new namespace" if before == "CREATE" else "namespace"
        if keyword == "IN" and (before in ("TABLES", "VIEWS") or self._is_extended_listing(at)):
            return "namespace"
        if keyword == "TO" and before == "RENAME":
            return "create"
        if keyword == "UPDATE" and before != "THEN":
            return "change rows"
        if keyword in _BEFORE_TARGET and before not in ("LATERAL", "TEMP", "TEMPORARY"):
            is_listing = self._is_extended_listing(at + 2)
            return "other" if is_listing else _target_role(verb, before, keyword)
        if verb == "SHOW" and keyword in ("PARTITIONS", "TBLPROPERTIES", "IN"):
            return "change"
        if is_first and keyword in _TAKES_TABLE:
            return "change rows" if keyword in _CHANGES_ROWS else "change"
        return "other"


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
