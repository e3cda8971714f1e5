"""Finds the datasets that a code location declares, and the assets that stand for them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache

import dagster as dg

from invaract_dagster.contract.model import Contract, Dataset, DatasetType
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.orchestration.binding.matching import keys_ending, may_be_same_place
from invaract_dagster.orchestration.binding.model import (
    Binding,
    attached_object,
    binding_of,
    bindings_of,
    plain_value,
)
from invaract_dagster.verify import Report

UNBOUND_KEY = "invaract/unbound_contracts"
"""The metadata by which a step finds a project in which no asset is bound."""
_LOCATION_KEYS = ("dagster/uri", "dagster/table_name")


class DeclaredDatasets:
    """The contracts that the assets of one code location carry, bound to an asset or not."""

    def __init__(self, graph: dg.AssetGraph) -> None:
        self._specs = {spec.key: spec for asset in graph.assets_defs for spec in asset.specs}
        self.materializable = graph.materializable_asset_keys
        self._bindings = bindings_of(self._specs.values())

    @cached_property
    def contracts(self) -> list[tuple[Contract, GuardSettings]]:
        """Each contract that some asset enforces, or that has no asset, with its settings."""
        marked = (attached_object(spec, UNBOUND_KEY) for spec in self._specs.values())
        of_bindings = (project for each in self._bindings for project in each.projects)
        bound = {each.contract.id for each in self._bindings}
        found = {
            contract.id: (contract, settings)
            for project in dict.fromkeys([*of_bindings, *filter(None, marked)])
            for contract, settings in project.unbound
            if contract.id not in bound
        }
        for each in self._bindings:
            contract = each.contract
            if {f"{contract.id}/{each.name}" for each in contract.outputs} - self.exempt_outputs:
                found.setdefault(contract.id, (contract, each.settings))
        return list(found.values())

    @cached_property
    def exempt_outputs(self) -> set[str]:
        """The outputs, as `contract id/output name`, whose every asset has opted out."""
        enforced = {each.reference for each in self._bindings if each.enforced}
        return {each.reference for each in self._bindings} - enforced

    def owners_of(self, report: Report) -> list[Binding]:
        """Return the enforced assets whose output the write was verified as."""
        return [each for each in self._bindings if each.enforced and each.owns(report)]

    def may_replace(
        self,
        step_keys: Collection[dg.AssetKey],
        dataset: Dataset,
        has_written_from_it: bool = False,
    ) -> bool:
        """Return whether a step may replace the rows of a contract's input.

        An input's producer needs no contract, and may have any key. So the answer is no only where
        the asset graph shows that none of the step's assets is that producer.
        """
        readers = {each.key for each in self._bindings if _is_among(dataset, each.contract.inputs)}
        upstream = self._upstream_of(readers)
        free = [self._specs[key] for key in step_keys if not binding_of(self._specs[key])]
        if any(each.key in upstream or _is_named_after(each, dataset) for each in free):
            return True
        if _is_among(dataset, self._unbound_outputs):
            return True  # The write is verified as that output.
        if not readers.isdisjoint(step_keys):
            return False
        # A watermark is moved on by a later step, or by the job that has just used it.
        if dataset.type is DatasetType.CONTROL:
            return True
        if has_written_from_it or not readers.isdisjoint(self._upstream_of(step_keys)):
            return False
        producers = (self._specs[key] for key in upstream & self.materializable)
        return not (step_keys and any(_is_named_after(each, dataset) for each in producers))

    @cached_property
    def _unbound_outputs(self) -> list[Dataset]:
        bound = {each.reference for each in self._bindings}
        return [
            output
            for contract, _ in self.contracts
            for output in contract.outputs
            if f"{contract.id}/{output.name}" not in bound
        ]

    def _upstream_of(self, keys: Iterable[dg.AssetKey]) -> set[dg.AssetKey]:
        found: set[dg.AssetKey] = set()
        pending = list(keys)
        while pending:
            key = pending.pop()
            deps = self._specs[key].deps if key in self._specs else ()
            new = {dep.asset_key for dep in deps} - {key} - found
            found |= new
            pending += new
        return found


@lru_cache(maxsize=1)
def declared_datasets(graph: dg.AssetGraph) -> DeclaredDatasets:
    """Return what the graph declares. The steps of one process nearly always share a graph."""
    return DeclaredDatasets(graph)


def _is_among(dataset: Dataset, others: Sequence[Dataset]) -> bool:
    return any(may_be_same_place(dataset.location, each.location) for each in others)


def _is_named_after(spec: dg.AssetSpec, dataset: Dataset) -> bool:
    """Return whether the asset's key or its metadata names the dataset."""
    if spec.key.path[-1] == dataset.name or tuple(spec.key.path) in keys_ending(dataset.location):
        return True
    places = (plain_value(spec.metadata.get(key)) for key in _LOCATION_KEYS)
    return any(isinstance(uri, str) and may_be_same_place(uri, dataset.location) for uri in places)
