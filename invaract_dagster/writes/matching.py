"""Decides which declared dataset an observed one is."""

import re
from collections.abc import Iterable, Iterator

from invaract_dagster.contract.locations import (
    canonical_location,
    is_file_name,
    is_partition_folder,
    is_pattern,
    may_be_in_database,
    name_matches,
    path_matches,
    same_dataset,
    segments_below,
    table_key,
    without_shards,
)
from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite

_METADATA_PATH = re.compile(r"(^|/)_delta_log(/|$)|#\w+$")


def output_of(contract: Contract, write: ObservedWrite, name: str | None = None) -> Dataset | None:
    """Return the output that a write is verified as.

    That is the one called `name`, or else the one declared at the write's target. Failing both it
    is the contract's only output, so that a write to the wrong place is reported as that.
    """
    if write.operation == "start":
        return None
    named = next((output for output in contract.outputs if output.name == name), None)
    only = contract.outputs[0] if len(contract.outputs) == 1 else None
    return named or matching_output(contract, write.target) or only


def datasets_of(*contracts: Contract) -> list[Dataset]:
    """Return the inputs and outputs of these contracts."""
    return [dataset for contract in contracts for dataset in (*contract.inputs, *contract.outputs)]


def is_same_place(one: ObservedDataset, other: ObservedDataset) -> bool:
    """Return whether two observed datasets share a table's name or a path, on whatever branch."""
    if one.table and other.table and table_key(one.location) == table_key(other.location):
        return True
    return not are_told_apart_by_name(one, other) and any(
        same_dataset(path, other_path) for path in one.paths for other_path in other.paths
    )


def holds_same_rows(one: ObservedDataset, other: ObservedDataset) -> bool:
    return one.branch == other.branch and is_same_place(one, other)


def are_told_apart_by_name(one: ObservedDataset, other: ObservedDataset) -> bool:
    """Return whether both are Iceberg tables, whose folder does not identify them.

    A renamed Iceberg table keeps its folder, which the next table of its old name shares.
    """
    return all(dataset.table and dataset.format == "iceberg" for dataset in (one, other))


def is_write_to(declared: Dataset, target: ObservedDataset) -> bool:
    """Return whether the target is the declared dataset, or a partition folder of it."""
    if _is_named(declared, target):
        return True
    places, paths = [declared.path], target.paths
    if target.is_sharded:
        # Files named `gold/out/part…` are as much the dataset `gold/out` as `gold/out…` are.
        places.append(without_shards(declared.path))
        paths += tuple(path.rpartition("/")[0] for path in paths)
    below = (segments_below(place, path) for place in places for path in paths)
    return any(steps is not None and all(map(is_partition_folder, steps)) for steps in below)


def is_own_target(write: ObservedWrite, place: str) -> bool:
    """Return whether this is the table that a MERGE, UPDATE or DELETE reads in order to change."""
    as_declared = Dataset(name="target", location=place)
    return write.changes_rows_in_place and is_write_to(as_declared, write.target)


def matching_output(contract: Contract, target: ObservedDataset) -> Dataset | None:
    """Return the output declared at this target. Of several, the most specific one wins."""
    outputs = (output for output in contract.outputs if is_write_to(output, target))
    return min(outputs, key=_vagueness, default=None)


def matching_inputs(contract: Contract, read: ObservedDataset) -> tuple[Dataset, ...]:
    """Return the declared inputs that this read reads. Each of its paths and views counts."""
    found = {each.name for level in (read, *read.views) for each in inputs_at(contract, level)}
    return tuple(dataset for dataset in contract.inputs if dataset.name in found)


def inputs_at(contract: Contract, read: ObservedDataset) -> list[Dataset]:
    """Return the inputs that are declared at the read itself, and not at a view over it."""
    return [dataset for _, inputs in inputs_by_place(contract, read) for dataset in inputs]


def inputs_by_place(
    contract: Contract, read: ObservedDataset
) -> Iterator[tuple[str, tuple[Dataset, ...]]]:
    """Yield each place that a read covers, with the inputs declared there."""
    by_name = [dataset for dataset in contract.inputs if _is_named(dataset, read)]
    if read.is_metadata_table:
        # The table's own folder holds its metadata too, but does not declare it.
        for_metadata = [each for each in contract.inputs if _METADATA_PATH.search(each.path)]
        own_paths = () if read.table else read.paths
        by_path = [each for path in own_paths for each in _closest_inputs(for_metadata, path)]
        yield read.location, (*by_name, *by_path)
    elif read.table or by_name or not read.paths:
        # A name is exact, so it outranks a folder that merely holds the table's files.
        by_path = [
            dataset
            for path in read.paths
            for dataset in _closest_inputs(contract.inputs, path)
            if dataset not in by_name and (not by_name or path_matches(dataset.path, path))
        ]
        yield read.location, (*by_name, *by_path)
    else:
        for path in read.paths:
            yield canonical_location(path), _closest_inputs(contract.inputs, path, read.is_sharded)


def sole_input(contract: Contract, read: ObservedDataset) -> Dataset | None:
    """Return the input that every place of a read belongs to, if there is exactly one."""
    by_place = [inputs for _, inputs in inputs_by_place(contract, read)]
    is_sole = len(by_place[0]) == 1 and all(at_place == by_place[0] for at_place in by_place)
    if not is_sole or read.is_metadata_table:
        return None
    found = by_place[0][0]
    others = (dataset for dataset in contract.inputs if dataset is not found)
    return None if any(is_nested_in(other, read) for other in others) else found


def is_nested_in(declared: Dataset, read: ObservedDataset) -> bool:
    """Return whether the declared dataset lies below a folder that is read, within its reach.

    The read of a folder takes in its files and its partition folders. It takes in other folders
    only if it is recursive.
    """
    if read.is_metadata_table:
        return False
    steps = canonical_location(declared.path).split("/")
    while len(steps) > 1:
        step = steps.pop()
        if not (read.is_recursive or is_partition_folder(step) or is_file_name(step)):
            return False
        if any(path_matches("/".join(steps), path) for path in read.paths):
            return True
    return False


def is_in_database(declared: Dataset, database: str) -> bool:
    """Return whether a query that runs in the database at `jdbc:<url>` can read the dataset."""
    may_be_jdbc = (declared.format or "jdbc").strip().lower() in ("jdbc", "table", "view")
    return may_be_jdbc and may_be_in_database(declared.location, database)


def _is_named(declared: Dataset, observed: ObservedDataset) -> bool:
    return name_matches(declared.location, observed.table, observed.paths)


def _vagueness(dataset: Dataset) -> tuple[bool, int]:
    """Sort a literal location before a pattern, and a longer location before a shorter one."""
    return is_pattern(dataset.location), -len(canonical_location(dataset.path))


def _closest_inputs(
    inputs: Iterable[Dataset], path: str, is_sharded: bool = False
) -> tuple[Dataset, ...]:
    """Return the inputs declared closest above a path: `bronze/orders` wins over `bronze`."""
    distances = [
        ((len(steps), *_vagueness(dataset)), dataset)
        for dataset in inputs
        if (steps := _steps_below(dataset.path, path, is_sharded)) is not None
    ]
    least = min((distance for distance, _ in distances), default=None)
    return tuple(dataset for distance, dataset in distances if distance == least)


def _steps_below(location: str, path: str, is_sharded: bool) -> tuple[str, ...] | None:
    if is_sharded:
        steps = segments_below(without_shards(location), without_shards(path))
        if steps is not None:
            return steps
    return segments_below(location, path)
