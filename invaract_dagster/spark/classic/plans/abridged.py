"""Makes a copy of a plan that is quick to turn into JSON.

Half of a plan's JSON is the columns of the tables and views that it scans. The copy drops each
temporary view's description, and replaces each scan with one short text that also saves later calls
to the JVM. Nodes are swapped one for one, so positions in the copy and the plan agree.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PySparkException

from invaract_dagster.spark.classic.jvm.handles import Handles
from invaract_dagster.spark.classic.jvm.objects import PATH_CLASS, Jvm, scala_object

_log = logging.getLogger("invaract_dagster")
_EXPRESSIONS = "org.apache.spark.sql.catalyst.expressions"
_LOGICAL = "org.apache.spark.sql.catalyst.plans.logical"
_SOURCES = "org.apache.spark.sql.execution.datasources"
_RELATION, _FILES = f"{_SOURCES}.LogicalRelation", f"{_SOURCES}.HadoopFsRelation"
_LISTED_FILES = f"{_SOURCES}.PartitioningAwareFileIndex"
_CATALOG = "org.apache.spark.sql.catalyst.catalog"
_TABLE = f"{_CATALOG}.CatalogTable"
_VIEW = f"{_LOGICAL}.View"
# Any leaf that holds one string would serve, and any operator that holds only its child.
_SCAN_STAND_IN, _VIEW_STAND_IN = f"{_SOURCES}.RefreshResource", f"{_LOGICAL}.ReturnAnswer"
_SEPARATOR, _NAME_SEPARATOR = "\x00", "\x02"
# By Spark's estimate of a value's size, this is a struct of 20 texts or of 50 longs.
_WIDE_BYTES = 400
TYPE_LEFT_OUT = "interval"
"""Stands in for a wide type. Any would serve, since such a column's real type is asked for."""


@dataclass(frozen=True)
class ScanSummary:
    """The facts that the copy keeps of a `LogicalRelation`."""

    column_ids: list[int] = field(compare=False)
    schema_json: str
    file_format: str
    """The format's class; empty for a source that is not files."""
    paths: tuple[str, ...]
    """The folder of a catalog's table, or else the paths that the reader was given."""
    table: tuple[str, ...]
    provider: str
    """The name of a catalog's table, and the format that the catalog gives it."""
    is_recursive: bool
    has_own_schema: bool
    option_names: tuple[str, ...]


def abridged(plan: Jvm) -> Jvm:
    try:
        return plan.transformDownWithSubqueries(_abridger(SparkContext._gateway))
    except (Py4JJavaError, PySparkException):
        # An operator may check its child's columns as it is copied, and a stand-in has none.
        _log.debug("could not abridge a plan", exc_info=True)
        return plan


def without_wide_types(handles: Handles) -> Jvm:
    """Build the function that gives each wide column of a tree the type `TYPE_LEFT_OUT`.

    The JSON spells a column's whole type at each use. So selecting every field of a struct would
    take the square of their number. A tree that reads no field is returned as it is.
    """
    chain, method, bound = handles.chain, handles.method, handles.with_arguments
    types, column = "org.apache.spark.sql.types", f"{_EXPRESSIONS}.AttributeReference"
    trees, rule = "org.apache.spark.sql.catalyst.trees", "scala.PartialFunction"
    same = handles.identity()
    sizes = scala_object("scala.collection.immutable.Range", same).apply(0, _WIDE_BYTES)
    is_narrow = chain(
        method(column, "dataType"),
        method(f"{types}.DataType", "defaultSize"),
        method("scala.collection.immutable.Range", "contains", "java.lang.Object").bindTo(sizes),
    )
    retyped = bound(
        method(column, "withDataType", f"{types}.DataType"),
        scala_object(f"{types}.CalendarIntervalType", same),
    )
    narrowing = handles.partial_function({column: handles.choice(is_narrow, same, retyped)})
    plan = "org.apache.spark.sql.catalyst.plans.QueryPlan"
    narrowed = handles.choice(
        handles.is_instance(plan),
        bound(method(plan, "transformAllExpressionsWithSubqueries", rule), narrowing),
        bound(method(f"{trees}.TreeNode", "transformUp", rule), narrowing),
    )
    reads_a_field = bound(
        method(f"{trees}.TreePatternBits", "containsPattern", "scala.Enumeration$Value"),
        scala_object(f"{trees}.TreePattern", same).EXTRACT_VALUE(),
    )
    return handles.choice(reads_a_field, narrowed, same)


def is_scan(fields: dict[str, Any]) -> bool:
    """Return whether a node of the JSON stands in for a scan."""
    return bool(fields["class"] == _SCAN_STAND_IN)


def summary_of(text: str) -> ScanSummary:
    """Read the one text that the stand-in of a scan holds."""
    ids, schema_json, file_format, flags, options, *place = text.split(_SEPARATOR)
    table, provider, *paths = place
    return ScanSummary(
        list(map(int, ids.split())),
        schema_json,
        file_format,
        tuple(filter(None, paths)),
        tuple(filter(None, table.split(_NAME_SEPARATOR))),
        provider,
        is_recursive="R" in flags,
        has_own_schema="S" in flags,
        option_names=tuple(filter(None, options.split(_NAME_SEPARATOR))),
    )


