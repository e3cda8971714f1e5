"""Describes the changes that Spark 4 makes during analysis, before any check rule can run."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

import pyspark
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from invaract_dagster.spark.classic.commands.procedures import procedure_call
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, has_method, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.tables import datasets
from invaract_dagster.spark.session_facts import format_name
from invaract_dagster.spark.sql import scripts
from invaract_dagster.spark.sql.statement import SqlStatement
from invaract_dagster.spark.writes import unverifiable
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite

_KEYWORDS = ("CALL", "EVOLUTION", "IMMEDIATE")
_RUNS_TEXT = ("ExecuteImmediateQuery", "UnresolvedExecuteImmediate")


def may_act_early(statement: SqlStatement) -> bool:
    """Return whether the statement could have such an effect, so that few are parsed twice."""
    is_spark_3 = pyspark.__version__.startswith("3.")
    return not is_spark_3 and any(map(statement.has, _KEYWORDS))


def effects_of(session: Session, statement: SqlStatement) -> Iterator[ObservedWrite]:
    plan = _parse_plan(session, statement.text)
    runs_text = plan is not None and simple_name(plan) in _RUNS_TEXT
    expressions = scripts.executed_expressions(statement)
    if runs_text and (text := _value_of(session, next(expressions, ""))):
        # Spark runs no EXECUTE IMMEDIATE within another.
        if not (inner := SqlStatement(text)).has("EXECUTE", "IMMEDIATE"):
            yield from effects_of(session, inner)
    elif plan is None or runs_text or simple_name(plan) == "CompoundBody":
        yield from _effects_of_script(session, statement)
    elif simple_name(plan) == "Call":
        procedure = plan.procedure()
        is_named = simple_name(procedure) == "UnresolvedProcedure"
        parts = scala.texts(procedure.nameParts()) if is_named else ("IDENTIFIER(...)",)
        catalog = session.complete_name(parts)[0]
        yield from procedure_call(session, parts[-1], catalog, scala.items(plan.args()))
    else:
        merge = plan.child() if simple_name(plan) == "UnresolvedWith" else plan
        yield from schema_evolution(session, merge)


def _effects_of_script(session: Session, script: SqlStatement) -> Iterator[ObservedWrite]:
    """Search a script's text, since Spark analyzes each statement only when its turn comes."""
    starts = list(scripts.possible_starts(script, partial(_value_of, session)))
    texts = [script, *starts, *scripts.possible_pieces(script)]
    for name in dict.fromkeys(chain(*map(scripts.called_procedures, texts))):
        yield from procedure_call(session, name[-1], "", ())
    if not (catalogs := _iceberg_catalogs(session)):
        return
    for name in dict.fromkeys(chain(*map(scripts.evolving_tables, texts))):
        full = session.complete_name(name) if name else None
        table = datasets.find_table(session, full) if full else None
        if table.format == "iceberg" if table else full is None or full[0] in catalogs:
            yield _evolving_merge(session, table or ObservedDataset())
    if any(map(scripts.hides_statement, starts)):
        yield unverifiable(
            session,
            "EXECUTE IMMEDIATE runs a text that is not known in advance, and Spark would run a "
            "CALL in it before it can be verified",
            "Start the text with a literal that shows the kind of statement, as in "
            "'INSERT INTO ' || name, or run the text with `spark.sql`.",
        )


def _iceberg_catalogs(session: Session) -> set[str]:
    prefix, settings = "spark.sql.catalog.", session.facts.settings
    keys = (key for key in settings if key.startswith(prefix))
    return {key.removeprefix(prefix) for key in keys if format_name(settings[key]) == "iceberg"}


def _value_of(session: Session, expression: str) -> str | None:
    """Return the text that an expression of literals and session variables has now."""
    try:
        with _errors_unlogged():
            value: str | None = session.jvm.sql(f"SELECT string({expression})").head().getString(0)
    except (Py4JError, PySparkException):
        return None
    return value


@contextmanager
def _errors_unlogged() -> Iterator[None]:
    """Keep the errors of this block's own queries out of the job's log, where PySpark puts each."""
    from pyspark.logger import PySparkLogger  # It is new in Spark 4.

    logger, thread = PySparkLogger.getLogger("SQLQueryContextLogger"), threading.get_ident()

    def is_of_other_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_of_other_thread)
    try:
        yield
    finally:
        logger.removeFilter(is_of_other_thread)


def _parse_plan(session: Session, statement: str) -> Jvm | None:
    """Parse a statement. Return None for a syntax error, which may be only an unbound parameter."""
    try:
        return session.state.sqlParser().parsePlan(statement)
    except (Py4JError, PySparkException):
        return None


def schema_evolution(session: Session, merge: Jvm) -> Iterator[ObservedWrite]:
    """Refuse a MERGE with schema evolution, since Spark alters the table before any check.

    Delta is exempt, since it alters the table and merges in one commit.
    """
    if simple_name(merge) != "MergeIntoTable" or not merge.withSchemaEvolution():
        return
    leaf = merge.targetTable().collectLeaves().head()
    if has_method(leaf, "multipartIdentifier"):
        leaf = session.state.analyzer().execute(leaf).collectLeaves().head()
    if simple_name(leaf) != "DataSourceV2Relation":
        return
    target = datasets.v2_relation(session, leaf, leaf.options())
    evolves = "AUTOMATIC_SCHEMA_EVOLUTION" in leaf.table().capabilities().toString()
    if evolves and target and target.format != "delta":
        yield _evolving_merge(session, target)


def _evolving_merge(session: Session, target: ObservedDataset) -> ObservedWrite:
    refusal = unverifiable(
        session,
        "a MERGE with schema evolution alters this table before it can be verified",
        "Add the new columns with ALTER TABLE, then merge without schema evolution.",
    )
    return refusal.model_copy(update={"target": target})
