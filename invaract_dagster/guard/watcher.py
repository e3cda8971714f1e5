"""Watchers, which are open while a job runs, and `submit`, which hands each write to one.

A watcher keeps what the job did earlier, such as its scratch writes, and completes each new write
with that. `Guard` and `Recorder` are the two kinds.
"""

from __future__ import annotations

import logging
import os
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from invaract_dagster.contract import Contract
from invaract_dagster.errors import InvaractError
from invaract_dagster.guard.changes import BranchWrites, Move, Publication, Rename
from invaract_dagster.guard.faults import as_unsupported, faulty_write, unverified
from invaract_dagster.guard.fingerprints import with_fingerprints
from invaract_dagster.guard.removals import is_removal, removes_all
from invaract_dagster.guard.running import refresh_outcomes
from invaract_dagster.guard.sandboxed import active_sandbox, as_in_production
from invaract_dagster.guard.scratch import swaps
from invaract_dagster.guard.scratch.overlap import FindTable
from invaract_dagster.guard.scratch.splicing import Contents
from invaract_dagster.guard.scratch.tracking import (
    ScratchTracker,
    is_within,
    starts_within,
    with_known_origin,
)
from invaract_dagster.guard.settings import GuardSettings, refuse_pinned_settings
from invaract_dagster.patching import UnsupportedLibraryError
from invaract_dagster.verify import ObservedWrite
from invaract_dagster.verify.refusal import ContractViolationError
from invaract_dagster.writes.matching import holds_same_rows, is_same_place
from invaract_dagster.writes.model import (
    DriverRead,
    Engine,
    NameOrigins,
    ObservedDataset,
    UnverifiableReason,
    WrittenQuery,
)
from invaract_dagster.writes.outcome import State, WriteOutcome, WriteStatistics

DeferredReads = Callable[[], Iterable[DriverRead | NameOrigins]]
EngineSettings = Callable[[], GuardSettings]
"""Returns what an engine's own configuration asks for, and raises if that cannot be used."""
QueryOfTable = Callable[[tuple[str, ...], ObservedWrite], WrittenQuery]
"""Returns the query that reads a table, as that of the write which its rename stands for."""
_W = TypeVar("_W", bound="Watcher")

# Describing a plan costs time and most jobs write far less often than they collect, so it waits
# for the next write; the cap keeps a long loop from holding every plan in memory.
MAX_DEFERRED_READS = 64

_log = logging.getLogger("invaract_dagster")
_lock = threading.RLock()
_open: list[Watcher] = []
_own: ContextVar[tuple[Watcher, ...]] = ContextVar("invaract_watchers", default=())
_outcome: ContextVar[WriteOutcome | None] = ContextVar("invaract_outcome", default=None)
_catalog: ContextVar[FindTable | None] = ContextVar("invaract_catalog", default=None)
_table_queries: ContextVar[QueryOfTable | None] = ContextVar("invaract_tables", default=None)
_verified_folder: ContextVar[str | None] = ContextVar("invaract_verified_folder", default=None)


