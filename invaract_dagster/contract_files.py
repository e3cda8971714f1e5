"""Loads the contracts in files and folders, for `govern`, the lint, the sensor and `diff`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from invaract_dagster.contract import (
    Contract,
    ContractCheck,
    InvalidContractError,
    check_contract_file,
    parse_contract,
)
from invaract_dagster.contract.references import with_locations
from invaract_dagster.documents.files import find_documents, leading_bytes
from invaract_dagster.documents.problems import Problem
from invaract_dagster.documents.reader import parse_document
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.policy.loading import looks_like_policy

PathLike = str | os.PathLike[str]
ContractSources = PathLike | Contract | Iterable[PathLike | Contract]


class NoContractError(ConfigurationError):
    """A file or a folder that was named holds no contract."""


class ContractFile(NamedTuple):
    path: Path
    content: bytes | None
    """None if the path is not a readable, regular file."""


@dataclass
class LoadedFiles:
    """The contracts that loaded, and the problems of the files that did not, each by its path."""

    contracts: dict[Path, Contract] = field(default_factory=dict)
    broken: dict[Path, tuple[Problem, ...]] = field(default_factory=dict)


def read_files(paths: Iterable[PathLike]) -> list[ContractFile]:
    """Read the files named and the YAML files in the folders named, without parsing them."""
    return [ContractFile(path, _content(path)) for path in find_documents(paths)]


def load_files(files: Iterable[ContractFile], policy_files: Iterable[PathLike] = ()) -> LoadedFiles:
    """Parse each file as a contract, and skip the policies that lie among them.

    A file that does not load is a policy if it looks like one, or is one of `policy_files`.
    """
    loaded, policies = LoadedFiles(), set(map(os.path.realpath, policy_files))
    for path, content in files:
        check = check_contract_file(path) if content is None else _parse(path, content)
        if check and check.contract:
            loaded.contracts[path] = check.contract
        elif check and os.path.realpath(path) not in policies:
            loaded.broken[path] = check.problems
    return loaded


def load_sources(
    sources: Iterable[Path | Contract], locations: Mapping[str, str] | None
) -> list[Contract]:
    """Return each contract once. A single error lists all the files that do not load.

    With no `locations`, each `ref://` stays as it is.
    """
    loaded = list(map(_load, sources))
    errors = [InvalidContractError(problems) for _, broken in loaded for problems in broken]
    if len(errors) > 1:
        raise ConfigurationError(
            "\n\n".join([f"{len(errors)} contracts do not load.", *map(str, errors)])
        )
    if errors:
        raise errors[0]
    contracts = unique_contracts(each for contracts, _ in loaded for each in contracts)
    return [each if locations is None else with_locations(each, locations) for each in contracts]


def holds_contracts(source: Path | Contract) -> bool:
    """Return whether the source has a contract, even one that does not load."""
    try:
        _load(source)
    except NoContractError:
        return False
    return True


def pinned_sources(sources: ContractSources) -> Iterator[Path | Contract]:
    """Yield each source with an absolute path, which survives a change of working directory."""
    if isinstance(sources, Contract):
        yield sources
    elif isinstance(sources, str | os.PathLike):
        yield Path(sources).absolute()
    elif isinstance(sources, Iterable) and not isinstance(sources, bytes | dict):
        for source in sources:
            yield from pinned_sources(source)
    else:
        raise ConfigurationError(
            f"contracts has a value of type {type(sources).__name__}. "
            "Pass a file, a folder, a Contract, or a list of them."
        )


def _load(source: Path | Contract) -> tuple[Iterable[Contract], Iterable[Sequence[Problem]]]:
    """Return a source's contracts and its broken files' problems. Raise if it has neither."""
    if isinstance(source, Contract):
        return [source], []
    files = read_files([source]) if source.exists() else []
    loaded = load_files(files)
    if loaded.contracts or loaded.broken:
        return loaded.contracts.values(), loaded.broken.values()
    if files:
        raise NoContractError(
            f"There is a policy at {source}, but no contract. Pass a policy as org_policy."
        )
    if source.is_dir():
        raise NoContractError(
            f"No contract file at {source}. If its files were deleted, restore them."
        )
    raise NoContractError(
        f"No contract file at {source}. A relative path starts at the working "
        'directory; to start at your module, use Path(__file__).parent / "contracts".'
    )


def unique_contracts(contracts: Iterable[Contract]) -> list[Contract]:
    by_id: dict[str, Contract] = {}
    for contract in contracts:
        first = by_id.setdefault(contract.id, contract)
        if not is_same_contract(first, contract):
            raise ConfigurationError(
                f"Two contracts have the id '{contract.id}': {_origin(first)} and "
                f"{_origin(contract)}. Give each its own id, or pass only the current one."
            )
    return list(by_id.values())


def is_same_contract(one: Contract, other: Contract) -> bool:
    if one is other:
        return True
    if one.path and other.path and one.path.resolve() != other.path.resolve():
        return False
    return one.to_document() == other.to_document()


def _origin(contract: Contract) -> str:
    return str(contract.path or f"{contract.reference} (built in code)")


def try_locations(contract: Contract, locations: Mapping[str, str]) -> tuple[Contract, str | None]:
    """Replace each `ref://`. If the map lacks one, return the contract unchanged, and the error."""
    try:
        return with_locations(contract, locations), None
    except ConfigurationError as error:
        return contract, str(error)


def _content(path: Path) -> bytes | None:
    try:
        return leading_bytes(path) if path.is_file() else None
    except OSError:
        return None


@lru_cache(maxsize=20_000)
def _parse(path: Path, content: bytes) -> ContractCheck | None:
    """Return None for a policy. The cache lets the sensor parse only the files that changed."""
    try:
        contract = parse_contract(content, path=path)
    except InvalidContractError as error:
        is_policy = looks_like_policy(parse_document(content).data)
        return None if is_policy else ContractCheck(None, error.problems)
    return ContractCheck(contract, contract.warnings)
