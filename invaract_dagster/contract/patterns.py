"""Matches the segments of a location, in which `*` stands for any text.

Nothing here backtracks, so a pattern with many stars takes no longer than one with few.
"""

import itertools
import math
import re
from collections.abc import Sequence

_GLOB_GROUP = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
_MAX_EXPANSIONS = 1024


def segments_match(patterns: Sequence[str], segments: Sequence[str]) -> bool:
    """Return whether each pattern names all that the segment in its position can select."""
    return len(patterns) == len(segments) and all(map(_matches, patterns, segments))


def segments_overlap(ones: Sequence[str], others: Sequence[str]) -> bool:
    """Return whether some location matches both sequences of patterns."""
    return len(ones) == len(others) and all(map(_overlap, ones, others))


def fixed_ends(pattern: str) -> tuple[str, str]:
    """Return the text before a pattern's first `*` and the text after its last."""
    return pattern.partition("*")[0], pattern.rpartition("*")[2]


def _matches(pattern: str, segment: str) -> bool:
    if "*" not in pattern:
        return pattern == segment
    if segment in ("", "..") or segment.endswith(":"):
        return False  # `*` stands for a name, and not for the root, a parent folder or a scheme.
    if _fits(pattern, segment):
        return True
    pieces = _ALTERNATIVES.split(segment)
    choices = [piece.split(",") if at % 2 else [piece] for at, piece in enumerate(pieces)]
    return math.prod(map(len, choices)) <= _MAX_EXPANSIONS and all(
        _fits(pattern, "".join(choice)) for choice in itertools.product(*choices)
    )


def _fits(pattern: str, segment: str) -> bool:
    # The `1` of a glob's `[12]` is not in every name that it selects, so only a `*` may take it.
    text = _GLOB_GROUP.sub(lambda group: group[0] if group[0] in pattern else "?", segment)
    first, *middle, last = pattern.split("*")
    at, end = len(first), len(text) - len(last)
    if at > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        if (found := text.find(piece, at, end)) < 0:
            return False
        at = found + len(piece)
    return True


def _overlap(one: str, other: str) -> bool:
    if "*" not in one or "*" not in other:
        return _matches(one, other) or _matches(other, one)
    # What lies between one's first and last star fits into a star of the other.
    (start, end), (other_start, other_end) = fixed_ends(one), fixed_ends(other)
    return (start.startswith(other_start) or other_start.startswith(start)) and (
        end.endswith(other_end) or other_end.endswith(end)
    )
