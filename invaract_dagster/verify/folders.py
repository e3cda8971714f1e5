"""Checks the folders that a statement gives to an output table or to its partitions."""

from collections.abc import Iterator

from invaract_dagster.contract.locations import (
    canonical_location,
    is_absolute,
    name_matches,
    relative_to_root,
    segments_below,
    without_partition_folders,
)
from invaract_dagster.contract.model import Dataset
from invaract_dagster.verify.case import Case, Pairing
from invaract_dagster.verify.findings import Finding
from invaract_dagster.verify.matching import is_write_to
from invaract_dagster.verify.observed import ObservedDataset


def folder_findings(case: Case) -> Iterator[Finding]:
    """A table's name says nothing of where its files go, and the job may point it anywhere."""
    target = case.write.target
    if not target.given_folders:
        return
    table = target.without_given_folders()
    own = [each for each in case.contract.outputs if is_write_to(each, table)]
    for folder in target.given_folders if own else ():
        if not any(is_write_to(each, ObservedDataset(paths=(folder,))) for each in own):
            key_path = ("outputs", case.contract.outputs.index(own[0]))
            yield _other_folder(case, Pairing("output", own[0], target, key_path), folder)


def _other_folder(case: Case, output: Pairing, folder: str) -> Finding:
    shown, root = canonical_location(without_partition_folders(folder)), output.declared.root
    if other := next(_datasets_at(case, folder), None):
        fault = f"overlaps the declared dataset '{other.name}'"
    elif root and relative_to_root(folder, root) is None:
        fault = "lies outside the root"
    else:
        return output.unproven(
            f"that '{shown}' is a folder of {output.subject}: only the job says so"
        )
    return output.violation(
        "OUTPUT_LOCATION_MISMATCH",
        f"the job would keep rows of {output.subject} in '{shown}', which {fault}",
        "Give the table a folder of its own, under the root if one is set, or declare the output "
        "by that folder.",
        at=("location",),
        expected=output.declared.public_location,
        actual=shown,
    )


def _datasets_at(case: Case, folder: str) -> Iterator[Dataset]:
    """Yield the declared datasets, other than the table itself, that share files with a folder."""
    for dataset in (*case.contract.inputs, *case.contract.outputs):
        if name_matches(dataset.location, case.write.target.table, ()):
            continue
        # Only a read shows the folder of an input that is declared by name or by a relative path.
        paths = [it for index in case.reads_of(dataset) for it in case.write.reads[index].paths]
        paths += [dataset.path] if is_absolute(dataset.path) else []
        if is_write_to(dataset, ObservedDataset(paths=(folder,))) or any(
            segments_below(path, folder) is not None or segments_below(folder, path) is not None
            for path in paths
        ):
            yield dataset
