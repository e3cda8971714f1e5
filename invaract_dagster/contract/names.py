"""Splits a dotted name, such as a table's, into its parts, and writes the parts as SQL."""

import re

_PIECE = re.compile(r"`((?:[^`]|``)*)`|([^.])|(\.)")


def split_name(text: str) -> tuple[str, ...]:
    """Return the parts of a name, without their backticks. A dot within backticks splits nothing.

    >>> split_name("main.`a.b`.orders"), split_name("`it``s`")
    (('main', 'a.b', 'orders'), ('it`s',))
    """
    parts = [""]
    for in_backticks, character, dot in _PIECE.findall(text):
        if dot:
            parts.append("")
        parts[-1] += in_backticks.replace("``", "`") + character
    return tuple(parts)
