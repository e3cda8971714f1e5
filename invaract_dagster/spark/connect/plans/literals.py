"""Keeps a job's own strings from looking like part of the plan that the server prints.

Lineage does not depend on a literal's value, so the copy that is explained gets harmless ones. A
name cannot be changed like that; one that could mislead is reported instead.
"""

import re
from dataclasses import dataclass, field

from invaract_dagster.spark.connect.explain.expressions import is_balanced
from invaract_dagster.spark.connect.protos import Proto, messages_in, text_fields
from invaract_dagster.spark.lexer import tokens_of

_FILLER = "¿"
_MISLEADING_NAME = re.compile(r"#\d+L?[,\]]|\n[: ]*[:+]- |\n== ")
_ESCAPE_OF_ANYTHING = re.compile(r"\\(?:[nuU0-3]|(.))", re.DOTALL)
_SQL_FIELDS = ("SQL.query", "ExpressionString.expression")


@dataclass
class Sanitized:
    changed_literals: bool = False
    has_misleading_name: bool = False
    strings: set[str] = field(default_factory=set)
    """Each string literal, as the plan will print it."""
    changed_strings: set[str] = field(default_factory=set)
    """Those of `strings` that may not be what the job wrote."""

    def note(self, original: str | None, printed: str) -> None:
        self.strings.add(printed)
        if printed != original:
            self.changed_strings.add(printed)


def sanitize(relation: Proto) -> Sanitized:
    """Replace misleading literals in place, and report whether a name is misleading too."""
    outcome = Sanitized()
    for message in messages_in(relation, skipping=("common", "read")):
        for name, text in text_fields(message):
            place, harmless = f"{message.DESCRIPTOR.name}.{name}", text
            if place == "Literal.string":
                harmless = _harmless(text)
                outcome.note(text, harmless)
            elif place in _SQL_FIELDS:
                harmless = _harmless_sql(text, outcome)
            else:
                outcome.has_misleading_name |= bool(_MISLEADING_NAME.search(text))
            if harmless != text:
                setattr(message, name, harmless)
                outcome.changed_literals = True
    return outcome


def _harmless(text: str) -> str:
    if text == "null":
        return _FILLER
    text = re.sub(r"#(?=\d|$)|[\n\0]|(?<=\.\.)\.(?= \d)|(?<= A)S(?= )", _FILLER, text)
    return text if is_balanced(text) else re.sub(r"[][()]", _FILLER, text)


def _harmless_sql(sql: str, outcome: Sanitized) -> str:
    pieces, position, joined = [], 0, ""
    for token in tokens_of(sql):
        joined = joined if token.kind == "string" else ""
        if token.kind == "name":
            outcome.has_misleading_name |= bool(_MISLEADING_NAME.search(token.text))
        elif token.kind == "string":
            start = token.start + token.text.index(token.text[-1]) + 1
            content = sql[start : token.end - 1]
            plain = _ESCAPE_OF_ANYTHING.sub(lambda sign: sign[0] if sign[1] else _FILLER, content)
            pieces += [sql[position:start], _harmless(plain)]
            position = token.end - 1
            # Spark joins strings that stand side by side, and reads a doubled quote as one.
            joined += re.sub(r"\\(.)", r"\1", pieces[-1])
            for printed in (joined, pieces[-1]):  # the second is for a raw string
                outcome.note(sql[start:position] if joined == pieces[-1] else None, printed)
    return "".join([*pieces, sql[position:]])