class _RemovedRows(NamedTuple):
    """A statement of the job's that has removed rows from a table."""

    table: ObservedDataset
    is_whole: bool
    is_overwrite: bool = False
    """Whether it is an empty overwrite, which has itself been verified for how much it replaces."""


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
        self._engines = tuple(engines)
        self._state = threading.RLock()
        self._deferred_reads: list[DeferredReads] = []
        self._driver_reads: dict[DriverRead, None] = {}
        self._fetched_names = NameOrigins()
        self._scratch = ScratchTracker()
        self._branches = BranchWrites()
        self._emptied: list[_RemovedRows] = []
        self._failures_by_target: Counter[object] = Counter()
        self._is_inherited = False
        self._is_unguarded = False
        self._refuses_unguarded = False

    @abstractmethod
    def declares(self, write: ObservedWrite) -> bool:
        """Return whether the write's target is an output of this watcher's contracts."""

    @abstractmethod
    def judge(self, writes: Sequence[ObservedWrite], settings: GuardSettings) -> None:
        """Decide on the writes of one statement, and raise to stop them all."""

    def as_verified(self, write: ObservedWrite) -> ObservedWrite:
        """Return an earlier write with what was then found of its constraints."""
        return write

    def follows(self, target: ObservedDataset) -> bool:
        """Return whether it needs to know what a write to this target is made from."""
        return True

    def with_value_facts(self, write: ObservedWrite, settings: GuardSettings) -> ObservedWrite:
        """Return the write with what only its values can show, before they are removed."""
        return write

    def is_scratch(self, write: ObservedWrite, settings: GuardSettings) -> bool:
        return is_within(settings.scratch, write.target, settings.root) and not self.declares(write)

    def overlap(
        self, write: ObservedWrite, settings: GuardSettings, find_table: FindTable
    ) -> UnverifiableReason | None:
        """Return how a change to a scratch location would reach declared data, if it would."""
        return None

    def note_restored(self, table: ObservedDataset) -> None:
        """Note that a table which was renamed into scratch has its old name again."""
        return

    @property
    def is_dry_run(self) -> bool:
        return False

    def settings_with(self, configured: EngineSettings) -> GuardSettings:
        try:
            return self.settings.adding(configured())
        except InvaractError as error:
            if not self.is_dry_run:
                raise
            _log.warning("outside a dry run, this would stop the job: %s", error)
            return self.settings

    def receive(
        self, writes: Sequence[ObservedWrite], settings: GuardSettings | None = None
    ) -> None:
        settings = settings or self.settings
        if plain := [each for each in writes if not isinstance(each, Move)]:
            completed = [self._in_context(each, settings) for each in plain]
            self._decide(completed, settings)
            with self._state:
                for write in (it.with_query(None) for it in completed):
                    self._branches.record(write)
                    self._if_it_fails(partial(self._branches.forget, write))
        for write in writes:
            if isinstance(write, Rename):
                self._rename(write, settings)
            elif isinstance(write, Publication):
                with self._state:
                    published = self._branches.published_by(write, self.as_verified)
                self._decide([write.as_write()] if published is None else published, settings)

    def _decide(self, writes: Sequence[ObservedWrite], settings: GuardSettings) -> None:
        """Pass on the writes that are not scratch and, if none is refused, remember them all."""
        scratch, checked = [], []
        for write in writes:
            if overlapping := self._overlapping(write, settings):
                checked.append(overlapping)
            elif self.is_scratch(write, settings):
                scratch.append(write.with_query(None))
            else:
                checked.append(self._as_retry(self._as_refill(write)))
        if checked:
            self._judge_redacted(checked, settings)
        with self._state:
            for write in scratch:
                self._record_scratch(write)
            for write in checked:
                if write.lands_rows:
                    self._count_failure((write.target.table, write.target.paths))
                if is_removal(write):
                    emptied = _RemovedRows(write.target, removes_all(write), bool(write.save_mode))
                    self._emptied.append(emptied)
                    self._if_it_fails(partial(self._forget_emptied, emptied))

    def _overlapping(self, write: ObservedWrite, settings: GuardSettings) -> ObservedWrite | None:
        """Return the write as unverifiable if it goes by way of scratch to declared data."""
        if not starts_within(settings.scratch, write.target, settings.root) or self.declares(write):
            return None
        try:
            reason = self.overlap(write, settings, _find_table)
        except Exception as error:
            return unverified(write, error)
        return write.model_copy(update={"unverifiable": reason}) if reason else None

    def _record_scratch(self, write: ObservedWrite) -> None:
        if write.operation == "drop":
            self._change_scratch(partial(self._scratch.record, write))
            return
        entry = self._scratch.entry_of(write.target)
        self._scratch.record(write)
        before = entry.contents if entry else Contents()
        self._if_it_fails(partial(self._scratch.record_failure, write, before))
        self._once_it_has("skipped", partial(self._scratch.record_failure, write, before))

    def _change_scratch(self, change: Callable[[], None]) -> None:
        """Record a drop or a rename, which either happens whole or not at all."""
        with self._state:
            self._if_it_fails(self._scratch.undoably(change))

    def _count_failure(self, target: object) -> None:
        failures = self._failures_by_target
        self._if_it_fails(partial(failures.update, [target]))
        self._once_it_has("landed", partial(failures.__delitem__, target))

    def _as_retry(self, write: ObservedWrite) -> ObservedWrite:
        retries = self._failures_by_target[write.target.table, write.target.paths]
        return write.model_copy(update={"retries": retries}) if retries else write

    def _forget_emptied(self, emptied: _RemovedRows) -> None:
        self._emptied = [each for each in self._emptied if each is not emptied]

    def _forget_removals(self, table: ObservedDataset) -> None:
        with self._state:
            self._emptied = [it for it in self._emptied if not is_same_place(it.table, table)]

    def _if_it_fails(self, correct: Callable[[], None]) -> None:
        """Correct what was just remembered of the submitted statement, should it fail."""
        self._once_it_has("failed", correct)

    def _once_it_has(self, state: State, action: Callable[[], None]) -> None:
        if (outcome := submitted_outcome()) is None:
            return

        def ended() -> None:
            if outcome.state == state:
                with self._state:
                    action()

        outcome.when_ended(ended)

    def _judge_redacted(self, writes: Sequence[ObservedWrite], settings: GuardSettings) -> None:
        """Remove the writes' values and pass them on. Only scratch tracking sees those values."""
        compared = (self.with_value_facts(it, settings).with_selection(None) for it in writes)
        redacted = [settings.redacted(it, self.contracts).with_query(it.query) for it in compared]
        self.judge(redacted, settings)

    def _rename(self, rename: Rename, settings: GuardSettings) -> None:
        source, target, drop = rename.source, rename.target, swaps.drop_by(rename)
        # A table that keeps its folder changes no file, so only its names can reach declared data.
        sides = [drop, rename.as_write()]
        if source.paths == target.paths:
            sides = [swaps.by_name_only(each) for each in sides if not self.declares(each)]
        into_scratch = self.is_scratch(rename, settings)
        if overlapping := [it for each in sides if (it := self._overlapping(each, settings))]:
            self._judge_redacted(overlapping[:1], settings)
        elif self.is_scratch(drop, settings):
            if not into_scratch:
                self._swap_in(rename, settings)
            new_name = target if into_scratch else None
            self._change_scratch(partial(self._scratch.rename, source, new_name))
        elif into_scratch:
            self._decide([drop], settings)
            self._change_scratch(partial(self._scratch.keep_backup, target, source))
        else:
            self._judge_redacted([rename.as_write()], settings)

    def _swap_in(self, rename: Rename, settings: GuardSettings) -> None:
        with self._state:
            entry = self._scratch.entry_of(rename.source)
            if entry and entry.backup_of and is_same_place(entry.backup_of, rename.target):
                # The old table goes back under its old name, which undoes its removal.
                undone = [it for it in self._emptied if is_same_place(it.table, rename.target)]
                self._emptied = [it for it in self._emptied if it not in undone]
                self._if_it_fails(lambda: self._emptied.extend(undone))
                self._once_it_has("landed", partial(self.note_restored, rename.target))
                return
        self._judge_redacted([self._overwrite_by(rename)], settings)

    def _overwrite_by(self, rename: Rename) -> ObservedWrite:
        try:
            with self._state:
                write = swaps.overwrite_by(rename, self._scratch.behind(rename.source))
                write = self._with_driver_reads(write)
            return write.with_query(_query_of_table(rename.source, write))
        except Exception as error:
            return unverified(rename.as_write(), error)

    @property
    def is_open(self) -> bool:
        return self in _open

    def open(self: _W) -> _W:
        refuse_pinned_settings()
        with _lock:
            if self not in _open:
                _open.append(self)
            _own.set((*(each for each in _own_watchers() if each is not self), self))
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
            _own.set(tuple(_own_watchers()))
            self._deferred_reads.clear()
            for engine in self._engines:
                if not any(engine in other._engines for other in _open):
                    engine.uninstall()

    def continue_in_child(self) -> None:
        """Replace the lock in a forked child, where another thread's hold on it never ends."""
        self._state = threading.RLock()
        self._is_inherited = True

    def __enter__(self: _W) -> _W:
        return self.open()

    def __exit__(self, *_: object) -> None:
        self.close()

    def note_driver_reads(self, reads: DeferredReads) -> None:
        with self._state:
            self._deferred_reads.append(reads)
            if len(self._deferred_reads) > MAX_DEFERRED_READS:
                self._describe_driver_reads()

    def note_unguarded(self, error: UnsupportedLibraryError) -> bool:
        """Report, once, that writes may go unseen. Return whether the job must stop for it."""
        if not self._is_unguarded:
            settings = self.settings_with(GuardSettings)
            self._is_unguarded = True
            if self.is_dry_run:
                _log.warning("%s This dry run may miss writes.", error)
            # The report stands for writes whose end nobody will see.
            token = _outcome.set(WriteOutcome())
            try:
                self._judge_redacted([faulty_write(Engine(name="python"), error)], settings)
            except ContractViolationError:
                self._refuses_unguarded = True
            finally:
                _outcome.reset(token)
        return self._refuses_unguarded

    def note_new_table(self, table: ObservedDataset) -> None:
        with self._state:
            self._scratch.note_new_table(table)

    def note_absent_table_dropped(self, table: ObservedDataset) -> None:
        with self._state:
            self._emptied.append(_RemovedRows(table, is_whole=True))

    def _describe_driver_reads(self) -> None:
        while self._deferred_reads:
            # Dropped only once described: a read that we failed on must not be forgotten.
            for read in self._deferred_reads[0]():
                if isinstance(read, NameOrigins):
                    self._fetched_names += read
                    continue
                contents = self._scratch.behind(read.dataset)
                for earlier in contents.writes if contents else ():
                    self._fetched_names += earlier.name_origins or NameOrigins()
                self._driver_reads.update(
                    dict.fromkeys(self._scratch.origins(as_in_production(read)))
                )
            del self._deferred_reads[0]

    def _in_context(self, write: ObservedWrite, settings: GuardSettings) -> ObservedWrite:
        """Return the write, completed with the job's earlier scratch writes and driver reads."""
        try:
            with self._state:
                write = with_known_origin(write, self._scratch)
                write = with_fingerprints(write, self.contracts, settings, self._scratch.behind)
                return self._scratch.see_through(self._with_driver_reads(write))
        except Exception as error:
            return unverified(write, error)

    def _as_refill(self, write: ObservedWrite) -> ObservedWrite:
        """Return the write as an overwrite of what the job has removed from its table before."""
        removals = [it for it in self._emptied if holds_same_rows(it.table, write.target)]
        if not (write.save_mode and removals):
            return write
        update: dict[str, object] = {"save_mode": "overwrite"}
        if write.save_mode != "overwrite":
            update["is_selective_overwrite"] = not any(each.is_whole for each in removals)
        elif any(each.is_whole and not each.is_overwrite for each in removals):
            update |= {"partition_overwrite_mode": "static", "is_selective_overwrite": False}
        return write.model_copy(update=update)

    def _with_driver_reads(self, write: ObservedWrite) -> ObservedWrite:
        self._describe_driver_reads()
        reads = (*write.driver_reads, *self._driver_reads)
        names = write.name_origins and write.name_origins + self._fetched_names
        return write.model_copy(update={"driver_reads": reads, "name_origins": names})


