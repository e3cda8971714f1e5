"""Checks the rows in folders that a statement makes a table's, by reading them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from invaract_dagster.contract.constraints import FieldConstraint
from invaract_dagster.contract.model import Dataset
from invaract_dagster.plan.lineage.trace import Trace
from invaract_dagster.spark.row_checks.rows import QueryRows, RowSource, SparkRows
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite
from invaract_dagster.writes.rows import RowCheck, UncheckableRowsError

ReadFolders = Callable[[str, Sequence[str]], RowSource]
"""Returns the rows that files of a format hold in some folders."""

_STATES_ITS_SCHEMA = ("delta", "parquet", "orc", "avro")


@dataclass(frozen=True)
class FolderRows:
    """The `WrittenRows` of a write that only registers its target's `given_folders`."""

    write: ObservedWrite
    read: ReadFolders

    def breakable_by_storage(
        self, constraints: Sequence[FieldConstraint], output: Dataset
    ) -> list[bool]:
        return [False] * len(constraints)

    def check(self, constraints: Sequence[FieldConstraint], output: Dataset) -> RowCheck:
        table = self.write.target
        formats = (
            name for name in (table.format, *table.other_formats) if name in _STATES_ITS_SCHEMA
        )
        if (file_format := next(formats, None)) is None:
            raise UncheckableRowsError(
                "the statement registers a scratch folder, and does not say that its files are "
                "Parquet, ORC, Avro or Delta, which alone can be read before the table exists",
                "Create the table first, and insert the rows into it.",
            )
        source = self.read(file_format, table.given_folders)
        stored = ObservedDataset(columns=tuple(source.columns))
        write = self.write.model_copy(update={"target": stored, "partition_keys": None})
        return SparkRows(QueryRows(source), write, Trace()).check(constraints, output)
