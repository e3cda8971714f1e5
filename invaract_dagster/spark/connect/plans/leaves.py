"""Identifies the dataset that each leaf of a printed plan reads. The text itself has no paths."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property, partial

from pyspark.errors import PySparkException

from invaract_dagster.contract.locations import before_first_glob, has_glob, segments_below
from invaract_dagster.contract.names import Name
from invaract_dagster.spark import iceberg, places
from invaract_dagster.spark.connect import protos
from invaract_dagster.spark.connect.explain.operators import leaf_columns
from invaract_dagster.spark.connect.explain.outline import FileScan, Line, UnreadablePlanError
from invaract_dagster.spark.connect.explain.values import Strings, with_values
from invaract_dagster.spark.connect.plans.literals import Sanitized
from invaract_dagster.spark.connect.plans.views import Views, outermost_view, readers_behind
from invaract_dagster.spark.connect.protos import Proto
from invaract_dagster.spark.connect.server import Server
from invaract_dagster.spark.connect.tables import existing_table
from invaract_dagster.spark.lineage import leaves
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.spark.sql.reader import parse_name
from invaract_dagster.writes.model import UNKNOWN_TYPE, Column, NameOrigins, ObservedDataset

_STATES_ITS_SCHEMA = ("parquet", "orc", "avro", "delta")
_CHANGELOG = re.compile(r"_commit_snapshot_id#.*[.#]changes$")
_TABLE_NAME = {
    "Relation": re.compile(r"([\w.]+)\["),
    "RelationV2": re.compile(r"\[.*#\d+L?\] (\w+\.[\w.`-]+)(?: |$)"),
    "HiveTableRelation": re.compile(r"\[([\w.`]+), "),
}


class Leaves:
    """The `PlanSource` of a printed plan. `tagged` has the request's sources, by their aliases."""

    def __init__(
        self,
        server: Server,
        scans: Mapping[int, FileScan],
        tagged: Mapping[str, Proto],
        checkpoints: Mapping[str, Trace | UnreadablePlanError],
        literals: Sanitized,
    ) -> None:
        self._literals = literals
        self.views = Views(server)
        self._server, self._scans = server, scans
        self._tagged, self._checkpoints = tagged, checkpoints
        self._has_collation = cache(self._plan_has_collation)
        self._table = cache(self._described_table)

    def leaf(self, node: PlanNode) -> Trace:
        return self.trace(node["line"])

    def view(self, node: PlanNode) -> ObservedDataset | None:
        return self.views.permanent(node["line"])

    def output_ids(self, node: PlanNode) -> list[int]:
        return [column.id for column in node["output"]]

    def with_values(self, node: PlanNode) -> PlanNode:
        # A view's literals are not in the request, so nothing is known of them.
        strings = None if outermost_view(node["line"]) else self._strings
        return with_values(node, strings, may_be_collated=self._may_be_collated(node["line"]))

    @cached_property
    def _strings(self) -> Strings:
        return Strings(self._literals.strings, self._literals.changed_strings)

    def _plan_has_collation(self, root: Line) -> bool:
        lines = (it.arguments.lower() for it in root.descendants())
        return self._server.has_seen_collation or any("collat" in it for it in lines)

    def _may_be_collated(self, line: Line) -> bool:
        return self._has_collation([line, *line.ancestors()][-1])

    def trace(self, line: Line) -> Trace:
        width = 1 if line.operator == "Range" else len(leaf_columns(line))
        has_no_rows = partial(line.arguments.startswith, "<empty>")
        if built_in := leaves.built_in(line.operator, width, has_no_rows):
            return built_in
        relation = self._relation_behind(line)
        if line.operator == "LogicalRDD":
            return self._checkpoint(relation, [column.name for column in leaf_columns(line)])
        if relation is None:
            dataset = self._named(line) or self._hidden_files(line)
            return self._scan(line, dataset, dataset.columns or (), {})
        source = relation.read.data_source
        if source.format in leaves.GENERATING_STREAMS:
            return leaves.generated(width)
        options = protos.lowered(source.options)
        if address := places.queried_database(source.format, options):
            return leaves.database_query(address, width)
        if (found := self._read(source)) is None:
            return leaves.unnamed_source(line.operator, width)
        if any(map(has_glob, found.paths)):
            found = self._with_globs_expanded(found, relation)
        columns = self._server.columns(relation)
        return self._scan(line, found, columns, options, has_own_schema=bool(source.schema))

    def _scan(
        self,
        line: Line,
        dataset: ObservedDataset,
        columns: tuple[Column, ...],
        options: Mapping[str, str],
        *,
        has_own_schema: bool = False,
    ) -> Trace:
        stored = {column.name: column for column in columns}
        names = [column.name for column in leaf_columns(line)]
        # Beside its stored columns, a scan yields those of its metadata, such as `_metadata`.
        if columns and any(name not in stored and name[:1] != "_" for name in names):
            raise UnreadablePlanError(f"the columns printed for {dataset.location} are not its own")
        read = places.as_read(
            self._server,
            dataset,
            columns,
            options,
            has_own_schema=has_own_schema or dataset.schema_is_asserted,
            is_change_feed=dataset.format == "iceberg"
            and _CHANGELOG.search(line.arguments) is not None,
        )
        yielded = [stored.get(name) or Column(name=name, type=UNKNOWN_TYPE) for name in names]
        return leaves.scan(read, yielded, options)

    def _with_globs_expanded(self, dataset: ObservedDataset, relation: Proto) -> ObservedDataset:
        scan = next(iter(self._server.explain(relation).scans.values()), None)
        return dataset.model_copy(update={"paths": scan.paths}) if scan else dataset

    def _relation_behind(self, line: Line) -> Proto | None:
        aliases = (it.arguments for it in line.ancestors() if it.operator == "SubqueryAlias")
        return next((self._tagged[alias] for alias in aliases if alias in self._tagged), None)

    def _checkpoint(self, relation: Proto | None, names: list[str]) -> Trace:
        if relation is None and self._checkpoints:
            raise UnreadablePlanError("a view hides which checkpoint it reads")
        known = relation and self._checkpoints.get(relation.cached_remote_relation.relation_id)
        if isinstance(known, UnreadablePlanError):
            raise UnreadablePlanError(*known.args)
        if known:
            return leaves.checkpoint(known, len(names))
        trace = leaves.opaque(leaves.RDD, len(names))
        trace.name_origins = NameOrigins(untraced=tuple(names))
        return trace

    def _read(self, source: Proto) -> ObservedDataset | None:
        provider = source.format or self._server.facts.default_format
        options = protos.lowered(source.options)
        paths = (*source.paths, *([options["path"]] if "path" in options else ()))
        if provider == "iceberg" and paths and "/" not in paths[0]:
            return self._table(parse_name(paths[0]))
        if provider == "iceberg" and paths:
            path, _, suffix = paths[0].partition("#")
            table = places.files((self._server.qualified_path(path),), provider, options)
            return iceberg.part_of(table, suffix, options)
        if paths:
            return places.files(tuple(map(self._server.qualified_path, paths)), provider, options)
        return places.from_options(self._server, provider, options)

    def _named(self, line: Line) -> ObservedDataset | None:
        if line.operator.startswith("StreamingRelation") and (alias := line.parent):
            is_named = alias.operator == "SubqueryAlias" and alias.arguments.count(".") > 1
            return self._table(parse_name(alias.arguments)) if is_named else None
        pattern = _TABLE_NAME.get(line.operator)
        name = pattern.match(line.arguments) if pattern else None
        return self._table(parse_name(name[1])) if name else None

    def _described_table(self, name: Name) -> ObservedDataset:
        if (table := existing_table(self._server, name)) is None:
            raise UnreadablePlanError(f"the server cannot describe {'.'.join(name)}")
        dataset = table.dataset
        if len(name) > 3 and iceberg.is_suffix(name[-1]):
            whole = existing_table(self._server, name[:-1])
            if whole and whole.dataset.format == "iceberg":
                dataset = iceberg.part_of(whole.dataset, name[-1], {})
        return dataset.model_copy(update={"columns": table.columns})

    def _hidden_files(self, line: Line) -> ObservedDataset:
        """Describe files behind a view or named in SQL, which only the physical plan locates."""
        columns, view = leaf_columns(line), outermost_view(line)
        scan = next((self._scans[it.id] for it in columns if it.id in self._scans), None)
        scan = scan or (self.views.scan_of(view, line) if view else None)
        if scan is None:
            raise UnreadablePlanError(f"the plan does not say where a {line.operator} reads from")
        shown = self.views.columns_by_id(view) if view else {}
        known = {it.name: shown[it.id] for it in columns if it.id in shown}
        names = [it.name for it in columns if it.name != "_metadata"]
        in_files = self._columns_in_files(scan)
        if in_files and list(in_files) == names:
            known = {**in_files, **known}
        stored = tuple(known.get(it) or Column(name=it, type=UNKNOWN_TYPE) for it in names)
        reader = self._reader_of(line, scan)
        # Where the view's reader is not known, columns that the files lack came from its schema.
        is_asserted = bool(reader and reader.schema) or (
            in_files is not None
            and scan.format != "delta"
            and any(
                it.name not in in_files or it.type not in (UNKNOWN_TYPE, in_files[it.name].type)
                for it in stored
            )
        )
        options = protos.lowered(reader.options) if reader else {}
        return places.files(scan.paths, scan.format, options).model_copy(
            update={"columns": stored, "csv": None, "schema_is_asserted": is_asserted}
        )

    def _reader_of(self, line: Line, scan: FileScan) -> Proto | None:
        """Return the reader of a scan behind a view, if the guard saw the view being made."""
        for source in readers_behind(line):
            folders = map(before_first_glob, (self._read(source) or ObservedDataset()).paths)
            if any(segments_below(it, path) is not None for it in folders for path in scan.paths):
                return source
        return None

    def _columns_in_files(self, scan: FileScan) -> dict[str, Column] | None:
        with suppress(PySparkException):
            if scan.format in _STATES_ITS_SCHEMA:
                stored = self._server.columns(protos.files_relation(scan.format, scan.paths))
                return {column.name: column for column in stored}
        return None
