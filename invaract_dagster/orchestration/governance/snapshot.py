"""Reads everything that a code location's lint depends on, as it stands on disk."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import chain
from pathlib import Path

import dagster as dg

from invaract_dagster import contract_files
from invaract_dagster.contract import Contract
from invaract_dagster.contract_files import ContractFile
from invaract_dagster.documents.files import leading_bytes
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.lint import Level, LintFinding, Subject
from invaract_dagster.orchestration.binding.model import Binding, bindings_of
from invaract_dagster.orchestration.binding.project import PolicyLayer, Project, policy_layers
from invaract_dagster.orchestration.governance import findings
from invaract_dagster.orchestration.governance.remote import OtherLocations, read_other_locations

RELOAD = "reload"
"""The name of the finding that a file has changed since it was loaded."""


@dataclass
class CurrentContracts:
    """The contracts as their files stand, and each asset bound to its current contract."""

    by_id: dict[str, list[Contract]] = field(default_factory=lambda: defaultdict(list))
    """Two contracts with one id are a mistake, which the lint reports."""
    projects: dict[str, dict[Project, None]] = field(default_factory=lambda: defaultdict(dict))
    broken: dict[Path, list[LintFinding]] = field(default_factory=dict)
    bindings: list[Binding] = field(default_factory=list)
    stale_bindings: dict[dg.AssetKey, list[LintFinding]] = field(default_factory=dict)
    """The assets that keep their loaded contract because the current one is unusable, and why."""
    edited: dict[dg.AssetKey, LintFinding] = field(default_factory=dict)
    """The assets whose contract is no longer the one that the UI shows."""
    load_errors: list[tuple[str, LintFinding]] = field(default_factory=list)
    """By contract id, what stops the load: an id that is used twice, or an unmapped `ref://`."""

    @property
    def contracts(self) -> list[Contract]:
        return [contract for namesakes in self.by_id.values() for contract in namesakes]

    def add(self, contract: Contract, *projects: Project) -> None:
        namesakes = self.by_id[contract.id]
        if not any(contract_files.is_same_contract(contract, other) for other in namesakes):
            namesakes.append(contract)
        self.projects[contract.id].update(dict.fromkeys(projects))


@dataclass(frozen=True)
class LintInputs:
    """The asset graph, the files' bytes and the other code locations, read at one moment."""

    specs: Mapping[dg.AssetKey, dg.AssetSpec]
    bindings: Sequence[Binding]
    sources: Mapping[Project, Sequence[ContractFile | Contract]]
    policy_files: Sequence[Path]
    policy_text: Sequence[object]
    other_locations: OtherLocations
    today: date

    @property
    def fingerprint(self) -> str:
        """A digest of the inputs. It includes the day, since a policy's verdict may turn on it."""
        return findings.digest(self._parts())

    @cached_property
    def current(self) -> CurrentContracts:
        current = CurrentContracts()
        for project, sources in self.sources.items():
            files = (each for each in sources if isinstance(each, ContractFile))
            loaded = contract_files.load_files(files, self.policy_files)
            by_path = loaded.contracts
            by_id: dict[str, list[Contract]] = defaultdict(list)
            for source in sources:
                contract = source if isinstance(source, Contract) else by_path.get(source.path)
                if contract:
                    by_id[contract.id].append(contract)
                    resolved, unmapped = contract_files.try_locations(contract, project.locations)
                    current.add(resolved, project)
                    if unmapped:
                        current.load_errors.append((contract.id, _unmapped_finding(unmapped)))
            for path, problems in loaded.broken.items():
                current.broken[path] = findings.load_failures("contract", problems)
            for contract_id, namesakes in by_id.items():
                if duplicate := _duplicate_id_finding(namesakes):
                    current.load_errors.append((contract_id, duplicate))
        current.bindings = [_rebind(binding, current) for binding in self.bindings]
        return current

    @property
    def asset_keys(self) -> list[dg.AssetKey]:
        """The bound assets of every code location, since one instance holds all their writes."""
        keys = (each.key for each in self.bindings)
        return [*keys, *(each.key for each in self.other_locations.assets)]

    def _parts(self) -> Iterator[object]:
        yield from (self.today, self.policy_text, self.other_locations)
        for source in chain(*self.sources.values()):
            yield source.to_document() if isinstance(source, Contract) else source
        for key in sorted(self.specs):
            yield key, sorted(dep.asset_key for dep in self.specs[key].deps)
        yield from ((each.key, each.reference, each.enforced) for each in self.bindings)
        yield from self.current.edited


