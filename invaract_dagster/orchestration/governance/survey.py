"""Everything that the lint depends on, as it stands now."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import dagster as dg

from invaract_dagster.contract import Contract
from invaract_dagster.documents import leading_bytes
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.orchestration.binding import Binding, binding_of
from invaract_dagster.orchestration.governance.remote import Elsewhere, look_elsewhere
from invaract_dagster.orchestration.governance.shelf import Shelf, shelve
from invaract_dagster.orchestration.project import PolicyLayer, Project, policy_layers
from invaract_dagster.orchestration.sources import ContractFile, files_at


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
