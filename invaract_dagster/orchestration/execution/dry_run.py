"""Drafts a contract from what an asset writes, and shows it on the materialization."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg

from invaract_dagster.drafts.claims import AssetWriter
from invaract_dagster.drafts.files import drafts_text, save_drafts, save_idle_asset
from invaract_dagster.engines import available_engines
from invaract_dagster.errors import error_summary
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.watcher import Recorder
from invaract_dagster.orchestration.binding.model import attached_object, binding_of
from invaract_dagster.orchestration.execution.guarding import RunLog
from invaract_dagster.orchestration.execution.pipes import RemoteJob, remote_job
from invaract_dagster.orchestration.internals import Events, Step, Supervisor
from invaract_dagster.verify import ObservedWrite

DRY_RUN_KEY = "invaract/dry_run"
DRAFT_KEY = "invaract/draft"
_HANDOVER_KEY = "invaract/writes_to_draft"


class DryRunMark(NamedTuple):
    """The settings of an asset's dry run, and the folder for its drafts."""

    settings: GuardSettings
    folder: Path | None


def dry_run_of(spec: dg.AssetSpec) -> DryRunMark | None:
    """Return the spec's mark, unless it has none or a later `govern` gave it a contract."""
    return None if binding_of(spec) else attached_object(spec, DRY_RUN_KEY)


class _UnshownWrite(NamedTuple):
    """A write, with the assets that may have made it."""

    write: ObservedWrite
    owners: Sequence[dg.AssetKey]
    by_io_manager: bool = False


