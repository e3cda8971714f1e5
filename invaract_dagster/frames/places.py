"""Says where a dataset is, if an IO manager loads or stores it. This needs no narwhals."""

from invaract_dagster.contract.locations import is_qualified_name
from invaract_dagster.contract.model import Dataset
from invaract_dagster.contract.names import split_name
from invaract_dagster.writes.model import ObservedDataset


def declared_place(dataset: Dataset) -> ObservedDataset:
    """Return the dataset where the contract has it, since an IO manager does not say where."""
    if is_qualified_name(dataset.location):
        return ObservedDataset(table=tuple(split_name(dataset.location)), by_io_manager=True)
    return ObservedDataset(paths=(dataset.path,), by_io_manager=True)
