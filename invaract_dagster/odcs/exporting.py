"""Turns a contract into an ODCS document that imports as an equal contract."""

import json
from typing import Any, NamedTuple

from invaract_dagster.contract import Contract, Dataset, parse_contract
from invaract_dagster.contract.locations import without_credentials
from invaract_dagster.documents.nodes import Node
from invaract_dagster.odcs.custom_properties import IN_PLACE_OF, KEPT, Keys, keep, keep_differences
from invaract_dagster.odcs.fields import exported_property, field_keys
from invaract_dagster.odcs.importing import (
    ORIGINAL_ID,
    TEXT_EXTENSIONS,
    imported_header,
    imported_output,
)
from invaract_dagster.odcs.reading import Reading
from invaract_dagster.odcs.servers import exported_server
from invaract_dagster.odcs.standard import standard_model

_API_VERSION = "v3.1.0"


class Exported(NamedTuple):
    """An ODCS document as plain values, and the lines that say what was left out."""

    document: Keys
    notes: list[str]


def export_odcs(contract: Contract) -> Exported:
    """Return the contract as ODCS. Credentials in its locations are left out."""
    exact = contract.to_document()
    notes = _remove_credentials(exact)
    contract = parse_contract(exact)
    outputs = exact.pop("outputs")
    header = _header(contract)
    keep(header, {})
    imported = imported_header(Node(header), Reading(is_exported=True))
    keep_differences(header, {"status": contract.status, "extensions": {}} | exact, imported)
    server, names = exported_server(contract.outputs)
    document = {"apiVersion": _API_VERSION, "kind": "DataContract", **header}
    if server:
        document["servers"] = [server]
    document["schema"] = [
        _object(output, keys, name, server, is_alone=len(outputs) == 1)
        for output, keys, name in zip(contract.outputs, outputs, names, strict=True)
    ]
    document["customProperties"] = document.pop("customProperties")
    standard_model().model_validate(document)
    return Exported(json.loads(json.dumps(document)), notes)


def _remove_credentials(contract: Keys) -> list[str]:
    notes = []
    for dataset in (*contract.get("inputs", ()), *contract["outputs"]):
        for holder in (dataset, dataset.get("catalog", {})):
            location = holder.get("location", "")
            if (public := without_credentials(location)).strip() != location.strip():
                holder["location"] = public
                notes.append(f"left out of {dataset['name']}: credentials or connection properties")
    return notes


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_text_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_text, value))


def _header(contract: Contract) -> Keys:
    header: Keys = {"id": contract.id, "version": contract.version, "status": contract.status}
    custom = []
    for key, value in contract.extensions.items():
        if (key in TEXT_EXTENSIONS and _is_text(value)) or (key == "tags" and _is_text_list(value)):
            header[key] = value
        elif key == ORIGINAL_ID and _is_text(value):
            header["id"] = value  # Other tools know the contract by it.
        elif key == "description" and _is_text(value):
            header[key] = {"purpose": value}
        elif key == "owner" and (_is_text(value) or _is_text_list(value)):
            header["team"] = _team(value)
        elif key not in (KEPT, IN_PLACE_OF):
            custom.append({"property": key, "value": value})
    return header | {"customProperties": custom}


def _team(owner: Any) -> Keys:
    if isinstance(owner, str) and "@" not in owner:
        return {"name": owner}
    owners = [owner] if isinstance(owner, str) else owner
    return {"members": [{"username": each, "role": "owner"} for each in owners]}


def _object(
    output: Dataset, exact: Keys, physical_name: str, server: Keys | None, *, is_alone: bool
) -> Keys:
    element: Keys = {"name": output.name, "logicalType": "object"}
    # The server of a lone output holds its whole location.
    if physical_name != output.name and not (server and is_alone):
        element["physicalName"] = physical_name
    if output.description:
        element["description"] = output.description
    if output.fields:
        element["properties"] = list(map(exported_property, output.fields))
        exact = exact | {"schema": {"fields": list(map(field_keys, output.fields))}}
    reading = Reading(Node(server, ("servers",)), is_exported=True)
    keep_differences(element, exact, imported_output(Node(element), reading, is_alone=is_alone))
    return element
