"""Everything that the lint depends on, as it stands now."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path

import dagster as dg

from invaract_dagster.contract import Contract
from invaract_dagster.contract.references import with_locations
from invaract_dagster.documents import leading_bytes
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.orchestration.binding.model import Binding, binding_of
from invaract_dagster.orchestration.binding.project import (
    ContractFile,
    PolicyLayer,
    Project,
    files_at,
    is_same_contract,
    policy_layers,
    unique_contracts,
)
from invaract_dagster.orchestration.governance.findings import (
    RUNS_WILL_FAIL,
    Finding,
    Weight,
    load_failures,
)
from invaract_dagster.orchestration.governance.remote import Elsewhere, look_elsewhere

RELOAD = "reload"
"""The name of the finding that a file has changed since it was loaded."""


@dataclass
class Shelf:
    by_id: dict[str, list[Contract]] = field(default_factory=lambda: defaultdict(list))
    """More than one is a mistake, which the lint reports."""
    projects: dict[str, dict[Project, None]] = field(default_factory=lambda: defaultdict(dict))
    broken: dict[Path, list[Finding]] = field(default_factory=dict)
    bindings: list[Binding] = field(default_factory=list)
    adrift: dict[dg.AssetKey, list[Finding]] = field(default_factory=dict)
    """The assets that keep their loaded terms because today's cannot be had, and why."""
    edited: dict[dg.AssetKey, Finding] = field(default_factory=dict)
    """The assets whose contract is no longer the one that the UI shows."""
    clashes: list[tuple[str, Finding]] = field(default_factory=list)
    """Each id that two contracts of one project have."""

    @property
    def contracts(self) -> list[Contract]:
        return [contract for namesakes in self.by_id.values() for contract in namesakes]

    def add(self, contract: Contract, *projects: Project) -> None:
        namesakes = self.by_id[contract.id]
        if not any(is_same_contract(contract, other) for other in namesakes):
            namesakes.append(contract)
        self.projects[contract.id].update(dict.fromkeys(projects))


def shelve(
    sources: Mapping[Project, Sequence[ContractFile | Contract]], bindings: Sequence[Binding]
) -> Shelf:
    shelf = Shelf()
    for project, own in sources.items():
        by_id: dict[str, list[Contract]] = defaultdict(list)
        for source in own:
            check = source.check() if isinstance(source, ContractFile) else None
            contract = source if isinstance(source, Contract) else check and check.contract
            if contract:
                by_id[contract.id].append(contract)
                shelf.add(_located(contract, project), project)
            elif check and source.path:
                shelf.broken[source.path] = load_failures("contract", check.problems)
        shelf.clashes += [(id, it) for id, same in by_id.items() if (it := _clash(same))]
    shelf.bindings = [_as_it_stands(binding, shelf) for binding in bindings]
    return shelf


def _clash(namesakes: Sequence[Contract]) -> Finding | None:
    try:
        unique_contracts(namesakes)
    except ConfigurationError:
        return Finding(
            weight=Weight.FAIL,
            check="contract",
            message=f"Two contracts have the id '{namesakes[0].id}'. {RUNS_WILL_FAIL}",
            remediation="Give each its own id, or keep only the current one.",
            places=tuple(str(each.path) for each in namesakes if each.path),
        )
    return None


def _located(contract: Contract, project: Project) -> Contract:
    """A reference that the map lacks stays as it is, and so matches no recorded write."""
    try:
        return with_locations(contract, project.locations)
    except ConfigurationError:
        return contract


