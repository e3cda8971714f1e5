"""Reads other code locations' contracts from their assets' metadata, through the webserver."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import dagster as dg

from invaract_dagster.contract import Contract, InvalidContractError, parse_contract
from invaract_dagster.lint import Level, LintFinding
from invaract_dagster.orchestration.binding.model import CONTRACT_KEY
from invaract_dagster.orchestration.webserver import Webserver, WebserverError
from invaract_dagster.writes.stored import Stored, UnreadableRecordError

# By repository, since the top-level `assetNodes` shows one definition of a key that several have.
_QUERY = """
{ workspaceOrError { ... on Workspace { locationEntries {
  name
  locationOrLoadError { ... on RepositoryLocation { repositories { assetNodes {
    assetKey { path }
    metadataEntries { label ... on JsonMetadataEntry { jsonString } }
  } } } }
} } } }
"""


class _Published(Stored):
    output: str
    contract: dict[str, Any]


class RemoteAsset(NamedTuple):
    code_location: str
    key: dg.AssetKey
    contract_id: str
    output: str
    document: str


class Gap(NamedTuple):
    """A code location that could not be read in full. None stands for all of them."""

    code_location: str | None
    finding: LintFinding


@dataclass
class OtherLocations:
    """The bound assets of the other code locations, and what could not be read of them."""

    assets: list[RemoteAsset] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    def contracts(self, shared: Collection[str]) -> tuple[dict[str, list[Contract]], list[Gap]]:
        """Return their contracts by code location, except the `shared` documents, and each gap."""
        found: dict[str, list[Contract]] = {}
        gaps = list(self.gaps)
        documents = {each.document: each.code_location for each in self.assets}
        for document, name in documents.items():
            if document in shared:
                continue
            try:
                contract = parse_contract(json.loads(document), path=f"code location {name}")
                found.setdefault(name, []).append(contract)
            except InvalidContractError as error:
                reason = f"a contract does not load: {error.errors[0].message}"
                gaps.append(_location_gap(name, reason))
        return found, gaps


def document_text(document: Mapping[str, Any]) -> str:
    return json.dumps(document, sort_keys=True)


def read_other_locations(
    servers: Iterable[Webserver], own: Collection[tuple[dg.AssetKey, str]]
) -> OtherLocations:
    """Ask each webserver for its bound assets, and leave out the `own` keys and contract ids."""
    seen = OtherLocations()
    for server in servers:
        try:
            for entry in server.query(_QUERY)["workspaceOrError"]["locationEntries"]:
                _add_location(entry, seen)
        except WebserverError as error:
            seen.gaps.append(_server_gap(server, str(error)))
        except (KeyError, TypeError, AttributeError):
            seen.gaps.append(_server_gap(server, "its answer does not list the code locations"))
    seen.assets = sorted(each for each in seen.assets if (each.key, each.contract_id) not in own)
    return seen


def _add_location(entry: Mapping[str, Any], seen: OtherLocations) -> None:
    name, loaded = entry["name"], entry["locationOrLoadError"]
    if not loaded:
        seen.gaps.append(_location_gap(name, "it is not loaded"))
        return
    for key, text in _published_contracts(loaded):
        try:
            bound = _Published.from_json(text)
        except UnreadableRecordError as error:
            seen.gaps.append(_location_gap(name, str(error)))
            continue
        contract_id, document = str(bound.contract.get("id")), document_text(bound.contract)
        seen.assets.append(RemoteAsset(name, key, contract_id, bound.output, document))


def _published_contracts(loaded: Mapping[str, Any]) -> Iterator[tuple[dg.AssetKey, object]]:
    for repository in loaded["repositories"]:
        for node in repository["assetNodes"]:
            for entry in node["metadataEntries"]:
                if entry["label"] == CONTRACT_KEY:
                    yield dg.AssetKey(node["assetKey"]["path"]), entry.get("jsonString")


def _server_gap(server: Webserver, reason: str) -> Gap:
    message = f"The webserver at {server} is unreachable, so no other code location was linted"
    return _gap(None, f"{message}: {reason}.", "Check webserver_url and its headers.")


def _location_gap(name: str, reason: str) -> Gap:
    message = f"Code location '{name}' could not be linted in full: {reason}."
    return _gap(name, message, "Fix that code location, and reload it.")


def _gap(name: str | None, message: str, remediation: str) -> Gap:
    return Gap(name, LintFinding(Level.WARN, "code_locations", message, remediation))
