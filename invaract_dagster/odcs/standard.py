"""Checks that a document is one of version 3 of the standard, with the standard's own models."""

import re
from collections.abc import Iterator

import pydantic

from invaract_dagster.documents.models import build_model, document_keys
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import InvalidDocumentError, Problem
from invaract_dagster.errors import ConfigurationError

# A mistake under any other key, such as a price, need not stop an import.
_KEYS_READ = frozenset(
    {"id", "name", "version", "status", "schema", "properties", "items", "logicalTypeOptions"}
    | {"physicalName", "physicalType", "logicalType", "required", "classification"}
    | {"partitioned", "partitionKeyPosition", "servers", "server", "type", "location", "path"}
    | {"format", "catalog", "database", "project", "dataset"}
)


class InvalidOdcsError(InvalidDocumentError):
    """An ODCS document that gives no contract. `problems` holds its errors."""

    noun = "ODCS document"


def standard_model() -> type[pydantic.BaseModel]:
    """Return the library's model of a whole document. The library is an extra."""
    try:
        from open_data_contract_standard.model import OpenDataContractStandard
    except ImportError:
        raise ConfigurationError(
            "This command needs the package open-data-contract-standard. Install it, or "
            "invaract-dagster with its extra `odcs`."
        ) from None
    return OpenDataContractStandard


def standard_problems(root: Node) -> Iterator[Problem]:
    """Yield why the document is not ODCS 3, or else the mistakes in the keys that are imported."""
    if problem := _other_kind_of_file(root):
        yield problem
        return
    known = _KEYS_READ & document_keys(standard_model()).keys()
    sections = Node({key: root[key].value for key in root.keys if key in known})
    for problem in build_model(standard_model(), sections)[1]:
        if all(key in _KEYS_READ for key in problem.key_path if isinstance(key, str)):
            yield problem


def _other_kind_of_file(root: Node) -> Problem | None:
    kind, api_version = root["kind"], root["apiVersion"]
    major = next(iter(re.findall("[0-9]+", api_version.text or "")), None)
    if root["dataContractSpecification"].is_given:
        return root["dataContractSpecification"].error(
            "this file follows the Data Contract Specification, which is not ODCS",
            "Convert it to ODCS first, with the `export` command of datacontract-cli.",
        )
    if root["outputs"].is_given and not api_version.is_given:
        return root["outputs"].error(
            "this is already a contract of invaract-dagster, not an ODCS document",
            "Use it as it is, or convert it with `export-odcs`.",
        )
    if not root["schema"].items and (major == "2" or root["dataset"].items):
        return api_version.error(
            "this is version 2 of ODCS, and only version 3 can be imported",
            "Upgrade the file: 'dataset' becomes 'schema', and 'columns' become 'properties'.",
        )
    if (kind.text or "").lower() != "datacontract" and (kind.is_given or major != "3"):
        found = f"is {kind.text!r}" if kind.text else "is missing"
        return kind.error(
            f"{found}, so this is not an ODCS data contract",
            "Name a file that has 'kind: DataContract' and an 'apiVersion' such as v3.1.0.",
        )
    if major not in (None, "2", "3"):
        return api_version.error(
            f"is {api_version.text!r}, and only version 3 of ODCS can be imported",
            "Save the file as version 3, such as v3.1.0.",
        )
    return None
