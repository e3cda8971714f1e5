"""Removes the partition values from a path, and keeps which declared locations it matches."""

import re
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import unquote

from invaract_dagster.contract.credentials import JDBC_PREFIX, without_credentials
from invaract_dagster.contract.locations import canonical_location, is_file_name, without_shards
from invaract_dagster.contract.patterns import segments_match

_SEPARATOR = re.compile(r"([/\\])")
_EQUALS = re.compile(r"=|%(?:25)?3D", re.IGNORECASE)


class PathRedactor:
    """Keeps the parts of a path that the `declared` locations or the root spell out."""

    def __init__(self, declared: Sequence[str], root: str | None = None) -> None:
        self._declared, self._root = declared, root

    def redacted(self, path: str, filler: str = "*") -> str:
        """Return the path with no credentials, and with `filler` for each partition value.

        >>> PathRedactor(["sales/region=eu"]).redacted("/sales/region=eu/day=7/ann.csv")
        '/sales/region=eu/day=*/*.csv'
        """
        path = without_credentials(path)
        if JDBC_PREFIX.match(path) or not _EQUALS.search(path):
            return path  # A JDBC address has `;database=sales`, which is no partition.
        parts = _SEPARATOR.split(path)
        values: list[str] = []
        open_braces, follows_partition = 0, False
        for at in range(0, len(parts), 2):
            segment = parts[at]
            equals = _EQUALS.search(segment, 1)
            pattern = (
                segment[: equals.end()] + "*"
                if equals
                else self._pattern_for(segment, values, open_braces > 0, follows_partition)
            )
            if equals or open_braces > 0:
                open_braces += segment.count("{") - segment.count("}")
            if pattern and (segment if equals else without_shards(segment)) in self._literals:
                pattern = None
            if pattern and segment not in self._literals:
                parts[at] = self._narrow_pattern(pattern, segment).replace("*", filler)
                if equals:
                    values += filter(None, re.split(r"[{},*]", segment[equals.end() :]))
            follows_partition = bool(equals and pattern) or (follows_partition and not segment)
        return "".join(parts)

    def _pattern_for(
        self, segment: str, values: Sequence[str], is_in_glob: bool, follows_partition: bool
    ) -> str | None:
        """Return what stands for a segment with no `=` in it, or None if it holds no value."""
        if is_in_glob:
            return "*"  # The rest of a glob such as `day={1/a,2/b}`.
        if follows_partition and self._declared and is_file_name(segment):
            # A dry run declares nothing, and its draft needs the file's name.
            return "*." + segment.rpartition(".")[2]
        shorter = _without(values, segment)
        return None if shorter == segment else shorter

    def _narrow_pattern(self, pattern: str, segment: str) -> str:
        """Add the fixed text of each declared pattern that the segment matches, to match on."""
        matched = [other for other in self._patterns if segments_match([other], [segment])]
        if all(segments_match([declared], [pattern]) for declared in matched):
            return pattern
        pieces = [text.split("*") for text in (pattern, *matched)]
        first, last = (max((fixed[end] for fixed in pieces), key=len) for end in (0, -1))
        return "*".join([first, *(middle for fixed in pieces[1:] for middle in fixed[1:-1]), last])

    @cached_property
    def _segments(self) -> list[str]:
        locations = (*self._declared, *map(without_shards, self._declared), self._root or "")
        return sorted(set("/".join(map(canonical_location, locations)).split("/")))

    @cached_property
    def _literals(self) -> set[str]:
        return {"", ".", "..", *(segment for segment in self._segments if "*" not in segment)}

    @cached_property
    def _patterns(self) -> list[str]:
        return [segment for segment in self._segments if "*" in segment]


def _without(values: Sequence[str], name: str) -> str:
    """Return the name with `*` wherever it repeats a value, as in `day=7/orders_7.csv`."""
    for value in (spelling for each in values for spelling in (each, unquote(each))):
        if value in name:
            name = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", "*", name)
    return name
