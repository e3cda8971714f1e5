"""Small helpers for the wording of messages."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_RUNNER_COMMAND = re.compile(r"^(\s*)::")
_MAX_CHOICES_LISTED = 20
_MAX_CHOICES_COMPARED = 200


def printable(line: str) -> str:
    """One line of text that cannot steer a terminal, whatever a contract or a plan holds."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], line)


def printable_lines(text: str) -> str:
    """Lines that cannot steer a terminal, nor pass for a command to a GitHub Actions runner."""
    return "\n".join(_RUNNER_COMMAND.sub(r"\1\\::", printable(line)) for line in text.split("\n"))


def quoted_list(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def first_few(names: Sequence[str], most: int, separator: str = ", ") -> str:
    more = len(names) - most
    return separator.join(names[:most]) + (f" and {more} more" if more > 0 else "")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word 1 edit away (2 for a word of over 4 characters), if there is one.

    Case, `_` and `-` are free, so `DERIVED_FROM` finds `derivedFrom`.
    """
    allowed = 2 if len(word) > 4 else 1
    folded = _fold(word)
    known = list(known)
    for edits in range(allowed + 1):
        for candidate in known:
            if _within(folded, _fold(candidate), edits):
                return candidate
    return None


def choose_from(word: str, known: Collection[str]) -> str:
    """The cure for a word that is none of the known ones."""
    if guess := nearest(word, islice(known, _MAX_CHOICES_COMPARED)):
        return f"Did you mean {guess!r}?"
    more = ", ..." if len(known) > _MAX_CHOICES_LISTED else "."
    return f"Use one of: {', '.join(islice(known, _MAX_CHOICES_LISTED))}{more}"


def _fold(word: str) -> str:
    return word.strip().lower().replace("_", "").replace("-", "")


def _within(left: str, right: str, edits: int) -> bool:
    """An edit adds, drops or changes a character, or swaps two neighbours."""
    if left == right:
        return True
    if edits == 0 or abs(len(left) - len(right)) > edits:
        return False
    pairs = enumerate(zip(left, right, strict=False))
    shared = next((index for index, (a, b) in pairs if a != b), min(len(left), len(right)))
    left, right = left[shared:], right[shared:]
    rests = [(left[1:], right), (left, right[1:]), (left[1:], right[1:])]
    if left[:2] == right[:2][::-1]:
        rests.append((left[2:], right[2:]))
    return any(_within(a, b, edits - 1) for a, b in rests)
