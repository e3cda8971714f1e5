"""Refuse a Spark write that breaks its data contract, before it lands."""

import logging
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from invaract_dagster.contract import Contract, InvalidContractError, load_contract
from invaract_dagster.errors import InvaractError, without_error_text
from invaract_dagster.garbage_collection import without_full_collections
from invaract_dagster.verify.refusal import ContractViolationError

if TYPE_CHECKING:
    from invaract_dagster.orchestration.component import DataContractsComponent
    from invaract_dagster.orchestration.contract_assets import (
        ContractTranslatorData,
        DagsterContractTranslator,
        build_contract_asset_specs,
        contract_assets,
    )
    from invaract_dagster.orchestration.govern import govern

logging.getLogger(__name__).addFilter(without_error_text)

# Clusters import this package without having Dagster, so these load on first use.
_DAGSTER_MODULES = {
    "ContractTranslatorData": "contract_assets",
    "DagsterContractTranslator": "contract_assets",
    "DataContractsComponent": "component",
    "build_contract_asset_specs": "contract_assets",
    "contract_assets": "contract_assets",
    "govern": "govern",
}

__all__ = [
    "Contract",
    "ContractTranslatorData",
    "ContractViolationError",
    "DagsterContractTranslator",
    "DataContractsComponent",
    "InvalidContractError",
    "InvaractError",
    "build_contract_asset_specs",
    "contract_assets",
    "govern",
    "load_contract",
]


def __dir__() -> list[str]:
    """`dg` finds the component by listing this module."""
    return sorted({*globals(), *(_DAGSTER_MODULES if "dagster" in sys.modules else ())})


def __getattr__(name: str) -> Any:
    if name not in _DAGSTER_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with without_full_collections():
        return getattr(import_module(f"{__name__}.orchestration.{_DAGSTER_MODULES[name]}"), name)
