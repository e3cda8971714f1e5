"""Escapes text that Dagster renders as Markdown, where `array<string>` would show as `array`.

Descriptions are also read unrendered, in logs and alerts, so no more is escaped than must be.
"""

import re
from collections.abc import Sequence

from invaract_dagster.text import counted, printable

MOST_ROWS = 50
_MARKUP = re.compile(r"[\\`*\[<|~&$]|(?<![^\W_])_|_(?![^\W_])|^[#>=+-]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


class _Description(str):
    """A check's description in Markdown, which keeps its reason as plain text too."""

    reason: str


def escaped_line(text: str) -> str:
    line = _MARKUP.sub(r"\\\g<0>", _one_line(text))
    return _LIST_NUMBER.sub(r"\1\\\2", line)


def escaped_lines(text: str) -> str:
    return "\n".join(map(escaped_line, text.splitlines()))


def check_description(reason: str, fix: str = "", note: str = "") -> str:
    """Return a check's description. It has the fix, which is then seen without scrolling."""
    paragraphs = [escaped_line(reason), fix and f"**Fix:** {escaped_line(fix)}", escaped_line(note)]
    description = _Description("\n\n".join(filter(None, paragraphs)))
    description.reason = _one_line(reason)
    return description


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a table of the first rows, and a line that counts any others."""
    cells = ([escaped_line(str(cell)) for cell in row] for row in rows[:MOST_ROWS])
    body = "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *cells))
    hidden = len(rows) - MOST_ROWS
    return body + (f"\n\nAnd {counted(hidden, 'more row')}." if hidden > 0 else "")


def reason_in(description: str | None) -> str:
    """Return the `reason` that `check_description` was given in this process."""
    return description.reason if isinstance(description, _Description) else description or ""


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
