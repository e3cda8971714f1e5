"""Which declared dataset an observed one is."""

from collections.abc import Iterable, Iterator

from invaract_dagster.contract.locations import (
    canonical_location,
    is_partition_folder,
    segments_below,
    table_matches,
    without_shards,
)
from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.verify.observed import ObservedDataset


def is_write_to(declared: Dataset, target: ObservedDataset) -> bool:
    """Whether the target is the declared location, or a partition folder of it."""
    if target.table and table_matches(declared.location, target.table):
        return True
    location, paths = declared.path, target.paths
    if target.is_sharded:
        # Files named `gold/out/part…` are as much the dataset `gold/out` as `gold/out…` are.
        location = without_shards(location)
        paths += tuple(path.rpartition("/")[0] for path in paths)
    below = (segments_below(location, path) for path in paths)
    return any(steps is not None and all(map(is_partition_folder, steps)) for steps in below)


def matching_output(contract: Contract, target: ObservedDataset) -> Dataset | None:
    """The output declared at this target; of several, the first that says the most about it."""
    outputs = (output for output in contract.outputs if is_write_to(output, target))
    return max(outputs, key=lambda output: len(canonical_location(output.location)), default=None)


def matching_inputs(contract: Contract, read: ObservedDataset) -> tuple[Dataset, ...]:
    """The declared inputs that this read reads. Each of its paths counts."""
    found = {dataset.name for _, inputs in inputs_by_place(contract, read) for dataset in inputs}
    return tuple(dataset for dataset in contract.inputs if dataset.name in found)


def inputs_by_place(
    contract: Contract, read: ObservedDataset
) -> Iterator[tuple[str, tuple[Dataset, ...]]]:
    """Each place that a read covers, with the inputs declared there."""
    if table := read.table:
        by_name = [each for each in contract.inputs if table_matches(each.location, table)]
        # A name is exact, so it outranks a folder that merely holds the table's files.
        by_path = [
            each
            for path in read.paths
            for each in _nearest(contract.inputs, path)
            if each not in by_name and (not by_name or segments_below(each.path, path) == ())
        ]
        yield read.location, (*by_name, *by_path)
    elif not read.paths:
        yield read.location, ()
    else:
        for path in read.paths:
            yield canonical_location(path), _nearest(contract.inputs, path, read.is_sharded)


def _nearest(inputs: Iterable[Dataset], path: str, is_sharded: bool = False) -> tuple[Dataset, ...]:
    """The inputs declared closest above a path: `bronze/orders` wins over `bronze`."""
    stem = without_shards if is_sharded else str
    distances = [
        ((len(steps), -len(canonical_location(dataset.location))), dataset)
        for dataset in inputs
        if (steps := segments_below(stem(dataset.path), stem(path))) is not None
    ]
    least = min((distance for distance, _ in distances), default=None)
    return tuple(dataset for distance, dataset in distances if distance == least)
