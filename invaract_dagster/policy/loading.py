"""Loads and validates a policy from files, text or mappings, or else reports all its problems."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from invaract_dagster.contract.locations import dataset_key
from invaract_dagster.contract.validation.rules import rule_problems
from invaract_dagster.documents.models import DocumentModel, build_model, document_keys
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import InvalidDocumentError, Problem
from invaract_dagster.documents.reader import Document, parse_document, read_document
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.policy import extensions
from invaract_dagster.policy.blocks import ControlTable, Exemption, Inject, TypeGuarantees
from invaract_dagster.policy.built_in import POLICY_TYPES
from invaract_dagster.policy.extensions import ExtensionError, ExtensionPoint
from invaract_dagster.policy.model import (
    BUILT_IN_GUARANTEES,
    Condition,
    PolicyDocument,
    PolicyEntry,
)
from invaract_dagster.policy.org_policy import Layer, OrgPolicy
from invaract_dagster.text import choose_from, nearest

_Path = str | os.PathLike[str]
_Source = str | bytes | Mapping[str, Any]
PolicySource = OrgPolicy | _Path | Sequence[OrgPolicy | _Path]

_POLICY_KEYS = [key for key in document_keys(PolicyDocument) if key != "version"]


class InvalidPolicyError(InvalidDocumentError):
    """A policy that cannot be used. `problems` holds all its errors and warnings."""

    noun = "policy"


class PolicyCheck(NamedTuple):
    """A policy, or None if it has an error, and its problems in file order."""

    policy: OrgPolicy | None
    problems: tuple[Problem, ...]


def load_policy(path: _Path, overlays: Iterable[_Path] = ()) -> OrgPolicy:
    """Read a policy, or raise `InvalidPolicyError` with the problems of all its files.

    Args:
        path: The base policy file.
        overlays: Policy files that add requirements to it.

    Example:
        >>> _ = Path("policy.yaml").write_text("version: 1")
        >>> load_policy("policy.yaml").paths[0].name
        'policy.yaml'
    """
    return _policy_or_raise(check_policy_files(path, overlays))


def check_policy_files(path: _Path, overlays: Iterable[_Path] = ()) -> PolicyCheck:
    """Read a policy and return its problems. Nothing is raised, even if a file is missing.

    Args:
        path: The base policy file.
        overlays: Policy files that add requirements to it.

    Example:
        >>> check_policy_files("missing.yaml").problems[0].message
        'no such file'
    """
    others = [overlays] if isinstance(overlays, str | os.PathLike) else overlays
    return _check(map(read_document, [path, *others]))


def parse_policy(documents: _Source | Iterable[_Source]) -> OrgPolicy:
    """Build a policy, or raise `InvalidPolicyError` with all of its problems.

    Args:
        documents: YAML text or a mapping, or a list of them: the base, then its overlays.

    Example:
        >>> len(parse_policy(["version: base", {"version": "team"}]).layers)
        2
    """
    sources = [documents] if isinstance(documents, str | bytes | Mapping) else documents
    return _policy_or_raise(_check(map(parse_document, sources)))


def as_policy(source: PolicySource | None) -> OrgPolicy | None:
    """Load the policy that an `org_policy` argument means, or return None if it is empty."""
    layers = policy_layers_in(source)
    if len(layers) == 1 and isinstance(layers[0], OrgPolicy):
        return layers[0]
    read = (each if isinstance(each, OrgPolicy) else read_document(each) for each in layers)
    return _policy_or_raise(_check(read)) if layers else None


def policy_layers_in(source: PolicySource | None) -> list[OrgPolicy | _Path]:
    """List the base and then the overlays of an `org_policy` argument, without reading a file."""
    if source is None:
        return []
    if isinstance(source, list | tuple):
        return [layer for each in source for layer in policy_layers_in(each)]
    if isinstance(source, OrgPolicy) or (isinstance(source, str | os.PathLike) and source):
        return [source]
    raise ConfigurationError(
        f"org_policy cannot be {source!r}. Pass a policy file's path, the result of load_policy, "
        "or a list of these (the base, then overlays)."
    )


def looks_like_policy(root: Mapping[str, Any] | None) -> bool:
    """Return whether a document is a policy. In doubt it is not, and is checked as a contract."""
    keys = [str(key) for key in root or ()]
    if any(nearest(key, ("id", "inputs", "outputs")) for key in keys):
        return False
    return any(nearest(key, _POLICY_KEYS) for key in keys)


def _check(documents: Iterable[Document | OrgPolicy]) -> PolicyCheck:
    policy = OrgPolicy()
    problems: list[Problem] = []
    for document in documents:
        if isinstance(document, OrgPolicy):
            policy |= document
            continue
        layer, found = _layer(document)
        problems += found
        if layer:
            policy |= OrgPolicy((layer,))
    if any(problem.is_error for problem in problems):
        return PolicyCheck(None, tuple(problems))
    return PolicyCheck(policy, policy.warnings())


def _layer(document: Document) -> tuple[Layer | None, tuple[Problem, ...]]:
    if document.data is None:
        return None, document.problems
    root, file = document.root, document.source_map.file
    if root["outputs"].is_given and not any(root[key].is_given for key in _POLICY_KEYS):
        mistaken = root["outputs"].error("this is a contract, not a policy", "Name a policy file.")
        return None, document.all_problems([mistaken])
    folder = file.absolute().parent.resolve() if file else None
    model, shape_problems = build_model(PolicyDocument, root)
    problems = document.all_problems([*shape_problems, *_policy_problems(root, folder)])
    return Layer(model, document.source_map, folder, problems) if model else None, problems


def _policy_or_raise(check: PolicyCheck) -> OrgPolicy:
    if check.policy is None:
        raise InvalidPolicyError(check.problems)
    return check.policy


def _policy_problems(root: Node, folder: Path | None) -> Iterator[Problem]:
    entries, custom = root["policies"].items, root["customPolicyTypes"]
    yield from _unknown_keys(root, PolicyDocument)
    yield from _duplicates([entry["id"] for entry in entries], "policy id", str)
    for entry in entries:
        yield from _entry_problems(entry, custom.keys)
    yield from _extension_problems(custom, POLICY_TYPES, extensions.POLICY_TYPE, folder)
    yield from _unknown_keys(root["inject"], Inject)
    yield from rule_problems(root["inject"])
    yield from _exemption_problems(root)
    yield from _control_table_problems(root)
    yield from _guarantee_problems(root["typeGuarantees"], folder)


def _entry_problems(entry: Node, custom: Collection[str]) -> Iterator[Problem]:
    name = entry["type"].text or ""
    yield from _unknown_keys(entry["when"], Condition)
    if policy_type := POLICY_TYPES.get(name):
        yield from build_model(policy_type, entry)[1]
        yield from _unknown_keys(entry, PolicyEntry, policy_type)
        for key in ("scope", "when"):
            if policy_type.per_contract and entry[key].is_given:
                message = f"has no effect on {name!r}, which applies to the whole contract"
                yield entry[key].warning(message, "Remove it.")
    elif name.strip() and name not in custom:
        yield entry["type"].unknown_name("policy type", [*POLICY_TYPES, *custom])


def _exemption_problems(root: Node) -> Iterator[Problem]:
    ids = dict.fromkeys(filter(None, (entry["id"].text for entry in root["policies"].items)))
    for exemption in root["exemptions"].items:
        yield from _unknown_keys(exemption, Exemption)
        for named in exemption["policyIds"].items or [exemption["policyIds"]]:
            if named.text and named.text.strip() and named.text not in ids:
                fix = "Put the exemption in the file that has the policy, or remove it."
                if guess := nearest(named.text, ids):
                    fix = f"Did you mean {guess!r}?"
                yield named.error(f"no policy in this file has the id {named.text!r}", fix)


def _control_table_problems(root: Node) -> Iterator[Problem]:
    tables = root["controlTables"].items
    yield from _duplicates([table["location"] for table in tables], "location", dataset_key)
    for table in tables:
        yield from _unknown_keys(table, ControlTable)
    types = {entry["type"].text for entry in root["policies"].items}
    if tables and "require_control_registration" not in types:
        yield root["controlTables"].warning(
            "no policy here is a require_control_registration, so no registration is required",
            "Add a policy of that type to this file.",
        )


def _guarantee_problems(block: Node, folder: Path | None) -> Iterator[Problem]:
    custom = block["customTypeGuaranteeTypes"]
    known = [*BUILT_IN_GUARANTEES, *custom.keys]
    yield from _unknown_keys(block, TypeGuarantees)
    yield from _extension_problems(custom, BUILT_IN_GUARANTEES, extensions.TYPE_GUARANTEE, folder)
    for name in block["enabled"].items:
        if name.text and name.text not in known:
            yield name.unknown_name("type guarantee", known)


def _extension_problems(
    custom: Node, built_in: Collection[str], point: ExtensionPoint, folder: Path | None
) -> Iterator[Problem]:
    for name in custom.keys:
        if name in built_in:
            message = f"{name!r} is built in, so this code is never used"
            yield custom[name].warning(message, "Give yours another name.")
        elif reference := (custom[name].text or "").strip():
            try:
                extensions.load_extension(reference, point, folder)
            except ExtensionError as error:
                yield custom[name].error(error.message, error.remediation)


def _duplicates(nodes: list[Node], noun: str, spelling: Callable[[str], str]) -> Iterator[Problem]:
    seen = set()
    for node in nodes:
        if value := spelling(node.text or ""):
            if value in seen:
                yield node.error(f"duplicate {noun} {value!r}", "Change or remove one of the two.")
            seen.add(value)


def _unknown_keys(node: Node, *models: type[DocumentModel]) -> Iterator[Problem]:
    """Report each unknown key, as its author may rely on it. One that starts `x-` is a note."""
    known = [key for model in models for key in document_keys(model)]
    unused = [key for key in known if key not in node.keys]
    for key in node.keys:
        if key not in known and not key.startswith("x-"):
            nested = key == "properties" and PolicyEntry in models
            remediation = (
                "Move its keys up, beside 'type'." if nested else choose_from(key, unused or known)
            )
            if problem := node.unknown_key(key, unused or known, remediation):
                yield problem
