"""Loads the two sides of a diff, and pairs each new contract with its old version."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from invaract_dagster.contract import Contract
from invaract_dagster.contract.compatibility import Comparison, compare_contracts
from invaract_dagster.contract.compatibility.changes import Version
from invaract_dagster.contract_files import ContractFile, LoadedFiles, load_files, read_files
from invaract_dagster.documents.problems import Problem, Severity
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.grouping import grouped
from invaract_dagster.versioning.git import Commit

# A folder may keep several versions of one id, so the most exact key is tried first.
_PAIRING_KEYS: tuple[Callable[[Path, Contract], Hashable], ...] = (
    lambda file, contract: (contract.reference, file),
    lambda _, contract: contract.reference,
    lambda file, contract: (contract.id, file),
)


@dataclass(frozen=True, slots=True)
class Diff:
    """What became of each contract between an old and a new set of files.

    `retired` are old versions that are gone while a later one of their id remains. `errors` are
    those of the new files, and `old_errors` has the first of each old file.
    """

    comparisons: tuple[Comparison, ...]
    added: tuple[Contract, ...]
    removed: tuple[Contract, ...]
    retired: tuple[Contract, ...]
    errors: tuple[Problem, ...]
    old_errors: tuple[Problem, ...]


def diff_paths(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Diff:
    """Compare two contract files, or two folders of them.

    Args:
        old: The earlier file or folder.
        new: The later one.

    Example:
        >>> text = "{id: sales, version: 1.0, outputs: [{name: orders, location: %s}]}"
        >>> _ = Path("a.yaml").write_text(text % "gold"), Path("b.yaml").write_text(text % "lake")
        >>> diff_paths("a.yaml", "b.yaml").comparisons[0].needed.word
        'major'
    """
    for path in (old, new):
        if not os.path.lexists(path):
            raise ConfigurationError(f"'{path}' does not exist. Name a contract or a folder.")
    if os.path.isdir(old) != os.path.isdir(new):  # noqa: PTH112
        raise ConfigurationError(
            f"Only one of '{old}' and '{new}' is a folder. Name two files or two folders."
        )
    return _diff(_load_from_disk(Path(old)), _load_from_disk(Path(new)))


def diff_against(ref: str, path: str | os.PathLike[str]) -> Diff:
    """Compare a file or a folder, as it is on disk, with what it was at a git ref.

    Args:
        ref: A branch, a tag or a commit.
        path: The file or folder, inside the repository.

    Example:
        >>> git = "git init -q && git -c user.name=a -c user.email=a@b commit -qm a --allow-empty"
        >>> os.system(git)
        0
        >>> diff_against("HEAD", ".").removed
        ()
    """
    commit = Commit.find(ref, Path(path))
    top = commit.path_of(Path(path))
    stored, exists = commit.documents(top), os.path.lexists(path)
    if stored is None and not exists:
        raise ConfigurationError(f"'{path}' exists neither now nor at {ref}. Check the path.")
    old = _load_from_commit(commit, stored or [], top)
    new = _load_from_disk(Path(path)) if exists else LoadedFiles()
    old.contracts.update(_contracts_in_deleted_files(commit, _ids(new) - _ids(old)))
    return _diff(old, new)


def _load_from_disk(top: Path) -> LoadedFiles:
    files = read_files([top])
    return _load(files, {file.path: file.path.relative_to(top) for file in files})


def _load_from_commit(commit: Commit, stored: Sequence[ContractFile], top: Path) -> LoadedFiles:
    """Load a commit's files. Their problems and positions cite them as `ref:path`."""
    cited = {path: Path(f"{commit.ref}:{path.as_posix()}") for path, _ in stored}
    names = {cited[path]: path.relative_to(top) for path in cited}
    held = [ContractFile(cited[path], data) for path, data in stored if data is not None]
    side = _load(held, names)
    message = "it is a submodule, or a link to something that the commit does not hold"
    remediation = "Compare it in the repository that holds it."
    for file in (cited[path] for path, content in stored if content is None):
        side.broken[names[file]] = (Problem(Severity.ERROR, message, remediation, file),)
    return side


def _load(files: Sequence[ContractFile], names: Mapping[Path, Path]) -> LoadedFiles:
    """Load one side, keyed by the names that both sides share, and keep only the errors."""
    loaded = load_files(files)
    side = LoadedFiles({names[path]: contract for path, contract in loaded.contracts.items()})
    for path, problems in loaded.broken.items():
        side.broken[names[path]] = tuple(each for each in problems if each.is_error)
    return side


def _ids(side: LoadedFiles) -> set[str]:
    return {contract.id for contract in side.contracts.values()}


def _contracts_in_deleted_files(commit: Commit, ids: set[str]) -> Iterator[tuple[Path, Contract]]:
    """Yield the contracts with these ids that the commit has in files that were since deleted."""
    if ids:
        deleted = _load_from_commit(commit, commit.deleted_documents(), Path()).contracts
        yield from ((commit.root / file, each) for file, each in deleted.items() if each.id in ids)


def _diff(old: LoadedFiles, new: LoadedFiles) -> Diff:
    earlier = _predecessors(old.contracts, new.contracts)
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


def _predecessors(old: Mapping[Path, Contract], new: Mapping[Path, Contract]) -> dict[Path, Path]:
    """Map each new file to its old one: by contract id or, if the id changed, by path."""
    found = _pair_by_keys(old, new)
    files_by_id = grouped((contract.id, file) for file, contract in old.items())
    new_ids = {contract.id for contract in new.values()}
    for file, contract in new.items():
        if file in found:
            continue
        if contract.id in files_by_id:
            found[file] = _nearest_version_file(Version.of(contract), files_by_id[contract.id], old)
        elif file in old and old[file].id not in new_ids:
            found[file] = file
    return found


def _pair_by_keys(old: Mapping[Path, Contract], new: Mapping[Path, Contract]) -> dict[Path, Path]:
    found: dict[Path, Path] = {}
    for key_of in _PAIRING_KEYS:
        taken = set(found.values())
        unpaired = {key_of(file, each): file for file, each in old.items() if file not in taken}
        for file, contract in new.items():
            if file not in found and (key := key_of(file, contract)) in unpaired:
                found[file] = unpaired.pop(key)
    return found


def _nearest_version_file(
    version: Version, files: Sequence[Path], old: Mapping[Path, Contract]
) -> Path:
    """Return the file of the highest version that is not above this one, or else of the lowest."""
    ordered = sorted(files, key=lambda file: Version.of(old[file]))
    return next((f for f in reversed(ordered) if Version.of(old[f]) <= version), ordered[0])
