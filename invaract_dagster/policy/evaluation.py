"""One valid policy file, indexed for judging many contracts."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from invaract_dagster.contract import Contract, Dataset
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import canonical_location, without_credentials
from invaract_dagster.documents import KeyPath, Node, Problem, SourceMap
from invaract_dagster.policy.blocks import ControlTable, Exemption
from invaract_dagster.policy.built_in import POLICY_TYPES, Fault, Register
from invaract_dagster.policy.extensions import (
    POLICY_TYPE,
    TYPE_GUARANTEE,
    describe_error,
    load_extension,
)
from invaract_dagster.policy.findings import EnabledGuarantee, Expiry, PolicyBreach, PolicyFinding
from invaract_dagster.policy.model import BUILT_IN_GUARANTEES, PolicyDocument, PolicyEntry
from invaract_dagster.text import quoted_list


class _Place(NamedTuple):
    side: str
    position: int
    dataset: Dataset


class BuiltInJudge:
    def __init__(self, entry: PolicyEntry) -> None:
        self.entry = entry
        self._type = POLICY_TYPES[entry.type]
        self._keys = self._type.keys.model_validate(entry.properties)

    def findings(self, contract: Contract, register: Register) -> Iterator[PolicyFinding]:
        if self._type.per_contract:
            if fault := self._type.judge(contract, self._keys, register):
                yield self._finding(contract, None, f"contract '{contract.id}'", fault)
            return
        for place in _places(contract):
            if self.entry.applies_to(place.side, place.dataset) and (
                fault := self._type.judge(place.dataset, self._keys, register)
            ):
                subject = f"{place.side.removesuffix('s')} '{place.dataset.name}'"
                yield self._finding(contract, place, subject, fault)

    def _finding(
        self, contract: Contract, place: _Place | None, subject: str, fault: Fault
    ) -> PolicyFinding:
        named = fault._replace(message=f"{subject} {fault.message}")
        return _finding(self.entry, contract, place, named)


class CustomJudge:
    def __init__(self, entry: PolicyEntry, reference: str, folder: Path | None) -> None:
        self.entry = entry
        self._reference = reference
        self._folder = folder

    @cached_property
    def _extension(self) -> Any:
        return load_extension(self._reference, POLICY_TYPE, self._folder)

    def findings(self, contract: Contract, register: Register) -> Iterator[PolicyFinding]:
        try:
            for breach in _breaches(self._extension.evaluate(contract, self.entry)):
                yield from self._placed(contract, breach)
        except (Exception, SystemExit) as error:
            fault = Fault(
                f"the policy type '{self.entry.type}' ({self._reference}) gave no verdict: "
                + describe_error(error),
                f"Mend {self._reference}; until then the contract cannot meet this policy.",
            )
            yield _finding(self.entry, contract, None, fault)

    def _placed(self, contract: Contract, breach: PolicyBreach) -> Iterator[PolicyFinding]:
        remediation = (
            breach.remediation or self.entry.description or "Change the contract to comply."
        )
        fault = Fault(str(breach.message), str(remediation), (), breach.column)
        named = [place for place in _places(contract) if place.dataset.name == breach.dataset]
        if breach.dataset is None:
            yield _finding(self.entry, contract, None, fault)
        elif not named:
            raise LookupError(
                f"{reprlib.repr(breach.dataset)} is not a dataset's name (in: {breach.message})"
            )
        elif place := next((p for p in named if self.entry.applies_to(p.side, p.dataset)), None):
            yield _finding(self.entry, contract, place, fault)


def _breaches(result: object) -> Iterator[PolicyBreach]:
    if result is None:
        return
    items = (
        result if isinstance(result, Iterable) and not isinstance(result, str | dict) else [result]
    )
    for item in items:
        if not isinstance(item, str | PolicyBreach):
            raise TypeError(f"it returned {reprlib.repr(item)}, not a PolicyBreach or a string")
        yield PolicyBreach(item) if isinstance(item, str) else item


def _places(contract: Contract) -> Iterator[_Place]:
    for side, datasets in (("inputs", contract.inputs), ("outputs", contract.outputs)):
        for position, dataset in enumerate(datasets):
            yield _Place(side, position, dataset)


def _finding(
    entry: PolicyEntry, contract: Contract, place: _Place | None, fault: Fault
) -> PolicyFinding:
    start: KeyPath = (place.side, place.position) if place else ()
    return PolicyFinding(
        policy_id=entry.id,
        policy_type=entry.type,
        enforced=entry.mode == "enforce" and fault.is_proven,
        contract_id=contract.id,
        dataset=place.dataset.name if place else None,
        location=without_credentials(place.dataset.location) if place else None,
        column=fault.column,
        message=fault.message,
        remediation=fault.remediation,
        key_path=(*start, *fault.key_path),
    )


@dataclass(frozen=True)
class Layer:
    """`folder` is where its code is looked for first."""

    document: PolicyDocument
    source_map: SourceMap = field(compare=False, repr=False)
    folder: Path | None = field(compare=False, repr=False)
    standing_warnings: tuple[Problem, ...] = field(compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Loaded code may not pickle, so each process loads its own.
        return Layer, (self.document, self.source_map, self.folder, self.standing_warnings)

    @property
    def path(self) -> Path | None:
        return self.source_map.file

    def repeats(self, other: Layer) -> bool:
        """Equal text in another folder may name other code."""
        guarantees = self.document.type_guarantees
        names_code = self.document.custom_policy_types or guarantees.custom_type_guarantee_types
        return self == other and (not names_code or self.folder == other.folder)

    def findings(self, contract: Contract, today: date) -> Iterator[PolicyFinding]:
        exempt = {
            policy_id
            for exemption in self._exemptions.get(contract.id, ())
            if exemption.holds_on(today)
            for policy_id in exemption.policy_ids
        }
        register = Register(self._control_tables, today)
        for judge in self._judges:
            if judge.entry.id not in exempt:
                yield from judge.findings(contract, register)

    def warning(self, key_path: KeyPath, message: str, remediation: str) -> Problem:
        return Node(None, key_path).warning(message, remediation).placed(self.source_map)

    @cached_property
    def expiries(self) -> dict[KeyPath, Expiry]:
        """Everything that has a `reviewBy`, by that key."""
        found = {}
        blocks: dict[str, tuple[Exemption | ControlTable, ...]] = {
            "exemptions": self.document.exemptions,
            "controlTables": self.document.control_tables,
        }
        for block, entries in blocks.items():
            for index, entry in enumerate(entries):
                if entry.review_by:
                    key_path: KeyPath = (block, index, "reviewBy")
                    contract_id = entry.contract_id if isinstance(entry, Exemption) else None
                    found[key_path] = Expiry(
                        _describe(entry), entry.review_by, contract_id, *self._place(key_path)
                    )
        return found

    @cached_property
    def guarantees(self) -> tuple[tuple[str | None, EnabledGuarantee], ...]:
        """Each known guarantee that is enabled, after the name of its code if it is custom."""
        block = self.document.type_guarantees
        found = []
        for index, name in enumerate(block.enabled):
            built_in = name in BUILT_IN_GUARANTEES
            code = None if built_in else block.custom_type_guarantee_types.get(name)
            if built_in or code:
                custom = load_extension(code, TYPE_GUARANTEE, self.folder) if code else None
                place = self._place(("typeGuarantees", "enabled", index))
                found.append(
                    (code, EnabledGuarantee(name, block.mode == "enforce", custom, *place))
                )
        return tuple(found)

    @cached_property
    def _judges(self) -> list[BuiltInJudge | CustomJudge]:
        custom = self.document.custom_policy_types
        return [
            BuiltInJudge(entry)
            if entry.type in POLICY_TYPES
            else CustomJudge(entry, custom[entry.type], self.folder)
            for entry in self.document.policies
            if entry.type in POLICY_TYPES or entry.type in custom
        ]

    @cached_property
    def _exemptions(self) -> dict[str, list[Exemption]]:
        by_contract: dict[str, list[Exemption]] = {}
        for exemption in self.document.exemptions:
            by_contract.setdefault(exemption.contract_id, []).append(exemption)
        return by_contract

    @cached_property
    def _control_tables(self) -> LocationIndex[ControlTable]:
        return LocationIndex((table.location, table) for table in self.document.control_tables)

    def _place(self, key_path: KeyPath) -> tuple[Path | None, int | None]:
        position = self.source_map.position(key_path)
        return self.path, position.line if position else None


def _describe(entry: Exemption | ControlTable) -> str:
    if isinstance(entry, Exemption):
        return f"the exemption of '{entry.contract_id}' from {quoted_list(entry.policy_ids)}"
    return f"the registration of the control table '{canonical_location(entry.location)}'"
