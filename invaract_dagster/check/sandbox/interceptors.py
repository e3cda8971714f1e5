"""Acts on each call by which a job names data, before Spark or the guard sees it.

It builds the stand-in that the call needs, gives a table its name in the sandbox, and stops the
job before it reaches anything else.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyspark.sql.types import StructField, StructType

from invaract_dagster.check.confinement.rules import Rules
from invaract_dagster.check.sandbox.catalog import StandInCatalog
from invaract_dagster.check.sandbox.earlier_objects import EarlierObjects, refuse_real_sources
from invaract_dagster.check.sandbox.file_system_calls import FILE_SYSTEM_METHODS, redirect
from invaract_dagster.check.sandbox.file_systems import StandInFileSystems
from invaract_dagster.check.sandbox.formats import OPT_OUT, PATH_FORMATS, require_hadoop_file_format
from invaract_dagster.check.sandbox.job_calls import JobCall
from invaract_dagster.check.sandbox.jobs import SandboxJob
from invaract_dagster.check.sandbox.outside_effects import (
    INSTANCE_METHODS,
    refuse_outside_effect,
    static_effect,
)
from invaract_dagster.check.sandbox.schemas import struct_type
from invaract_dagster.check.sandbox.sql import JAVA_CALLERS, SqlName, SqlText
from invaract_dagster.check.sandbox.stand_ins import Access, StandIns
from invaract_dagster.contract.locations import canonical_location
from invaract_dagster.spark.classic.commands.query_writes import save_mode
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import (
    Jvm,
    class_name,
    is_jvm_object,
    java_class,
    private_field,
)
from invaract_dagster.spark.places import Name, quoted

_READERS = ("DataFrameReader", "DataStreamReader")
_WRITERS = ("DataFrameWriter", "DataStreamWriter")
_CATALOGS = ("Catalog", "CatalogImpl")
_DELTA_TABLE = "io.delta.tables.DeltaTable"
_OUTPUT_FORMAT_KEYS = (
    "mapred.output.format.class",
    "mapreduce.job.outputformat.class",
    "mapreduce.outputformat.class",
)
_PRINTED_JAVA_CALL = re.compile(r"\w+\('?([\w$]+(?:\.[\w$]+)+)'?, '?(\w+)'?[,)]")
_SQL_USES = {
    "read": Access("read"),
    "change": Access("change"),
    "change rows": Access("change", needs_row_changes=True),
    "create": Access("create"),
}


class Interceptors:
    """Intercepts the calls of one job. `METHODS` maps a JVM method's name to what is done."""

    def __init__(
        self,
        job: SandboxJob,
        stand_ins: StandIns,
        catalog: StandInCatalog,
        files: StandInFileSystems,
        fields: dict[tuple[str, str], Jvm],
        earlier: EarlierObjects,
        rules: Rules | None,
    ) -> None:
        self._job, self._stand_ins, self._catalog, self._files = job, stand_ins, catalog, files
        self._fields, self._earlier, self._rules = fields, earlier, rules

    def intercept(self, call: JobCall) -> None:
        earlier = self._earlier.unexamined_in(call)
        for value in earlier:
            if not self._files.is_file_system(value):
                self._earlier.examine(self._job, value)
        refuse_outside_effect(self._job, call, self._rules)
        if earlier or _may_use_file_system(call):
            redirect(call, self._files)
        if action := METHODS.get(call.method):
            action(self, call)

    def files(self, call: JobCall) -> None:
        """Act on a reader or a writer that is told its path, or is started."""
        if call.owner not in (*_READERS, *_WRITERS):
            return
        is_generic = call.method in ("load", "save", "start")
        provider = self._provider(call) if is_generic else call.method
        options = scala.options_of(self._value(call.receiver, "extraOptions"))
        use = self._use(call, provider or self._catalog.session.facts.default_format, options)
        paths = [it for argument in call.arguments for it in _texts_in(argument)]
        paths = paths or [options[it] for it in ("path",) if it in options]
        for path in paths if use.format in PATH_FORMATS else ():
            self._stand_ins.for_path(path, use)
        if paths and use.format == "csv" and use.kind == "read" and use.columns is None:
            self._declare_inferred_types(call, paths[0], options)

    def table(self, call: JobCall) -> None:
        """Act on a call whose first argument is a table's name."""
        if call.owner in _WRITERS:
            options = scala.options_of(self._value(call.receiver, "extraOptions"))
            use = self._use(call, self._provider(call), options)
            if call.method == "insertInto":
                use = Access("change")
            elif "path" in options and use.kind != "create":
                use = replace(use, kind="create")
        elif call.owner in (*_READERS, "SparkSession") and call.method == "table":
            use = Access("read")
        elif call.owner in _CATALOGS:
            self._catalog_table(call)
            return
        elif call.owner == "DeltaTableBuilder":
            use = Access("create")
        else:
            return
        call.arguments[0] = self._table(call.arguments[0], use)

    def writer_v2(self, call: JobCall) -> None:
        """Rename the table of `writeTo` or `mergeInto`. Only its last call shows how it is used."""
        if call.owner == "Dataset":
            use = Access("create" if call.method == "writeTo" else "change", needs_row_changes=True)
            parts = self._parsed(call.arguments[0])
            if call.method == "writeTo" and not _is_path(parts):
                self._catalog.create_database(self._catalog.full_name(parts)[:-1])
                call.arguments[0] = quoted(self._catalog.stored_name(parts))
            else:
                call.arguments[0] = self._table(call.arguments[0], use)

    def written_v2(self, call: JobCall) -> None:
        if call.owner != "DataFrameWriterV2":
            return
        provider = scala.optional(self._value(call.receiver, "provider"))
        name = self._format(provider) if provider else None
        parts = scala.texts(self._value(call.receiver, "tableName"))
        kind: Any = "create" if call.method.startswith("create") else "change"
        stored = parts if _is_path(parts) else (*self._catalog.namespace_of(parts[0]), *parts[1:])
        self._prepare(stored, Access(kind, name, needs_row_changes=True))

    def delta_table(self, call: JobCall) -> None:
        if call.owner != _DELTA_TABLE:
            return
        at = next(at for at, each in enumerate(call.arguments) if isinstance(each, str))
        use = Access("change", "delta", needs_row_changes=call.method != "isDeltaTable")
        if call.method == "forName":
            call.arguments[at] = self._table(call.arguments[at], use)
        else:
            self._stand_ins.for_path(call.arguments[at], use)

    def namespace(self, call: JobCall) -> None:
        if call.owner not in _CATALOGS:
            return
        if call.method == "currentCatalog":
            call.answer.append(self._catalog.current_catalog)
        elif call.method == "currentDatabase":
            call.answer.append(".".join(self._catalog.full_name(("",))[1:-1]))
        elif call.method == "setCurrentCatalog":
            self._catalog.use_catalog(call.arguments[0])
            call.answer.append(None)
        elif call.arguments:
            namespace = self._catalog.full_namespace(self._parsed(call.arguments[0]))
            call.arguments[0] = self._catalog.create_database(namespace)
            if call.method == "setCurrentDatabase":
                self._catalog.use_namespace(namespace)

    def sql(self, call: JobCall) -> None:
        if call.owner != "SparkSession":
            return
        text = call.arguments[0]
        if "${" in text:
            variables = java_class(
                "org.apache.spark.sql.internal.VariableSubstitution", call.receiver
            )
            text = variables().substitute(text)
        named = call.arguments[-1] if isinstance(call.arguments[-1], dict) else {}
        # Spark 4 prints a literal's text in quotes, and Spark 3.5 without.
        statement = SqlText(text, {key: it.toString().strip("'") for key, it in named.items()})
        self._refuse_outside_effects(statement)
        if statement.keywords[:1] == ["USE"] or statement.keywords[:2] == ["SET", "CATALOG"]:
            call.arguments[0] = self._use_statement(statement)
            return
        names = list(statement.names())
        tables = [it.parts for it in names if it.role in _SQL_USES and len(it.parts) > 1]
        # Reads come first, so that a dataset which a statement reads and writes has rows.
        ordered = sorted(names, key=lambda it: it.role != "read")
        renamed = {it: self._in_sql(it, tables) for it in ordered}
        for name in reversed(names):
            if renamed[name] != name.parts:
                text = text[: name.start] + quoted(renamed[name]) + text[name.end :]
        call.arguments[0] = text

    def hadoop_path(self, call: JobCall) -> None:
        """Make an input exist for a job that looks for its files before it reads them."""
        if self._files.is_file_system(call.receiver) and is_jvm_object(call.arguments[0]):
            path = call.arguments[0].toString()
            if (declared := self._stand_ins.declared_at(path)) and declared.is_own_input:
                self._stand_ins.for_path(path, Access("change"))

    def rdd_files(self, call: JobCall) -> None:
        if call.owner == "JavaSparkContext":
            self._stand_ins.for_path(call.arguments[0], Access("read"))

    def hadoop_format(self, call: JobCall) -> None:
        """Act on an RDD that is read or saved with one of Hadoop's formats."""
        if not call.owner.endswith("PythonRDD") or call.receiver is not None:
            self._job.stop(f"the job calls the JVM's {call.method} by itself", OPT_OUT)
        if call.method.endswith("Dataset"):
            shared = self._catalog.session.jvm.sparkContext().hadoopConfiguration()
            named = (call.arguments[2].get(it) or shared.get(it) for it in _OUTPUT_FORMAT_KEYS)
            formats = [it for it in named if it]
        else:
            texts = [it for it in call.arguments if isinstance(it, str)]
            formats = [texts[1] if call.method.endswith("File") else texts[0]]
        for format_class in formats:
            require_hadoop_file_format(self._job, format_class)

    def expressions(self, call: JobCall) -> None:
        """Act on a call that takes expressions as SQL text."""
        is_list = call.method == "selectExpr"
        for text in _texts_in(call.arguments[0]) if is_list else call.arguments[:1]:
            if isinstance(text, str) and any(it in text.lower() for it in JAVA_CALLERS):
                self._refuse_java_calls(SqlText(text))

    def java_caller(self, call: JobCall) -> None:
        """Act on a column that calls a Java method, once Spark can print its arguments."""

        def examine(column: Jvm) -> None:
            printed = _PRINTED_JAVA_CALL.match(column.toString())
            self._refuse_java_call((printed[1], printed[2]) if printed else None)

        name = call.arguments[0] if call.method.startswith("call") else call.method
        if call.owner.endswith(".functions") and name.lower() in JAVA_CALLERS:
            call.afterwards = examine

    def added_file(self, call: JobCall) -> None:
        """Let a job ship local code to its workers, which Spark copies without Hadoop."""
        location = canonical_location(call.arguments[0])
        if not Path(location).exists():
            self._job.stop(f"the job adds {location} to Spark, which is no local file", OPT_OUT)
        marker = self._files.local_path(self._catalog.session.qualified_path(location))
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.mkdir(exist_ok=True) if Path(location).is_dir() else marker.touch()

    def jdbc(self, call: JobCall) -> None:
        self._format("jdbc")

    def new_session(self, call: JobCall) -> None:
        if call.owner == "SparkSession":
            call.afterwards = self._catalog.confine

    def awaited(self, call: JobCall) -> None:
        """End a stream once it has read its stand-ins, since no more rows will come."""
        is_manager = call.owner == "StreamingQueryManager"
        if is_manager or call.owner == "StreamingQueryWrapper":
            for stream in call.receiver.active() if is_manager else [call.receiver]:
                if stream.isActive():
                    stream.processAllAvailable()
                    stream.stop()

    def _refuse_outside_effects(self, statement: SqlText) -> None:
        if statement.runs_script():
            self._job.stop("the job runs TRANSFORM, which starts a process", OPT_OUT)
        self._refuse_java_calls(statement)
        for provider in statement.providers():
            self._format(provider)
        if statement.has("STORED", "AS") or statement.has("STORED", "BY"):
            self._format("hive")
        if statement.keywords[:1] == ["CREATE"] and "'jdbc:" in statement.text.replace('"', "'"):
            self._format("jdbc")
        for words in ("EXECUTE IMMEDIATE", "ADD JAR", "ADD FILE", "ADD ARCHIVE", "LOAD DATA"):
            if statement.has(*words.split()) and "ALTER" not in statement.keywords:
                self._job.stop(f"the job runs {words}, which could reach real data", OPT_OUT)

    def _refuse_java_calls(self, statement: SqlText) -> None:
        for names in statement.java_calls():
            self._refuse_java_call(names)

    def _refuse_java_call(self, names: tuple[str, str] | None) -> None:
        if names is None:
            self._job.stop("the job's SQL calls a Java method that no literal names", OPT_OUT)
        if static_effect(*names):
            self._job.stop(
                f"the job's SQL calls {'.'.join(names)}, which could reach real data", OPT_OUT
            )

    def _use_statement(self, statement: SqlText) -> str:
        words = [it for it in statement.tokens[1:] if it.keyword != ";"]
        has_kind = len(words) > 1 and words[1].text != "."
        parts = self._parsed(statement.text[words[has_kind].start : words[-1].end].strip("'\""))
        is_catalog = len(parts) == 1 and self._stand_ins.is_catalog(parts[0])
        if words[0].keyword == "CATALOG" if has_kind else is_catalog:
            self._catalog.use_catalog(parts[0])
        else:
            self._catalog.use_namespace(self._catalog.full_namespace(parts))
        return f"USE {quoted(self._catalog.stored_name(('',))[:1])}"

    def _in_sql(self, name: SqlName, tables: Sequence[Name]) -> Name:
        """Prepare what a name in a statement stands for, and return its name in the sandbox."""
        if name.role in _SQL_USES:
            return self._prepare(name.parts, _SQL_USES[name.role])
        if name.role != "other":
            namespace = self._catalog.full_namespace(name.parts)
            is_new = name.role == "new namespace"
            make = self._catalog.database_of if is_new else self._catalog.create_database
            return (make(namespace),)
        for table in tables:
            if name.parts[: len(table)] == table and not _is_path(table):
                return (*self._catalog.stored_name(table), *name.parts[len(table) :])
        return name.parts

    def _catalog_table(self, call: JobCall) -> None:
        texts = [it for it in call.arguments if isinstance(it, str)]
        if call.method in ("createTable", "createExternalTable"):
            self._format(texts[1])
            call.arguments[0] = self._table(texts[0], Access("create"))
        elif len(texts) == 2:
            name = f"{texts[0]}.{quoted(texts[1:])}"
            call.arguments[:2] = self._parsed(self._table(name, Access("change")))
        elif texts:
            call.arguments[0] = self._table(texts[0], Access("change"))

    def _table(self, text: str, use: Access) -> str:
        parts = self._parsed(text)
        stored = self._prepare(parts, use)
        return text if stored == parts else quoted(stored)

    def _prepare(self, parts: Name, use: Access) -> Name:
        if _is_path(parts):
            self._stand_ins.for_path(parts[1], replace(use, format=self._format(parts[0])))
            return parts
        if use.kind != "create" and self._catalog.is_temporary_view(parts):
            if parts[-1].lower() in self._catalog.earlier_views:
                refuse_real_sources(self._job, self._catalog.session.jvm.table(quoted(parts)))
            return parts
        self._stand_ins.for_table(parts, use)
        return parts if len(parts) == 1 else self._catalog.stored_name(parts)

    def _parsed(self, text: str) -> Name:
        return scala.texts(self._catalog.session.state.sqlParser().parseMultipartIdentifier(text))

    def _format(self, provider: str) -> str:
        return self._stand_ins.require_format(provider, "the job")

    def _provider(self, call: JobCall) -> str | None:
        provider: str | None = self._value(call.receiver, "source")
        return provider

    def _use(self, call: JobCall, provider: str | None, options: dict[str, str]) -> Access:
        name = self._format(provider or self._catalog.session.facts.default_format)
        if call.owner in _READERS:
            schema = scala.optional(self._value(call.receiver, "userSpecifiedSchema"))
            return Access("read", name, options, list(schema.fieldNames()) if schema else None)
        if call.owner == "DataStreamWriter":
            return Access("change", name)
        mode = save_mode(self._value(call.receiver, "mode", "curmode"))
        return Access("change" if mode in ("append", "overwrite") else "create", name)

    def _declare_inferred_types(self, call: JobCall, path: str, options: dict[str, str]) -> None:
        """Give a reader the declared types where it would guess them from made-up values."""
        declared = self._stand_ins.declared_at(path)
        if options.get("inferschema", "").lower() != "true" or not (declared and declared.fields):
            return
        schema = struct_type(declared.fields)
        if options.get("header", "").lower() != "true":
            # Partition columns are in the folders' names, and the others are known by position.
            keys = declared.partition_keys
            in_file = [it for it in schema if it.name not in keys]
            schema = StructType(
                [StructField(f"_c{n}", it.dataType) for n, it in enumerate(in_file)]
            )
        types = java_class("org.apache.spark.sql.types.DataType", call.receiver)
        call.receiver.schema(types.fromJson(schema.json()))
        given = self._field(call.receiver, "userSpecifiedSchema")
        nothing = java_class("scala.Option", call.receiver).empty()
        call.afterwards = lambda _: given.set(call.receiver, nothing)

    def _field(self, owner: Jvm, *names: str) -> Jvm:
        if (key := (class_name(owner), names[0])) not in self._fields:
            self._fields[key] = private_field(owner, *names)
        return self._fields[key]

    def _value(self, owner: Jvm, *names: str) -> Jvm:
        return self._field(owner, *names).get(owner)


