"""Text for where Dagster renders Markdown, which would show `array<string>` as `array`.

Descriptions are also read unrendered, in logs and alerts, so no more is escaped than must be.
"""

import re
from collections.abc import Sequence

from invaract_dagster.text import counted, printable

MOST_ROWS = 50
_MARKUP = re.compile(r"[\\`*\[<|~&$]|(?<![^\W_])_|_(?![^\W_])|^[#>=+-]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_ESCAPE = re.compile(r"\\(.)")
_PARAGRAPH_BREAK = "\n\n"


def escaped_line(text: str) -> str:
    line = _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))
    return _LIST_NUMBER.sub(r"\1\\\2", line)


def escaped_lines(text: str) -> str:
    return "\n".join(map(escaped_line, text.splitlines()))


def check_description(reason: str, fix: str = "", note: str = "") -> str:
    """The fix belongs here because a check's tables start below the fold."""
    reason, fix, note = map(escaped_line, (reason, fix, note))
    return _PARAGRAPH_BREAK.join(filter(None, [reason, fix and f"**Fix:** {fix}", note]))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a table of the first rows, and a line that counts any others."""
    cells = ([escaped_line(str(cell)) for cell in row] for row in rows[:MOST_ROWS])
    body = "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *cells))
    hidden = len(rows) - MOST_ROWS
    return body + (f"\n\nAnd {counted(hidden, 'more row')}." if hidden > 0 else "")


def reason_in(description: str | None) -> str:
    """The plain `reason` of a `check_description`."""
    return _ESCAPE.sub(r"\1", (description or "").partition(_PARAGRAPH_BREAK)[0])
