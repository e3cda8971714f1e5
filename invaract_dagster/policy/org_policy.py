"""Evaluates a policy, which is a base file and its overlays, against contracts."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from invaract_dagster.contract import Contract, Dataset, Rule
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import canonical_location
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import Problem, in_file_order
from invaract_dagster.documents.source_map import KeyPath, SourceMap
from invaract_dagster.grouping import grouped
from invaract_dagster.policy.blocks import ControlTable, Exemption
from invaract_dagster.policy.built_in import POLICY_TYPES, ControlRegistry, PolicyType
from invaract_dagster.policy.extensions import (
    POLICY_TYPE,
    TYPE_GUARANTEE,
    describe_error,
    load_extension,
)
from invaract_dagster.policy.findings import EnabledGuarantee, Expiry, PolicyBreach, PolicyFinding
from invaract_dagster.policy.model import BUILT_IN_GUARANTEES, PolicyDocument, PolicyEntry
from invaract_dagster.text import quoted_list
from invaract_dagster.verify import VerificationOptions
from invaract_dagster.writes.matching import datasets_of


@dataclass(frozen=True)
class OrgPolicy:
    """A base policy and its overlays. Each is evaluated alone, so an overlay can lift nothing."""

    layers: tuple[Layer, ...] = ()

    def __or__(self, other: OrgPolicy) -> OrgPolicy:
        """Return a policy with the layers of both. One that both have counts once."""
        if not isinstance(other, OrgPolicy):
            return NotImplemented
        new = (layer for layer in other.layers if not any(map(layer.repeats, self.layers)))
        return OrgPolicy((*self.layers, *new))

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(layer.path for layer in self.layers if layer.path)

    def findings(self, contract: Contract, today: date | None = None) -> tuple[PolicyFinding, ...]:
        """Return every breach by the contract that no exemption covers on that day."""
        day = today or date.today()
        return tuple(found for layer in self.layers for found in layer.findings(contract, day))

    def warnings(self, today: date | None = None) -> tuple[Problem, ...]:
        """Return the warnings about the policy itself on that day, such as expired exemptions."""
        day = today or date.today()
        found: list[Problem] = []
        for index, layer in enumerate(self.layers):
            repeated = _repeated_ids(layer, self.layers[:index])
            found += in_file_order([*layer.load_warnings, *layer.expiry_warnings(day), *repeated])
        return tuple(found)

    @property
    def min_options(self) -> VerificationOptions:
        options = VerificationOptions()
        for layer in self.layers:
            options |= VerificationOptions(**dict(layer.document.inject.min_verification_options))
        return options

    @property
    def injected_rules(self) -> tuple[Rule, ...]:
        rules = [rule for layer in self.layers for rule in layer.document.inject.rules]
        return tuple(rule for index, rule in enumerate(rules) if rule not in rules[:index])

    def inject_into(self, contract: Contract) -> Contract:
        """Return the contract with each injected rule that it lacks and that applies to it."""
        fitted = (_limit_to_outputs(contract, rule) for rule in self.injected_rules)
        added = [rule for rule in fitted if rule and rule not in contract.rules]
        if not added:
            return contract
        return contract.model_copy(update={"rules": (*contract.rules, *added)})

    def expiring(self, today: date | None = None, within_days: int = 30) -> tuple[Expiry, ...]:
        """Return the exemptions and registrations that end within that many days, soonest first."""
        day = today or date.today()
        expiries = (expiry for layer in self.layers for expiry in layer.expiries.values())
        due = (expiry for expiry in expiries if 0 <= (expiry.review_by - day).days <= within_days)
        return tuple(sorted(due, key=lambda expiry: expiry.review_by))

    @property
    def type_guarantees(self) -> tuple[EnabledGuarantee, ...]:
        """Each enabled guarantee once, enforced if any layer enforces it."""
        united: dict[tuple[object, ...], EnabledGuarantee] = {}
        for layer in self.layers:
            for code, guarantee in layer.guarantees:
                # An overlay cannot put its own code in the place of another layer's.
                check = getattr(guarantee.custom, "check", None)
                key = (guarantee.name, code, getattr(check, "__func__", check))
                first = united.setdefault(key, guarantee)
                united[key] = replace(first, enforced=first.enforced or guarantee.enforced)
        return tuple(united.values())

    def to_documents(self, *, type_guarantees: bool = True) -> list[dict[str, Any]]:
        """Return the layers as plain JSON values, which `parse_policy` reads back.

        A job never runs type guarantees; without them, a cluster need not have their code.
        """
        left_out = set() if type_guarantees else {"type_guarantees"}
        return [
            layer.document.model_dump(
                mode="json", by_alias=True, exclude_defaults=True, exclude=left_out
            )
            for layer in self.layers
        ]


def _limit_to_outputs(contract: Contract, rule: Rule) -> Rule | None:
    """Drop the names of other contracts' outputs from a rule. Return None if no name is left."""
    if rule.output_names is None:
        return rule
    names = [output.name for output in contract.outputs if rule.applies_to(output.name)]
    return rule.model_copy(update={"outputs": names}) if names else None