def is_intercepted(call: JobCall) -> bool:
    """Return whether the call's name or class is of interest, without asking the JVM."""
    return call.method in METHODS or call.method in INSTANCE_METHODS or _may_use_file_system(call)


def _may_use_file_system(call: JobCall) -> bool:
    if call.static_class and static_effect(call.static_class, call.method):
        return True
    return call.method in FILE_SYSTEM_METHODS


def _is_path(parts: Name) -> bool:
    """Return whether the name is a format and a path, as in ``parquet.`/lake/orders` ``."""
    return len(parts) == 2 and (
        "/" in parts[1] or (parts[0].lower() in PATH_FORMATS and "." in parts[1])
    )


def _texts_in(argument: Any) -> Iterable[str]:
    """Return the paths in a reader's argument, which may be a Scala sequence or a Java array."""
    if isinstance(argument, str):
        return [argument]
    kind = class_name(argument) if is_jvm_object(argument) else ""
    if kind.startswith("scala.collection."):
        return scala.texts(argument)
    return list(argument) if kind.startswith("[L") else []


def _each(action: Any, methods: str) -> dict[str, Callable[[Interceptors, JobCall], None]]:
    return dict.fromkeys(methods.split(), action)


METHODS = {
    **_each(Interceptors.files, "csv json load orc parquet save start text xml"),
    **_each(
        Interceptors.table,
        """cacheTable createExternalTable createTable getTable insertInto isCached listColumns
        recoverPartitions refreshTable saveAsTable table tableExists tableName toTable
        uncacheTable""",
    ),
    **_each(Interceptors.writer_v2, "mergeInto writeTo"),
    **_each(
        Interceptors.written_v2,
        "append create createOrReplace overwrite overwritePartitions replace",
    ),
    **_each(Interceptors.delta_table, "forName forPath isDeltaTable"),
    **_each(
        Interceptors.namespace,
        """currentCatalog currentDatabase databaseExists getDatabase listTables setCurrentCatalog
        setCurrentDatabase""",
    ),
    **_each(
        Interceptors.hadoop_path, "exists getFileStatus globStatus isDirectory listFiles listStatus"
    ),
    **_each(Interceptors.rdd_files, "binaryFiles textFile wholeTextFiles"),
    **_each(
        Interceptors.hadoop_format,
        """hadoopFile hadoopRDD newAPIHadoopFile newAPIHadoopRDD saveAsHadoopDataset
        saveAsHadoopFile saveAsNewAPIHadoopDataset saveAsNewAPIHadoopFile""",
    ),
    **_each(Interceptors.expressions, "expr filter selectExpr where"),
    **_each(Interceptors.java_caller, " ".join(("call_function call_udf callUDF", *JAVA_CALLERS))),
    **_each(Interceptors.added_file, "addArchive addFile addJar"),
    **_each(Interceptors.jdbc, "jdbc"),
    **_each(Interceptors.awaited, "awaitAnyTermination awaitTermination"),
    "newSession": Interceptors.new_session,
    "sql": Interceptors.sql,
}
