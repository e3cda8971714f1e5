"""Stands between a job and its writes, whatever the engine."""

from invaract_dagster.guard.guard import Guard
from invaract_dagster.guard.recorder import Recorder
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.watcher import EngineHooks, Watcher, note_driver_reads, submit
from invaract_dagster.verify.options import Mode

__all__ = [
    "EngineHooks",
    "Guard",
    "GuardSettings",
    "Mode",
    "Recorder",
    "Watcher",
    "note_driver_reads",
    "submit",
]
