"""Evaluates one valid policy file against contracts."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from invaract_dagster.contract import Contract, Dataset
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import canonical_location
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import Problem
from invaract_dagster.documents.source_map import KeyPath, SourceMap
from invaract_dagster.policy.blocks import ControlTable, Exemption
from invaract_dagster.policy.built_in import POLICY_TYPES, ControlRegistry
from invaract_dagster.policy.extensions import (
    POLICY_TYPE,
    TYPE_GUARANTEE,
    describe_error,
    load_extension,
)
from invaract_dagster.policy.findings import EnabledGuarantee, Expiry, PolicyBreach, PolicyFinding
from invaract_dagster.policy.model import BUILT_IN_GUARANTEES, PolicyDocument, PolicyEntry
from invaract_dagster.text import quoted_list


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
        exempt = {
            policy_id
            for exemption in self._exemptions.get(contract.id, ())
            if exemption.holds_on(today)
            for policy_id in exemption.policy_ids
        }
        registry = ControlRegistry(self._control_tables, today)
        for evaluator in self._evaluators:
            if evaluator.entry.id not in exempt:
                for listed, breach in evaluator.breaches(contract, registry):
                    yield _finding(evaluator.entry, contract, listed, breach)

    def warning(self, key_path: KeyPath, message: str, remediation: str) -> Problem:
        return Node(None, key_path).warning(message, remediation).placed(self.source_map)

    @cached_property
    def expiries(self) -> dict[KeyPath, Expiry]:
        """The exemptions and control tables that have a `reviewBy`, by the path of that key."""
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
                        _describe(entry),
                        entry.review_by,
                        contract_id,
                        *self._file_and_line(key_path),
                    )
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
                found.append(
                    (code, EnabledGuarantee(name, block.mode == "enforce", custom, *place))
                )
        return tuple(found)

    @cached_property
    def _evaluators(self) -> list[_BuiltInEvaluator | _CustomEvaluator]:
        custom = self.document.custom_policy_types
        return [
            _BuiltInEvaluator(entry)
            if entry.type in POLICY_TYPES
            else _CustomEvaluator(entry, custom[entry.type], self.folder)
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


class _BuiltInEvaluator:
    def __init__(self, entry: PolicyEntry) -> None:
        self.entry = entry
        self._type = POLICY_TYPES[entry.type]
        self._keys = self._type.keys.model_validate(entry.properties)

    def breaches(self, contract: Contract, registry: ControlRegistry) -> _Placed:
        selected = (
            each for each in _datasets(contract) if self.entry.applies_to(each.side, each.dataset)
        )
        for listed in [None] if self._type.per_contract else selected:
            found = [
                *self._type.evaluate(listed.dataset if listed else contract, self._keys, registry)
            ]
            if listed and listed.side == "outputs" and self._type.evaluate_output:
                found += self._type.evaluate_output(listed.dataset, self._keys, registry)
            for breach in found:
                name = (
                    f"{listed.side[:-1]} '{listed.dataset.name}'"
                    if listed
                    else f"contract '{contract.id}'"
                )
                yield listed, replace(breach, message=f"{name} {breach.message}")


class _CustomEvaluator:
    def __init__(self, entry: PolicyEntry, reference: str, folder: Path | None) -> None:
        self.entry = entry
        self._reference = reference
        self._folder = folder

    @cached_property
    def _extension(self) -> Any:
        return load_extension(self._reference, POLICY_TYPE, self._folder)

    def breaches(self, contract: Contract, registry: ControlRegistry) -> _Placed:
        try:
            for breach in _as_breaches(self._extension.evaluate(contract, self.entry)):
                yield from self._place_breach(contract, breach)
        except (Exception, SystemExit) as error:
            culprit = f"the policy type '{self.entry.type}' ({self._reference})"
            remediation = f"Fix {self._reference}; until then the contract cannot meet this policy."
            yield (
                None,
                PolicyBreach(f"{culprit} gave no verdict: {describe_error(error)}", remediation),
            )

    def _place_breach(self, contract: Contract, given: PolicyBreach) -> _Placed:
        remediation = (
            given.remediation or self.entry.description or "Change the contract to comply."
        )
        breach = PolicyBreach(str(given.message), str(remediation), column=given.column)
        named = [listed for listed in _datasets(contract) if listed.dataset.name == given.dataset]
        if given.dataset is None:
            yield None, breach
        elif not named:
            raise LookupError(
                f"{reprlib.repr(given.dataset)} is not a dataset's name (in: {given.message})"
            )
        elif first := next(
            (each for each in named if self.entry.applies_to(each.side, each.dataset)), None
        ):
            yield first, breach


def _as_breaches(result: object) -> Iterator[PolicyBreach]:
    """Yield the breaches in whatever a custom policy type returned."""
    if result is None:
        return
    items = (
        result if isinstance(result, Iterable) and not isinstance(result, str | dict) else [result]
    )
    for item in items:
        if not isinstance(item, str | PolicyBreach):
            raise TypeError(f"it returned {reprlib.repr(item)}, not a PolicyBreach or a string")
        yield PolicyBreach(item) if isinstance(item, str) else item


def _datasets(contract: Contract) -> Iterator[_ListedDataset]:
    for side, datasets in (("inputs", contract.inputs), ("outputs", contract.outputs)):
        for position, dataset in enumerate(datasets):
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
