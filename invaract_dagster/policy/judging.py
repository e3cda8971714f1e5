"""Holding a contract to one policy entry."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from invaract_dagster.contract import Contract, Dataset
from invaract_dagster.contract.locations import without_credentials
from invaract_dagster.documents import KeyPath
from invaract_dagster.policy.built_in import POLICY_TYPES, Fault, Register
from invaract_dagster.policy.extensions import POLICY_TYPE, describe_error, load_extension
from invaract_dagster.policy.findings import PolicyBreach, PolicyFinding
from invaract_dagster.policy.model import PolicyEntry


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
        cure = breach.remediation or self.entry.description or "Change the contract to comply."
        fault = Fault(str(breach.message), str(cure), (), breach.column)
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
