"""The inputs and the output of a run, with their schemas, lineage and statistics."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import (
    column_lineage_dataset,
    dataset_version_dataset,
    lifecycle_state_change_dataset,
    output_statistics_output_dataset,
    schema_dataset,
    storage_dataset,
    symlinks_dataset,
)

from invaract_dagster.contract.types import Member
from invaract_dagster.events.openlineage import PRODUCER
from invaract_dagster.events.openlineage.assertions import assertions_facet
from invaract_dagster.events.openlineage.naming import DatasetName, names_of, symlink_of
from invaract_dagster.verify import Report
from invaract_dagster.writes.model import (
    FILE_FORMATS,
    Column,
    ObservedDataset,
    ObservedWrite,
    SourceColumn,
)

_TABLE_FORMATS = ("delta", "iceberg", "hudi")


def inputs_of(write: ObservedWrite) -> list[InputDataset]:
    """Return what the query reads and, if it has rows from the driver, what the driver read."""
    on_driver = [read.dataset for read in write.driver_reads if write.opaque_sources]
    inputs: dict[DatasetName, InputDataset] = {}
    for read in (*write.reads, *on_driver):
        facets = _storage_facets(read) | _schema_facet(read)
        for name in names_of(read):
            inputs.setdefault(name, InputDataset(*name, facets=facets))
    return list(inputs.values())


def outputs_of(report: Report, state: str) -> list[OutputDataset]:
    """Return the target. A refused write says nothing of its schema, which has not changed."""
    write = report.write
    facets = _storage_facets(write.target)
    results: dict[str, Any] = {}
    if write.lands_rows and not report.blocked:
        facets |= _schema_facet(write.target) | _lineage_facet(write)
    if state != "START":
        results["dataQualityAssertions"] = assertions_facet(report)
    if state == "COMPLETE":
        facets |= _lifecycle_facet(write) | _version_facet(report)
        results |= _statistics_facet(report)
    if report.blocked:
        facets.pop("storage", None)
    return [
        OutputDataset(*name, facets=facets, outputFacets=results) for name in names_of(write.target)
    ]


def _storage_facets(dataset: ObservedDataset) -> dict[str, Any]:
    facets: dict[str, Any] = {}
    if table := symlink_of(dataset):
        link = symlinks_dataset.Identifier(*table, type="TABLE")
        facets["symlinks"] = symlinks_dataset.SymlinksDatasetFacet([link], producer=PRODUCER)
    if dataset.format in (*_TABLE_FORMATS, *FILE_FORMATS):
        is_table = dataset.format in _TABLE_FORMATS
        facets["storage"] = storage_dataset.StorageDatasetFacet(
            storageLayer=dataset.format if is_table else "default",
            fileFormat=None if is_table else dataset.format,
            producer=PRODUCER,
        )
    return facets


def _schema_facet(dataset: ObservedDataset) -> dict[str, Any]:
    if not dataset.columns:
        return {}
    return {
        "schema": schema_dataset.SchemaDatasetFacet(_fields(dataset.columns), producer=PRODUCER)
    }


def _fields(columns: Iterable[Column | Member]) -> list[schema_dataset.SchemaDatasetFacetFields]:
    return [
        schema_dataset.SchemaDatasetFacetFields(
            name=column.name,
            type=column.type.name if column.type.members else column.type.text(),
            ordinal_position=position,
            fields=_fields(column.type.members) if column.type.members else None,
        )
        for position, column in enumerate(columns, 1)
    ]


def _lineage_facet(write: ObservedWrite) -> dict[str, Any]:
    """Say where each column comes from. How it is computed is not traced, so has no subtype."""
    if write.lineage is None:
        return {}
    names = list(map(names_of, write.reads))

    def fields(
        sources: Sequence[SourceColumn], *kind: str, without: Sequence[SourceColumn] = ()
    ) -> list[column_lineage_dataset.InputField]:
        how = [column_lineage_dataset.Transformation(*kind)] if kind else []  # type: ignore[arg-type]
        listed = set(_columns(without, names))
        return [
            column_lineage_dataset.InputField(*name, field=field, transformations=how)
            for name, field in dict.fromkeys(_columns(sources, names))
            if (name, field) not in listed
        ]

    columns = {
        column.name: fields(column.sources, "DIRECT")
        + fields(column.possible_sources, without=column.sources)
        for column in write.lineage
    }
    facet = column_lineage_dataset.ColumnLineageDatasetFacet(
        fields={
            name: column_lineage_dataset.Fields(inputs)
            for name, inputs in columns.items()
            if inputs
        },
        dataset=fields([key for pair in write.join_keys for key in pair], "INDIRECT", "JOIN"),
        producer=PRODUCER,
    )
    return {"columnLineage": facet}


def _columns(
    sources: Sequence[SourceColumn], names: Sequence[Sequence[DatasetName]]
) -> Iterator[tuple[DatasetName, str]]:
    return ((name, source.path[0]) for source in sources for name in names[source.read])


def _lifecycle_facet(write: ObservedWrite) -> dict[str, Any]:
    if write.empties_table or write.operation == "alter":
        change = write.operation.upper()
    elif write.operation == "write" and not write.is_partial_overwrite:
        change = {"overwrite": "OVERWRITE", "error": "CREATE"}.get(write.save_mode or "", "")
    else:
        change = ""
    if not change:
        return {}
    facet = lifecycle_state_change_dataset.LifecycleStateChangeDatasetFacet(
        lifecycle_state_change_dataset.LifecycleStateChange(change), producer=PRODUCER
    )
    return {"lifecycleStateChange": facet}


def _version_facet(report: Report) -> dict[str, Any]:
    known = report.statistics
    version = known.iceberg_snapshot_id if known.delta_version is None else known.delta_version
    if version is None:
        return {}
    facet = dataset_version_dataset.DatasetVersionDatasetFacet(str(version), producer=PRODUCER)
    return {"version": facet}


def _statistics_facet(report: Report) -> dict[str, Any]:
    known = report.statistics
    counts = (known.row_count, known.bytes_written, known.file_count)
    if all(count is None for count in counts):
        return {}
    facet = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
    return {"outputStatistics": facet(*counts, producer=PRODUCER)}
