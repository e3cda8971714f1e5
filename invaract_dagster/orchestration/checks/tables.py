"""The tables of an asset check, kept narrow enough for a screen of 1280 pixels.

Dagster makes a column as wide as its longest word, and the whole page as wide as the table, which
pushes the check's description off the screen. So where the columns would not fit side by side, some
are joined to the one that has the row's text. Only a word that is too long even for that column
gets line breaks, and removing those gives the word back.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import dagster as dg

from invaract_dagster.orchestration.markdown import pieces_of

Rows = Sequence[Mapping[str, str]]

_MAX_ROWS = 200
# In characters: the width of the page, and what each column adds to that of its text.
_PAGE_WIDTH, _PADDING = 78, 2
_NEVER_JOINED = {"level", "outcome", "result", "verdict"}
# A browser ends a line at a space, or after a hyphen within a word.
_WORD = re.compile(r"\S+?(?:(?<=[^\W_])-(?=[^\W_])|(?!\S))")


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
    columns = list(rows[0])
    text_column = "message" if "message" in columns else columns[-1]
    widths = _widths(rows)
    # A fix reads as well after its message as beside it, so it is joined first.
    joinable = sorted(
        (each for each in columns if each != text_column and each not in _NEVER_JOINED),
        key=lambda column: (column != "remediation", -widths[column]),
    )
    narrowed = rows
    for count in range(1, len(joinable) + 1):
        if sum(widths.values()) <= width:
            break
        narrowed = [_join_cells(row, joinable[:count], text_column) for row in rows]
        widths = _widths(narrowed)
    room = width - sum(widths.values()) + widths[text_column] - _PADDING
    fitted = ({**row, text_column: _break_words(row[text_column], room)} for row in narrowed)
    return dg.MetadataValue.table(list(map(dg.TableRecord, fitted)))


def _widths(rows: Rows) -> dict[str, int]:
    texts = {column: " ".join([column, *(row[column] for row in rows)]) for column in rows[0]}
    return {column: _PADDING + max(map(len, _WORD.findall(text))) for column, text in texts.items()}


def _join_cells(row: Mapping[str, str], moved: Collection[str], text_column: str) -> dict[str, str]:
    """Return the row with the cells of the `moved` columns in its text, in their own order."""
    columns, text = list(row), row[text_column]
    position = columns.index(text_column)
    before = [row[each] for each in columns[:position] if each in moved and row[each]]
    for column in columns[position:]:
        if column in moved and row[column]:
            text = f"{text.removesuffix('.')}. {column.capitalize()}: {row[column]}"
    kept = {column: cell for column, cell in row.items() if column not in moved}
    return {**kept, text_column: ": ".join([*before, text])}


def _break_words(text: str, width: int) -> str:
    return _WORD.sub(lambda word: "\n".join(pieces_of(word[0], width)), text)
