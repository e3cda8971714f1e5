"""The tables of an asset check, kept narrow enough for a screen of 1280 pixels.

Dagster makes a column as wide as its longest word, and the whole page as wide as the table, which
pushes the check's description off the screen. So where a table would not fit, its longest words
get line breaks. Removing those gives the text back.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

Rows = Sequence[Mapping[str, str]]

_MAX_ROWS = 200
# In characters: the width of the page, and what each column adds to that of its text.
_PAGE_WIDTH, _PADDING, _NARROWEST = 78, 2, 8
_NEVER_BROKEN = {"level", "outcome", "result", "role", "type", "verdict"}
_WORD = re.compile(r"\S+")


def tables(rows_by_name: Mapping[str, Rows], beside: Sequence[str] = ()) -> dict[str, Any]:
    """Return the tables that have rows, as metadata. `beside` names the check's other entries."""
    shown = {name: rows[:_MAX_ROWS] for name, rows in rows_by_name.items() if rows}
    hidden = {
        f"{name}_not_shown": len(rows) - _MAX_ROWS
        for name, rows in rows_by_name.items()
        if len(rows) > _MAX_ROWS
    }
    width = _PAGE_WIDTH - max(map(len, (*shown, *hidden, *beside)), default=0)
    return {**{name: _table(rows, width) for name, rows in shown.items()}, **hidden}


def _table(rows: Rows, width: int) -> dg.TableMetadataValue:
    widths = {
        column: max(len(word) for row in rows for word in (column, *row[column].split()))
        for column in rows[0]
    }
    breakable = [column for column in widths if column not in _NEVER_BROKEN]
    for _ in range(sum(widths.values()) + _PADDING * len(widths) - width):
        widest = max(breakable, key=widths.__getitem__)
        widths[widest] = max(widths[widest] - 1, _NARROWEST)
    return dg.MetadataValue.table(
        [dg.TableRecord({it: _broken(row[it], widths[it]) for it in widths}) for row in rows]
    )


def _broken(text: str, width: int) -> str:
    """Break each word that is wider than this, after a separator if it has one."""
    piece = re.compile(rf".{{1,{width}}}$|.{{0,{width - 1}}}[_./:-]|.{{{width}}}")
    return _WORD.sub(lambda word: "\n".join(piece.findall(word[0])), text)
