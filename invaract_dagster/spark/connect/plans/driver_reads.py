"""Records the reads behind data that the job fetches to the client, outside any write."""

import logging
import weakref
from functools import cached_property
from typing import Any

from invaract_dagster.guard.dispatch import note_driver_reads
from invaract_dagster.spark.connect.plans.queries import trace_query
from invaract_dagster.spark.connect.protos import Proto
from invaract_dagster.spark.connect.server import Server
from invaract_dagster.writes.model import DriverRead, NameOrigins, ObservedDataset

_log = logging.getLogger("invaract_dagster")
_ONLY_SHOWN = ("catalog", "html_string", "show_string", "local_relation")
# The server computes these while it analyzes them, and only their result is in its plan.
_STATISTICS = ("approx_quantile", "corr", "cov", "crosstab")


class _Fetch:
    def __init__(self, client: Any, relation: Proto) -> None:
        self._client, self._relation = client, relation

    @cached_property
    def reads(self) -> tuple[DriverRead | NameOrigins, ...]:
        try:
            trace = trace_query(Server(self._client), self._relation)
        except Exception:
            _log.debug("could not tell what the job fetched", exc_info=True)
            return (DriverRead(dataset=ObservedDataset(), values_taken=True),)
        return tuple(trace.as_driver_reads(returns_values=True, as_rdd=False))


_pending: weakref.WeakSet[_Fetch] = weakref.WeakSet()


def note_fetch(client: Any, relation: Proto) -> None:
    kind = relation.WhichOneof("rel_type")
    if kind in _ONLY_SHOWN:
        return
    fetch = _Fetch(client, getattr(relation, kind).input if kind in _STATISTICS else relation)
    _pending.add(fetch)
    note_driver_reads(lambda: fetch.reads)


def describe_pending() -> None:
    """Trace the earlier fetches, before a command changes what one of their names refers to."""
    for fetch in list(_pending):
        _pending.discard(fetch)
        _ = fetch.reads
