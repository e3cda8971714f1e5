"""What a leaf of a plan in the JVM reads, and how the job set up its reader."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from invaract_dagster.spark import places
from invaract_dagster.spark.classic import datasets
from invaract_dagster.spark.classic.jvm import (
    Jvm,
    has_method,
    java_options,
    optional,
    options_of,
    private_value,
    simple_name,
)
from invaract_dagster.spark.classic.session import Session
from invaract_dagster.writes.model import ObservedDataset

_LISTED_FILES = ("InMemoryFileIndex", "MetadataLogFileIndex")


@dataclass(frozen=True)
class Source:
    dataset: ObservedDataset | None
    """None if the source names no location."""
    options: Mapping[str, str] = field(default_factory=dict)
    provider: str = ""
    has_own_schema: bool = False
    is_change_feed: bool = False


def source_of(session: Session, kind: str, leaf: Jvm) -> Source:
    if kind == "LogicalRelation":
        return _v1_source(session, leaf.relation(), optional(leaf.catalogTable()))
    if kind == "HiveTableRelation":
        return Source(datasets.catalog_table(session, leaf.tableMeta()))
    if kind == "DataSourceV2Relation":
        return _v2_source(session, leaf, leaf.options())
    if kind == "StreamingRelationV2":
        return _v2_source(session, leaf, leaf.extraOptions())
    if kind == "StreamingRelation":
        return _v1_stream(session, leaf.dataSource())
    return Source(None)


def _v1_source(session: Session, relation: Jvm, table: Jvm | None) -> Source:
    dataset, kind = datasets.v1_relation(session, relation, table), simple_name(relation)
    if kind == "JDBCRelation":
        return Source(dataset, datasets.jdbc_options(relation), "jdbc")
    if kind.endswith("DeltaCDFRelation"):
        return Source(dataset, is_change_feed=True)
    if kind == "HadoopFsRelation":
        has_own_schema = table is None and _has_own_schema(relation.location())
        return Source(dataset, options_of(relation.options()), has_own_schema=has_own_schema)
    if table is not None or dataset is None or dataset.format == "delta":
        return Source(dataset)
    has_own_schema = datasets.library_has_own_schema(relation)
    return Source(dataset, datasets.library_options(relation), has_own_schema=has_own_schema)


def _v2_source(session: Session, leaf: Jvm, options: Jvm) -> Source:
    dataset, table = datasets.v2_relation(session, leaf, options), leaf.table()
    kind = simple_name(table)
    if kind == "JDBCTable":
        return Source(dataset, datasets.jdbc_options(table), "jdbc")
    is_bare_files = dataset is not None and not dataset.table and has_method(table, "fileIndex")
    return Source(
        dataset,
        java_options(options),
        has_own_schema=is_bare_files and _has_own_schema(table.fileIndex()),
        is_change_feed=kind.endswith("ChangelogTable"),
    )


def _v1_stream(session: Session, source: Jvm) -> Source:
    options = options_of(source.options())
    if (table := optional(source.catalogTable())) is not None:
        return Source(datasets.catalog_table(session, table), options)
    dataset = places.from_options(session, source.className(), options)
    return Source(dataset, options, has_own_schema=source.userSpecifiedSchema().isDefined())


def _has_own_schema(file_index: Jvm) -> bool:
    is_listed = simple_name(file_index) in _LISTED_FILES
    return is_listed and bool(private_value(file_index, "userSpecifiedSchema").isDefined())
