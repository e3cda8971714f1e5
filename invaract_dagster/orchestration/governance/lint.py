"""The lint of one code location, with each finding put on the assets that it concerns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import dagster as dg

from invaract_dagster.contract import Contract
from invaract_dagster.contract.locations import may_end
from invaract_dagster.contract.model import Dataset
from invaract_dagster.documents import InvalidDocumentError
from invaract_dagster.errors import InvaractError
from invaract_dagster.evidence.retention import upcoming
from invaract_dagster.lint import Level, LintFinding, Subject, lint_contracts
from invaract_dagster.lint.guarantees.registry import uses_evidence
from invaract_dagster.lint.replay import (
    GIVE_LOCATION_MAP,
    RECORD_A_WRITE,
    replayed,
    skipped_findings,
)
from invaract_dagster.orchestration.binding.matching import UNBOUND_OUTPUT, Producers, keys_ending
from invaract_dagster.orchestration.binding.metadata import contract_document
from invaract_dagster.orchestration.binding.model import OUTPUT_KEY, Binding
from invaract_dagster.orchestration.binding.project import (
    PolicyLayer,
    layer_identity,
    policy_layers,
    read_policy,
)
from invaract_dagster.orchestration.governance.findings import (
    Finding,
    Weight,
    load_failures,
    place,
    weight_of,
)
from invaract_dagster.orchestration.governance.lost import lost_finding
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence
from invaract_dagster.orchestration.governance.remote import document_text
from invaract_dagster.orchestration.governance.snapshot import Survey
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.verify import RecordedWrite


class Graph:
    def __init__(
        self, specs: Mapping[dg.AssetKey, dg.AssetSpec], bindings: Sequence[Binding]
    ) -> None:
        self._specs = specs
        self._locations = {each.key: each.terms.output.location for each in bindings}
        self._producers = Producers((location, key) for key, location in self._locations.items())
        upstream = (dep.asset_key for spec in specs.values() for dep in spec.deps)
        self._keys = {tuple(key.path): key for key in (*specs, *upstream)}

    def disagreements(self, binding: Binding) -> Iterator[Finding]:
        contract, output = binding.terms.contract, binding.terms.output
        deps = {dep.asset_key for dep in self._specs[binding.key].deps} - {binding.key}
        sources = {each.name for each in contract.inputs_of(output)}
        assets = {each.name: self._assets_for(each, binding, deps) for each in contract.inputs}
        expected = {key for name in sources for key in assets[name]}
        # Assets that write one table depend on each other only to run in order.
        expected.update(self._producers.of(output.location))
        for name, keys in assets.items():
            if name not in sources:
                yield from (_surplus(binding, name, key) for key in sorted(keys & deps - expected))
            # An incremental job reads its own output, which is no dependency in Dagster's sense.
            elif keys and binding.key not in keys and not keys & deps:
                yield _missing(binding, name, min(keys))

    def _assets_for(
        self, dataset: Dataset, reader: Binding, deps: set[dg.AssetKey]
    ) -> set[dg.AssetKey]:
        """The assets that may stand for an input: by contract, by location or by name."""
        paths = {*keys_ending(dataset.location), (dataset.name,)}
        if given := reader.terms.input_keys.get(dataset.name):
            paths.add(tuple(given.path))
        guesses = {self._keys[path] for path in paths if path in self._keys}
        guesses |= {key for key in deps if key.path[-1] == dataset.name}
        producers = set(self._producers.of(dataset.location))
        return producers | {key for key in guesses if self._may_be_at(key, dataset.location)}

    def _may_be_at(self, key: dg.AssetKey, location: str) -> bool:
        known = self._locations.get(key)
        return known is None or may_end(known, location) or may_end(location, known)


def _surplus(binding: Binding, name: str, upstream: dg.AssetKey) -> Finding:
    return _finding(
        binding,
        f"depends on '{upstream.to_user_string()}', but input '{name}' is not in the derivedFrom "
        f"of '{binding.terms.reference}'",
        f"Remove the dependency, or add '{name}' to derivedFrom.",
    )


def _missing(binding: Binding, name: str, upstream: dg.AssetKey) -> Finding:
    return _finding(
        binding,
        f"does not depend on '{upstream.to_user_string()}', although '{binding.terms.reference}' "
        f"is derived from input '{name}'",
        f"Add the dependency, or give the output a derivedFrom without '{name}'.",
    )


def _finding(binding: Binding, predicate: str, remediation: str) -> Finding:
    contract = binding.terms.contract
    index = contract.outputs.index(binding.terms.output)
    position = contract.position(("outputs", index, "derivedFrom"))
    return Finding(
        weight=Weight.WARN,
        check="asset_graph",
        message=f"Asset '{binding.key.to_user_string()}' {predicate}.",
        remediation=remediation,
        places=(place(contract.path, position.line if position else None),)
        if contract.path
        else (),
    )


_ADVICE_IN_DAGSTER = {
    RECORD_A_WRITE: "Materialize its asset.",
    GIVE_LOCATION_MAP: "Add it to the `locations` of govern, and reload the code location.",
}


class Review:
    """`findings` maps each finding to its assets, of which there may be none."""

    def __init__(self, survey: Survey, evidence: InstanceEvidence) -> None:
        self.evidence = evidence
        self.uses_evidence = False
        """Whether an enabled guarantee does, so that one asset's write can concern another."""
        self.survey = survey
        self.shelf = survey.shelf
        self.bindings = {binding.key: binding for binding in self.shelf.bindings}
        self.adrift = dict(self.shelf.adrift)
        self.findings: dict[Finding, set[dg.AssetKey]] = {}
        self.by_asset: dict[dg.AssetKey, list[Finding]] = {key: [] for key in self.bindings}
        self.policies: list[OrgPolicy] = []
        self._assets_of: dict[str | None, list[Binding]] = defaultdict(list)
        for binding in self.shelf.bindings:
            self._assets_of[binding.terms.contract.id].append(binding)
        self.remote, self.gaps = survey.elsewhere.contracts(self._own_documents())
        self._code_locations = {it.path: name for name, its in self.remote.items() for it in its}

        # What stops every run is shown on every asset, unless it has assets of its own.
        bound_files = {each.terms.contract.path for each in survey.bindings}
        for file, findings in self.shelf.broken.items():
            self.add(findings, () if file in bound_files else self.bindings)
        for contract_id, clash in self.shelf.clashes:
            self.add([clash], self._keys_of([contract_id]) or self.bindings)
        for key, finding in self.shelf.edited.items():
            self.add([finding], [key])
        for key, findings in self.adrift.items():
            self.add(findings, [key])
        for layers, contract_ids in self._contracts_by_policy():
            self._lint(layers, contract_ids)
        graph = Graph(survey.specs, self.shelf.bindings)
        for binding in self.shelf.bindings:
            self.add(graph.disagreements(binding), [binding.key])
        self.unbound = list(self._unbound_outputs())
        for contract, output in self.unbound:
            self.add([_unbound(contract, output)], self._keys_of([contract.id]))
        self.add((gap.finding for gap in self.gaps), self.bindings)

    def add(self, findings: Iterable[Finding], keys: Iterable[dg.AssetKey]) -> None:
        concerned = set(keys)
        for finding in findings:
            known = self.findings.setdefault(finding, set())
            for key in concerned - known:
                self.by_asset[key].append(finding)
            known |= concerned

    def add_lost(self, keys: Sequence[dg.AssetKey]) -> None:
        """Add the finding that these assets have lost their contract, ahead of all others."""
        if keys:
            self.findings = {lost_finding(keys): set(keys), **self.findings}

    def has_no_problem(self, key: dg.AssetKey) -> bool:
        return all(each.weight is Weight.NOTE for each in self.by_asset[key])

    def replay(self, key: dg.AssetKey) -> list[Finding]:
        """What an edit has made of the asset's good writes. The bad ones have their own checks."""
        binding = self.bindings[key]
        if key in self.adrift or not binding.enforced:
            return []
        contract, settings = binding.terms.contract, binding.terms.settings
        found: list[LintFinding] = []
        for record in upcoming(self.evidence.of(key).records):
            if not (record.had_violations or record.blocked):
                today = {"options": record.options | settings.options, "mode": settings.mode}
                again = replayed(contract, settings.policy, record.model_copy(update=today))
                found += again.violations()
        return [self._finding(each) for each in found]

    def _own_documents(self) -> set[str]:
        if not self.survey.elsewhere.assets:
            return set()
        loaded = {id(each.terms.contract): each.terms.contract for each in self.survey.bindings}
        contracts = (*self.shelf.contracts, *loaded.values())
        return {document_text(contract_document(contract)) for contract in contracts}

    def _contracts_by_policy(self) -> list[tuple[Sequence[PolicyLayer], set[str]]]:
        """Merged definitions may have several policies, and each rules only its own contracts."""
        groups: dict[frozenset[object], tuple[Sequence[PolicyLayer], set[str]]] = {}
        for contract_id, projects in self.shelf.projects.items():
            bound = [each for it in self._assets_of[contract_id] for each in it.terms.projects]
            layers = policy_layers([*bound, *projects])
            identity = frozenset(map(layer_identity, layers))
            groups.setdefault(identity, (layers, set()))[1].add(contract_id)
        return list(groups.values())

    def _lint(self, layers: Sequence[PolicyLayer], contract_ids: set[str]) -> None:
        everyone = self._keys_of(contract_ids)
        policy = self._policy_today(layers, everyone)
        contracts = [*self.shelf.contracts, *(it for its in self.remote.values() for it in its)]
        known_ids = {contract.id for contract in contracts}
        # It costs a look-up for each asset, so it is fetched only on demand.
        evidence = self._recorded_writes(everyone) if uses_evidence(policy) else ()
        result = lint_contracts(contracts, policy, today=self.survey.today, evidence=evidence)
        for found in result.findings:
            if found.level is Level.OK:
                continue
            named = [each for each in found.subjects if each.contract_id in known_ids]
            local = (each for each in named if each.file not in self._code_locations)
            if ours := [each for each in local if each.contract_id in contract_ids]:
                keys = [key for each in ours for key in self._concerned(found, each)]
                self.add([self._finding(found)], keys)
            elif not named:
                self.add([self._finding(found)], everyone)

    def _recorded_writes(self, concerned: Sequence[dg.AssetKey]) -> Sequence[RecordedWrite]:
        self.uses_evidence = True
        evidence = self.evidence.of_all(self.survey.asset_keys)
        self.add(map(self._finding, skipped_findings(evidence.skipped)), concerned)
        return evidence.records

    def _policy_today(
        self, layers: Sequence[PolicyLayer], keys: Sequence[dg.AssetKey]
    ) -> OrgPolicy | None:
        try:
            policy = read_policy(layers)
        except InvaractError as error:
            failures = _policy_failures(error)
            self.add(failures, keys)
            self.adrift.update(dict.fromkeys(keys, failures))
            return self.bindings[keys[0]].terms.settings.policy if keys else None
        for binding in [self.bindings[key] for key in keys]:
            terms = replace(binding.terms, settings=replace(binding.terms.settings, policy=policy))
            self.bindings[binding.key] = replace(binding, terms=terms)
        self.policies += [policy] if policy else []
        return policy

    def _concerned(self, found: LintFinding, subject: Subject) -> list[dg.AssetKey]:
        """A contradiction concerns the assets that touch its dataset; a policy, all of them."""
        bindings = self._assets_of[subject.contract_id]
        if len(found.subjects) > 1 or found.verdict:
            bindings = [each for each in bindings if _touches(each, subject.dataset)] or bindings
        return [binding.key for binding in bindings]

    def _finding(self, found: LintFinding) -> Finding:
        files = [each for each in found.subjects if each.file]
        others = {self._code_locations[it.file] for it in files if it.file in self._code_locations}
        advice = found.remediation or ""
        return Finding(
            weight=weight_of(found),
            check=found.check,
            message=found.message,
            remediation=_ADVICE_IN_DAGSTER.get(advice, advice),
            places=tuple(dict.fromkeys(place(str(each.file), each.line) for each in files)),
            code_locations=tuple(sorted(others)),
        )

    def _keys_of(self, contract_ids: Iterable[str]) -> list[dg.AssetKey]:
        return [binding.key for each in contract_ids for binding in self._assets_of[each]]

    def _unbound_outputs(self) -> Iterator[tuple[Contract, str]]:
        bound = {(it.terms.contract.id, it.terms.output.name) for it in self.shelf.bindings}
        bound |= {(each.contract_id, each.output) for each in self.survey.elsewhere.assets}
        for contract in self.shelf.contracts:
            names = (output.name for output in contract.outputs)
            yield from ((contract, name) for name in names if (contract.id, name) not in bound)


def _touches(binding: Binding, dataset: str | None) -> bool:
    contract, output = binding.terms.contract, binding.terms.output
    return any(each.name == dataset for each in (output, *contract.inputs_of(output)))


def _policy_failures(error: InvaractError) -> list[Finding]:
    if isinstance(error, InvalidDocumentError):
        return load_failures("policy", error.problems)
    return [Finding(weight=Weight.FAIL, check="policy", message=str(error))]


def _unbound(contract: Contract, output: str) -> Finding:
    reference = f"{contract.id}/{output}"
    return Finding(
        weight=Weight.NOTE,
        check="binding",
        message=f"No asset is bound to '{reference}'. {UNBOUND_OUTPUT}",
        remediation=f'Name an asset after it, or give one metadata={{"{OUTPUT_KEY}": '
        f'"{reference}"}}, and reload the code location.',
        places=(str(contract.path),) if contract.path else (),
    )
