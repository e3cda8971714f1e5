"""Remembers where the contracts and the policy came from, so that the lint can read them again."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import dagster as dg

from invaract_dagster.contract import Contract, InvalidContractError
from invaract_dagster.contract.references import with_locations
from invaract_dagster.contract_files import load_files, read_files
from invaract_dagster.documents import Problem
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.orchestration.webserver import Webserver
from invaract_dagster.policy import OrgPolicy, PolicySource
from invaract_dagster.policy.loading import policy_layers_in

ContractSource = str | os.PathLike[str] | Contract
ContractSources = ContractSource | Iterable[ContractSource]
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
        """Return each contract once. A single error lists all the files that do not load."""
        loaded = list(map(_load, self.sources))
        errors = [InvalidContractError(it) for _, broken in loaded for it in broken]
        if len(errors) > 1:
            raise ConfigurationError(
                "\n\n".join([f"{len(errors)} contracts do not load.", *map(str, errors)])
            )
        if errors:
            raise errors[0]
        contracts = unique_contracts(it for contracts, _ in loaded for it in contracts)
        return [with_locations(each, self.locations) for each in contracts]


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


def pinned_policy(source: PolicySource | None) -> tuple[PolicyLayer, ...]:
    """Return the layers of an `org_policy` argument, with absolute paths."""
    layers = policy_layers_in(source)
    return tuple(it if isinstance(it, OrgPolicy) else Path(it).absolute() for it in layers)


def policy_layers(projects: Iterable[Project]) -> tuple[PolicyLayer, ...]:
    """Return the policy layers of these projects, each once. The first is the base."""
    layers = (layer for project in projects for layer in project.policy_layers)
    return tuple({layer_identity(layer): layer for layer in layers}.values())


def layer_identity(layer: PolicyLayer) -> object:
    return layer if isinstance(layer, Path) else id(layer)
