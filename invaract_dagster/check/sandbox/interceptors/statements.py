"""Intercepts the calls that take SQL: a statement, an expression, or a function by its name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from invaract_dagster.check.sandbox.interceptors.registry import intercepts
from invaract_dagster.check.sandbox.interceptors.sources import texts_in
from invaract_dagster.check.sandbox.interceptors.tables import is_path, prepare_table
from invaract_dagster.check.sandbox.jobs import SandboxJob
from invaract_dagster.check.sandbox.outside_effects import static_effect
from invaract_dagster.check.sandbox.stand_ins import Access, StandIns
from invaract_dagster.contract.names import Name, quoted
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import Jvm, java_class
from invaract_dagster.spark.sql.references import JAVA_CALLERS, SqlName, SqlReferences

_PRINTED_JAVA_CALL = re.compile(r"\w+\('?([\w$]+(?:\.[\w$]+)+)'?, '?(\w+)'?[,)]")
_ACCESS_BY_ROLE = {
    "read": Access("read"),
    "change": Access("change"),
    "change rows": Access("change", needs_row_changes=True),
    "create": Access("create"),
}


@intercepts("sql", "SparkSession")
def _prepare_statement(call: JvmCall, stand_ins: StandIns) -> None:
    text = call.arguments[0]
    if "${" in text:
        variables = java_class("org.apache.spark.sql.internal.VariableSubstitution", call.receiver)
        text = variables().substitute(text)
    named = call.arguments[-1] if isinstance(call.arguments[-1], dict) else {}
    # Spark 4 prints a literal's text in quotes, and Spark 3.5 without.
    statement = SqlReferences(
        text, {key: value.toString().strip("'") for key, value in named.items()}
    )
    _refuse_outside_effects(statement, stand_ins)
    if statement.keywords[:1] == ["USE"] or statement.keywords[:2] == ["SET", "CATALOG"]:
        call.arguments[0] = _follow_use_statement(statement, stand_ins)
        return
    names = list(statement.names())
    tables = [name.parts for name in names if name.role in _ACCESS_BY_ROLE and len(name.parts) > 1]
    # Reads come first, so that a dataset which a statement reads and writes has rows.
    reads_first = sorted(names, key=lambda name: name.role != "read")
    stored = {name: _prepare_name(name, tables, stand_ins) for name in reads_first}
    for name in reversed(names):
        if stored[name] != name.parts:
            text = text[: name.start] + quoted(stored[name]) + text[name.end :]
    call.arguments[0] = text


@intercepts("expr filter selectExpr where")
def _refuse_java_in_expressions(call: JvmCall, stand_ins: StandIns) -> None:
    is_list = call.method == "selectExpr"
    for text in texts_in(call.arguments[0]) if is_list else call.arguments[:1]:
        if isinstance(text, str) and any(name in text.lower() for name in JAVA_CALLERS):
            _refuse_java_calls(SqlReferences(text).java_calls(), stand_ins.job)


@intercepts(" ".join(("call_function call_udf callUDF", *JAVA_CALLERS)))
def _refuse_java_in_column(call: JvmCall, stand_ins: StandIns) -> None:
    """Examine a column that calls a Java method, once Spark can print its arguments."""

    def examine(column: Jvm) -> None:
        printed = _PRINTED_JAVA_CALL.match(column.toString())
        _refuse_java_calls([(printed[1], printed[2]) if printed else None], stand_ins.job)

    name = call.arguments[0] if call.method.startswith("call") else call.method
    if call.static_class.endswith(".functions") and name.lower() in JAVA_CALLERS:
        call.afterwards += (examine,)


def _refuse_outside_effects(statement: SqlReferences, stand_ins: StandIns) -> None:
    if statement.runs_script():
        stand_ins.job.stop("the job runs TRANSFORM, which starts a process")
    _refuse_java_calls(statement.java_calls(), stand_ins.job)
    for provider in statement.providers():
        stand_ins.require_format(provider)
    for words in ("EXECUTE IMMEDIATE", "ADD JAR", "ADD FILE", "ADD ARCHIVE", "LOAD DATA"):
        if statement.has(*words.split()) and "ALTER" not in statement.keywords:
            stand_ins.job.stop(f"the job runs {words}, which could reach real data")


def _refuse_java_calls(java_calls: Iterable[tuple[str, str] | None], job: SandboxJob) -> None:
    """Stop the job if one of these classes and methods is unknown, or could reach real data."""
    for names in java_calls:
        if names is None:
            job.stop("the job's SQL calls a Java method that no literal names")
        if static_effect(*names):
            job.stop(f"the job's SQL calls {'.'.join(names)}, which could reach real data")


def _follow_use_statement(statement: SqlReferences, stand_ins: StandIns) -> str:
    """Change the current catalog or namespace, and return the statement for Spark to run."""
    catalog = stand_ins.catalog
    words = [token for token in statement.tokens[1:] if token.keyword != ";"]
    has_kind = len(words) > 1 and words[1].text != "."
    name = statement.text[words[has_kind].start : words[-1].end].strip("'\"")
    parts = catalog.session.parse_name(name)
    is_catalog = len(parts) == 1 and stand_ins.is_catalog(parts[0])
    if words[0].keyword == "CATALOG" if has_kind else is_catalog:
        catalog.use_catalog(parts[0])
    else:
        catalog.use_namespace(catalog.full_namespace(parts))
    return f"USE {quoted([catalog.names.database_of(catalog.current_namespace())])}"


def _prepare_name(name: SqlName, tables: Sequence[Name], stand_ins: StandIns) -> Name:
    """Prepare what a name in a statement stands for, and return its name in the sandbox."""
    catalog = stand_ins.catalog
    if name.role in _ACCESS_BY_ROLE:
        return prepare_table(stand_ins, name.parts, _ACCESS_BY_ROLE[name.role])
    if name.role == "new namespace":
        return (catalog.names.database_of(catalog.full_namespace(name.parts)),)
    if name.role == "namespace":
        return (catalog.create_database(catalog.full_namespace(name.parts)),)
    for table in tables:
        if name.parts[: len(table)] == table and not is_path(table):
            return (*catalog.stored_name(table), *name.parts[len(table) :])
    return name.parts
