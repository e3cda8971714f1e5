"""Keeps the list of writes that were begun and not seen to end well, until they are mended.

A process that is killed records nothing, so a step adds an entry before it writes, and removes it
afterwards. The list is a set of dynamic partitions that no asset uses. That is the one store in
Dagster's public API whose members many processes can add and remove at once, and that one query
reads for every asset. Events would add one to each good run, and have to be searched.
"""

from __future__ import annotations

import json
import logging
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum

import dagster as dg

from invaract_dagster.errors import error_summary
from invaract_dagster.writes.stored import Stored, UnreadableRecordError

_log = logging.getLogger("invaract_dagster")
_LIST = "invaract_damage"
# PostgreSQL indexes no member of more than 2,700 bytes.
_MOST_CHARACTERS_OF_PARTITIONS = 1_000


class Extent(IntEnum):
    """How many of an asset's old rows a change removes. The values are stored."""

    NONE = 0
    SOME = 1
    ALL = 2


class Damage(Stored):
    """A write that may have left an asset incomplete. One that replaces as much mends it."""

    asset: tuple[str, ...]
    partitions: tuple[str | None, ...]
    run_id: str
    step_key: str
    timestamp: float
    change: str
    """A few words on the write, such as `overwrite of /lake/orders`."""
    lost: Extent = Extent.NONE
    step_has_ended: bool = False
    """Whether the step is known to be over. If it is not, the step runs as long as its run does."""

    def as_ended(self) -> Damage:
        return self.model_copy(update={"step_has_ended": True})


class DamageList:
    """The entries of an instance. Each has a text, by which it is removed.

    A failure of the instance's storage is logged and not raised, since it must fail no user's step.
    """

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self.could_not_be_read = False

    def by_asset(self) -> dict[dg.AssetKey, dict[str, Damage]]:
        found: dict[dg.AssetKey, dict[str, Damage]] = defaultdict(dict)
        for text in self._texts():
            with suppress(UnreadableRecordError):
                damage = Damage.from_json(text.partition(" ")[2])
                found[dg.AssetKey(damage.asset)][text] = damage
        return dict(found)

    def of(self, key: dg.AssetKey) -> dict[str, Damage]:
        return self.by_asset().get(key, {})

    def replace(self, old: Iterable[str], new: Iterable[Damage]) -> list[str]:
        """Add the new entries, and then remove the old ones, in case of a kill between the two.

        Return the texts of the new entries, and of any old ones that could not be removed.
        """
        texts = [
            _text(damage.model_copy(update={"partitions": partitions}))
            for damage in new
            for partitions in _short_lists(damage.partitions)
        ]
        left = list(old)
        try:
            if texts:
                self._instance.add_dynamic_partitions(_LIST, texts)
            while left:
                self._instance.delete_dynamic_partition(_LIST, left[-1])
                left.pop()
        except Exception as error:
            _warn("changed, so a check may be wrong about whether this write finished", error)
        return [*left, *texts]

    def _texts(self) -> Sequence[str]:
        try:
            return self._instance.get_dynamic_partitions(_LIST)
        except Exception as error:
            self.could_not_be_read = True
            _warn("read", error)
            return ()


def _warn(problem: str, error: Exception) -> None:
    reason = error_summary(error)
    _log.warning("The dynamic partitions '%s' could not be %s. %s", _LIST, problem, reason)


def _text(damage: Damage) -> str:
    # MySQL tells members apart by their first characters, and Dagster forbids three dots.
    return f"{uuid.uuid4().hex} {json.dumps(damage.to_json())}".replace("..", r".\u002e")


def _short_lists(partitions: Sequence[str | None]) -> Iterator[tuple[str | None, ...]]:
    longest = max((len(json.dumps(each)) + 2 for each in partitions), default=1)
    size = max(1, _MOST_CHARACTERS_OF_PARTITIONS // longest)
    for start in range(0, len(partitions), size):
        yield tuple(partitions[start : start + size])