def _as_it_stands(binding: Binding, shelf: Shelf) -> Binding:
    terms = binding.terms
    loaded = terms.contract
    if loaded.path in shelf.broken:
        # It stands in for its file, or a typo would clear the other side of a contradiction.
        shelf.add(loaded, *terms.projects)
        shelf.adrift[binding.key] = shelf.broken[loaded.path]
        return binding
    for contract in sorted(shelf.by_id.get(loaded.id, ()), key=lambda it: it.path != loaded.path):
        for output in contract.outputs:
            if output.name == terms.output.name:
                shelf.add(contract, *terms.projects)
                if contract is not loaded and contract.to_document() != loaded.to_document():
                    shelf.edited[binding.key] = _edited(loaded)
                return replace(binding, terms=replace(terms, contract=contract, output=output))
    shelf.adrift[binding.key] = [
        Finding(
            weight=Weight.FAIL,
            check="binding",
            message=f"No contract declares '{terms.reference}' any longer.",
            remediation="Restore it, or reload the code location to bind its assets anew.",
            places=(str(loaded.path),) if loaded.path else (),
        )
    ]
    return binding


def _edited(loaded: Contract) -> Finding:
    return Finding(
        weight=Weight.NOTE,
        check=RELOAD,
        message="The contract was edited after the code location was loaded. New runs enforce the "
        f"file as it is now, while the asset's Overview still shows {loaded.reference} as it was.",
        remediation="Reload the code location.",
        places=(str(loaded.path),) if loaded.path else (),
    )


@dataclass(frozen=True)
class Survey:
    specs: Mapping[dg.AssetKey, dg.AssetSpec]
    bindings: Sequence[Binding]
    sources: Mapping[Project, Sequence[ContractFile | Contract]]
    policy_text: Sequence[object]
    elsewhere: Elsewhere
    today: date

    @property
    def fingerprint(self) -> str:
        """The day is part of it, since a policy's verdict may turn on the date."""
        return digest(self._parts())

    @cached_property
    def shelf(self) -> Shelf:
        return shelve(self.sources, self.bindings)

    @property
    def asset_keys(self) -> list[dg.AssetKey]:
        """Of the bound assets, in any code location: one instance holds the writes of them all."""
        return [*(it.key for it in self.bindings), *(it.key for it in self.elsewhere.assets)]

    def _parts(self) -> Iterator[object]:
        yield from (self.today, self.policy_text, self.elsewhere)
        yield from (_text(source) for sources in self.sources.values() for source in sources)
        yield from ((key, self.dependencies(key)) for key in sorted(self.specs))
        yield from ((each.key, each.terms.reference, each.enforced) for each in self.bindings)
        yield from self.shelf.edited

    def dependencies(self, key: dg.AssetKey) -> list[dg.AssetKey]:
        return sorted(dep.asset_key for dep in self.specs[key].deps)


def digest(parts: Iterable[object]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(ascii(part).encode())
    return hashed.hexdigest()[:16]


def take_survey(specs: Iterable[dg.AssetSpec]) -> Survey:
    by_key = {spec.key: spec for spec in specs}
    bindings = [binding for key in sorted(by_key) if (binding := binding_of(by_key[key]))]
    projects = list(dict.fromkeys(each for it in bindings for each in it.terms.projects))
    layers = policy_layers(projects)
    policy_files = {layer for layer in layers if isinstance(layer, Path)}
    servers = dict.fromkeys(project.webserver for project in projects if project.webserver)
    return Survey(
        specs=by_key,
        bindings=bindings,
        sources={project: list(_read(project, policy_files)) for project in projects},
        policy_text=[_policy_text(layer) for layer in layers],
        elsewhere=look_elsewhere(servers, {(it.key, it.terms.contract.id) for it in bindings}),
        today=date.today(),
    )


def _read(project: Project, policy_files: set[Path]) -> Iterator[ContractFile | Contract]:
    for source in project.sources:
        if isinstance(source, Contract):
            yield source
            continue
        try:
            yield from files_at(source, policy_files)
        except ConfigurationError:
            yield ContractFile(source, None)


def _text(source: ContractFile | Contract) -> object:
    return source.to_document() if isinstance(source, Contract) else source


def _policy_text(layer: PolicyLayer) -> object:
    if not isinstance(layer, Path):
        return repr(layer)
    try:
        return leading_bytes(layer)
    except OSError as error:
        return error.strerror
