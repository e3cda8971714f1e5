"""The one hook that decides how a contract's datasets appear as assets."""

from dataclasses import dataclass

import dagster as dg

from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.orchestration.binding.matching import key_for_location
from invaract_dagster.orchestration.binding.metadata import describe_spec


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
