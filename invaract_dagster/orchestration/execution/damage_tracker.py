"""Keeps one asset's entries in the list of damage true while a step writes it."""

import threading
import time
from collections.abc import Sequence

from invaract_dagster.guard.environment import environment
from invaract_dagster.orchestration.event_log.damage import Damage, DamageList, Extent
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.orchestration.internals import Step
from invaract_dagster.verify import Report

_LONGEST_CHANGE = 150


class DamageTracker:
    """At each moment, the list says what the asset would have lost if the step were killed.

    `partitions` are those at stake, if they are not the ones that the step is for.
    """

    def __init__(self, step: Step, asset: AssetWrites, partitions: Sequence[str] = ()) -> None:
        self._step, self._asset = step, asset
        self._partitions = partitions or asset.partitions
        self._list = DamageList(step.instance)
        self._own: list[str] = []
        self._lost = Extent.NONE
        self._change = ""
        self._earlier: dict[str, Damage] = {}
        """The entries that were there when the write began. It cannot mend any later ones."""
        self._is_closed = False
        self.changed_partitions: set[str | None] = set()
        """The partitions that the step has left damaged, or has mended."""
        self._lock = threading.RLock()

    def open(self) -> None:
        """Take over from an attempt that was killed, and from the earlier ops of a graph."""
        step, asset = self._step, self._asset
        if step.is_retry:
            for text, each in self._list.of(asset.binding.key).items():
                if (each.run_id, each.step_key) == (step.run_id, step.key):
                    self._list.replace([text], [each.as_ended()])
        if asset.lost_extent(step_failed=True):
            self.before_change(asset.changes[-1].write.summary)

    def before_write(self, report: Report) -> None:
        write = report.write
        is_change = not report.blocked and (write.lands_rows or write.removes_rows)
        if not is_change or write.on_stand_ins or not self._asset.binding.owns(report):
            return
        if not self._own or self._asset.removed_extent(report) > self._lost:
            self.before_change(write.summary)

    def before_change(self, change: str) -> None:
        """List a change that is about to be made."""
        with self._lock:
            if self._is_closed or environment().has_stand_ins:
                return
            lost = self._asset.lost_extent(step_failed=True)
            if not self._own or lost > self._lost:
                listed = self._list.of(self._asset.binding.key)
                self._earlier = {text: listed[text] for text in listed.keys() - self._own}
                self._change = change[:_LONGEST_CHANGE]
                self._list_own(lost)

    def after_write(self) -> None:
        """Note that less is at stake. A range has many entries, so its step leaves them be."""
        with self._lock:
            may_shrink = self._own and self._lost and len(self._partitions) == 1
            if may_shrink and (lost := self._asset.lost_extent(step_failed=True)) < self._lost:
                self._list_own(lost)

    def after_materialization(self) -> None:
        with self._lock:
            self._mend()
            if not self._asset.unconfirmed_writes:
                self._own = self._list.replace(self._own, [])

    def close(self, step_failed: bool, may_have_unseen_writes: bool = False) -> None:
        """Leave an entry if old rows may be gone, or if no observation can tell what happened."""
        with self._lock:
            self._is_closed = True
            lost = self._asset.lost_extent(step_failed)
            if self._change and (lost or (may_have_unseen_writes and self._own)):
                self._list_own(lost)
                self._own = []
                self.changed_partitions.update(self._partitions)
            self._mend()
            self._own = self._list.replace(self._own, [])

    def _list_own(self, lost: Extent) -> None:
        damage = Damage(
            asset=tuple(self._asset.binding.key.path),
            partitions=tuple(self._partitions),
            run_id=self._step.run_id,
            step_key=self._step.key,
            timestamp=time.time(),
            change=self._change,
            lost=lost,
            step_has_ended=self._is_closed,
        )
        self._own, self._lost = self._list.replace(self._own, [damage]), lost

    def _mend(self) -> None:
        if not self._earlier or (replaced := self._asset.replaced_extent) is None:
            return
        written = set(self._partitions) - self._asset.idle_partitions
        # Another step may have mended other partitions of the same entries since.
        began = {(old.run_id, old.step_key, old.timestamp) for old in self._earlier.values()}
        for text, each in self._list.of(self._asset.binding.key).items():
            is_earlier = (each.run_id, each.step_key, each.timestamp) in began
            if is_earlier and each.lost <= replaced and not written.isdisjoint(each.partitions):
                rest = tuple(key for key in each.partitions if key not in written)
                self._list.replace([text], [each.model_copy(update={"partitions": rest})])
                self.changed_partitions.update(written.intersection(each.partitions))
