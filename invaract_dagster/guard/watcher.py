"""Watchers, which are open while a job runs, and which threads each of them sees.

A watcher sorts a statement's writes into those to scratch, which it only remembers, and the others,
which it judges. `Guard` and `Recorder` are the two kinds.
"""

from __future__ import annotations

import logging
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Protocol

from typing_extensions import Self

from invaract_dagster.contract import Contract
from invaract_dagster.errors import InvaractError, is_interrupt, logged_and_ignored
from invaract_dagster.guard.changes import Move, Publication, Rename
from invaract_dagster.guard.faults import faulty_write, mark_fault, unsupported_platform_error
from invaract_dagster.guard.history import JobHistory
from invaract_dagster.guard.scratch import swaps
from invaract_dagster.guard.scratch.overlap import overlap
from invaract_dagster.guard.scratch.tracking import is_within, starts_within
from invaract_dagster.guard.settings import GuardSettings, refuse_pinned_settings
from invaract_dagster.guard.statement import EngineSettings, Statement
from invaract_dagster.patching import UnsupportedLibraryError
from invaract_dagster.verify.refusal import ContractViolationError
from invaract_dagster.writes.matching import matching_inputs
from invaract_dagster.writes.model import Engine, ObservedDataset, ObservedWrite
from invaract_dagster.writes.outcome import WriteOutcome

_log = logging.getLogger("invaract_dagster")
_lock = threading.RLock()
_open: list[Watcher] = []
_own: ContextVar[tuple[Watcher, ...]] = ContextVar("invaract_watchers", default=())
OUTCOME_CHECKS: list[Callable[[], None]] = []
"""An engine lists a function here that ends the outcomes of its writes that have finished."""


class EngineHooks(Protocol):
    """The hooks that make one engine call `submit` before it writes."""

    def install(self) -> None:
        """Install the hooks. Every watcher that opens calls it, so it must be safe to repeat."""

    def uninstall(self) -> None:
        """Remove the hooks, once the last watcher that uses this engine has closed."""


