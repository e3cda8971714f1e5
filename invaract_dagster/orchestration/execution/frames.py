"""Verifies the frames that a step's assets return, and notes those that it was given as inputs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import dagster as dg

from invaract_dagster.contract.model import Dataset
from invaract_dagster.frames.lazy_frames import is_lazy, resolve_plan, with_rows_kept
from invaract_dagster.frames.libraries import library_of
from invaract_dagster.frames.places import declared_place
from invaract_dagster.guard import Guard
from invaract_dagster.guard.environment import environment
from invaract_dagster.guard.faults import mark_fault
from invaract_dagster.orchestration.event_log.attempts import has_nothing_to_write
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.orchestration.execution.io_managers import spark_use_of
from invaract_dagster.orchestration.execution.upstream_inputs import inputs_behind, rooted_output
from invaract_dagster.orchestration.internals import Events, ReturnedOutput, Step
from invaract_dagster.verify import ObservedWrite, Report
from invaract_dagster.writes.model import DriverRead
from invaract_dagster.writes.outcome import WriteOutcome, WriteStatistics


class _StoredFrame(NamedTuple):
    """A frame that an IO manager has been given, with the verdict on it."""

    asset: AssetWrites
    report: Report
    row_count: int | None


class StepFrames:
    """The frames that go into and out of one step.

    A returned frame is verified before its IO manager is called, and is recorded afterwards. If the
    IO manager has by then written the output through Spark, that write is the asset's instead.
    """

    def __init__(self, step: Step, assets: Sequence[AssetWrites], guard: Guard) -> None:
        self._step, self._guard = step, guard
        self._assets = {asset.binding.key: asset for asset in assets}
        self._unrecorded: _StoredFrame | None = None
        self.on_storing: Callable[[dg.AssetKey, Report], None] = lambda *_: None
        """It is called just before an IO manager is given a frame that stands for an output."""

    def note_inputs(self, events: Events) -> Events:
        """Pass the step's events on, and count each input that is loaded as a frame as read."""
        is_noted = False
        for event in events:
            if event.event_type is dg.DagsterEventType.STEP_INPUT and not is_noted:
                is_noted = True
                self._note_loaded_frames()
            yield event

    def store_output(self, key: dg.AssetKey | None, events: Events) -> Events:
        """Raise if the output is a frame that is refused, and otherwise pass its events on."""
        asset, output = self._assets.get(key) if key else None, self._step.returned_output
        if not (asset and output and library_of(output.value)):
            yield from events
            return
        with self._step.running_user_code():
            report = self._verify(asset, output)
        try:
            for event in events:
                yield event
                if report and output.has_passed_type_check(event):
                    row_count = None if is_lazy(output.value) else len(output.value)
                    self._unrecorded = _StoredFrame(asset, report, row_count)
                    self.on_storing(asset.binding.key, report)
        except BaseException:
            self._record(has_landed=False)
            raise
        self._record(has_landed=True)

    def before_materialization(self, key: dg.AssetKey) -> None:
        """Record the asset's frame, if its IO manager has just stored one."""
        if self._unrecorded and self._unrecorded.asset.binding.key == key:
            self._record(has_landed=True)

    def _note_loaded_frames(self) -> None:
        loaded = [each for each in self._step.loaded_inputs() if _holds_frames(each.value)]
        if not loaded:
            return
        readers, root = (
            [asset.binding for asset in self._assets.values()],
            self._guard.settings.root,
        )
        contracts = {each.contract.id: each.contract.with_root(root) for each in readers}
        inputs = [dataset for contract in contracts.values() for dataset in contract.inputs]
        reads = [
            DriverRead(dataset=declared_place(dataset), values_taken=True)
            for each in loaded
            for dataset in inputs_behind(
                each.name,
                each.key,
                inputs=inputs,
                readers=readers,
                graph=each.graph,
                is_only_parameter=each.is_only_parameter,
            )
        ]
        self._guard.history.note_driver_reads(lambda: reads, may_forget=False)

    def _verify(self, asset: AssetWrites, output: ReturnedOutput) -> Report | None:
        """Return the verdict on a frame that is to be stored, or None if it is not the output."""
        if _has_written_output(asset) or has_nothing_to_write(output.metadata):
            key = asset.binding.key.to_user_string()
            message = f"The frame that '{key}' returned is not taken for its contract's output."
            self._step.log(logging.DEBUG, message)
            return None
        guard = self._guard
        declared = rooted_output(asset.binding, guard.settings.root)
        write = _describe(output, declared)
        if declared.optional and _has_no_declared_column(write, declared):
            return None
        report = guard.verify_with_rows(write)
        if (
            guard.settings.blocking([report])
            and not spark_use_of(output.io_manager).converts_frames
        ):
            guard.record([report], blocked=True, outcome=None)
            return None
        return report

    def _record(self, has_landed: bool) -> None:
        if self._unrecorded is None:
            return
        (asset, report, row_count), self._unrecorded = self._unrecorded, None
        if _has_written_output(asset) or any(each.blocked for each in asset.reports):
            return
        if has_landed and environment().has_stand_ins and self._guard.settings.blocking([report]):
            # The manager made no write through Spark, so the frame's own verdict is all there is.
            self._guard.record([report], blocked=True, outcome=None)
            return
        outcome = WriteOutcome()
        self._guard.record([report], blocked=False, outcome=outcome)
        if has_landed:
            outcome.land(WriteStatistics(row_count=row_count))
        else:
            outcome.fail()


def _describe(output: ReturnedOutput, declared: Dataset) -> ObservedWrite:
    # narwhals is slow to import, and most steps have no frame.
    from invaract_dagster.frames.writes import engine_of, frame_write

    @cache
    def keep_rows() -> Any:
        output.value = with_rows_kept(output.value)
        return output.value

    resolve_plan(output.value)
    try:
        return frame_write(output.value, declared, keep_rows)
    except Exception as error:
        target = declared_place(declared)
        return mark_fault(ObservedWrite(engine=engine_of(output.value), target=target), error)


def _has_written_output(asset: AssetWrites) -> bool:
    return any(asset.binding.owns(report) and report.write.lands_rows for report in asset.reports)


def _has_no_declared_column(write: ObservedWrite, declared: Dataset) -> bool:
    """Return whether the frame is something else than the output, such as a run's summary."""
    names = {column.name.lower() for column in write.target.columns or ()}
    fields = {field.name.lower() for field in declared.fields}
    return bool(names and fields) and names.isdisjoint(fields)


def _holds_frames(value: object) -> bool:
    """Return whether it is a frame, or holds one for each partition or for each upstream op."""
    parts = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return any(map(library_of, (value, *islice(parts, 1))))