def _repeated_ids(layer: Layer, earlier: tuple[Layer, ...]) -> Iterator[Problem]:
    owners = {entry.id: other for other in earlier for entry in other.document.policies}
    for index, entry in enumerate(layer.document.policies):
        if other := owners.get(entry.id):
            where = other.path or "an earlier layer"
            message = f"the id {entry.id!r} is also in {where}; both apply"
            fix = "Give it another id. An overlay cannot replace a policy."
            at = Node(None, ("policies", index, "id"))
            yield at.warning(message, fix).placed(layer.source_map)


@dataclass(frozen=True)
class Layer:
    """One policy file: the base or an overlay. Its code is looked for first in `folder`."""

    document: PolicyDocument
    source_map: SourceMap = field(compare=False, repr=False)
    folder: Path | None = field(compare=False, repr=False)
    load_warnings: tuple[Problem, ...] = field(compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Loaded code may not pickle, so each process loads its own.
        return Layer, (self.document, self.source_map, self.folder, self.load_warnings)

    @property
    def path(self) -> Path | None:
        return self.source_map.file

    def repeats(self, other: Layer) -> bool:
        """Return whether both are the same policy. Equal text elsewhere may name other code."""
        guarantees = self.document.type_guarantees
        names_code = self.document.custom_policy_types or guarantees.custom_type_guarantee_types
        return self == other and (not names_code or self.folder == other.folder)

    def findings(self, contract: Contract, today: date) -> Iterator[PolicyFinding]:
        in_force = (each for each in self._exemptions.get(contract.id, ()) if each.holds_on(today))
        exempt = {policy_id for exemption in in_force for policy_id in exemption.policy_ids}
        registry = ControlRegistry(self._control_tables, today)
        for entry, evaluate in self._evaluators:
            if entry.id not in exempt:
                for listed, breach in evaluate(contract, registry):
                    yield _finding(entry, contract, listed, breach)

    def expiry_warnings(self, today: date) -> Iterator[Problem]:
        for key_path, expiry in self.expiries.items():
            if expiry.review_by < today:
                message = f"{expiry.description} expired after {expiry.review_by}"
                fix = "Review it, then move the date or remove it."
                yield Node(None, key_path).warning(message, fix).placed(self.source_map)

    @cached_property
    def expiries(self) -> dict[KeyPath, Expiry]:
        """The exemptions and control tables that have a `reviewBy`, by the path of that key."""
        found, document = {}, self.document
        blocks = ("exemptions", document.exemptions), ("controlTables", document.control_tables)
        for block, entries in blocks:
            for index, entry in enumerate[Exemption | ControlTable](entries):
                if entry.review_by:
                    key_path: KeyPath = (block, index, "reviewBy")
                    contract_id = entry.contract_id if isinstance(entry, Exemption) else None
                    place = self._file_and_line(key_path)
                    found[key_path] = Expiry(_describe(entry), entry.review_by, contract_id, *place)
        return found

    @cached_property
    def guarantees(self) -> tuple[tuple[str | None, EnabledGuarantee], ...]:
        """Each known guarantee that is enabled, after the reference to its code if custom."""
        block = self.document.type_guarantees
        found = []
        for index, name in enumerate(block.enabled):
            built_in = name in BUILT_IN_GUARANTEES
            code = None if built_in else block.custom_type_guarantee_types.get(name)
            if built_in or code:
                custom = load_extension(code, TYPE_GUARANTEE, self.folder) if code else None
                place = self._file_and_line(("typeGuarantees", "enabled", index))
                guarantee = EnabledGuarantee(name, block.mode == "enforce", custom, *place)
                found.append((code, guarantee))
        return tuple(found)

    @cached_property
    def _evaluators(self) -> list[tuple[PolicyEntry, _Evaluator]]:
        """Each policy of a known type, with the function that finds a contract's breaches."""
        found: list[tuple[PolicyEntry, _Evaluator]] = []
        for entry in self.document.policies:
            if entry.type in POLICY_TYPES:
                policy_type = POLICY_TYPES[entry.type].model_validate(entry.properties)
                found.append((entry, partial(_built_in_breaches, entry, policy_type)))
            elif reference := self.document.custom_policy_types.get(entry.type):
                load = cache(partial(load_extension, reference, POLICY_TYPE, self.folder))
                found.append((entry, partial(_custom_breaches, entry, reference, load)))
        return found

    @cached_property
    def _exemptions(self) -> dict[str, list[Exemption]]:
        return grouped((each.contract_id, each) for each in self.document.exemptions)

    @cached_property
    def _control_tables(self) -> LocationIndex[ControlTable]:
        return LocationIndex((table.location, table) for table in self.document.control_tables)

    def _file_and_line(self, key_path: KeyPath) -> tuple[Path | None, int | None]:
        position = self.source_map.position(key_path)
        return self.path, position.line if position else None


def _describe(entry: Exemption | ControlTable) -> str:
    if isinstance(entry, Exemption):
        return f"the exemption of '{entry.contract_id}' from {quoted_list(entry.policy_ids)}"
    return f"the registration of the control table '{canonical_location(entry.location)}'"


class _ListedDataset(NamedTuple):
    """A dataset, with the list of the contract that holds it and its position there."""

    side: str
    position: int
    dataset: Dataset


_Placed = Iterator[tuple[_ListedDataset | None, PolicyBreach]]
"""Breaches, each after its dataset, or after None if it is one of the whole contract."""


_Evaluator = Callable[[Contract, ControlRegistry], _Placed]


def _built_in_breaches(
    entry: PolicyEntry, policy_type: PolicyType, contract: Contract, registry: ControlRegistry
) -> _Placed:
    if policy_type.per_contract:
        for breach in policy_type.breaches(contract, registry):
            yield None, replace(breach, message=f"contract '{contract.id}' {breach.message}")
        return
    for listed in _selected_datasets(entry, contract):
        side, _, dataset = listed
        found = list(policy_type.breaches(dataset, registry))
        if side == "outputs":
            found += policy_type.output_breaches(dataset, registry)
        for breach in found:
            yield listed, replace(breach, message=f"{side[:-1]} '{dataset.name}' {breach.message}")


def _custom_breaches(
    entry: PolicyEntry, code: str, load: Callable[[], Any], contract: Contract, _: ControlRegistry
) -> _Placed:
    """Run a user's policy type. If it fails, that is a breach too."""
    try:
        for given in _as_breaches(load().evaluate(contract, entry)):
            remediation = given.remediation or entry.description or "Change the contract to comply."
            breach = PolicyBreach(str(given.message), str(remediation), column=given.column)
            selected = _selected_datasets(entry, contract)
            if given.dataset is None:
                yield None, breach
            elif given.dataset not in (each.name for each in datasets_of(contract)):
                name = reprlib.repr(given.dataset)
                raise LookupError(f"{name} is not a dataset's name (in: {given.message})")
            elif named := [each for each in selected if each.dataset.name == given.dataset]:
                yield named[0], breach
    except (Exception, SystemExit) as error:
        culprit = f"the policy type '{entry.type}' ({code})"
        fix = f"Fix {code}; until then the contract cannot meet this policy."
        yield None, PolicyBreach(f"{culprit} gave no verdict: {describe_error(error)}", fix)


def _as_breaches(result: Any) -> Iterator[PolicyBreach]:
    """Yield the breaches in whatever a custom policy type returned."""
    if result is None:
        return
    is_collection = isinstance(result, Iterable) and not isinstance(result, str | dict)
    for item in result if is_collection else [result]:
        if not isinstance(item, str | PolicyBreach):
            raise TypeError(f"it returned {reprlib.repr(item)}, not a PolicyBreach or a string")
        yield PolicyBreach(item) if isinstance(item, str) else item


def _selected_datasets(entry: PolicyEntry, contract: Contract) -> Iterator[_ListedDataset]:
    for side, datasets in (("inputs", contract.inputs), ("outputs", contract.outputs)):
        for position, dataset in enumerate(datasets):
            if entry.applies_to(side, dataset):
                yield _ListedDataset(side, position, dataset)


def _finding(
    entry: PolicyEntry, contract: Contract, listed: _ListedDataset | None, breach: PolicyBreach
) -> PolicyFinding:
    return PolicyFinding(
        policy_id=entry.id,
        policy_type=entry.type,
        enforced=entry.mode == "enforce" and breach.is_proven,
        contract_id=contract.id,
        dataset=listed.dataset.name if listed else None,
        location=listed.dataset.public_location if listed else None,
        column=breach.column,
        message=breach.message,
        remediation=breach.remediation or "",
        key_path=(listed.side, listed.position, *breach.key_path) if listed else breach.key_path,
    )
