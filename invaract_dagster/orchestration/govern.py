"""`govern`, which holds a project's ordinary assets to their contracts."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import dagster as dg
from typing_extensions import Unpack

from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.contract.references import LocationSource, location_map
from invaract_dagster.contract_files import ContractSources, pinned_sources, unique_contracts
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.events.sinks import SinkSources
from invaract_dagster.guard.root import RootSource
from invaract_dagster.guard.scratch.tracking import ScratchSources
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.memory import as_long_lived
from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.asset_checks import build_contract_checks, check_specs
from invaract_dagster.orchestration.binding.declared import UNBOUND_KEY, UnboundMark
from invaract_dagster.orchestration.binding.lost import lost_since_load, stand_in_binding
from invaract_dagster.orchestration.binding.matching import (
    UNBOUND_OUTPUT,
    AssetMatches,
    DeclaredOutput,
    Producers,
    key_for_location,
    keys_ending,
    pair,
)
from invaract_dagster.orchestration.binding.metadata import (
    binding_metadata,
    contract_document,
    described,
    with_contract,
)
from invaract_dagster.orchestration.binding.model import (
    ENFORCE_KEY,
    OUTPUT_KEY,
    AssetContract,
    Binding,
    binding_of,
    plain_value,
)
from invaract_dagster.orchestration.binding.project import Project, pinned_policy
from invaract_dagster.orchestration.execution.dry_run import DRY_RUN_KEY, DryRunMark
from invaract_dagster.orchestration.execution.supervision import guard_bound_steps
from invaract_dagster.orchestration.governance.job import with_governance
from invaract_dagster.orchestration.webserver import Webserver
from invaract_dagster.policy.loading import PolicySource, as_policy
from invaract_dagster.verify.options import Mode, OptionKeywords, takes_options


class UnboundOutputWarning(UserWarning):
    """A contract declares an output that no asset is bound to, so it has no asset checks."""


@as_long_lived()
@takes_options
def govern(
    defs: dg.Definitions,
    contracts: ContractSources = (),
    *,
    org_policy: PolicySource | None = None,
    sinks: SinkSources = None,
    scratch: ScratchSources = None,
    locations: LocationSource = None,
    root: RootSource = None,
    webserver_url: str | None = None,
    webserver_headers: Mapping[str, str] | None = None,
    mode: Mode = "enforce",
    dry_run: bool = False,
    drafts: str | os.PathLike[str] | None = None,
    **options: Unpack[OptionKeywords],
) -> dg.Definitions:
    """Return new definitions, in which each asset that writes a contract's output is held to it.

    An asset is bound to the output named like the last part of its key, or to the one in its
    `"invaract/output"` metadata. It gains the contract as metadata, a guard around its step and
    the contract checks. The definitions gain the lint's sensor, and a daily governance job.

    Args:
        defs: The project's definitions, which are left as they are.
        contracts: A file, a folder, a `Contract`, or a list of them.
        org_policy: A policy or its file, or a list of them: the base, then overlays.
        sinks: Where each write's event goes: callables, "log", "openlineage", URLs or files.
        scratch: Folders, tables or namespaces where a job may write and drop freely.
        locations: What each `ref://<id>` stands for: a mapping, or a properties file.
        root: The folder that relative paths lie under. A `dagster.EnvVar` is read at load.
        webserver_url: The webserver from which the lint reads other code locations' contracts.
        webserver_headers: Headers for that webserver. A value may be a `dagster.EnvVar`.
        mode: "warn" reports violations and lets the write through.
        dry_run: Run each asset that has no contract as usual, and show a draft of one.
        drafts: A folder in which a dry run also saves its drafts.
        **options: The `VerificationOptions` to turn on, such as `role_consistency=True`.

    Example:
        >>> from invaract_dagster.contract import parse_contract
        >>> orders = {"name": "orders", "location": "gold/orders"}
        >>> contract = parse_contract({"id": "sales", "version": "1.0", "outputs": [orders]})
        >>> defs = govern(dg.Definitions([dg.asset(name="orders")(lambda: None)]), contract)
        >>> sorted(key.name for key in defs.asset_checks[0].check_keys)
        ['contract_inputs', 'contract_lint', 'contract_output', 'contract_roles']
    """
    if not isinstance(defs, dg.Definitions):
        raise ConfigurationError(
            f"govern takes a dagster.Definitions, not {type(defs).__name__}. Pass "
            "Definitions(assets=[...]), or call govern inside your @definitions function."
        )
    server = Webserver(webserver_url, webserver_headers or {}) if webserver_url else None
    project = Project(
        tuple(pinned_sources(contracts)), pinned_policy(org_policy), server, location_map(locations)
    )
    policy = as_policy(project.policy_layers)
    settings = GuardSettings.from_arguments(options, mode, policy, sinks, scratch, root)
    folder = Path(drafts).absolute() if drafts else None
    mark = DryRunMark.of(settings.scratch, folder, settings.root) if dry_run else None
    jobs = [*(defs.jobs or ()), *internals.targeted_jobs(defs)]
    binder = _AssetBinder(project, project.load_contracts(), settings, mark, jobs)

    assets, checks = list(defs.assets or ()), list(defs.asset_checks or ())
    assets += _only_targeted(defs, [*assets, *checks])
    last_cacheable = next(filter(internals.is_cacheable, reversed(assets)), None)
    changed = binder.changed_specs([*assets, *checks], is_last=last_cacheable is None)
    assets = [
        internals.when_built(each, partial(binder.built_late, is_last=each is last_cacheable))
        if internals.is_cacheable(each)
        else with_specs(each, changed)
        for each in assets
    ]
    checks = [with_specs(each, changed) for each in checks]
    guard_bound_steps()
    checks += missing_checks([*assets, *checks])
    return with_governance(internals.with_fields(defs, assets=assets, asset_checks=checks))


@dataclass
class _AssetBinder:
    """Binds assets for one call of `govern`: most at once, cacheable ones when they are built."""

    project: Project
    contracts: Sequence[Contract]
    settings: GuardSettings
    dry_run: DryRunMark | None
    jobs: Sequence[object]
    met: dict[dg.AssetKey, dg.AssetSpec] = field(default_factory=dict)

    def changed_specs(
        self, assets: Sequence[object], is_last: bool
    ) -> dict[dg.AssetKey, dg.AssetSpec]:
        """Return the spec of each asset met so far that gains a contract or a dry run's mark."""
        specs = {spec.key: spec for asset in assets for spec in specs_of(asset)}
        self.met |= specs
        bound, unbound = _bound_specs(list(self.met.values()), self)
        if is_last:
            _warn_of(unbound)
        _refuse_unguarded_jobs(self.jobs, bound)
        changed = {**self._drafted(assets), **bound}
        self.project.specs[:] = [changed.get(key, spec) for key, spec in self.met.items()]
        if is_last:
            changed |= lost_since_load(self.project)
            changed |= self._carrier_of_contracts(specs, changed, has_bound=bool(bound))
        return changed

    def built_late(self, assets: Sequence[object], is_last: bool) -> list[object]:
        changed = self.changed_specs(assets, is_last)
        governed = [with_specs(each, changed) for each in assets]
        return [*governed, *missing_checks(governed)]

    def _carrier_of_contracts(
        self,
        specs: Mapping[dg.AssetKey, dg.AssetSpec],
        changed: Mapping[dg.AssetKey, dg.AssetSpec],
        has_bound: bool,
    ) -> dict[dg.AssetKey, dg.AssetSpec]:
        """Mark one asset if none is bound, since a step finds its contracts through the assets."""
        if has_bound or not (specs and self.project.unbound):
            return {}
        spec = changed.get(key := min(specs), specs[key])
        return {key: spec.merge_attributes(metadata={UNBOUND_KEY: UnboundMark.of(self.project)})}

    def _drafted(self, assets: Sequence[object]) -> dict[dg.AssetKey, dg.AssetSpec]:
        computed = (each for each in assets if isinstance(each, dg.AssetsDefinition))
        return {
            spec.key: spec.merge_attributes(metadata={DRY_RUN_KEY: self.dry_run})
            for asset in computed
            if self.dry_run and internals.is_materializable(asset)
            for spec in asset.specs
            if plain_value(spec.metadata.get(ENFORCE_KEY)) is not False
        }


