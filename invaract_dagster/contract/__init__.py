"""The model of a contract, and the functions that read one from YAML."""

from invaract_dagster.contract.loading import (
    ContractCheck,
    InvalidContractError,
    check_contract_file,
    load_contract,
    parse_contract,
)
from invaract_dagster.contract.model import (
    Catalog,
    Contract,
    CsvOptions,
    Dataset,
    DatasetType,
    Field,
    Rule,
    Schema,
)

__all__ = [
    "Catalog",
    "Contract",
    "ContractCheck",
    "CsvOptions",
    "Dataset",
    "DatasetType",
    "Field",
    "InvalidContractError",
    "Rule",
    "Schema",
    "check_contract_file",
    "load_contract",
    "parse_contract",
]
