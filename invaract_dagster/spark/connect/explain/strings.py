"""Decides how far a printed expression is certain, given the strings that the job has written.

Spark prints a literal with no type and no quotes, so a string can look like anything. A misreading
keeps an expression's columns, and so lineage still follows it; a proof must not.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from invaract_dagster.plan.expressions import ColumnRef, Expression, LiteralValue

OPERATOR = r" (AND|OR|<=>|[<>]=?|[-=+*/%]) "
_LOOKS_LIKE_SYNTAX = re.compile(
    rf"[][()]|{OPERATOR}|\b(CASE|WHEN|THEN|ELSE|NOT|IN|R?LIKE|FILTER|if|else) | END|^null$"
)
_NOT_A_STRING = re.compile(r"-?[0-9][0-9.E:\- ]*|true|false")


class Strings:
    """The string literals of a request, as they are printed. `changed` were made harmless."""

    def __init__(self, printed: Collection[str], changed: Collection[str]) -> None:
        self.printed, self.changed = printed, changed
        self.misleading = list(filter(_LOOKS_LIKE_SYNTAX.search, printed))
        self.with_commas = [text for text in printed if "," in text]


@dataclass(frozen=True)
class Literals:
    """Reads the literals of one expression. `strings` is None in a view, where none is known."""

    text: str
    strings: Strings | None
    has_column_named_null: bool
    """Whether `null` may be a string, since `unpivot` makes one of each column's name."""

    def literal(self, text: str) -> LiteralValue:
        if text == "null":
            return LiteralValue(None, is_certain=not self.has_column_named_null)
        is_string = self.may_be_string(text)
        is_exact = self.strings and is_string and text not in self.strings.changed
        return LiteralValue(
            text,
            is_exact_text=bool(is_exact) and not self.may_be_split,
            is_certain=is_string or _NOT_A_STRING.fullmatch(text) is not None,
        )

    def may_be_string(self, text: str) -> bool:
        return self.strings is None or text in self.strings.printed

    @cached_property
    def may_be_split(self) -> bool:
        """Whether a comma within a string may have been read as one between two arguments."""
        return bool(self.strings and any(text in self.text for text in self.strings.with_commas))

    def may_be_misread(self, parts: list[Expression]) -> bool:
        """Return whether a string may have been read as syntax, given the expression's parts."""
        if self.strings:
            return any(text in self.text for text in self.strings.misleading)
        return not all(
            part.is_certain and (part.arguments or isinstance(part, ColumnRef)) for part in parts
        )
