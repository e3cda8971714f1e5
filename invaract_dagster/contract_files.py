"""Loads the contracts in files and folders, for `govern`, the lint, the sensor and `diff`."""

import os
from collections.abc import Iterable, Mapping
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
from invaract_dagster.documents import Problem, find_documents, leading_bytes, parse_document
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.policy import looks_like_policy

PathLike = str | os.PathLike[str]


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
