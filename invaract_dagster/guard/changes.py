"""Statements that move rows which were written earlier, and so have no query of their own.

An engine submits one as it does a write, with an obstacle that says why it cannot be verified.
A watcher that saw those rows being written replaces it by the writes that it stands for.
"""

from __future__ import annotations

from datetime import datetime

from invaract_dagster.verify.observed import ObservedDataset, ObservedWrite
from invaract_dagster.verify.stored import Value


class Move(ObservedWrite):
    def as_write(self) -> ObservedWrite:
        """Return it as a plain write, which is refused for its obstacle."""
        return ObservedWrite(**{name: getattr(self, name) for name in ObservedWrite.model_fields})


class Rename(Move):
    """The table `source` becomes `target`."""

    source: ObservedDataset


class Snapshot(Value):
    """One commit to an Iceberg table."""

    id: int
    committed_at: datetime
    is_staged: bool = False
    """Whether it was written under `spark.wap.id`, and so to no branch."""


class Publication(Move):
    """These snapshots, oldest first, become part of the main branch of `target`."""

    snapshots: tuple[Snapshot, ...]