def submit(
    writes: Sequence[ObservedWrite],
    configured: EngineSettings = GuardSettings,
    outcome: WriteOutcome | None = None,
    find_table: FindTable | None = None,
    query_of_table: QueryOfTable | None = None,
) -> None:
    """Hand one statement's writes to their watchers, which raise if it must not run.

    Args:
        writes: What the statement would write, drop or rename.
        configured: Returns what the engine's own configuration adds to a watcher's settings.
        outcome: The outcome that the engine will end, if it follows the statement that far.
        find_table: Looks up where a declared table keeps its files, if the engine has a catalog.
        query_of_table: Gives the rows of a scratch table that is renamed into place.

    Example:
        >>> from invaract_dagster.guard.recorder import Recorder
        >>> target = ObservedDataset(paths=("/lake/orders",))
        >>> with Recorder(engines=()) as recorder:
        ...     submit([ObservedWrite(engine=Engine(name="mine"), target=target)])
        >>> recorder.writes[0].summary
        'write to /lake/orders'
    """
    writes = list(map(as_in_production, writes))
    if folder := _verified_folder.get():
        writes = [each for each in writes if not is_within([folder], each.target, None)]
    token, catalog_token = _outcome.set(outcome), _catalog.set(find_table)
    queries_token = _table_queries.set(query_of_table)
    try:
        _distribute(writes, configured)
    except BaseException:
        if outcome:
            # Another watcher may have let the statement through, and it will not run.
            outcome.fail(WriteStatistics(file_count=0))
        raise
    finally:
        _outcome.reset(token)
        _catalog.reset(catalog_token)
        _table_queries.reset(queries_token)


