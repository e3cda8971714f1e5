"""Turns an ODCS document into a contract."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from itertools import filterfalse
from typing import NamedTuple

from invaract_dagster.contract import Contract, InvalidContractError, parse_contract
from invaract_dagster.contract.locations import dataset_key
from invaract_dagster.contract.validation.common import duplicate_names, repeats
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import Problem
from invaract_dagster.documents.reader import Document
from invaract_dagster.documents.scalars import as_value
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.odcs.custom_properties import (
    IN_PLACE_OF,
    KEPT,
    Keys,
    custom_property,
    kept_keys,
    restore_keys,
)
from invaract_dagster.odcs.fields import imported_columns
from invaract_dagster.odcs.reading import Reading
from invaract_dagster.odcs.servers import imported_storage
from invaract_dagster.odcs.standard import InvalidOdcsError, standard_model, standard_problems
from invaract_dagster.text import choose_from, first_few

TEXT_EXTENSIONS = ("name", "domain", "dataProduct", "tenant")
"""The top-level keys of ODCS that become extensions of the same name."""
ORIGINAL_ID = "odcsId"
"""The extension that holds the document's own id, where the contract has another."""

_UUID = re.compile(r"(?:urn:uuid:)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_VERSION_NUMBERS = re.compile(r"([0-9]{1,18})(?:[.-]([0-9]{1,18}))?(?:[.-]([0-9]{1,18}))?")
_MOST_SERVERS_LISTED = 20


class Imported(NamedTuple):
    """A contract, and the lines that say what was chosen for it and what was left out."""

    contract: Contract
    notes: list[str]


def import_odcs(document: Document, server_name: str | None = None) -> Imported:
    """Return the contract that an ODCS document describes, or raise `InvalidOdcsError`."""
    standard_model()
    _raise_errors(document, standard_problems(document.root) if document.data is not None else ())
    servers = document.root["servers"].items
    names = [node["server"].text or node["id"].text or node["type"].text or "" for node in servers]
    if server_name is not None:
        if server_name not in names:
            remediation = choose_from(server_name, names) if names else "Leave --server out."
            raise ConfigurationError(f"The file has no server {server_name!r}. {remediation}")
        servers = [servers[names.index(server_name)]]
    first = _import_document(document, servers[0] if servers else Reading().server)
    if any(_import_document(document, other).contract != first.contract for other in servers[1:]):
        listed = [
            f"{name} ({node['type'].text})" for name, node in zip(names, servers, strict=True)
        ]
        raise ConfigurationError(
            "The file's servers give different contracts. Choose one with --server: "
            f"{first_few(listed, _MOST_SERVERS_LISTED)}."
        )
    return first


def _raise_errors(document: Document, found: Iterable[Problem]) -> None:
    if errors := [problem for problem in document.all_problems(found) if problem.is_error]:
        raise InvalidOdcsError(errors)


def _import_document(document: Document, server: Node) -> Imported:
    root = document.root
    reading = Reading(server, is_exported=custom_property(root, KEPT).is_given)
    reading.use(root["apiVersion"], root["kind"])
    reading.use(*(other for other in root["servers"].items if other.key_path != server.key_path))
    keys = imported_header(root, reading) | {"outputs": _outputs(root["schema"], reading)}
    _raise_errors(document, reading.errors)
    try:
        contract = parse_contract(keys)
    except InvalidContractError as error:
        file, lead = document.source_map.file, "in the contract that it gives"
        raise InvalidOdcsError(
            replace(problem, message=f"{lead}, {problem.keyed_message}", key_path=(), file=file)
            for problem in error.errors
        ) from None
    for warning in contract.warnings:
        reading.note(warning.message, warning.key)
    return Imported(contract, reading.report(root))


def _outputs(schema: Node, reading: Reading) -> list[Keys]:
    tables = [table for table in schema.items if table["properties"].items or reading.is_exported]
    if not schema.items:
        message = "lists no object, so there is no table to make an output of"
        reading.errors.append(schema.error(message, "Describe each table under 'schema'."))
    elif not tables:
        message = "no object has properties, so there is no column to check"
        reading.errors.append(schema.error(message, "List each table's columns as 'properties'."))
    for table in schema.items:
        if not table["properties"].items and not reading.is_exported:
            reading.use(table)
            reading.note("an object with no properties gives no output", table["name"].text or "")
    reading.errors += duplicate_names(tables, "object")
    outputs = [imported_output(table, reading, is_alone=len(schema.items) == 1) for table in tables]
    keys = (dataset_key(str(output.get("location"))) for output in outputs)
    places = map(Node, keys, (table.key_path for table in tables))
    for place, first in () if reading.is_exported or reading.errors else repeats(places):
        message = f"has the same location as {first}"
        reading.errors.append(place.error(message, "Give each object its own 'physicalName'."))
    return outputs


def imported_output(table: Node, reading: Reading, *, is_alone: bool) -> Keys:
    reading.use(table["logicalType"], table["physicalType"])
    output: Keys = {"name": reading.text(table["name"]) or reading.text(table["physicalName"])}
    output |= imported_storage(table, reading, is_alone=is_alone)
    if description := reading.text(table["description"]):
        output["description"] = description
    if fields := imported_columns(table, reading):
        output["schema"] = {"fields": fields}
    return restore_keys(output, table, reading)


def imported_header(root: Node, reading: Reading) -> Keys:
    """Return every top-level key of the contract but its outputs."""
    extensions = _extensions(root, reading)
    keys = {
        "id": _id(root, reading, extensions),
        "version": _version(root["version"], reading, extensions),
        "status": reading.text(root["status"]) or "active",
        "extensions": extensions,
    }
    return restore_keys(keys, root, reading)


def _id(root: Node, reading: Reading, extensions: Keys) -> str:
    given = reading.text(root["id"]) or ""
    choices = [given, root["name"].text or "", root["dataProduct"].text or ""]
    if _UUID.fullmatch(given) and not reading.is_exported:
        choices.append(choices.pop(0))
    slug = next(filter(None, map(_as_id, choices)), "")
    if not slug and not given:
        reading.errors.append(root["id"].error("is missing", "Give the contract an id."))
    contract_id = slug if slug[:1].isalpha() else f"contract_{slug}".rstrip("_")
    if given and contract_id != given:
        extensions[ORIGINAL_ID] = given
        if kept_keys(root, IN_PLACE_OF).get("id") != contract_id:
            kept = f"the file's own is kept as the extension {ORIGINAL_ID}"
            reading.note(f"the id became {contract_id}; {kept}")
    return contract_id


def _as_id(text: str) -> str:
    letters = filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", text))
    return "_".join(re.findall("[A-Za-z0-9_.-]+", "".join(letters)))


def _version(node: Node, reading: Reading, extensions: Keys) -> str:
    given = reading.text(node) or ""
    if not (numbers := _VERSION_NUMBERS.search(given)):
        message = f"{given!r} holds no number" if given else "is missing"
        reading.errors.append(node.error(message, "Write a version such as 1.0.0."))
        return given
    version = ".".join(numbers.groups("0"))
    if not f"{version}.".startswith(f"{given.lower().removeprefix('v')}."):
        extensions["odcsVersion"] = given
        reading.note(f"the version became {version}; the file's own is kept as odcsVersion")
    return version


def _extensions(root: Node, reading: Reading) -> Keys:
    description = root["description"]
    found: Keys = {
        "owner": _owner(root, reading),
        "description": reading.text(description["purpose"] if description.keys else description),
        **{key: reading.text(root[key]) for key in TEXT_EXTENSIONS},
        "tags": [tag for node in root["tags"].items if (tag := reading.text(node))],
    }
    extensions = {key: value for key, value in found.items() if value}
    for entry in root["customProperties"].items:
        name = entry["property"].text
        if name is not None and name not in (KEPT, IN_PLACE_OF, *extensions):
            reading.use(entry)
            extensions[name] = as_value(entry["value"].value)
    return extensions


def _owner(root: Node, reading: Reading) -> str | list[str] | None:
    """Return the present members whose role says that they own it, or else the team's name."""
    team, owners = root["team"], []
    for member in team.items or team["members"].items:
        is_owner = re.search(r"owner\b", member["role"].text or "", re.IGNORECASE)
        name = member["username"].text or member["name"].text
        if is_owner and name and not member["dateOut"].text:
            reading.use(member)
            owners.append(name)
    if owners:
        return owners if owners[1:] else owners[0]
    is_named_elsewhere = custom_property(root, "owner").is_given and not reading.is_exported
    return None if is_named_elsewhere else reading.text(team["name"])