def _refuse_unguarded_jobs(jobs: Iterable[Any], bound: Mapping[dg.AssetKey, dg.AssetSpec]) -> None:
    for job in jobs:
        for spec in internals.specs_in_resolved_job(job):
            binding = binding_of(bound[spec.key]) if spec.key in bound else None
            if binding and binding.enforced and not binding_of(spec):
                raise ConfigurationError(
                    f"Job '{job.name}' was resolved before govern, so it holds its own copy of "
                    f"asset '{spec.key.to_user_string()}' and would write it unguarded. Pass the "
                    "job as define_asset_job returns it, or resolve it from govern's result."
                )


def specs_of(asset: object) -> Iterable[dg.AssetSpec]:
    if isinstance(asset, dg.AssetsDefinition):
        return asset.specs
    if isinstance(asset, dg.SourceAsset):
        return [internals.source_asset_spec(asset)]
    return [asset] if isinstance(asset, dg.AssetSpec) else []


def with_specs(asset: Any, bound: Mapping[dg.AssetKey, dg.AssetSpec]) -> Any:
    if not any(spec.key in bound for spec in specs_of(asset)):
        return asset
    if isinstance(asset, dg.AssetsDefinition):
        changed = dg.map_asset_specs(lambda spec: bound.get(spec.key, spec), [asset])[0]
        return _with_checks_in_mode(changed) if changed.check_keys else changed
    if isinstance(asset, dg.SourceAsset):
        return internals.source_asset_with(asset, bound[asset.key])
    return bound[asset.key]