@lru_cache(maxsize=1)
def _abridger(gateway: Jvm) -> Jvm:
    """Build the partial function from an operator to its stand-in. It retains no plan."""
    handles = Handles(gateway)
    chain, method = handles.chain, handles.method
    scan = chain(_scan_as_text(handles), handles.constructor(_SCAN_STAND_IN, "java.lang.String"))
    bare = chain(
        method(_VIEW, "child"), handles.constructor(_VIEW_STAND_IN, f"{_LOGICAL}.LogicalPlan")
    )
    view = handles.choice(chain(method(_VIEW, "isTempView")), bare, handles.identity())
    return handles.partial_function({_RELATION: scan, _VIEW: view})


def _scan_as_text(handles: Handles) -> Jvm:
    chain, method = handles.chain, handles.method
    column_id = chain(
        method(f"{_EXPRESSIONS}.NamedExpression", "exprId"), method(f"{_EXPRESSIONS}.ExprId", "id")
    )
    each = method("scala.collection.Iterator", "map", "scala.Function1")
    column_ids = chain(
        method(_RELATION, "output"),
        method("scala.collection.Iterable", "iterator"),
        handles.with_arguments(each, handles.function(column_id)),
        _as_text(handles, "scala.collection.Iterator", " "),
    )
    schema = chain(
        method(_RELATION, "schema"), method("org.apache.spark.sql.types.DataType", "json")
    )
    return handles.joined(_SEPARATOR, column_ids, schema, _files_as_text(handles))


def _files_as_text(handles: Handles) -> Jvm:
    chain, method = handles.chain, handles.method
    relation = method(_RELATION, "relation")
    table, nothing = method(_RELATION, "catalogTable"), handles.constant("")
    file_format = chain(
        relation,
        method(_FILES, "fileFormat"),
        method("java.lang.Object", "getClass"),
        method("java.lang.Class", "getName"),
    )
    index = chain(relation, method(_FILES, "location"))
    paths = chain(
        index,
        method(f"{_SOURCES}.FileIndex", "rootPaths"),
        _as_text(handles, "scala.collection.Iterable", _SEPARATOR),
    )
    place = handles.choice(
        chain(table, method("scala.Option", "isEmpty")),
        handles.joined(_SEPARATOR, nothing, nothing, paths),
        chain(table, method("scala.Option", "get"), _table_as_text(handles)),
    )
    options = chain(
        relation,
        method(_FILES, "options"),
        method("scala.collection.Map", "keysIterator"),
        _as_text(handles, "scala.collection.Iterator", _NAME_SEPARATOR),
    )
    flags = chain(index, _flags_as_text(handles))
    return handles.choice(
        chain(relation, handles.is_instance(_FILES)),
        handles.joined(_SEPARATOR, file_format, flags, options, place),
        handles.constant(_SEPARATOR * 4),
    )


def _table_as_text(handles: Handles) -> Jvm:
    """Build the function that gives a catalog table's name, provider and folder."""
    chain, method = handles.chain, handles.method

    def if_stated(option: Jvm, *steps: Jvm) -> Jvm:
        value = chain(option, method("scala.Option", "get"), *steps)
        is_stated = chain(option, method("scala.Option", "isDefined"))
        return handles.choice(is_stated, value, handles.constant(""))

    name = chain(
        method(_TABLE, "identifier"),
        method("org.apache.spark.sql.catalyst.TableIdentifier", "nameParts"),
        _as_text(handles, "scala.collection.Iterable", _NAME_SEPARATOR),
    )
    folder = if_stated(
        chain(method(_TABLE, "storage"), method(f"{_CATALOG}.CatalogStorageFormat", "locationUri")),
        handles.constructor(PATH_CLASS, "java.net.URI"),
        method("java.lang.Object", "toString"),
    )
    return handles.joined(_SEPARATOR, name, if_stated(method(_TABLE, "provider")), folder)


def _flags_as_text(handles: Handles) -> Jvm:
    """Build the function that gives `R` for a recursive file index, and `S` for a given schema."""
    chain, method, nothing = handles.chain, handles.method, handles.constant("")
    is_recursive = chain(method(_LISTED_FILES, "recursiveFileLookup"))
    has_schema = chain(
        handles.field(_LISTED_FILES, "userSpecifiedSchema"), method("scala.Option", "isDefined")
    )
    flags = handles.joined(
        "",
        handles.choice(is_recursive, handles.constant("R"), nothing),
        handles.choice(has_schema, handles.constant("S"), nothing),
    )
    return handles.choice(handles.is_instance(_LISTED_FILES), flags, nothing)


def _as_text(handles: Handles, collection: str, separator: str) -> Jvm:
    join = handles.method(collection, "mkString", "java.lang.String")
    return handles.with_arguments(join, separator)
