"""Lints one code location, and assigns each finding to the assets that it concerns."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import dagster as dg

from invaract_dagster.contract import Contract
from invaract_dagster.documents.problems import InvalidDocumentError
from invaract_dagster.errors import InvaractError
from invaract_dagster.evidence.retention import upcoming
from invaract_dagster.lint import Level, LintFinding, Subject, lint_contracts
from invaract_dagster.lint.guarantees.registry import uses_evidence
from invaract_dagster.lint.replay import Replayed, skipped_findings
from invaract_dagster.orchestration.binding.matching import UNBOUND_OUTPUT
from invaract_dagster.orchestration.binding.metadata import contract_document
from invaract_dagster.orchestration.binding.model import OUTPUT_KEY, Binding
from invaract_dagster.orchestration.binding.project import (
    PolicyLayer,
    layer_identity,
    policy_layers,
)
from invaract_dagster.orchestration.governance.dependencies import DependencyCheck
from invaract_dagster.orchestration.governance.findings import (
    StoredFinding,
    load_failures,
    lost_finding,
)
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence
from invaract_dagster.orchestration.governance.remote import document_text
from invaract_dagster.orchestration.governance.snapshot import LintInputs
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.policy.loading import as_policy
from invaract_dagster.verify import RecordedWrite


class LocationLint:
    """The lint of one code location. `findings` maps each finding to its assets, if any."""

    def __init__(self, inputs: LintInputs, evidence: InstanceEvidence) -> None:
        self.evidence = evidence
        self.uses_evidence = False
        """Whether a guarantee reads recorded writes, so that one asset's write concerns others."""
        self.inputs = inputs
        self.current = inputs.current
        self.bindings = {binding.key: binding for binding in self.current.bindings}
        self.stale_bindings = dict(self.current.stale_bindings)
        self.findings: dict[StoredFinding, set[dg.AssetKey]] = {}
        self.by_asset: dict[dg.AssetKey, list[StoredFinding]] = {key: [] for key in self.bindings}
        self.policies: list[OrgPolicy] = []
        self._assets_of: dict[str | None, list[Binding]] = defaultdict(list)
        for binding in self.current.bindings:
            self._assets_of[binding.contract.id].append(binding)
        self.remote, self.gaps = inputs.other_locations.contracts(self._own_documents())
        self._code_locations = {
            each.path: name for name, contracts in self.remote.items() for each in contracts
        }

        # A broken file stops every run, so show it on every asset unless some are bound to it.
        bound_files = {each.contract.path for each in inputs.bindings}
        for file, findings in self.current.broken.items():
            self.add(findings, () if file in bound_files else self.bindings)
        for contract_id, clash in self.current.load_errors:
            self.add([clash], self._keys_of([contract_id]) or self.bindings)
        for key, finding in self.current.edited.items():
            self.add([finding], [key])
        for key, findings in self.stale_bindings.items():
            self.add(findings, [key])
        for layers, contract_ids in self._contracts_by_policy():
            self._lint(layers, contract_ids)
        graph = DependencyCheck(inputs.specs, self.current.bindings)
        for binding in self.current.bindings:
            self.add(graph.disagreements(binding), [binding.key])
        self.unbound = list(self._unbound_outputs())
        for contract, output in self.unbound:
            self.add([_unbound_note(contract, output)], self._keys_of([contract.id]))
        self.add((gap.finding for gap in self.gaps), self.bindings)

    def add(self, findings: Iterable[LintFinding], keys: Iterable[dg.AssetKey]) -> None:
        self.add_stored(map(self._as_stored, findings), keys)

    def add_stored(self, findings: Iterable[StoredFinding], keys: Iterable[dg.AssetKey]) -> None:
        concerned = set(keys)
        for finding in findings:
            known = self.findings.setdefault(finding, set())
            for key in concerned - known:
                self.by_asset[key].append(finding)
            known |= concerned

    def add_lost(self, keys: Sequence[dg.AssetKey]) -> None:
        """Add the finding that these assets have lost their contract, ahead of all others."""
        if keys:
            self.findings = {self._as_stored(lost_finding(keys)): set(keys), **self.findings}

    def has_no_problem(self, key: dg.AssetKey) -> bool:
        return all(each.level is Level.OK for each in self.by_asset[key])

    def replay(self, key: dg.AssetKey) -> list[StoredFinding]:
        """Verify the asset's good writes against its edited contract. Bad ones have checks."""
        binding = self.bindings[key]
        if key in self.stale_bindings or not binding.enforced:
            return []
        contract, settings = binding.contract, binding.settings
        found: list[LintFinding] = []
        for record in upcoming(self.evidence.of(key).records):
            if not (record.had_violations or record.blocked):
                today = {"options": record.options | settings.options, "mode": settings.mode}
                again = Replayed(contract, settings.policy, record.model_copy(update=today))
                found += again.violations()
        return list(map(self._as_stored, found))

    def _as_stored(self, finding: LintFinding) -> StoredFinding:
        return StoredFinding.of(finding, self._code_locations)

    def _own_documents(self) -> set[str]:
        if not self.inputs.other_locations.assets:
            return set()
        loaded = {id(each.contract): each.contract for each in self.inputs.bindings}
        contracts = (*self.current.contracts, *loaded.values())
        return {document_text(contract_document(contract)) for contract in contracts}

    def _contracts_by_policy(self) -> list[tuple[Sequence[PolicyLayer], set[str]]]:
        """Group the contracts by policy, since each of several merged projects has its own."""
        groups: dict[frozenset[object], tuple[Sequence[PolicyLayer], set[str]]] = {}
        for contract_id, projects in self.current.projects.items():
            bound = [each for binding in self._assets_of[contract_id] for each in binding.projects]
            layers = policy_layers([*bound, *projects])
            identity = frozenset(map(layer_identity, layers))
            groups.setdefault(identity, (layers, set()))[1].add(contract_id)
        return list(groups.values())

    def _lint(self, layers: Sequence[PolicyLayer], contract_ids: set[str]) -> None:
        everyone = self._keys_of(contract_ids)
        policy = self._policy_today(layers, everyone)
        contracts = [*self.current.contracts, *chain(*self.remote.values())]
        known_ids = {contract.id for contract in contracts}
        # It costs a look-up for each asset, so it is fetched only on demand.
        evidence = self._recorded_writes(everyone) if uses_evidence(policy) else ()
        result = lint_contracts(contracts, policy, today=self.inputs.today, evidence=evidence)
        for found in result.findings:
            if found.level is Level.OK:
                continue
            named = [each for each in found.subjects if each.contract_id in known_ids]
            local = (each for each in named if each.file not in self._code_locations)
            if ours := [each for each in local if each.contract_id in contract_ids]:
                keys = [key for each in ours for key in self._concerned_assets(found, each)]
                self.add([found], keys)
            elif not named:
                self.add([found], everyone)

    def _recorded_writes(self, concerned: Sequence[dg.AssetKey]) -> Sequence[RecordedWrite]:
        self.uses_evidence = True
        evidence = self.evidence.of_all(self.inputs.asset_keys)
        self.add(skipped_findings(evidence.skipped), concerned)
        return evidence.records

    def _policy_today(
        self, layers: Sequence[PolicyLayer], keys: Sequence[dg.AssetKey]
    ) -> OrgPolicy | None:
        try:
            policy = as_policy(layers)
        except InvaractError as error:
            failures = [LintFinding(Level.FAIL, "policy", str(error))]
            if isinstance(error, InvalidDocumentError):
                failures = load_failures("policy", error.problems)
            self.add(failures, keys)
            self.stale_bindings.update(dict.fromkeys(keys, failures))
            return self.bindings[keys[0]].settings.policy if keys else None
        for binding in [self.bindings[key] for key in keys]:
            settings = replace(binding.settings, policy=policy)
            self.bindings[binding.key] = replace(binding, settings=settings)
        self.policies += [policy] if policy else []
        return policy

    def _concerned_assets(self, found: LintFinding, subject: Subject) -> list[dg.AssetKey]:
        """Return the assets that touch a contradiction's dataset, or else all of the contract's."""
        bindings = self._assets_of[subject.contract_id]
        if len(found.subjects) > 1 or found.verdict:
            bindings = [each for each in bindings if _touches(each, subject.dataset)] or bindings
        return [binding.key for binding in bindings]

    def _keys_of(self, contract_ids: Iterable[str]) -> list[dg.AssetKey]:
        return [binding.key for each in contract_ids for binding in self._assets_of[each]]

    def _unbound_outputs(self) -> Iterator[tuple[Contract, str]]:
        bound = {each.reference for each in self.current.bindings}
        others = self.inputs.other_locations.assets
        bound |= {f"{each.contract_id}/{each.output}" for each in others}
        for contract in self.current.contracts:
            names = (output.name for output in contract.outputs)
            yield from ((contract, name) for name in names if f"{contract.id}/{name}" not in bound)


def _touches(binding: Binding, dataset: str | None) -> bool:
    contract, output = binding.contract, binding.output
    return any(each.name == dataset for each in (output, *contract.inputs_of(output)))


def _unbound_note(contract: Contract, output: str) -> LintFinding:
    reference = f"{contract.id}/{output}"
    return LintFinding(
        Level.OK,
        "binding",
        f"No asset is bound to '{reference}'. {UNBOUND_OUTPUT}",
        f'Name an asset after it, or give one metadata={{"{OUTPUT_KEY}": '
        f'"{reference}"}}, and reload the code location.',
        subjects=(Subject(file=contract.path),),
    )
