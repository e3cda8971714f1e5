"""Identifies the dataset that each leaf or view of a plan in the JVM reads."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from invaract_dagster.plan.operators import Leaf, RowsNode
from invaract_dagster.spark import leaves, places
from invaract_dagster.spark.catalyst import Form
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, has_method, private_value, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.abridged import ScanSummary
from invaract_dagster.spark.classic.plans.plan_json import JvmNode
from invaract_dagster.spark.classic.plans.rdds import leaf_of_rdd
from invaract_dagster.spark.classic.tables import datasets
from invaract_dagster.spark.schema import columns_of
from invaract_dagster.spark.session_facts import format_name
from invaract_dagster.spark.stand_in_sources import STANDS_FOR, source_in_production
from invaract_dagster.writes.model import Column, ObservedDataset

_LISTED_FILES = ("InMemoryFileIndex", "MetadataLogFileIndex")


@dataclass(frozen=True)
class _LeafSource:
    """The dataset that a leaf reads, and how the job configured its reader."""

    dataset: ObservedDataset | None
    """None if the source names no location."""
    options: Mapping[str, str] = field(default_factory=dict)
    provider: str = ""
    has_own_schema: bool = False
    is_change_feed: bool = False


class Sources:
    """Describes the leaves and the views of one statement."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._files: dict[ScanSummary, tuple[ObservedDataset, tuple[Column, ...]]] = {}

    def leaf(self, form: Form, node: JvmNode, output: leaves.Output) -> Leaf:
        if form == "rdd":
            return leaf_of_rdd(node.jvm, output)
        if (scan := node.scan) is None or not _is_fully_described(scan):
            return self._leaf_from_jvm(node.kind, node.jvm, output)
        if scan not in self._files:
            options = {"recursivefilelookup": str(scan.is_recursive)}
            files = places.files(scan.paths, scan.file_format, options)
            files = places.named(self._session, scan.table, files) if scan.table else files
            source = _LeafSource(files, has_own_schema=scan.has_own_schema)
            self._files[scan] = self._with_columns(files, source, scan.schema_json)
        return leaves.scan(output, *self._files[scan], scan.option_names)

    def permanent_view(self, view: Jvm) -> ObservedDataset | None:
        if view.isTempView():
            return None
        name = self._session.table_name(view.desc().identifier())
        return places.view(self._session, name, scala.schema_columns(view.schema()))

    def _leaf_from_jvm(self, kind: str, leaf: Jvm, output: leaves.Output) -> Leaf:
        if kind == "StreamingRelationV2" and leaf.sourceName() in leaves.GENERATING_STREAMS:
            return RowsNode(output)
        source = _source_of(self._session, kind, leaf)
        address = places.queried_database(source.provider, source.options)
        if source.dataset is None and address:
            return leaves.database_query(output, address)
        if source.dataset is None:
            return leaves.unnamed_source(output, kind)
        dataset, columns = self._with_columns(source.dataset, source, leaf.schema().json())
        scan = leaves.scan(output, dataset, columns, source.options)
        scan.database = address
        return scan

    def _with_columns(
        self, dataset: ObservedDataset, source: _LeafSource, schema_json: str
    ) -> tuple[ObservedDataset, tuple[Column, ...]]:
        """Return the dataset with its stored columns, and all the columns that its scan yields."""
        columns, stored = scanned_columns(schema_json)
        read = places.as_read(
            self._session,
            dataset,
            stored,
            source.options,
            has_own_schema=source.has_own_schema,
            is_change_feed=source.is_change_feed,
        )
        return read, columns


@lru_cache(maxsize=64)
def scanned_columns(schema_json: str) -> tuple[tuple[Column, ...], tuple[Column, ...]]:
    """Return all of a scan's columns, and those of them that are not Spark's metadata columns."""
    # A plan's JSON drops the metadata of its columns, which a schema's JSON keeps.
    schema = json.loads(schema_json)
    columns = columns_of(schema)
    metadata = {own["name"] for own in schema["fields"] if "__metadata_col" in own["metadata"]}
    return columns, tuple(column for column in columns if column.name not in metadata)


def _is_fully_described(scan: ScanSummary) -> bool:
    """Return whether a scan's summary is enough, so that the JVM need not be asked."""
    if STANDS_FOR in scan.option_names:
        return False
    name = format_name(scan.file_format)
    if scan.table:
        # Spark scans a Hive table as plain files, and may leave a name or a path to be completed.
        is_complete = len(scan.table) == 3 and any(":/" in path for path in scan.paths)
        if not is_complete or format_name(scan.provider) != name:
            return False
    return name.isalpha() and name not in places.KEEPS_CORRUPT_RECORDS


def _source_of(session: Session, kind: str, leaf: Jvm) -> _LeafSource:
    if kind == "LogicalRelation":
        return _v1_source(session, leaf.relation(), scala.optional(leaf.catalogTable()))
    if kind == "HiveTableRelation":
        return _LeafSource(datasets.catalog_table(session, leaf.tableMeta()))
    if kind == "DataSourceV2Relation":
        return _v2_source(session, leaf, leaf.options())
    if kind == "StreamingRelationV2":
        return _v2_source(session, leaf, leaf.extraOptions())
    if kind == "StreamingRelation":
        return _v1_stream(session, leaf.dataSource())
    return _LeafSource(None)


def _v1_source(session: Session, relation: Jvm, table: Jvm | None) -> _LeafSource:
    dataset, kind = datasets.v1_relation(session, relation, table), simple_name(relation)
    if kind == "JDBCRelation":
        return _LeafSource(dataset, datasets.jdbc_options(relation), "jdbc")
    if kind.endswith("DeltaCDFRelation"):
        return _LeafSource(dataset, is_change_feed=True)
    if kind == "HadoopFsRelation":
        provider, options = source_in_production("", scala.options_of(relation.options()))
        if places.is_database(provider):
            return _LeafSource(dataset, options, provider)
        has_own_schema = table is None and _has_own_schema(relation.location())
        return _LeafSource(dataset, options, has_own_schema=has_own_schema)
    if table is not None or dataset is None or dataset.format == "delta":
        return _LeafSource(dataset)
    has_own_schema = datasets.library_has_own_schema(relation)
    return _LeafSource(dataset, datasets.library_options(relation), has_own_schema=has_own_schema)


def _v2_source(session: Session, leaf: Jvm, options: Jvm) -> _LeafSource:
    dataset, table = datasets.v2_relation(session, leaf, options), leaf.table()
    kind = simple_name(table)
    if kind == "JDBCTable":
        return _LeafSource(dataset, datasets.jdbc_options(table), "jdbc")
    is_bare_files = dataset is not None and not dataset.table and has_method(table, "fileIndex")
    return _LeafSource(
        dataset,
        scala.java_options(options),
        has_own_schema=is_bare_files and _has_own_schema(table.fileIndex()),
        is_change_feed=kind.endswith("ChangelogTable"),
    )


def _v1_stream(session: Session, source: Jvm) -> _LeafSource:
    options = scala.options_of(source.options())
    if (table := scala.optional(source.catalogTable())) is not None:
        return _LeafSource(datasets.catalog_table(session, table), options)
    dataset = places.from_options(session, source.className(), options)
    return _LeafSource(dataset, options, has_own_schema=source.userSpecifiedSchema().isDefined())


def _has_own_schema(file_index: Jvm) -> bool:
    is_listed = simple_name(file_index) in _LISTED_FILES
    return is_listed and bool(private_value(file_index, "userSpecifiedSchema").isDefined())
