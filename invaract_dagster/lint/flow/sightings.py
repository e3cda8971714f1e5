"""A dataset that a recorded write touched, and the names that the record gives it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from invaract_dagster.contract.locations import (
    as_matched,
    dataset_key,
    is_absolute,
    is_pattern,
    table_key,
    table_matches,
    without_partition_folders,
)
from invaract_dagster.verify.observed import ObservedDataset


@dataclass(frozen=True, slots=True)
class Sighting:
    """A dataset that a job touched, and where the job's own contract declares it."""

    dataset: ObservedDataset
    declared: Sequence[str]
    is_written: bool = False
    views: Sequence[Sighting] = ()

    @classmethod
    def of_read(cls, dataset: ObservedDataset, declared: Sequence[str]) -> Sighting:
        """Give each view that the read went through the declared locations that name it."""
        views = [
            cls(view, [each for each in declared if table_matches(each, view.table or ())])
            for view in dataset.views
        ]
        if dataset.is_metadata_table:
            # It shares the table's folder, but none of its rows or columns.
            table = dataset.table or (f"{dataset.location}#metadata",)
            dataset = dataset.model_copy(update={"table": table, "paths": ()})
        of_views = {each for view in views for each in view.declared}
        return cls(dataset, [each for each in declared if each not in of_views], views=views)

    @property
    def names(self) -> list[str]:
        """The keys of its table and its paths."""
        table, paths = self.dataset.table, self.dataset.paths
        if not table:
            return list(map(dataset_key, paths))
        # Every Kafka topic has the path `kafka`, which does not make them one dataset.
        return [".".join(table).lower(), *map(dataset_key, filter(is_absolute, paths))]

    @property
    def written_names(self) -> list[str]:
        """A write into a partition folder is one to the dataset, unless the folder is declared."""
        own = [name for location in self.declared for name in self.names_of(location)]
        if self.dataset.table or not own:
            own += map(without_partition_folders, self.names)
        return [*map(dataset_key, self.declared), *own]

    def names_of(self, location: str) -> Iterator[str]:
        """Yield the job's names for a declared location, of which it may have touched a part."""
        table = self.dataset.table
        if table and table_matches(location, table):
            parts = ".".join(table).lower().split(".")
            if is_pattern(location) and (pattern := table_key(location)):
                parts[-len(pattern.split(".")) :] = [pattern]
            yield ".".join(parts)
        yield from filter(None, (as_matched(location, path) for path in self.dataset.paths))
