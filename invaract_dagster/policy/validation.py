"""What can be wrong with a policy file beyond its shape."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from invaract_dagster.contract.locations import dataset_key
from invaract_dagster.contract.validation.rules import rule_problems
from invaract_dagster.documents import (
    DocumentModel,
    Node,
    Problem,
    build_model,
    choose_from,
    nearest,
)
from invaract_dagster.documents.models import document_keys
from invaract_dagster.policy.blocks import ControlTable, Exemption, Inject, TypeGuarantees
from invaract_dagster.policy.built_in import POLICY_TYPES
from invaract_dagster.policy.extensions import (
    POLICY_TYPE,
    TYPE_GUARANTEE,
    ExtensionError,
    ExtensionPoint,
    load_extension,
)
from invaract_dagster.policy.model import (
    BUILT_IN_GUARANTEES,
    Condition,
    PolicyDocument,
    PolicyEntry,
)


def policy_problems(root: Node, folder: Path | None) -> Iterator[Problem]:
    entries, custom = root["policies"].items, root["customPolicyTypes"]
    yield from _unknown_keys(root, PolicyDocument)
    yield from _duplicates([entry["id"] for entry in entries], "policy id", str)
    for entry in entries:
        yield from _entry_problems(entry, custom.keys)
    yield from _extension_problems(custom, POLICY_TYPES, POLICY_TYPE, folder)
    yield from _unknown_keys(root["inject"], Inject)
    yield from rule_problems(root["inject"])
    yield from _exemption_problems(root)
    yield from _control_table_problems(root)
    yield from _guarantee_problems(root["typeGuarantees"], folder)


def _entry_problems(entry: Node, custom: Collection[str]) -> Iterator[Problem]:
    name = entry["type"].text or ""
    yield from _unknown_keys(entry["when"], Condition)
    if policy_type := POLICY_TYPES.get(name):
        yield from build_model(policy_type.keys, entry)[1]
        yield from _unknown_keys(entry, PolicyEntry, policy_type.keys)
        for key in ("scope", "when"):
            if policy_type.per_contract and entry[key].is_given:
                message = f"has no effect on {name!r}, which judges the whole contract"
                yield entry[key].warning(message, "Remove it.")
    elif name.strip() and name not in custom:
        yield _never_evaluated(entry["type"], "policy type", [*POLICY_TYPES, *custom])


def _exemption_problems(root: Node) -> Iterator[Problem]:
    ids = dict.fromkeys(filter(None, (entry["id"].text for entry in root["policies"].items)))
    for exemption in root["exemptions"].items:
        yield from _unknown_keys(exemption, Exemption)
        for named in exemption["policyIds"].items or [exemption["policyIds"]]:
            if named.text and named.text.strip() and named.text not in ids:
                guess = nearest(named.text, ids)
                yield named.error(
                    f"no policy in this file has the id {named.text!r}",
                    f"Did you mean {guess!r}?"
                    if guess
                    else "Put the exemption in the file that has the policy, or remove it.",
                )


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
    yield from _extension_problems(custom, BUILT_IN_GUARANTEES, TYPE_GUARANTEE, folder)
    for name in block["enabled"].items:
        if name.text and name.text not in known:
            yield _never_evaluated(name, "type guarantee", known)


def _extension_problems(
    custom: Node, built_in: Collection[str], point: ExtensionPoint, folder: Path | None
) -> Iterator[Problem]:
    for name in custom.keys:
        if name in built_in:
            message = f"{name!r} is built in, so this code is never used"
            yield custom[name].warning(message, "Give yours another name.")
        elif reference := (custom[name].text or "").strip():
            try:
                load_extension(reference, point, folder)
            except ExtensionError as error:
                yield custom[name].error(error.message, error.remediation)


def _never_evaluated(name: Node, noun: str, known: Collection[str]) -> Problem:
    message = f"the {noun} {name.text!r} is unknown, so it will never be evaluated"
    return name.warning(message, choose_from(name.text or "", known))


def _duplicates(nodes: list[Node], noun: str, spelling: Callable[[str], str]) -> Iterator[Problem]:
    seen = set()
    for node in nodes:
        if value := spelling(node.text or ""):
            if value in seen:
                yield node.error(f"duplicate {noun} {value!r}", "Change or remove one of the two.")
            seen.add(value)


def _unknown_keys(node: Node, *models: type[DocumentModel]) -> Iterator[Problem]:
    """Any stray key may be a requirement that its author believes in. `x-` marks one as a note."""
    known = [key for model in models for key in document_keys(model)]
    unused = [key for key in known if key not in node.keys]
    for key in node.keys:
        if key not in known and not key.startswith("x-"):
            nested = key == "properties" and PolicyEntry in models
            cure = (
                "Move its keys up, beside 'type'." if nested else choose_from(key, unused or known)
            )
            yield node[key].warning(f"unknown key {key!r} has no effect", cure)