def _with_checks_in_mode(asset: dg.AssetsDefinition) -> dg.AssetsDefinition:
    """Make the asset's own contract checks blocking or not, as the mode asks.

    `contract_assets` makes its checks before `govern` chooses the mode.
    """
    bindings = filter(None, map(binding_of, asset.specs))
    specs = (spec for binding in bindings for spec in check_specs(binding))
    return internals.with_blocking(asset, {spec.key: spec.blocking for spec in specs})


def _bound_specs(
    specs: Sequence[dg.AssetSpec], binder: _AssetBinder
) -> tuple[dict[dg.AssetKey, dg.AssetSpec], Sequence[DeclaredOutput]]:
    """Return the specs that have a contract, and the outputs that have no asset."""
    project, given, settings = binder.project, binder.contracts, binder.settings
    earlier = {spec.key: binding.config for spec in specs if (binding := binding_of(spec))}
    contracts = unique_contracts([*given, *(config.contract for config in earlier.values())])
    documents = {contract.id: contract_document(contract) for contract in contracts}
    matches = pair(specs, contracts)
    producers = _producers(matches)
    with_assets = {output.contract.id for output in matches.outputs_by_key.values()}
    project.unbound[:] = [(each, settings) for each in contracts if each.id not in with_assets]

    def bind(spec: dg.AssetSpec, output: DeclaredOutput) -> dg.AssetSpec:
        contract, document = output.contract, documents[output.contract.id]
        if config := earlier.get(spec.key):
            return with_contract(spec, _tightened(config, project, settings), document)
        keys = {each.name: _input_key(each, spec, producers) for each in contract.inputs}
        config = AssetContract(contract, output.dataset, settings, keys, (project,))
        return described(spec, contract, output.dataset, binding_metadata(config, document))

    outputs = matches.outputs_by_key
    bound = {spec.key: bind(spec, outputs[spec.key]) for spec in specs if spec.key in outputs}
    return bound, matches.unbound


