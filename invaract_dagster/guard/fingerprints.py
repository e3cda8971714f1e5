"""Asks the engine for a write's fingerprints, and tells it what each read is."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from invaract_dagster.contract import Contract
from invaract_dagster.contract.locations import canonical_location, is_partition_folder
from invaract_dagster.guard.sandboxed import active_sandbox, as_in_production
from invaract_dagster.guard.scratch.splicing import Contents
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.writes.fingerprints import ReadIdentity, merged, without_run_values
from invaract_dagster.writes.matching import matching_output, sole_input
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite

_log = logging.getLogger("invaract_dagster")

BehindScratch = Callable[[ObservedDataset], Contents | None]


def with_fingerprints(
    write: ObservedWrite,
    contracts: Sequence[Contract],
    settings: GuardSettings,
    behind: BehindScratch,
) -> ObservedWrite:
    """Return the write with its fingerprints, if the option is on and they can be computed."""
    sandbox = active_sandbox()
    is_on = settings.options_in_force.compute_fingerprint or (
        sandbox is not None and sandbox.computes_fingerprints
    )
    if write.query is None or not is_on:
        return write
    try:
        rooted = [contract.with_root(settings.root) for contract in contracts]
        # The contract that declares the target comes first, so that its names are used.
        rooted.sort(key=lambda it: matching_output(it, write.target) is None)
        fingerprints = write.query.fingerprints(partial(_identify, rooted, behind))
    except Exception:
        _log.debug("could not compute the fingerprints of a write", exc_info=True)
        return write
    return write.model_copy(update={"fingerprints": fingerprints})


def _identify(
    contracts: Sequence[Contract], behind: BehindScratch, read: ObservedDataset
) -> ReadIdentity:
    read = as_in_production(read)
    if (contents := behind(read)) is not None:
        earlier = merged(it.fingerprints for it in contents.writes)
        return ReadIdentity("scratch", written_by=earlier)
    for contract in contracts:
        if declared := sole_input(contract, read) or matching_output(contract, read):
            columns = frozenset(it.name.lower() for it in declared.fields)
            return ReadIdentity(declared.name, is_declared=True, declared_columns=columns)
    places = [read.location.lower()] if read.table else map(_without_partitions, read.paths)
    return ReadIdentity(",".join(sorted(set(map(without_run_values, places)))))


def _without_partitions(path: str) -> str:
    steps = canonical_location(path).split("/")
    return "/".join(step for step in steps if not is_partition_folder(step))
