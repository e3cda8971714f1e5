"""Where a set of contracts and its policy came from, so that the lint can read them again."""

from __future__ import annotations

import operator
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from pathlib import Path
from typing import NamedTuple

import dagster as dg

from invaract_dagster.contract import (
    Contract,
    ContractCheck,
    InvalidContractError,
    check_contract_file,
    parse_contract,
)
from invaract_dagster.contract.references import with_locations
from invaract_dagster.documents import find_documents, leading_bytes, parse_document
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.orchestration.webserver import Webserver
from invaract_dagster.policy import OrgPolicy, PolicySource, as_policy, looks_like_policy

ContractSource = str | os.PathLike[str] | Contract
ContractSources = ContractSource | Iterable[ContractSource]


class ContractFile(NamedTuple):
    path: Path
    content: bytes | None
    """None if it cannot be read."""

    def check(self) -> ContractCheck | None:
        """None for a policy, which may well lie among the contracts."""
        if self.content is None:
            return check_contract_file(self.path)
        return _check(self.path, self.content)


@lru_cache(maxsize=20_000)
def _check(path: Path, content: bytes) -> ContractCheck | None:
    try:
        contract = parse_contract(content, path=path)
    except InvalidContractError as error:
        document = parse_document(content, file=path)
        is_policy = document.data is not None and looks_like_policy(document.data)
        return None if is_policy else ContractCheck(None, error.problems)
    return ContractCheck(contract, contract.warnings)


def files_at(source: Path, policy_files: Collection[Path] = ()) -> list[ContractFile]:
    """The files there as they are now. Only those that have changed are parsed again."""
    paths = (path for path in find_documents([source]) if path not in policy_files)
    return [ContractFile(path, _content(path)) for path in paths]


def _content(path: Path) -> bytes | None:
    try:
        return leading_bytes(path) if path.is_file() else None
    except OSError:
        return None


def pinned_sources(sources: ContractSources) -> Iterator[Path | Contract]:
    """Each source, in a form that a later change of working directory leaves valid."""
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


def load_contracts(sources: ContractSources) -> list[Contract]:
    """Every contract named, once. One error tells of all the files that do not load."""
    checks = [check for source in pinned_sources(sources) for check in _checks_at(source)]
    errors = [InvalidContractError(check.problems) for check in checks if not check.contract]
    if len(errors) > 1:
        raise ConfigurationError(
            "\n\n".join([f"{len(errors)} contracts do not load.", *map(str, errors)])
        )
    if errors:
        raise errors[0]
    return unique_contracts(check.contract for check in checks if check.contract)


def _checks_at(source: Path | Contract) -> list[ContractCheck]:
    if isinstance(source, Contract):
        return [ContractCheck(source, ())]
    files = files_at(source) if source.exists() else []
    if checks := [check for file in files if (check := file.check())]:
        return checks
    if files:
        raise ConfigurationError(
            f"There is a policy at {source}, but no contract. Pass a policy as org_policy."
        )
    raise ConfigurationError(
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


PolicyLayer = Path | OrgPolicy


@dataclass(frozen=True, eq=False)
class Project:
    """What one call of `govern` or `build_contract_asset_specs` was given."""

    sources: tuple[Path | Contract, ...]
    policy_layers: tuple[PolicyLayer, ...] = ()
    webserver: Webserver | None = None
    locations: Mapping[str, str] = field(default_factory=dict, repr=False)
    specs: list[dg.AssetSpec] = field(default_factory=list, repr=False)
    """The assets that the call returned, for a run that has no code location to ask."""

    def load_contracts(self) -> list[Contract]:
        return [with_locations(each, self.locations) for each in load_contracts(self.sources)]


def pinned_policy(source: PolicySource | None) -> tuple[PolicyLayer, ...]:
    if source is None:
        return ()
    if isinstance(source, OrgPolicy):
        return (source,)
    if isinstance(source, str | os.PathLike):
        return (Path(source).absolute(),)
    if isinstance(source, list | tuple):
        return tuple(layer for each in source for layer in pinned_policy(each))
    raise ConfigurationError(
        f"org_policy has a value of type {type(source).__name__}. "
        "Pass a file, an OrgPolicy, or a list of a base policy and its overlays."
    )


def policy_layers(projects: Iterable[Project]) -> tuple[PolicyLayer, ...]:
    """The layers of them all, each once. The first is the base."""
    layers = (layer for project in projects for layer in project.policy_layers)
    return tuple({layer_identity(layer): layer for layer in layers}.values())


def layer_identity(layer: PolicyLayer) -> object:
    return layer if isinstance(layer, Path) else id(layer)


def read_policy(layers: Sequence[PolicyLayer]) -> OrgPolicy | None:
    policies = [policy for policy in map(as_policy, layers) if policy is not None]
    return reduce(operator.or_, policies) if policies else None