@contextmanager
def verified_as_whole(folder: str) -> Iterator[None]:
    """Take what this block writes below a folder as part of a write that was already verified."""
    token = _verified_folder.set(folder)
    try:
        yield
    finally:
        _verified_folder.reset(token)


def is_declared(dataset: ObservedDataset) -> bool:
    """Return whether a watcher of this thread has the dataset as an output.

    Creating a view or adding a column concerns the guard only then, so an engine asks first.
    """
    write = ObservedWrite(engine=Engine(name="python"), target=as_in_production(dataset))
    return any(watcher.declares(write) for watcher in current_watchers())


def is_followed(dataset: ObservedDataset) -> bool:
    """Return whether a write to the dataset is worth tracing. To a bystander most are not."""
    target = as_in_production(dataset)
    return any(watcher.follows(target) for watcher in current_watchers())


def _find_table(name: tuple[str, ...]) -> ObservedDataset | None:
    """Look a table up in the engine's catalog, which may raise for what is no table's name."""
    try:
        stored = sandbox.stored_name(name) if (sandbox := active_sandbox()) else name
        return as_in_production(find(stored)) if (find := _catalog.get()) else None
    except Exception:
        _log.debug("could not look up the table %s", ".".join(name), exc_info=True)
        return None


def _query_of_table(table: ObservedDataset, write: ObservedWrite) -> WrittenQuery | None:
    if not (table.table and (query_of := _table_queries.get())):
        return None
    sandbox = active_sandbox()
    return query_of(sandbox.stored_name(table.table) if sandbox else table.table, write)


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
        if not (unsupported := as_unsupported(error)):
            raise
        must_stop = [watcher.note_unguarded(unsupported) for watcher in list(_open)]
        if any(must_stop):
            raise unsupported from None


