"""The contracts of a survey, parsed, and each asset's output as it is declared today."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import dagster as dg

from invaract_dagster.contract import Contract
from invaract_dagster.contract.references import with_locations
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.orchestration.binding import Binding
from invaract_dagster.orchestration.governance.findings import (
    RUNS_WILL_FAIL,
    Finding,
    Weight,
    load_failures,
)
from invaract_dagster.orchestration.project import Project
from invaract_dagster.orchestration.sources import ContractFile, is_same_contract, unique_contracts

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
