"""Finds the clauses that say how a table, a view or a directory is stored, and replaces them."""

from __future__ import annotations

from collections.abc import Mapping

from invaract_dagster.contract.names import Name
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import java_class
from invaract_dagster.spark.sql.properties import properties_at, text_value
from invaract_dagster.spark.sql.statement import SqlStatement

_BEFORE_KIND = frozenset({"EXTERNAL", "GLOBAL", "OR", "REPLACE", "TEMP", "TEMPORARY"})
_STARTS_QUERY = frozenset({"AS", "FROM", "SELECT", "VALUES", "WITH", "("})
_ROW_FORMAT_WORDS = frozenset(
    {"AS", "BY", "COLLECTION", "DEFINED", "DELIMITED", "ESCAPED", "FIELDS", "ITEMS", "KEYS"}
    | {"LINES", "MAP", "NULL", "TERMINATED"}
)


class StorageDefinition:
    """The USING, OPTIONS, ROW FORMAT and STORED AS clauses of a statement."""

    def __init__(self, statement: SqlStatement, kind: str, name: Name, start: int) -> None:
        """Take the statement, what it makes, and the index of the first token after the name."""
        self.statement, self.kind, self.name = statement, kind, name
        self.provider: str | None = None
        """The data source after USING, or `hive` if there is a clause that only Hive has."""
        self.options: dict[str, str] = {}
        """The options, with lower-case keys. Hive's clauses count as its options of that effect."""
        self.location: str | None = None
        self.has_query = False
        self.is_copy = statement.keywords[start : start + 1] == ["LIKE"]
        if self.is_copy:
            start = statement.name_at(start + 1)[1]
        elif kind != "DIRECTORY" and statement.opens_brackets(start):
            start = statement.after_brackets(start)
        self._start = start
        self._spans: list[tuple[int, int]] = []
        self._read_clauses(start)

    def stored_as(self, provider: str, options: Mapping[str, str]) -> str:
        """Return the statement with these in place of its own clauses. Nothing is escaped."""
        text, tokens = self.statement.text, self.statement.tokens
        for start, end in reversed(self._spans):
            text = text[: tokens[start].start] + text[tokens[end - 1].end :]
        clause = f" USING {provider} " + (f"OPTIONS {property_list(options)} " if options else "")
        position = tokens[self._start - 1].end
        return text[:position] + clause + text[position:]

    def _read_clauses(self, at: int) -> None:
        statement = self.statement
        while at < len(statement.tokens):
            if end := self._read_storage_clause(at):
                self._spans.append((at, at := min(end, len(statement.tokens))))
            elif statement.keywords[at] in _STARTS_QUERY:
                self.has_query = True
                return
            else:
                if statement.keywords[at] == "LOCATION":
                    self.location = self._text_at(at + 1)
                at += 1
                at = statement.after_brackets(at) if statement.opens_brackets(at) else at

    def _read_storage_clause(self, at: int) -> int | None:
        """Take in the clause that starts at this token, if one does, and return where it ends."""
        statement = self.statement
        words = statement.keywords[at : at + 3]
        if words[0] == "USING":
            parts, end = statement.name_at(at + 1)
            self.provider = ".".join(parts)
            return end
        if words[:2] == ["OPTIONS", "("]:
            entries = properties_at(statement, at + 1)
            self.options |= {entry.key.lower(): entry.value for entry in entries}
            return statement.after_brackets(at + 1)
        if words[:2] not in (["STORED", "AS"], ["ROW", "FORMAT"]):
            return None
        self.provider = self.provider or "hive"
        if words[2:] == ["INPUTFORMAT"]:
            self.options["outputformat"] = self._text_at(at + 5)
            return at + 6
        if words[0] == "STORED":
            self.options["fileformat"] = self._text_at(at + 2)
            return at + 3
        if words[2:] == ["SERDE"]:
            self.options["serde"] = self._text_at(at + 3)
            has_properties = statement.keywords[at + 4 : at + 7] == ["WITH", "SERDEPROPERTIES", "("]
            return statement.after_brackets(at + 6) if has_properties else at + 4
        return self._end_of_delimiters(at + 2)

    def _end_of_delimiters(self, at: int) -> int:
        keywords = self.statement.keywords
        while at < len(keywords) and (
            self.statement.is_kind(at, "string") or keywords[at] in _ROW_FORMAT_WORDS
        ):
            if keywords[at] == "AS" and keywords[at - 1] != "DEFINED":
                break
            at += 1
        return at

    def _text_at(self, at: int) -> str:
        return text_value(self.statement.tokens[at : at + 1])


def storage_definition(call: JvmCall) -> StorageDefinition | None:
    """Return the clauses of the statement that a call of `sql` runs, if its kind can have any."""
    text = call.arguments[0]
    if "${" in text:
        variables = java_class("org.apache.spark.sql.internal.VariableSubstitution", call.receiver)
        text = variables().substitute(text)
    statement = SqlStatement(text)
    if not statement.starts_with("CREATE"):
        starts = (("OVERWRITE", "DIRECTORY"), ("OVERWRITE", "LOCAL", "DIRECTORY"))
        at = next((at for words in starts for at in statement.positions_after(*words)), None)
        if at is None:
            return None
        return StorageDefinition(statement, "DIRECTORY", (), at + statement.is_kind(at, "string"))
    keywords = [*statement.keywords, ""]
    at = next(at for at in range(1, len(keywords)) if keywords[at] not in _BEFORE_KIND)
    kind = keywords[at]
    if kind not in ("TABLE", "VIEW"):
        return None
    if kind == "TABLE" and {"TEMP", "TEMPORARY"}.intersection(keywords[:at]):
        kind = "VIEW"
    at += 4 if keywords[at + 1 : at + 4] == ["IF", "NOT", "EXISTS"] else 1
    name, end = statement.name_at(at)
    if "GLOBAL" in keywords[:at]:
        name = ("global_temp", *name)
    return StorageDefinition(statement, kind, name, end) if name else None


def property_list(options: Mapping[str, str]) -> str:
    return "(" + ", ".join(f"'{key}' = '{value}'" for key, value in options.items()) + ")"