def _tightened(config: AssetContract, project: Project, settings: GuardSettings) -> AssetContract:
    """Add this call's settings to an asset that was bound before. Its policy becomes an overlay."""
    mode = settings.mode if config.inherits_mode else config.settings.mode
    united = replace(settings.adding(config.settings), mode=mode)
    return replace(
        config, settings=united, projects=(project, *config.projects), inherits_mode=False
    )


def _producers(matches: AssetMatches) -> Producers:
    bound = matches.outputs_by_key.items()
    return Producers((output.dataset.location, key) for key, output in bound)


def _input_key(dataset: Dataset, reader: dg.AssetSpec, producers: Producers) -> dg.AssetKey:
    """Return the asset that column lineage should name for a contract input."""
    if producer := producers.get(dataset.location):
        return producer
    upstream = [dep.asset_key for dep in reader.deps]
    endings = keys_ending(dataset.location)
    candidates = [key for key in upstream if tuple(key.path) in endings]
    candidates += [key for key in upstream if key.path[-1] == dataset.name]
    return candidates[0] if candidates else key_for_location(dataset.location)


def _warn_of(unbound: Sequence[DeclaredOutput]) -> None:
    if unbound:
        names = ", ".join(f"'{output.reference}'" for output in unbound)
        message = (
            f"No asset is bound to {names}. {UNBOUND_OUTPUT} Name an asset after "
            f'the output, or give one metadata={{"{OUTPUT_KEY}": "{unbound[0].reference}"}}.'
        )
        warnings.warn(message, UnboundOutputWarning, stacklevel=5)


def missing_checks(definitions: Sequence[object]) -> list[dg.AssetChecksDefinition]:
    """Build the checks that bound assets still lack. The assets of one op share a step."""
    computed = [each for each in definitions if isinstance(each, dg.AssetsDefinition)]
    declared = {key for each in computed for key in each.check_keys}
    writers = {key: it for it in computed if internals.is_materializable(it) for key in it.keys}
    sharing = {id(it) for it in computed if len(it.keys) > 1 and _can_share_a_step(it)}
    specs = {spec.key: spec for each in definitions for spec in specs_of(each)}
    steps: dict[object, tuple[list[Binding], list[dg.AssetCheckSpec]]] = {}
    for binding in filter(None, (binding_of(it) or stand_in_binding(it) for it in specs.values())):
        writer = id(writers.get(binding.key))
        wanted = check_specs(
            binding if binding.key in writers else replace(binding, enforced=False)
        )
        if missing := [spec for spec in wanted if spec.key not in declared]:
            step = (writer, binding.partitions_def) if writer in sharing else binding.key
            bindings, checks = steps.setdefault(step, ([], []))
            bindings.append(binding)
            checks += missing
    return [build_contract_checks(*each) for each in steps.values()]


def _can_share_a_step(asset: dg.AssetsDefinition) -> bool:
    """Return whether one step can run the checks of all the assets of this definition.

    A graph's assets land at different times, and a check's output is named after its asset.
    """
    names = {key.to_python_identifier().replace(".", "_") for key in asset.keys}
    return (
        internals.is_one_op(asset)
        and len(names) == len(asset.keys)
        and (internals.RUNS_PAST_SKIPPED_CHECKS or not internals.may_leave_out_outputs(asset))
    )


__all__ = ["UnboundOutputWarning", "govern"]


def _only_targeted(defs: dg.Definitions, listed: Sequence[object]) -> list[dg.AssetsDefinition]:
    """Return the assets that only a schedule's or a sensor's `target` names. Dagster loads them."""
    known = {spec.key for asset in listed for spec in specs_of(asset)}
    targeted = dict.fromkeys(internals.targeted_assets(defs))
    return [asset for asset in targeted if asset.keys and known.isdisjoint(asset.keys)]
