"""Asks the engine for a write's fingerprints, and tells it what each read is."""

from collections.abc import Callable, Sequence
from functools import partial

from invaract_dagster.contract import Contract
from invaract_dagster.contract.locations import is_partition_folder, whole_dataset
from invaract_dagster.errors import logged_and_ignored
from invaract_dagster.guard.environment import environment
from invaract_dagster.guard.scratch.earlier_writes import Contents
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.writes.fingerprints import ReadIdentity, merged
from invaract_dagster.writes.matching import matching_output, sole_input
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite
from invaract_dagster.writes.run_values import name_pattern, steps_pattern, without_run_values

BehindScratch = Callable[[ObservedDataset], Contents | None]


def add_fingerprints(
    write: ObservedWrite,
    contracts: Sequence[Contract],
    settings: GuardSettings,
    behind: BehindScratch,
) -> ObservedWrite:
    """Return the write with its fingerprints, if the option is on and they can be computed."""
    is_on = settings.options_in_force.compute_fingerprint or environment().computes_fingerprints
    if write.query is None or not is_on:
        return write
    with logged_and_ignored("could not compute the fingerprints of a write"):
        rooted = [contract.with_root(settings.root) for contract in contracts]
        # The contract that declares the target comes first, so that its names are used.
        rooted.sort(key=lambda contract: matching_output(contract, write.target) is None)
        fingerprints = write.query.fingerprints(partial(_identify, rooted, behind))
        write = write.model_copy(update={"fingerprints": fingerprints})
    return write


def _identify(
    contracts: Sequence[Contract], behind: BehindScratch, read: ObservedDataset
) -> ReadIdentity:
    read = environment().as_in_production(read)
    if (contents := behind(read)) is not None:
        earlier = merged(write.fingerprints for write in contents.writes)
        return ReadIdentity("scratch", written_by=earlier)
    for contract in contracts:
        if declared := sole_input(contract, read) or matching_output(contract, read):
            columns = frozenset(field.name.lower() for field in declared.fields)
            return ReadIdentity(declared.name, is_declared=True, declared_columns=columns)
    table = ".".join(map(name_pattern, read.table or ())).lower()
    patterns = [table] if table else map(_path_pattern, read.paths)
    return ReadIdentity(",".join(sorted(set(map(without_run_values, patterns)))))


def _path_pattern(path: str) -> str:
    steps = whole_dataset(path, keeps_patterns=True).split("/")
    return "/".join(steps_pattern([step for step in steps if not is_partition_folder(step)]))
