"""The hashes of a write's logic, and what differs between two sets of them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from invaract_dagster.grouping import grouped
from invaract_dagster.text import quoted_list
from invaract_dagster.writes.stored import Value

HASH_VERSION = 2
"""Raise it with any change that gives the same logic another hash."""


def hash_of(*parts: object) -> str:
    """Hash texts, numbers, and lists or tuples of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def hash_of_any(hashes: Sequence[str]) -> str:
    """Hash the logic of a value that comes from one of several branches."""
    return hashes[0] if len(set(hashes)) == 1 else hash_of("any", *hashes)


class ColumnFingerprint(Value):
    name: str
    hash: str


class Fingerprints(Value):
    """A hash of each written column's logic, and one of what selects the rows."""

    version: int
    engine: str
    """The engine and its minor version, since each one plans the same query in its own way."""
    python: str | None = None
    """Python's minor version, if a hash covers the bytecode of a UDF."""
    rows: str
    columns: tuple[ColumnFingerprint, ...] = ()
    not_covered: tuple[str, ...] = ()
    """The parts of the query in which a change would move no hash."""

    @property
    def by_column(self) -> dict[str, str]:
        """The hashes by the columns' names, in lower case."""
        return {column.name.lower(): column.hash for column in self.columns}


def merged(each: Iterable[Fingerprints | None]) -> Fingerprints | None:
    """Combine the fingerprints of several writes to one dataset, or return None if one lacks them.

    Neither the order of the writes matters, nor how often a loop repeats one.
    """
    given = list(each)
    known = [hashes for hashes in given if hashes]
    if not known or len(known) < len(given):
        return None
    columns = grouped((column.name, column.hash) for hashes in known for column in hashes.columns)
    return Fingerprints(
        version=known[0].version,
        engine=known[0].engine,
        python=next((hashes.python for hashes in known if hashes.python), None),
        rows=hash_of_any(sorted({hashes.rows for hashes in known})),
        columns=tuple(
            ColumnFingerprint(name=name, hash=hash_of_any(sorted(set(hashes))))
            for name, hashes in columns.items()
        ),
        not_covered=tuple(dict.fromkeys(part for hashes in known for part in hashes.not_covered)),
    )


@dataclass(frozen=True)
class LogicChange:
    """How the logic of a dataset differs from what it was."""

    changed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    rows_changed: bool = False
    not_compared: str | None = None
    """Why the two cannot be compared, if they cannot."""

    @property
    def is_change(self) -> bool:
        return bool(self.changed or self.added or self.removed or self.rows_changed)

    def __str__(self) -> str:
        groups = {"": self.changed, "new ": self.added, "removed ": self.removed}
        parts = [
            f"{kind}column{'s' * (len(names) > 1)} {quoted_list(names)}"
            for kind, names in groups.items()
            if names
        ]
        return "; ".join([*parts, *(["the row selection"] if self.rows_changed else [])])


def compare(before: Fingerprints, after: Fingerprints) -> LogicChange:
    for what, earlier, later in (
        ("hash version ", before.version, after.version),
        ("", before.engine, after.engine),
        ("Python ", before.python or after.python, after.python or before.python),
    ):
        if earlier != later:
            return LogicChange(
                not_compared=f"the earlier fingerprints were made with {what}{earlier}, "
                f"and these with {what}{later}"
            )
    old, new = before.by_column, after.by_column
    changed = {name for name in old.keys() & new.keys() if old[name] != new[name]}
    return LogicChange(
        changed=tuple(column.name for column in after.columns if column.name.lower() in changed),
        added=tuple(column.name for column in after.columns if column.name.lower() not in old),
        removed=tuple(column.name for column in before.columns if column.name.lower() not in new),
        rows_changed=before.rows != after.rows,
    )


@dataclass(frozen=True)
class ReadIdentity:
    """What stands for a read in a hash, in place of a location that may differ from run to run."""

    name: str
    is_declared: bool = False
    declared_columns: frozenset[str] = frozenset()
    """The columns that the contract declares for it, in lower case."""
    written_by: Fingerprints | None = None
    """The logic that filled it, if it is scratch that the same job wrote."""