class DraftingStep(Supervisor):
    """The `Supervisor` of a step with assets in a dry run. Nothing in it may fail the step.

    `writes` is the growing list of a guard that already watches the step, if there is one.
    """

    def __init__(
        self, step: Step, marks: dict[dg.AssetKey, DryRunMark], writes: list[ObservedWrite] | None
    ) -> None:
        self._step = step
        self._marks = marks
        self._settings = reduce(GuardSettings.adding, (mark.settings for mark in marks.values()))
        self._needs_recorder = writes is None
        self._writes = [] if writes is None else writes
        self._assigned_count = 0
        self._being_stored: dg.AssetKey | None = None
        self._unshown: list[_UnshownWrite] = []
        self._may_have_written: set[dg.AssetKey] = set()
        self._shown: dict[dg.AssetKey, dict[str, Any]] = {}

    def run(self, events: Events) -> Events:
        with ExitStack() as stack:
            with self._logging_errors():
                if self._needs_recorder:
                    stack.enter_context(RunLog(self._step).listening())
                    recorder = Recorder(available_engines(), self._settings)
                    self._writes = stack.enter_context(recorder).writes
            yield from events

    def store_output(self, key: dg.AssetKey | None, events: Events) -> Events:
        self._assign_new_writes()
        self._being_stored = key
        yield from events
        self._assign_new_writes()
        self._being_stored = None

    def materialize(self, materialization: dg.AssetMaterialization) -> dg.AssetMaterialization:
        key = materialization.asset_key
        if key not in self._marks:
            return materialization
        with self._logging_errors():
            # A run over a range of partitions materializes the asset once for each.
            if key not in self._shown:
                self._shown[key] = {}
                unshown_writes = [*self._writes_of_earlier_ops(key), *self._claim(key)]
                self._may_have_written.update(*(each.owners for each in unshown_writes))
                self._shown[key] = self._draft(unshown_writes, self._marks[key], key)
            metadata = {**self._shown[key], **materialization.metadata}
            return materialization.with_metadata(metadata)
        return materialization

    def succeed(self) -> None:
        with self._logging_errors():
            self._assign_new_writes()
            self._save_idle_assets()
            if not self._unshown:
                return
            # A later op of the graph saves what is handed over to it.
            is_last = not self._step.is_in_graph or self._step.produced_keys
            note = self._draft(self._unshown, next(iter(self._marks.values())), save=bool(is_last))
            if self._step.is_in_graph:
                note[_HANDOVER_KEY] = self._handover()
            self._step.log_note("Drafted the writes that no materialization has shown yet.", note)

    def pipes_listener(self, extras: Mapping[str, Any]) -> RemoteJob | None:
        return remote_job(extras, lambda sent, _: self._writes.extend(sent.writes), self._settings)

    def _assign_new_writes(self) -> None:
        new = self._writes[self._assigned_count :]
        self._assigned_count += len(new)
        by_io_manager = self._being_stored in self._marks
        for write in new:
            self._unshown.append(_UnshownWrite(write, self._possible_owners(write), by_io_manager))

    def _save_idle_assets(self) -> None:
        busy = self._may_have_written.union(*(each.owners for each in self._unshown))
        for key in self._shown.keys() - busy:
            if folder := self._marks[key].folder:
                save_idle_asset(key.to_user_string(), folder)

    def _possible_owners(self, write: ObservedWrite) -> list[dg.AssetKey]:
        if self._being_stored in self._marks:
            return [self._being_stored]
        parts = re.split(r"[/.]", write.target.location)
        for part in reversed(parts):
            if named := [key for key in self._marks if key.path[-1] == part]:
                return [key for key in named if set(key.path) <= set(parts)] or named
        return list(self._marks)

    def _claim(self, key: dg.AssetKey) -> list[_UnshownWrite]:
        """Take the unshown writes that may be this asset's, including those of no clear owner."""
        self._assign_new_writes()
        own = [each for each in self._unshown if key in each.owners]
        self._unshown = [each for each in self._unshown if key not in each.owners]
        return own

    def _draft(
        self,
        unshown_writes: Sequence[_UnshownWrite],
        mark: DryRunMark,
        shown_on: dg.AssetKey | None = None,
        save: bool = True,
    ) -> dict[str, Any]:
        if not unshown_writes:
            return {}
        writes, root = [each.write for each in unshown_writes], mark.settings.root
        writers = [self._writer(each, at, shown_on) for at, each in enumerate(unshown_writes)]
        text = drafts_text(writes, root, writers)
        metadata: dict[str, Any] = {DRAFT_KEY: dg.MetadataValue.md(_yaml_block(text))}
        if save and mark.folder:
            with self._logging_errors():
                save_drafts(writes, mark.folder, root, writers)
                metadata["invaract/drafts_folder"] = dg.MetadataValue.path(mark.folder)
        return metadata

    def _writer(
        self, unshown: _UnshownWrite, position: int, shown_on: dg.AssetKey | None
    ) -> AssetWriter:
        """Return who made a write, likeliest first: the asset that shows it, then those to come."""
        owners = sorted(unshown.owners, key=lambda key: (key != shown_on, key in self._shown))
        return AssetWriter(
            assets=tuple(key.to_user_string() for key in owners),
            run=self._step.run_id,
            position=position,
            is_certain=unshown.by_io_manager,
            is_partitioned=any(
                spec.partitions_def for spec in self._step.selected_specs if spec.key in owners
            ),
        )

    def _handover(self) -> dg.JsonMetadataValue:
        """Return the unshown writes for the run's log, from which a graph's later ops read them."""
        writes = {
            key.to_string(): [each.write.to_json() for each in self._unshown if key in each.owners]
            for key in self._marks
        }
        return dg.MetadataValue.json(writes)

    def _writes_of_earlier_ops(self, key: dg.AssetKey) -> list[_UnshownWrite]:
        step = self._step
        stored = step.notes_by_asset(_HANDOVER_KEY)[key.to_string()] if step.is_in_graph else ()
        return [_UnshownWrite(ObservedWrite.from_json(each), [key]) for each in stored]

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason = error_summary(error)
            self._step.log(logging.WARNING, f"The dry run lost a draft; the step goes on. {reason}")


def _yaml_block(text: str) -> str:
    """Return a code block that no backticks in a column's name can end."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}yaml\n{text.rstrip()}\n{fence}\n"