class Watcher(ABC):
    """Sees the writes of its thread, and of threads with no watcher, for as long as it is open."""

    is_bystander = False
    """Whether it only looks on: it takes no write from another watcher, and owns no thread."""

    def __init__(
        self, engines: Sequence[EngineHooks], settings: GuardSettings | None = None
    ) -> None:
        self.settings = settings or GuardSettings()
        self.contracts: tuple[Contract, ...] = ()
        self.history = JobHistory()
        self._engines = tuple(engines)
        self._is_inherited = False
        self._is_unguarded = False
        self._refuses_unguarded = False

    def declares(self, write: ObservedWrite) -> bool:
        """Return whether the write's target is an output of this watcher's contracts."""
        return False

    @abstractmethod
    def judge(
        self, writes: Sequence[ObservedWrite], statement: Statement, settings: GuardSettings
    ) -> None:
        """Decide on a statement by its writes, now complete and redacted. Raise to stop it."""

    def add_earlier_findings(self, write: ObservedWrite) -> ObservedWrite:
        """Return an earlier write with what was then found of its constraints."""
        return write

    def follows(self, target: ObservedDataset) -> bool:
        """Return whether it needs to know what a write to this target is made from."""
        return True

    def add_facts_from_values(self, write: ObservedWrite, settings: GuardSettings) -> ObservedWrite:
        """Return the write with what only its values can show, before they are removed."""
        return write

    def is_scratch(self, write: ObservedWrite, settings: GuardSettings) -> bool:
        """Return whether the write goes to scratch. A declared dataset is never scratch."""
        if not is_within(settings.scratch, write.target, settings.root) or self.declares(write):
            return False
        contracts = (contract.with_root(settings.root) for contract in self.contracts)
        return not any(matching_inputs(contract, write.target) for contract in contracts)

    def note_restored(self, table: ObservedDataset) -> None:
        """Note that a table which was renamed into scratch has its old name again."""
        return

    @property
    def is_dry_run(self) -> bool:
        return False

    def settings_with(self, configured: EngineSettings) -> GuardSettings:
        """Return its settings with the engine's added. A dry run only warns of a mistake."""
        try:
            return self.settings.adding(configured())
        except InvaractError as error:
            if not self.is_dry_run:
                raise
            _log.warning("outside a dry run, this would stop the job: %s", error)
            return self.settings

    def receive(self, statement: Statement, settings: GuardSettings) -> None:
        """Take a statement under the settings that are in force for it. Raise to stop it."""
        completed = [
            self.history.complete(write, self.contracts, settings)
            for write in statement.writes
            if not isinstance(write, Move)
        ]
        self._decide(completed, statement, settings)
        for write in completed:
            self.history.note_branch_write(write.with_query(None), statement.outcome)
        for write in statement.writes:
            if isinstance(write, Rename):
                self._decide_on_rename(write, statement, settings)
            elif isinstance(write, Publication):
                published = self.history.writes_published_by(write, self.add_earlier_findings)
                self._decide(published, statement, settings)

    def _decide(
        self, writes: Sequence[ObservedWrite], statement: Statement, settings: GuardSettings
    ) -> None:
        """Judge the writes that are not to scratch and, if none is refused, remember them all."""
        scratch, judged = [], []
        for write in writes:
            if overlapping := self._unverifiable_overlap(write, statement, settings):
                judged.append(overlapping)
            elif self.is_scratch(write, settings):
                scratch.append(write.with_query(None))
            else:
                judged.append(self.history.mark_refill_and_retry(write))
        if judged:
            self._redact_and_judge(judged, statement, settings)
        for write in scratch:
            self.history.note_scratch_write(write, statement.outcome)
        for write in judged:
            self.history.note_verified(write, statement.outcome)

    def _unverifiable_overlap(
        self, write: ObservedWrite, statement: Statement, settings: GuardSettings
    ) -> ObservedWrite | None:
        """Return the write as unverifiable if it goes by way of scratch to declared data."""
        if not starts_within(settings.scratch, write.target, settings.root) or self.declares(write):
            return None
        try:
            contracts = [contract.with_root(settings.root) for contract in self.contracts]
            reason = overlap(write, contracts, settings.scratch, statement.find_table)
        except Exception as error:
            return mark_fault(write, error)
        return write.with_unknown(reason) if reason else None

    def _redact_and_judge(
        self, writes: Sequence[ObservedWrite], statement: Statement, settings: GuardSettings
    ) -> None:
        """Remove the writes' values and judge them. Only scratch tracking sees those values."""
        redacted = []
        for write in writes:
            write = self.add_facts_from_values(write, settings).with_selection(None)
            redacted.append(settings.redacted(write, self.contracts).with_query(write.query))
        self.judge(redacted, statement, settings)

    def _decide_on_rename(
        self, rename: Rename, statement: Statement, settings: GuardSettings
    ) -> None:
        """Take a rename out of scratch as an overwrite, and one into scratch as a drop."""
        drop, into_scratch = swaps.drop_by(rename), self.is_scratch(rename, settings)
        # A table that keeps its folder changes no file, so only its names can reach declared data.
        sides = [drop, rename.as_write()]
        if rename.source.paths == rename.target.paths:
            sides = [swaps.drop_target_paths(side) for side in sides if not self.declares(side)]
        overlaps = (self._unverifiable_overlap(side, statement, settings) for side in sides)
        if overlapping := next(filter(None, overlaps), None):
            self._redact_and_judge([overlapping], statement, settings)
        elif self.is_scratch(drop, settings):
            if not into_scratch:
                self._decide_on_swap(rename, statement, settings)
            new_name = rename.target if into_scratch else None
            self.history.note_scratch_renamed(rename.source, new_name, statement.outcome)
        elif into_scratch:
            self._decide([drop], statement, settings)
            self.history.note_renamed_into_scratch(rename, statement.outcome)
        else:
            self._redact_and_judge([rename.as_write()], statement, settings)

    def _decide_on_swap(
        self, rename: Rename, statement: Statement, settings: GuardSettings
    ) -> None:
        """Judge the rename of a scratch table into place, unless that table came from there."""
        if self.history.undo_rename(rename, statement.outcome):
            if statement.outcome:
                statement.outcome.when("landed", partial(self.note_restored, rename.target))
            return
        try:
            write = self.history.overwrite_by(rename)
            if name := rename.source.table:
                write = write.with_query(statement.query_of_table(name, write))
        except Exception as error:
            write = mark_fault(rename.as_write(), error)
        self._redact_and_judge([write], statement, settings)

    @property
    def is_open(self) -> bool:
        return self in _open

    def open(self) -> Self:
        refuse_pinned_settings()
        with _lock:
            if self not in _open:
                _open.append(self)
            _own.set((*(other for other in own_watchers() if other is not self), self))
            try:
                for engine in self._engines:
                    with reporting_unsupported_platform():
                        engine.install()
            except BaseException:
                self.close()
                raise
        return self

    def close(self) -> None:
        try:
            refresh_outcomes()
        finally:
            self._stop_watching()

    def _stop_watching(self) -> None:
        with _lock:
            # A forked child shares its parent's JVM, and would take the parent's hooks out of it.
            if self not in _open or self._is_inherited:
                return
            _open.remove(self)
            _own.set(tuple(own_watchers()))
            self.history.release_plans()
            for engine in self._engines:
                if not any(engine in other._engines for other in _open):
                    engine.uninstall()

    def continue_in_child(self) -> None:
        """Replace the lock in a forked child, where another thread's hold on it never ends."""
        self.history.lock = threading.RLock()
        self._is_inherited = True

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *_: object) -> None:
        self.close()

    def note_unguarded(self, error: UnsupportedLibraryError) -> bool:
        """Report, once, that writes may go unseen. Return whether the job must stop for it."""
        if not self._is_unguarded:
            settings = self.settings_with(GuardSettings)
            self._is_unguarded = True
            if self.is_dry_run:
                _log.warning("%s This dry run may miss writes.", error)
            # The report stands for writes whose end nobody will see.
            statement = Statement([faulty_write(Engine(name="python"), error)], WriteOutcome())
            try:
                self._redact_and_judge(statement.writes, statement, settings)
            except ContractViolationError:
                self._refuses_unguarded = True
        return self._refuses_unguarded