def read_lint_inputs(specs: Iterable[dg.AssetSpec]) -> LintInputs:
    by_key = {spec.key: spec for spec in specs}
    bindings = bindings_of(by_key[key] for key in sorted(by_key))
    projects = list(dict.fromkeys(each for binding in bindings for each in binding.projects))
    layers = policy_layers(projects)
    servers = dict.fromkeys(project.webserver for project in projects if project.webserver)
    return LintInputs(
        specs=by_key,
        bindings=bindings,
        sources={project: list(_read_sources(project)) for project in projects},
        policy_files=[layer for layer in layers if isinstance(layer, Path)],
        policy_text=[_policy_text(layer) for layer in layers],
        other_locations=read_other_locations(
            servers, {(each.key, each.contract.id) for each in bindings}
        ),
        today=date.today(),
    )


def _read_sources(project: Project) -> Iterator[ContractFile | Contract]:
    for source in project.sources:
        if isinstance(source, Contract):
            yield source
            continue
        try:
            yield from contract_files.read_files([source])
        except ConfigurationError:
            yield ContractFile(source, None)


def _policy_text(layer: PolicyLayer) -> object:
    if not isinstance(layer, Path):
        return repr(layer)
    try:
        return leading_bytes(layer)
    except OSError as error:
        return error.strerror


def _duplicate_id_finding(namesakes: Sequence[Contract]) -> LintFinding | None:
    if all(contract_files.is_same_contract(namesakes[0], each) for each in namesakes):
        return None
    message = f"Two contracts have the id '{namesakes[0].id}'. {findings.RUNS_WILL_FAIL}"
    remediation = "Give each its own id, or keep only the current one."
    return _finding(Level.FAIL, "contract", message, remediation, *namesakes)


def _unmapped_finding(error: str) -> LintFinding:
    remediation = "Add the entry to `locations`, and reload the code location."
    return _finding(Level.FAIL, "contract", f"{error} {findings.RUNS_WILL_FAIL}", remediation)


def _rebind(binding: Binding, current: CurrentContracts) -> Binding:
    """Bind an asset to the current version of its contract, or note why that is not possible."""
    loaded = binding.contract
    if loaded.path in current.broken:
        # Lint the loaded contract, or a typo would clear the other side of a contradiction.
        current.add(loaded, *binding.projects)
        current.stale_bindings[binding.key] = current.broken[loaded.path]
        return binding
    namesakes = current.by_id.get(loaded.id, ())
    for contract in sorted(namesakes, key=lambda each: each.path != loaded.path):
        for output in contract.outputs:
            if output.name == binding.output.name:
                current.add(contract, *binding.projects)
                if contract is not loaded and contract.to_document() != loaded.to_document():
                    current.edited[binding.key] = _edit_note(loaded)
                return replace(binding, contract=contract, output=output)
    message = f"No contract declares '{binding.reference}' any longer."
    gone = _finding(Level.FAIL, "binding", message, findings.RESTORE_OR_LET_GO, loaded)
    current.stale_bindings[binding.key] = [gone]
    return binding


def _edit_note(loaded: Contract) -> LintFinding:
    message = (
        "The contract was edited after the code location was loaded. New runs enforce the "
        f"file as it is now, while the asset's Overview still shows {loaded.reference} as it was."
    )
    return _finding(Level.OK, RELOAD, message, "Reload the code location.", loaded)


def _finding(
    level: Level, check: str, message: str, remediation: str, *at: Contract
) -> LintFinding:
    subjects = tuple(Subject(file=contract.path) for contract in at)
    return LintFinding(level, check, message, remediation, subjects=subjects)
