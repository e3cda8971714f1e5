"""Keeps a failed `contract_lint` on show while its asset is materialized."""

from __future__ import annotations

from collections.abc import Collection

import dagster as dg

from invaract_dagster.orchestration.governance.shown import keep_failed_lint
from invaract_dagster.orchestration.internals import Events, Step, Supervisor


class LintKeeper(Supervisor):
    """Reports the result again after the run's launch, and after each output."""

    def __init__(self, step: Step, keys: Collection[dg.AssetKey]) -> None:
        self._instance, self._keys = step.instance, keys

    def run(self, events: Events) -> Events:
        for key in self._keys:
            keep_failed_lint(self._instance, key)
        yield from events

    def store_output(self, key: dg.AssetKey | None, events: Events) -> Events:
        yield from events
        if key and key in self._keys:
            keep_failed_lint(self._instance, key)
