"""Traces a query whose plan is in the JVM, and identifies the dataset that each leaf reads."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast

from invaract_dagster.spark import places
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, has_method, private_value, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.abridged import ScanSummary
from invaract_dagster.spark.classic.plans.plan_json import JvmNode, read_expressions, read_query
from invaract_dagster.spark.classic.plans.rdds import trace_rdd
from invaract_dagster.spark.classic.tables import datasets
from invaract_dagster.spark.lineage import leaves
from invaract_dagster.spark.lineage.name_origins import name_origins_in
from invaract_dagster.spark.lineage.operators import trace_plan
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError, Walk, run
from invaract_dagster.spark.schema import columns_of
from invaract_dagster.spark.session_facts import format_name
from invaract_dagster.writes.model import Column, NameOrigins, ObservedDataset

_log = logging.getLogger("invaract_dagster")
_NAMES_ANOTHER_PLAN = frozenset({"CTERelationRef", "UnionLoopRef"})
_LISTED_FILES = ("InMemoryFileIndex", "MetadataLogFileIndex")


def trace_query(session: Session, plan: Jvm) -> Trace:
    """Trace a query. If its lineage cannot be traced, the result still lists its reads, and why."""
    source, names = JvmPlanSource(session), NameOrigins()
    try:
        tree = read_query(plan)
        names = name_origins_in(tree)
        trace = trace_plan(tree, source)
    except Exception as error:
        _log.debug("could not trace a plan", exc_info=True)
        trace = source.reads_only([plan], error)
    trace.name_origins += names
    return trace


def trace_dataset(dataset: Jvm) -> Trace:
    return trace_query(Session(dataset.sparkSession()), dataset.queryExecution().analyzed())


@dataclass(frozen=True)
class _LeafSource:
    """The dataset that a leaf reads, and how the job configured its reader."""

    dataset: ObservedDataset | None
    """None if the source names no location."""
    options: Mapping[str, str] = field(default_factory=dict)
    provider: str = ""
    has_own_schema: bool = False
    is_change_feed: bool = False


class JvmPlanSource:
    """The `PlanSource` that asks the JVM about leaves and views."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._files: dict[ScanSummary, tuple[ObservedDataset, tuple[Column, ...]]] = {}

    def output_ids(self, node: PlanNode) -> list[int]:
        if isinstance(scan := node.fields.get("output"), ScanSummary):
            return scan.column_ids
        return [attribute.id for attribute in attributes(node)]

    def leaf(self, node: PlanNode) -> Trace:
        scan = node.fields.get("output")
        if not isinstance(scan, ScanSummary) or not _is_fully_described(scan):
            return self._leaf(node.kind, cast(JvmNode, node).jvm, len(self.output_ids(node)))
        if scan not in self._files:
            options = {"recursivefilelookup": str(scan.is_recursive)}
            files = places.files(scan.paths, scan.file_format, options)
            files = places.named(self._session, scan.table, files) if scan.table else files
            source = _LeafSource(files, has_own_schema=scan.has_own_schema)
            self._files[scan] = self._with_columns(files, source, scan.schema_json)
        return leaves.scan(*self._files[scan], scan.option_names)

    def view(self, node: PlanNode) -> ObservedDataset | None:
        return self._view(cast(JvmNode, node).jvm)

    def with_values(self, node: PlanNode) -> PlanNode:
        return node

    def _view(self, view: Jvm) -> ObservedDataset | None:
        if view.isTempView():
            return None
        name = self._session.table_name(view.desc().identifier())
        return places.view(self._session, name, scala.schema_columns(view.schema()))

    def reads_only(self, plans: list[Jvm], cause: Exception) -> Trace:
        # A JVM error's text may quote the plan, and so its literals; its class is enough.
        is_ours = isinstance(cause, UntraceablePlanError)
        trace = Trace(untraced=str(cause) if is_ours else f"{type(cause).__name__} on this plan")
        for plan in plans:
            run(self._list_reads(plan, trace))
        return trace

    def _list_reads(self, plan: Jvm, trace: Trace) -> Walk[None]:
        kind, children, earlier_reads = (
            simple_name(plan),
            scala.items(plan.children()),
            len(trace.reads),
        )
        if not children and kind not in _NAMES_ANOTHER_PLAN:
            trace.include(self._leaf(kind, plan, plan.output().size()))
        for below in (*children, *scala.items(plan.subqueries())):
            yield self._list_reads(below, trace)
        if kind == "View" and (view := self._view(plan)):
            trace.mark_through_view(view, earlier_reads)

    def _leaf(self, kind: str, leaf: Jvm, width: int) -> Trace:
        if built_in := leaves.built_in(kind, width, lambda: leaf.data().isEmpty()):
            return built_in
        if kind in ("LogicalRDD", "ExternalRDD"):
            return trace_rdd(leaf, width)
        if kind == "StreamingRelationV2" and leaf.sourceName() in leaves.GENERATING_STREAMS:
            return leaves.generated(width)
        source = _source_of(self._session, kind, leaf)
        address = places.queried_database(source.provider, source.options)
        if source.dataset is None:
            return (
                leaves.database_query(address, width)
                if address
                else leaves.unnamed_source(kind, width)
            )
        dataset, columns = self._with_columns(source.dataset, source, leaf.schema().json())
        trace = leaves.scan(dataset, columns, source.options)
        if address:
            trace.queried_databases[address] = None
        return trace

    def _with_columns(
        self, dataset: ObservedDataset, source: _LeafSource, schema_json: str
    ) -> tuple[ObservedDataset, tuple[Column, ...]]:
        """Return the dataset with its stored columns, and all the columns that its scan yields."""
        columns, stored = _scanned_columns(schema_json)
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
def _scanned_columns(schema_json: str) -> tuple[tuple[Column, ...], tuple[Column, ...]]:
    """Return all of a scan's columns, and those of them that are not Spark's metadata columns."""
    # A plan's JSON drops the metadata of its columns, which a schema's JSON keeps.
    schema = json.loads(schema_json)
    columns = columns_of(schema)
    metadata = {it["name"] for it in schema["fields"] if "__metadata_col" in it["metadata"]}
    return columns, tuple(column for column in columns if column.name not in metadata)


def _is_fully_described(scan: ScanSummary) -> bool:
    """Return whether a scan's summary is enough, so that the JVM need not be asked."""
    name = format_name(scan.file_format)
    if scan.table:
        # Spark scans a Hive table as plain files, and may leave a name or a path to be completed.
        is_complete = len(scan.table) == 3 and any(":/" in it for it in scan.paths)
        if not is_complete or format_name(scan.provider) != name:
            return False
    return name.isalpha() and name not in places.KEEPS_CORRUPT_RECORDS


def attributes(node: PlanNode) -> list[PlanNode]:
    if node.fields.get("output") is None:
        node.fields["output"] = read_expressions(cast(JvmNode, node).jvm.output())
    return list(node.fields["output"])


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
        has_own_schema = table is None and _has_own_schema(relation.location())
        return _LeafSource(
            dataset, scala.options_of(relation.options()), has_own_schema=has_own_schema
        )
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