@contextmanager
def sparing_free_jobs() -> Iterator[None]:
    """Wrap the reading of a statement. If only bystanders watch, nothing but a refusal stops it."""
    try:
        yield
    except Exception as error:
        is_free = all(each.is_bystander for each in current_watchers())
        if isinstance(error, ContractViolationError) or not is_free:
            raise
        _log.debug("could not read a statement of a job that has no contract", exc_info=True)


def submitted_outcome() -> WriteOutcome | None:
    """Return the outcome of the statement that this thread's watchers are deciding on."""
    return _outcome.get()


def _distribute(writes: Sequence[ObservedWrite], configured: EngineSettings) -> None:
    """Give each write to the watchers that declare it or have it in scratch, or else to all."""
    watchers = current_watchers()
    candidates = [each for each in watchers if not each.is_bystander]
    own = set(candidates).intersection(_own.get())
    if bystanders := [each for each in watchers if each.is_bystander]:
        unclaimed = [it for it in writes if not any(_declares(each, it) for each in candidates)]
        for each in bystanders:
            each.receive(unclaimed, each.settings_with(configured))
    settings = {each: each.settings_with(configured) for each in candidates}
    assigned: dict[Watcher, list[ObservedWrite]] = {}
    for write in writes:
        owners = [each for each in candidates if _declares(each, write)] or [
            each for each in candidates if each.is_scratch(write, settings[each])
        ]
        if not owners and not own and len(candidates) > 1:
            write = _ownerless(write)
        for watcher in reversed(owners or candidates):
            assigned.setdefault(watcher, []).append(write)
    for watcher, its_writes in assigned.items():
        watcher.receive(its_writes, settings[watcher])


