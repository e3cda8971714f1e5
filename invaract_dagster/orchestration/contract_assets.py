"""Builds assets and asset specs from contracts, for those who start from the contract."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any

import dagster as dg
from typing_extensions import Unpack

from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.contract.references import LocationSource, location_map
from invaract_dagster.contract_files import ContractSources, pinned_sources
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.events.sinks import SinkSources
from invaract_dagster.guard.root import RootSource
from invaract_dagster.guard.scratch.tracking import ScratchSources
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.asset_checks import check_specs, run_checks
from invaract_dagster.orchestration.binding.matching import Producers, key_for_location
from invaract_dagster.orchestration.binding.metadata import contract_document, describe_spec
from invaract_dagster.orchestration.binding.model import Binding, bind_spec, bindings_of
from invaract_dagster.orchestration.binding.project import Project, pinned_policy
from invaract_dagster.orchestration.execution.supervision import guard_bound_steps
from invaract_dagster.policy.loading import PolicySource
from invaract_dagster.verify.options import OPTION_DESCRIPTIONS, Mode, OptionKeywords, takes_options

_OutputSpec = tuple[Dataset, dg.AssetSpec]


@dataclass(frozen=True)
class ContractTranslatorData:
    """The dataset of a contract that a translator is asked about."""

    contract: Contract
    dataset: Dataset
    is_output: bool
    """False for an input that none of the given contracts produces."""


class DagsterContractTranslator:
    """Turns datasets into asset specs. Subclass it to choose keys, groups or partitions."""

    def get_asset_spec(self, data: ContractTranslatorData) -> dg.AssetSpec:
        """Return the spec of an output or an input. Of an input's, only the key is used.

        The default key comes from the location, so that a dataset has the same key in the contract
        that writes it and in those that read it. Dependencies on the inputs in `derivedFrom` are
        added afterwards, each under the key that this method gives it.
        """
        spec = dg.AssetSpec(key_for_location(data.dataset.location))
        return describe_spec(spec, data.contract, data.dataset) if data.is_output else spec


@takes_options
def build_contract_asset_specs(
    contracts: ContractSources,
    *,
    translator: DagsterContractTranslator | None = None,
    org_policy: PolicySource | None = None,
    sinks: SinkSources = None,
    scratch: ScratchSources = None,
    locations: LocationSource = None,
    root: RootSource = None,
    mode: Mode | None = None,
    **options: Unpack[OptionKeywords],
) -> list[dg.AssetSpec]:
    """Return one spec for each output, which depends on the inputs that it is derived from.

    A step that materializes one of them is guarded, and `govern` adds their checks.

    Args:
        contracts: A file, a folder, a `Contract`, or a list of them.
        translator: Chooses each spec's key, group and other attributes.
        org_policy, sinks, scratch, locations, root, **options: As for `govern`.
        mode: "enforce" or "warn". Without it they take the mode of `govern`, or else enforce.

    Example:
        >>> from invaract_dagster.contract import parse_contract
        >>> orders = {"name": "orders", "location": "gold/orders"}
        >>> contract = parse_contract({"id": "sales", "version": "1.0", "outputs": [orders]})
        >>> [spec.key.to_user_string() for spec in build_contract_asset_specs(contract)]
        ['gold/orders']
    """
    project = Project(
        tuple(pinned_sources(contracts)), pinned_policy(org_policy), None, location_map(locations)
    )
    settings = GuardSettings.from_arguments(
        options, "enforce" if mode is None else mode, project.policy_layers, sinks, scratch, root
    )
    translator = translator or DagsterContractTranslator()
    translated = [(each, _output_specs(each, translator)) for each in project.load_contracts()]
    producers = _producers(translated)

    specs = []
    for contract, outputs in translated:
        document = contract_document(contract)
        keys = {
            each.name: producers.get(each.location)
            or translator.get_asset_spec(ContractTranslatorData(contract, each, False)).key
            for each in contract.inputs
        }
        for output, spec in outputs:
            binding = Binding(
                spec.key, contract, output, settings, keys, (project,), inherits_mode=mode is None
            )
            specs.append(bind_spec(_add_dependencies(spec, binding, producers), binding, document))
    project.specs.extend(specs)
    guard_bound_steps()
    return specs


def _output_specs(contract: Contract, translator: DagsterContractTranslator) -> list[_OutputSpec]:
    return [
        (output, translator.get_asset_spec(ContractTranslatorData(contract, output, True)))
        for output in contract.outputs
    ]


def _producers(translated: Sequence[tuple[Contract, Sequence[_OutputSpec]]]) -> Producers:
    references: dict[dg.AssetKey, str] = {}
    for contract, outputs in translated:
        for output, spec in outputs:
            reference = f"{contract.id}/{output.name}"
            if (first := references.setdefault(spec.key, reference)) != reference:
                raise ConfigurationError(
                    f"Outputs '{first}' and '{reference}' both get the asset key "
                    f"'{spec.key.to_user_string()}'. Give each its own location, or pass a "
                    "translator whose get_asset_spec tells them apart."
                )
    return Producers(
        (output.location, spec.key) for _, outputs in translated for output, spec in outputs
    )


def _add_dependencies(spec: dg.AssetSpec, binding: Binding, producers: Producers) -> dg.AssetSpec:
    # An incremental job reads its own output, which is no dependency in Dagster's sense.
    excluded = {spec.key, *(dep.asset_key for dep in spec.deps)}
    inputs = binding.contract.inputs_of(binding.output)
    keys = dict.fromkeys(
        key
        for each in inputs
        for key in producers.of(each.location) or [binding.input_keys[each.name]]
    )
    return spec.merge_attributes(deps=[key for key in keys if key not in excluded])


@takes_options
def contract_assets(
    contract: ContractSources,
    *,
    translator: DagsterContractTranslator | None = None,
    org_policy: PolicySource | None = None,
    sinks: SinkSources = None,
    scratch: ScratchSources = None,
    locations: LocationSource = None,
    root: RootSource = None,
    mode: Mode | None = None,
    can_subset: bool = False,
    partitions_def: dg.PartitionsDefinition[str] | None = None,
    **multi_asset_arguments: Any,
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """Make a function the guarded and checked producer of every output of a contract.

    The function may return or yield `MaterializeResult`s, or nothing.

    Args:
        contract: A file, a folder, a `Contract`, or a list of them.
        translator, org_policy, sinks, scratch, locations, root, mode: As for
            `build_contract_asset_specs`, whose options it takes too.
        can_subset: Whether the function writes only `context.selected_asset_keys`.
        partitions_def: The partitions of every output.
        **multi_asset_arguments: Passed to `dagster.multi_asset`, such as `group_name`.

    Example:
        >>> from invaract_dagster.contract import parse_contract
        >>> orders = {"name": "orders", "location": "gold/orders"}
        >>> contract = parse_contract({"id": "sales", "version": "1.0", "outputs": [orders]})
        >>> @contract_assets(contract, role_consistency=True)
        ... def sales(): ...
        >>> sales.key.to_user_string()
        'gold/orders'
    """
    options = {name: multi_asset_arguments.pop(name, False) for name in OPTION_DESCRIPTIONS}
    specs = build_contract_asset_specs(
        contract,
        translator=translator,
        org_policy=org_policy,
        sinks=sinks,
        scratch=scratch,
        locations=locations,
        root=root,
        mode=mode,
        **options,
    )
    checks = _contract_checks(specs, partitions_def)
    checks += multi_asset_arguments.pop("check_specs", None) or ()

    def decorate(function: Callable[..., Any]) -> dg.AssetsDefinition:
        return dg.multi_asset(
            specs=specs,
            check_specs=checks,
            # Only the checks of a subsettable asset can be run alone, and one output has no subset.
            can_subset=can_subset or len(specs) == 1,
            partitions_def=partitions_def,
            **multi_asset_arguments,
        )(_add_checks(function, may_skip=can_subset))

    return decorate


def _contract_checks(
    specs: Iterable[dg.AssetSpec], partitions_def: dg.PartitionsDefinition[str] | None = None
) -> list[dg.AssetCheckSpec]:
    bindings = (
        replace(each, partitions_def=each.partitions_def or partitions_def)
        for each in bindings_of(specs)
    )
    return [check for binding in bindings for check in check_specs(binding)]


def _add_checks(function: Callable[..., Any], may_skip: bool) -> Callable[..., Any]:
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)

    def run(*args: Any, **kwargs: Any) -> Iterator[object]:
        call = _ContractFunction(skips_what_it_omits=may_skip and yields)
        if call.needs_the_function:
            yield from map(call.note_result, _as_results(function(*args, **kwargs)))
        yield from call.finish()

    async def run_async(*args: Any, **kwargs: Any) -> AsyncIterator[object]:
        call = _ContractFunction(skips_what_it_omits=may_skip and yields)
        if call.needs_the_function and yields:
            async for result in function(*args, **kwargs):
                yield call.note_result(result)
        elif call.needs_the_function:
            for result in _as_results(await function(*args, **kwargs)):
                yield call.note_result(result)
        for result in call.finish():
            yield result

    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return functools.update_wrapper(run_async if is_async else run, function)


def _as_results(returned: object) -> Iterable[object]:
    if returned is None:
        return ()
    # Dagster's result types are named tuples, hence the exact test.
    if isinstance(returned, Iterator) or type(returned) in (list, tuple):
        return returned  # type: ignore[return-value]
    return [returned]


class _ContractFunction:
    """One call of the function: which assets it has reported, and what must follow it."""

    def __init__(self, skips_what_it_omits: bool) -> None:
        self._context = internals.running_asset_context()
        self._skips_what_it_omits = skips_what_it_omits
        self._reported: set[dg.AssetKey] = set()
        self._specs = internals.specs_in_job(self._context) if self._context else []

    @property
    def needs_the_function(self) -> bool:
        """Whether the run selects more than the contract checks, which need no function."""
        if self._context is None or self._context.selected_asset_keys:
            return True
        ours = {check.key for check in _contract_checks(self._specs)}
        return not ours.issuperset(self._context.selected_asset_check_keys)

    def note_result(self, result: object) -> object:
        if self._context and isinstance(result, dg.MaterializeResult):
            keys = [result.asset_key] if result.asset_key else self._context.selected_asset_keys
            self._reported.update(keys)
        elif self._context and isinstance(result, dg.Output):
            self._reported.add(self._context.asset_key_for_output(result.output_name))
        return result

    def finish(self) -> Iterator[object]:
        if not (context := self._context):
            return
        omitted = context.selected_asset_keys - self._reported
        if not self._skips_what_it_omits:
            upstream = {each.key: [dep.asset_key for dep in each.deps] for each in self._specs}
            order = TopologicalSorter({key: set(deps) - {key} for key, deps in upstream.items()})
            for key in order.static_order():
                if key in omitted:
                    yield dg.MaterializeResult(asset_key=key)
        for binding in bindings_of(self._specs):
            if not (self._skips_what_it_omits and binding.key in omitted):
                yield from run_checks(context, binding)
