"""Small helpers for the wording of messages."""

import difflib
import re
from collections.abc import Iterable, Sequence

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_RUNNER_COMMAND = re.compile(r"^(\s*)::")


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


def closest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` is most likely a misspelling of, if any is near."""
    by_lower = {candidate.lower(): candidate for candidate in candidates}
    near = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.75)
    return by_lower[near[0]] if near else None
