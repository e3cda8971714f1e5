"""Finds the tables, namespaces and data sources that a SQL statement names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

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
_NAMESPACE_VERBS = frozenset({"CREATE", "DROP", "ALTER", "DESCRIBE", "USE"})
_TAKES_TABLE = frozenset({"DESC", "DESCRIBE", "OPTIMIZE", "REFRESH", "RESTORE", "VACUUM"})
_SKIPPED = frozenset({"IF", "NOT", "EXISTS", "EXTENDED", "FORMATTED", "HISTORY", "DETAIL"})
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
                is_call = role == "read" and self.opens_brackets(after)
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
        if self.keywords[at - 1] in ("TABLES", "VIEWS"):
            return "namespace"
        return "change rows" if at and self.keywords[at - 1] == "DELETE" else "read"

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
