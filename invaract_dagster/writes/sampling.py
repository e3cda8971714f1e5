"""Limits the size of the record of a write that reads thousands of paths, as a glob can."""

from invaract_dagster.contract.locations import partition_columns_in
from invaract_dagster.contract.model import Contract
from invaract_dagster.grouping import grouped
from invaract_dagster.writes.matching import inputs_by_place
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite

_MOST_PATHS = 20


def sample_long_path_lists(contract: Contract, write: ObservedWrite) -> ObservedWrite:
    """Return the write with a sample of each long list of paths that gets the same verdict."""
    if all(len(dataset.paths) <= _MOST_PATHS for dataset in write.datasets_read):
        return write
    reads = tuple(_sample_paths(contract, read) for read in write.reads)
    driver_reads = tuple(
        fetch.model_copy(update={"dataset": _sample_paths(contract, fetch.dataset)})
        for fetch in write.driver_reads
    )
    return write.model_copy(update={"reads": reads, "driver_reads": driver_reads})


def _sample_paths(contract: Contract, read: ObservedDataset) -> ObservedDataset:
    places = list(inputs_by_place(contract, read))
    if len(read.paths) <= _MOST_PATHS or len(places) != len(read.paths):
        return read
    alike = grouped(
        ((tuple(dataset.name for dataset in inputs), partition_columns_in(path)), path)
        for path, (_, inputs) in zip(read.paths, places, strict=True)
    )
    kept = {read.paths[0]}.union(*(_pick_evenly(sorted(paths)) for paths in alike.values()))
    paths = tuple(path for path in read.paths if path in kept)
    omitted = read.omitted_paths + len(read.paths) - len(paths)
    return read.model_copy(update={"paths": paths, "omitted_paths": omitted})


def _pick_evenly(paths: list[str]) -> list[str]:
    """Take paths evenly from first to last, since a later contract may tell more of them apart."""
    return [paths[step * (len(paths) - 1) // (_MOST_PATHS - 1)] for step in range(_MOST_PATHS)]
