"""Describes the changes that Spark 4 makes during analysis, before any check rule can run."""

import re
from collections.abc import Iterator

import pyspark
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from invaract_dagster.spark.classic.commands.procedures import procedure_call
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, has_method, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.tables import datasets
from invaract_dagster.spark.writes import unverifiable
from invaract_dagster.writes.model import ObservedWrite

_KEYWORDS = re.compile(r"\b(CALL|EVOLUTION)\b", re.IGNORECASE)
_GAP = r"(?:\s|/\*.*?\*/|--[^\n]*\n)"
_CALL = re.compile(rf"\bCALL{_GAP}+((?:[\w.]|`[^`]*`)+){_GAP}*\(", re.IGNORECASE | re.DOTALL)
_HOLDS_STATEMENTS = ("CompoundBody", "ExecuteImmediateQuery", "UnresolvedExecuteImmediate")


def may_act_early(statement: str) -> bool:
    """Return whether the statement could have such an effect, so that few are parsed twice."""
    return not pyspark.__version__.startswith("3.") and _KEYWORDS.search(statement) is not None


def early_effects(session: Session, statement: str) -> Iterator[ObservedWrite]:
    plan = _parsed(session, statement)
    if plan is None or simple_name(plan) in _HOLDS_STATEMENTS:
        for name in _CALL.findall(statement):
            yield from procedure_call(session, name.rpartition(".")[2].strip("`"), "", ())
    elif simple_name(plan) == "Call":
        procedure = plan.procedure()
        is_named = simple_name(procedure) == "UnresolvedProcedure"
        parts = scala.texts(procedure.nameParts()) if is_named else ("IDENTIFIER(...)",)
        catalog = session.complete_name(parts)[0]
        yield from procedure_call(session, parts[-1], catalog, scala.items(plan.args()))
    else:
        yield from schema_evolution(
            session, plan.child() if simple_name(plan) == "UnresolvedWith" else plan
        )


def _parsed(session: Session, statement: str) -> Jvm | None:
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
        refusal = unverifiable(
            session,
            "a MERGE with schema evolution alters this table before it can be verified",
            "Add the new columns with ALTER TABLE, then merge without schema evolution.",
        )
        yield refusal.model_copy(update={"target": target})
