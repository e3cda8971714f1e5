"""Chooses the partition that an asset is checked on."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import dagster as dg

_DYNAMIC_KEY = "1"


@dataclass(frozen=True)
class ChosenPartition:
    """A partition's key, which is None if there is no partition yet, and its date if it has one."""

    key: str | None
    day: date | None = None


class PartitionChooser:
    """Gives each asset the first of the `wanted` keys that it has, or else its last partition.

    Each dimension of a multi-partition is chosen in that way, and `a|b` counts as both keys. The
    instance is a throw-away one, so a dynamic partition is added to it first.
    """

    def __init__(self, wanted: Sequence[str], instance: dg.DagsterInstance) -> None:
        self._wanted = dict.fromkeys(part for key in wanted for part in (key, *key.split("|")))
        self._instance = instance
        self._given = wanted
        self._used: set[str] = set()
        self._chosen: dict[int, ChosenPartition] = {}

    def choose(self, partitions: dg.PartitionsDefinition[str]) -> ChosenPartition:
        if id(partitions) not in self._chosen:
            with dg.partition_loading_context(dynamic_partitions_store=self._instance):
                if isinstance(partitions, dg.MultiPartitionsDefinition):
                    chosen = self._choose_multi_key(partitions)
                else:
                    chosen = self._choose_key(partitions)
            self._chosen[id(partitions)] = chosen
        return self._chosen[id(partitions)]

    @property
    def unused(self) -> list[str]:
        """The wanted keys that no asset has had."""
        return [key for key in self._given if not self._used >= {*key.split("|")}]

    def _choose_multi_key(self, partitions: dg.MultiPartitionsDefinition) -> ChosenPartition:
        keys: dict[str, str] = {}
        day = None
        # Any key fits a dynamic dimension, so it takes one that the other has left.
        for each in sorted(
            partitions.partitions_defs,
            key=lambda dimension: _dynamic_name(dimension.partitions_def),
        ):
            chosen = self._choose_key(each.partitions_def, taken=list(keys.values()))
            if chosen.key is None:
                return chosen
            keys[each.name], day = chosen.key, day or chosen.day
        return ChosenPartition(dg.MultiPartitionKey(keys), day)

    def _choose_key(
        self, partitions: dg.PartitionsDefinition[str], taken: Sequence[str] = ()
    ) -> ChosenPartition:
        if name := _dynamic_name(partitions):
            free = [wanted for wanted in self._wanted if wanted not in taken and "|" not in wanted]
            key: str | None = free[-1] if free else _DYNAMIC_KEY
            self._instance.add_dynamic_partitions(name, [str(key)])
        else:
            fitting = (wanted for wanted in self._wanted if partitions.has_partition_key(wanted))
            key = next(fitting, None) or partitions.get_last_partition_key()
        if key is None:
            return ChosenPartition(None)
        self._used.update(key.split("|"))
        if isinstance(partitions, dg.TimeWindowPartitionsDefinition):
            return ChosenPartition(key, partitions.time_window_for_partition_key(key).start.date())
        with suppress(ValueError):
            return ChosenPartition(key, date.fromisoformat(key))
        return ChosenPartition(key)


def _dynamic_name(partitions: dg.PartitionsDefinition[str]) -> str:
    """Return the name under which an instance keeps its keys, or "" if it has keys of its own."""
    return (isinstance(partitions, dg.DynamicPartitionsDefinition) and partitions.name) or ""