class Recorder(Watcher):
    """The watcher of a dry run. It keeps every write in `writes`, to be drafted, and stops none.

    It keeps those that then fail too: the job's next run will attempt them, under the contract.
    """

    def __init__(
        self, engines: Sequence[EngineHooks], settings: GuardSettings | None = None
    ) -> None:
        super().__init__(engines, settings)
        self.writes: list[ObservedWrite] = []
        self._outcomes: list[tuple[ObservedWrite, WriteOutcome | None]] = []

    @property
    def failed_writes(self) -> list[ObservedWrite]:
        return [write for write, outcome in self._outcomes if outcome and outcome.state == "failed"]

    def judge(
        self, writes: Sequence[ObservedWrite], statement: Statement, settings: GuardSettings
    ) -> None:
        writes = [write.with_query(None) for write in writes]
        self.writes += writes
        self._outcomes += [(write, statement.outcome) for write in writes]
        # The root may be set on the session alone, and drafts are relative to it.
        self.settings = replace(self.settings, root=settings.root)

    @property
    def is_dry_run(self) -> bool:
        return True


@contextmanager
def reporting_unsupported_platform() -> Iterator[None]:
    """Wrap what an engine does to see writes, which a platform may lack or forbid.

    Each open watcher then gets one failed report. If any of them enforces, this raises
    `UnsupportedLibraryError`. Otherwise the job goes on after the block. Other errors pass.
    """
    try:
        yield
    except ContractViolationError:
        raise
    except Exception as error:
        if not (unsupported := unsupported_platform_error(error)):
            raise
        must_stop = [watcher.note_unguarded(unsupported) for watcher in open_watchers()]
        if any(must_stop):
            raise unsupported from None


def refresh_outcomes() -> None:
    """Ask each engine which of its running writes, such as streams, have ended. Wait for none.

    A job that is being interrupted must end at once, so its engines are not asked.
    """
    if is_interrupt(sys.exc_info()[1]):
        return
    for check in list(OUTCOME_CHECKS):
        with logged_and_ignored("could not ask the engine how its writes ended"):
            check()


def open_watchers() -> list[Watcher]:
    """Return the watchers that are open on any thread, oldest first."""
    return list(_open)


def own_watchers() -> list[Watcher]:
    """Return the open watchers that this thread has opened."""
    return [watcher for watcher in _own.get() if watcher in _open]


def current_watchers() -> list[Watcher]:
    """Return the watchers that this thread's statements go to."""
    own = own_watchers()
    if not all(watcher.is_bystander for watcher in own):
        return own
    return [other for other in open_watchers() if other in own or not (own and other.is_bystander)]


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for watcher in _open:
        watcher.continue_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
