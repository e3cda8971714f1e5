"""The guard of a job that has no contract of its own, and may yet write a declared dataset."""

import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from invaract_dagster.contract import Contract, Dataset
from invaract_dagster.contract.locations import canonical_location, endings_of, is_pattern
from invaract_dagster.errors import InvaractError
from invaract_dagster.guard.changes import Rename
from invaract_dagster.guard.guard import Guard
from invaract_dagster.guard.orchestrator import Orchestrator
from invaract_dagster.guard.scratch.swaps import drop_by
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.statement import EngineSettings, Statement
from invaract_dagster.guard.watcher import EngineHooks
from invaract_dagster.patching import UnsupportedLibraryError
from invaract_dagster.verify import Report
from invaract_dagster.writes.matching import datasets_of, is_write_to, matching_output
from invaract_dagster.writes.model import Engine, ObservedDataset, ObservedWrite

MayReplace = Callable[[Dataset, bool], bool]
"""Tells whether the job may replace an input, given whether it has written from that input."""

_log = logging.getLogger("invaract_dagster")


class _NoContract(Orchestrator):
    def __init__(self, attributes: Mapping[str, str]) -> None:
        self._attributes = attributes

    def attributes_of(self, report: Report) -> dict[str, str]:
        return dict(self._attributes)

    def allows_uncontracted_writes(self) -> bool:
        return True


class BystanderGuard(Guard):
    """Verifies the writes to some contracts' outputs, protects their inputs, and stops no other.

    A project may have thousands of contracts, so `contracts` has only those that the job has
    touched. `exempt_outputs`, as `contract id/output name`, are not enforced. `attributes` are
    what its events say of the run.
    """

    is_bystander = True

    def __init__(
        self,
        known: Sequence[Contract],
        settings: GuardSettings,
        engines: Sequence[EngineHooks],
        may_replace: MayReplace,
        exempt_outputs: Collection[str],
        attributes: Mapping[str, str],
    ) -> None:
        super().__init__((), settings, engines=engines, orchestrator=_NoContract(attributes))
        self._known, self._may_replace, self._exempt_outputs = known, may_replace, exempt_outputs

    def declares(self, write: ObservedWrite) -> bool:
        target = write.target
        contracts = self._load_contracts_declaring(target)
        declared = (dataset for contract in contracts for dataset in contract.inputs)
        inputs = [dataset for dataset in declared if is_write_to(dataset, target)]
        # The output `orders` matches `bronze/orders` too, which an input may name more exactly.
        too_short = {endings[-1] for dataset in inputs if (endings := endings_of(dataset.location))}
        return any(
            f"{contract.id}/{output.name}" not in self._exempt_outputs
            and canonical_location(output.location) not in too_short
            for contract in contracts
            if (output := matching_output(contract, target))
        )

    def protects(self, contract: Contract, dataset: Dataset, settings: GuardSettings) -> bool:
        has_written = any(report.contract.id == contract.id for report in self.reports)
        return not self._may_replace(dataset, has_written)

    def follows(self, target: ObservedDataset) -> bool:
        write = ObservedWrite(engine=Engine(name="python"), target=target)
        return self.declares(write) or self.is_scratch(write, self.settings)

    def receive(self, statement: Statement, settings: GuardSettings) -> None:
        if relevant := [write for write in statement.writes if self._concerns(write, settings)]:
            super().receive(replace(statement, writes=relevant), settings)

    def settings_with(self, configured: EngineSettings) -> GuardSettings:
        """Add the engine's settings. A mistake in them must not stop a write that is free."""
        with suppress(InvaractError):
            return super().settings_with(configured)
        return self.settings

    def note_unguarded(self, error: UnsupportedLibraryError) -> bool:
        if not self._is_unguarded:
            self._is_unguarded = True
            _log.warning("%s A write of this step to a declared dataset may go unseen.", error)
        return False

    def _concerns(self, write: ObservedWrite, settings: GuardSettings) -> bool:
        sides = [drop_by(write), write.as_write()] if isinstance(write, Rename) else [write]
        if any(self.declares(side) or self._replaced_input(side, settings) for side in sides):
            return True
        return all(self.is_scratch(side, settings) for side in sides)

    def _load_contracts_declaring(self, target: ObservedDataset) -> list[Contract]:
        """Add the contracts that declare the target to `contracts`. Return them under the root."""
        text = " ".join((*target.paths, *(target.table or ()))).lower()
        touched = [
            contract
            for contract, words in zip(self._known, self._last_words, strict=True)
            if any(word in text for word in words)
            and any(
                is_write_to(dataset, target)
                for dataset in datasets_of(contract.with_root(self.settings.root))
            )
        ]
        with self._lock:
            ids = {contract.id for contract in self.contracts}
            self.contracts += tuple(contract for contract in touched if contract.id not in ids)
        return [contract.with_root(self.settings.root) for contract in touched]

    @cached_property
    def _last_words(self) -> list[set[str]]:
        """For each contract, the last word of each location. A target there must hold it too."""
        return [{_last_word(each.location) for each in datasets_of(known)} for known in self._known]


def _last_word(location: str) -> str:
    """Return "" for a pattern, whose end a sharded target leaves out."""
    words = re.findall(r"[a-z0-9]+", canonical_location(location).lower())
    return words[-1] if words and not is_pattern(location) else ""
