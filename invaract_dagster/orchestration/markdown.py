"""Escapes and lays out text that Dagster renders as Markdown, for a screen of 1280 pixels.

Unescaped, `array<string>` would show as `array`. Descriptions are also read unrendered, in logs
and alerts, so no more is escaped than must be.
"""

import re
import textwrap
from collections.abc import Sequence

from invaract_dagster.text import counted, printable

MOST_ROWS = 50
LINKED_LENGTH = 1000
"""Dagster shows JSON or Markdown of at least this many characters as a link to a dialog."""
OVERVIEW_WIDTH = 25
"""How many characters of a metadata value fit on an asset's Overview."""
_MARKUP = re.compile(r"[\\`*\[<|~&$]|(?<![^\W_])_|_(?![^\W_])|^[#>=+-]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# Where to break a word, best first: in a path, before a version or a column, and within a name.
_BREAKS = tuple(map(re.compile, (r"/(?!/)", r"(?=@)|\.(?=\D)", r"[_:-]")))


class _Description(str):
    """A check's description in Markdown, which keeps what it says as plain text too."""

    plain: str


def escaped_line(text: str) -> str:
    line = _MARKUP.sub(r"\\\g<0>", _one_line(text))
    return _LIST_NUMBER.sub(r"\1\\\2", line)


def escaped_lines(text: str) -> str:
    return "\n".join(map(escaped_line, text.splitlines()))


def check_description(reason: str, fix: str = "", note: str = "", contract: str = "") -> str:
    """Return the description of a check or an event, which is seen first and with no scrolling.

    It names the contract, unless the reason does so already.
    """
    labelled = {"Contract": "" if contract in reason else contract, "Fix": fix}
    parts = [(label, text) for label, text in labelled.items() if text]
    shown = (f"**{label}:** {escaped_line(text)}" for label, text in parts)
    paragraphs = [escaped_line(reason), *shown, escaped_line(note)]
    description = _Description("\n\n".join(filter(None, paragraphs)))
    lines = [reason, *(f"{label}: {text}" for label, text in parts)]
    description.plain = "\n".join(map(_one_line, lines))
    return description


def narrow_paragraphs(*paragraphs: str) -> str:
    """Return Markdown whose lines are short enough for an asset's Overview.

    The longest word of any entry, such as a path, sets the width of that page's table, and the
    page cuts the table off. So text that is left to wrap by itself ends out of sight.
    """
    wrapper = textwrap.TextWrapper(OVERVIEW_WIDTH, break_long_words=False, break_on_hyphens=False)
    blocks = []
    for paragraph in filter(None, paragraphs):
        wrapped = wrapper.wrap(_one_line(paragraph))
        lines = (piece for line in wrapped for piece in pieces_of(line, OVERVIEW_WIDTH))
        blocks.append("  \n".join(map(escaped_line, lines)))
    return "\n\n".join(blocks)


def pieces_of(word: str, width: int) -> list[str]:
    """Split a word into pieces of at most this width, between its names where that is possible."""
    pieces = []
    while len(word) > width:
        ends = ([match.end() for match in each.finditer(word[: width + 1], 1)] for each in _BREAKS)
        fitting = ([end for end in each if end <= width] for each in ends)
        cut = next((each[-1] for each in fitting if each), width)
        pieces.append(word[:cut])
        word = word[cut:]
    return [*pieces, word]


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a table of the first rows, and a line that counts any others."""
    cells = ([escaped_line(str(cell)) for cell in row] for row in rows[:MOST_ROWS])
    body = "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *cells))
    hidden = len(rows) - MOST_ROWS
    return body + (f"\n\nAnd {counted(hidden, 'more row')}." if hidden > 0 else "")


def reason_in(description: str | None) -> str:
    """Return the reason, contract and fix that `check_description` was given in this process."""
    return description.plain if isinstance(description, _Description) else description or ""


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