def _declares(watcher: Watcher, write: ObservedWrite) -> bool:
    sides = [write, swaps.drop_by(write)] if isinstance(write, Rename) else [write]
    return any(map(watcher.declares, sides))


def _ownerless(write: ObservedWrite) -> ObservedWrite:
    reason = UnverifiableReason(
        reason="the write comes from a thread with no guard of its own, and none of the open "
        "guards declares its location",
        remediation="Open a guard on the thread that writes, or declare the location as an output.",
    )
    plain = write.as_write() if isinstance(write, Move) else write
    return plain.model_copy(update={"unverifiable": reason})


def note_driver_reads(reads: DeferredReads) -> None:
    """Tell the watchers of this thread that the job consumed data outside any write.

    Args:
        reads: Returns what was read. It is not called until a write needs it.

    Example:
        >>> from invaract_dagster.guard.recorder import Recorder
        >>> read = DriverRead(dataset=ObservedDataset(paths=("/lake/days",)), values_taken=True)
        >>> with Recorder(engines=()) as recorder:
        ...     note_driver_reads(lambda: [read])
        ...     submit([ObservedWrite(engine=Engine(name="mine"))])
        >>> recorder.writes[0].driver_reads[0].dataset.location
        '/lake/days'
    """
    for watcher in current_watchers():
        watcher.note_driver_reads(reads)


def needs_queries(configured: EngineSettings) -> bool:
    """Return whether an open watcher has an option that looks into the query of a write."""
    # A mistake in the engine's settings is for the next write to report.
    with suppress(InvaractError):
        options = (it.settings.adding(configured()).options_in_force for it in list(_open))
        return any(it.needs_proofs or it.compute_fingerprint for it in options)
    return False


def note_new_table(name: tuple[str, ...]) -> None:
    """Tell the watchers of this thread that a table is about to be created, with no older rows."""
    for watcher in current_watchers():
        watcher.note_new_table(ObservedDataset(table=as_in_production(name)))


def note_absent_table_dropped(name: tuple[str, ...]) -> None:
    """Tell the watchers of this thread that DROP TABLE IF EXISTS finds nothing to drop.

    A job that drops and rebuilds a table then overwrites it on its first run, as on every other.
    """
    for watcher in current_watchers():
        watcher.note_absent_table_dropped(ObservedDataset(table=as_in_production(name)))


def current_watchers() -> list[Watcher]:
    """Return the watchers that this thread's statements go to."""
    own = _own_watchers()
    if all(each.is_bystander for each in own):
        return [each for each in list(_open) if each in own or not (own and each.is_bystander)]
    return own


def _own_watchers() -> list[Watcher]:
    return [watcher for watcher in _own.get() if watcher in _open]


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for watcher in _open:
        watcher.continue_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
