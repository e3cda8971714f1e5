"""Tracing a query whose plan is in the JVM."""

from __future__ import annotations

import json
import logging
from typing import cast

from invaract_dagster.spark import places, readers
from invaract_dagster.spark.classic.abridged import Scan
from invaract_dagster.spark.classic.jvm import Jvm, items, schema_columns, simple_name
from invaract_dagster.spark.classic.plan_json import JvmNode, read_expressions, read_query
from invaract_dagster.spark.classic.rdds import trace_rdd
from invaract_dagster.spark.classic.session import Session
from invaract_dagster.spark.classic.sources import Source, source_of
from invaract_dagster.spark.lineage import leaves
from invaract_dagster.spark.lineage.operators import trace_plan
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.lineage.tree import Node, Walk, run
from invaract_dagster.spark.schema import columns_of
from invaract_dagster.spark.session_facts import format_name
from invaract_dagster.writes.model import Column, ObservedDataset

_log = logging.getLogger("invaract_dagster")
_NAMES_ANOTHER_PLAN = frozenset({"CTERelationRef", "UnionLoopRef"})


def trace_query(session: Session, plan: Jvm) -> Trace:
    """Where lineage cannot be drawn, the trace still lists what is read, and says why."""
    source = JvmPlanSource(session)
    try:
        return trace_plan(read_query(plan), source)
    except Exception as error:
        _log.debug("could not trace a plan", exc_info=True)
        return source.reads_only([plan], error)


class JvmPlanSource:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._files: dict[tuple[object, ...], tuple[ObservedDataset, tuple[Column, ...]]] = {}

    def output_ids(self, node: Node) -> list[int]:
        if isinstance(scan := node.fields.get("output"), Scan):
            return scan.column_ids
        return [attribute.id for attribute in attributes(node)]

    def leaf(self, node: Node) -> Trace:
        scan = node.fields.get("output")
        if not isinstance(scan, Scan) or not _says_enough(scan):
            return self._leaf(node.kind, cast(JvmNode, node).jvm, len(self.output_ids(node)))
        options = {"recursivefilelookup": str(scan.is_recursive)}
        key = (
            scan.file_format,
            scan.paths,
            scan.schema_json,
            scan.is_recursive,
            scan.has_own_schema,
        )
        if key not in self._files:
            files = places.files(scan.paths, scan.file_format, options)
            source = Source(files, has_own_schema=scan.has_own_schema)
            self._files[key] = self._with_columns(files, source, scan.schema_json)
        return leaves.scan(*self._files[key])

    def view(self, node: Node) -> ObservedDataset | None:
        return self._view(cast(JvmNode, node).jvm)

    def _view(self, view: Jvm) -> ObservedDataset | None:
        if view.isTempView():
            return None
        name = self._session.table_name(view.desc().identifier())
        return places.view(self._session, name, schema_columns(view.schema()))

    def reads_only(self, plans: list[Jvm], cause: Exception) -> Trace:
        # A JVM error's text may quote the plan, and so its literals; its class is enough.
        is_ours = type(cause).__name__ == "UntraceablePlanError"
        trace = Trace(untraced=str(cause) if is_ours else f"{type(cause).__name__} on this plan")
        for plan in plans:
            run(self._list_reads(plan, trace))
        return trace

    def _list_reads(self, plan: Jvm, trace: Trace) -> Walk[None]:
        kind, children, earlier_reads = simple_name(plan), items(plan.children()), len(trace.reads)
        if not children and kind not in _NAMES_ANOTHER_PLAN:
            trace.include(self._leaf(kind, plan, plan.output().size()))
        for below in (*children, *items(plan.subqueries())):
            yield self._list_reads(below, trace)
        if kind == "View" and (view := self._view(plan)):
            trace.put_behind(view, earlier_reads)

    def _leaf(self, kind: str, leaf: Jvm, width: int) -> Trace:
        if kind in leaves.GENERATORS:
            return leaves.generated(width)
        if kind in ("LocalRelation", "CommandResult"):
            is_empty = kind == "LocalRelation" and leaf.data().isEmpty()
            return leaves.local_rows(width, is_empty=is_empty)
        if kind == "Transpose":
            return leaves.opaque(leaves.TRANSPOSED, width)
        if kind in ("LogicalRDD", "ExternalRDD"):
            return trace_rdd(leaf.rdd(), width)
        if kind == "StreamingRelationV2" and leaf.sourceName() in leaves.GENERATING_STREAMS:
            return leaves.generated(width)
        source = source_of(self._session, kind, leaf)
        address = places.queried_database(source.provider, source.options)
        if source.dataset is None:
            return (
                leaves.database_query(address, width) if address else leaves.nameless(kind, width)
            )
        trace = leaves.scan(*self._with_columns(source.dataset, source, leaf.schema().json()))
        if address:
            trace.queried_databases[address] = None
        return trace

    def _with_columns(
        self, dataset: ObservedDataset, source: Source, schema_json: str
    ) -> tuple[ObservedDataset, tuple[Column, ...]]:
        """The dataset with the columns that it stores, and all the columns that its scan yields."""
        # A plan's JSON drops the metadata of its columns, which a schema's JSON keeps.
        schema = json.loads(schema_json)
        columns = columns_of(schema)
        metadata = {it["name"] for it in schema["fields"] if "__metadata_col" in it["metadata"]}
        read = readers.as_read(
            self._session,
            dataset,
            (column for column in columns if column.name not in metadata),
            source.options,
            has_own_schema=source.has_own_schema,
            is_change_feed=source.is_change_feed,
        )
        return read, columns


def _says_enough(scan: Scan) -> bool:
    """Whether a scan's summary describes it. For the others, the JVM must be asked."""
    name = format_name(scan.file_format)
    return name.isalpha() and name not in readers.KEEPS_CORRUPT_RECORDS


def attributes(node: Node) -> list[Node]:
    if node.fields.get("output") is None:
        node.fields["output"] = read_expressions(cast(JvmNode, node).jvm.output())
    return list(node.fields["output"])
