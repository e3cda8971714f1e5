"""Asset specs for those who start from the contract."""

from __future__ import annotations

from collections.abc import Sequence

import dagster as dg

from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.contract.references import LocationSource, location_map
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.events import SinkSources
from invaract_dagster.guard import GuardSettings, Mode
from invaract_dagster.guard.root import RootSource
from invaract_dagster.guard.scratch import ScratchSources
from invaract_dagster.orchestration.asset_metadata import contract_document, with_terms
from invaract_dagster.orchestration.binding import Terms
from invaract_dagster.orchestration.keys import Producers
from invaract_dagster.orchestration.project import Project, pinned_policy, read_policy
from invaract_dagster.orchestration.sources import ContractSources, pinned_sources
from invaract_dagster.orchestration.step import guard_bound_steps
from invaract_dagster.orchestration.translator import (
    ContractTranslatorData,
    DagsterContractTranslator,
)
from invaract_dagster.policy import PolicySource
from invaract_dagster.verify import VerificationOptions

_Translated = tuple[Dataset, dg.AssetSpec]


def build_contract_asset_specs(
    contracts: ContractSources,
    *,
    translator: DagsterContractTranslator | None = None,
    org_policy: PolicySource | None = None,
    sinks: SinkSources = None,
    scratch: ScratchSources = None,
    locations: LocationSource = None,
    root: RootSource = None,
    reject_undeclared_inputs: bool = False,
    reject_undeclared_fields: bool = False,
    role_consistency: bool = False,
    strict_nullability: bool = False,
    mode: Mode | None = None,
) -> list[dg.AssetSpec]:
    """One spec for each output, depending on the inputs that it is derived from.

    A step that materializes one of them is guarded; `govern` adds their checks. With no `mode`
    they take that of `govern`, or else enforce.
    """
    options = VerificationOptions(
        reject_undeclared_inputs=reject_undeclared_inputs,
        reject_undeclared_fields=reject_undeclared_fields,
        role_consistency=role_consistency,
        strict_nullability=strict_nullability,
    )
    project = Project(
        tuple(pinned_sources(contracts)), pinned_policy(org_policy), None, location_map(locations)
    )
    policy = read_policy(project.policy_layers)
    settings = GuardSettings.from_arguments(
        options, "enforce" if mode is None else mode, policy, sinks, scratch, root
    )
    translator = translator or DagsterContractTranslator()
    translated = [(each, _outputs(each, translator)) for each in project.load_contracts()]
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
            terms = Terms(contract, output, settings, keys, (project,), mode_is_open=mode is None)
            specs.append(with_terms(_with_dependencies(spec, terms, producers), terms, document))
    project.specs.extend(specs)
    guard_bound_steps()
    return specs


def _outputs(contract: Contract, translator: DagsterContractTranslator) -> list[_Translated]:
    return [
        (output, translator.get_asset_spec(ContractTranslatorData(contract, output, True)))
        for output in contract.outputs
    ]


def _producers(
    translated: Sequence[tuple[Contract, Sequence[_Translated]]],
) -> Producers:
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


def _with_dependencies(spec: dg.AssetSpec, terms: Terms, producers: Producers) -> dg.AssetSpec:
    # An incremental job reads its own output, which is no dependency in Dagster's sense.
    settled = {spec.key, *(dep.asset_key for dep in spec.deps)}
    inputs = terms.contract.inputs_of(terms.output)
    keys = dict.fromkeys(
        key
        for each in inputs
        for key in producers.of(each.location) or [terms.input_keys[each.name]]
    )
    return spec.merge_attributes(deps=[key for key in keys if key not in settled])
