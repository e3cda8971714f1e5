"""What became of each contract between two snapshots."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from invaract_dagster.contract import Contract
from invaract_dagster.contract.compatibility import Comparison, Version, compare_contracts
from invaract_dagster.documents import Problem
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.versioning.git import Commit
from invaract_dagster.versioning.snapshots import Snapshot, at_commit, on_disk

# A folder may keep several versions of one id, so the closest likeness is tried first.
_LIKENESSES: tuple[Callable[[Path, Contract], Hashable], ...] = (
    lambda file, contract: (contract.reference, file),
    lambda _, contract: contract.reference,
    lambda file, contract: (contract.id, file),
)


def predecessors(old: Mapping[Path, Contract], new: Mapping[Path, Contract]) -> dict[Path, Path]:
    """The old file of each new one that has one: by id, or else, if the id changed, by path."""
    found = _alike(old, new)
    files_by_id = defaultdict(list)
    for file, contract in old.items():
        files_by_id[contract.id].append(file)
    new_ids = {contract.id for contract in new.values()}
    for file, contract in new.items():
        if file in found:
            continue
        if contract.id in files_by_id:
            found[file] = _nearest(Version.of(contract), files_by_id[contract.id], old)
        elif file in old and old[file].id not in new_ids:
            found[file] = file
    return found


def _alike(old: Mapping[Path, Contract], new: Mapping[Path, Contract]) -> dict[Path, Path]:
    found: dict[Path, Path] = {}
    for likeness in _LIKENESSES:
        taken = set(found.values())
        free = {likeness(file, each): file for file, each in old.items() if file not in taken}
        for file, contract in new.items():
            if file not in found and (key := likeness(file, contract)) in free:
                found[file] = free.pop(key)
    return found


def _nearest(version: Version, files: Sequence[Path], old: Mapping[Path, Contract]) -> Path:
    """The highest version that is not above this one, or else the lowest."""
    ordered = sorted(files, key=lambda file: Version.of(old[file]))
    return next((f for f in reversed(ordered) if Version.of(old[f]) <= version), ordered[0])


@dataclass(frozen=True, slots=True)
class Diff:
    """`retired` are old versions that are gone while a later one of their id remains.

    `errors` are those of the new files; `old_errors` has the first of each old file.
    """

    comparisons: tuple[Comparison, ...]
    added: tuple[Contract, ...]
    removed: tuple[Contract, ...]
    retired: tuple[Contract, ...]
    errors: tuple[Problem, ...]
    old_errors: tuple[Problem, ...]


def diff_paths(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Diff:
    """Compare two files, or two folders."""
    for path in (old, new):
        if not os.path.lexists(path):
            raise ConfigurationError(f"'{path}' does not exist. Name a contract or a folder.")
    if os.path.isdir(old) != os.path.isdir(new):  # noqa: PTH112
        raise ConfigurationError(
            f"Only one of '{old}' and '{new}' is a folder. Name two files or two folders."
        )
    return _diff(on_disk(Path(old)), on_disk(Path(new)))


def diff_against(ref: str, path: str | os.PathLike[str]) -> Diff:
    """Compare a file or a folder, as it is on disk, with what it was at a git ref."""
    commit = Commit.find(ref, Path(path))
    top = commit.path_of(Path(path))
    stored, exists = commit.documents(top), os.path.lexists(path)
    if stored is None and not exists:
        raise ConfigurationError(f"'{path}' exists neither now nor at {ref}. Check the path.")
    old = at_commit(commit, stored or [], top)
    new = on_disk(Path(path)) if exists else Snapshot()
    old.contracts.update(_moved_in(commit, _ids(new) - _ids(old)))
    return _diff(old, new)


def _ids(snapshot: Snapshot) -> set[str]:
    return {contract.id for contract in snapshot.contracts.values()}


def _moved_in(commit: Commit, ids: set[str]) -> Iterator[tuple[Path, Contract]]:
    """A contract that came from elsewhere in the repository is not a new one."""
    if ids:
        for file, each in at_commit(commit, commit.deleted_documents(), Path()).contracts.items():
            if each.id in ids:
                yield commit.root / file, each


def _diff(old: Snapshot, new: Snapshot) -> Diff:
    earlier = predecessors(old.contracts, new.contracts)
    # What stands in a file that does not load is neither added nor removed, only unknown.
    old_known, new_known = {*earlier.values(), *new.broken}, {*earlier, *old.broken}
    gone = [each for file, each in old.contracts.items() if file not in old_known]
    latest = {each.id: Version.of(each) for each in sorted(new.contracts.values(), key=Version.of)}

    def is_superseded(contract: Contract) -> bool:
        return contract.id in latest and latest[contract.id] >= Version.of(contract)

    return Diff(
        comparisons=tuple(
            compare_contracts(old.contracts[earlier[file]], contract)
            for file, contract in new.contracts.items()
            if file in earlier
        ),
        added=tuple(each for file, each in new.contracts.items() if file not in new_known),
        removed=tuple(each for each in gone if not is_superseded(each)),
        retired=tuple(filter(is_superseded, gone)),
        errors=tuple(error for errors in new.broken.values() for error in errors),
        old_errors=tuple(each[0] for file, each in old.broken.items() if file not in new.broken),
    )
