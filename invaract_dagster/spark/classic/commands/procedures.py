"""Describes Iceberg's procedures and branch commands, as classic Spark plans them."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial

from invaract_dagster.spark import iceberg
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, class_name, private_value, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.tables import datasets
from invaract_dagster.spark.iceberg import IcebergHistory
from invaract_dagster.spark.writes import unverifiable_change
from invaract_dagster.writes.model import ObservedWrite

_COMPACTION_CATALOGS = ("SparkCachedTableCatalog", "SparkRewriteTableCatalog")


def procedure_call(
    session: Session, name: str, catalog: str, arguments: Sequence[Jvm]
) -> Iterator[ObservedWrite]:
    def find_table(table: str) -> IcebergHistory | None:
        return _history(session, session.resolve_name(table, catalog))

    return iceberg.procedure_writes(session, name, map(_argument, arguments), find_table)


def _argument(expression: Jvm) -> iceberg.Argument:
    name = None
    if simple_name(expression) == "NamedArgumentExpression":
        name, expression = expression.key(), expression.value()
    while simple_name(expression) == "Cast":
        expression = expression.child()
    return name, expression.toString() if simple_name(expression) == "Literal" else None


def _call(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    """Describe Iceberg's `Call`, on Spark 3.5. For Spark 4, see `early_effects.py`."""
    if ".iceberg." in (procedure := class_name(command.procedure())):
        short_name = re.sub("(Branch)?Procedure$", "", procedure.rpartition(".")[2])
        name = "_".join(re.findall("[A-Z][a-z]*", short_name))
        catalog = private_value(command.procedure(), "tableCatalog").name()
        yield from procedure_call(session, name.lower(), catalog, scala.items(command.args()))
    else:
        yield unverifiable_change(session, f"procedure {procedure}")


def _branch_command(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    snapshot = scala.optional(command.branchOptions().snapshotId())
    if command.branch() == iceberg.MAIN and snapshot is not None:
        table = _history(session, session.complete_name(scala.texts(command.table())))
        yield from iceberg.main_replaced(session, table, snapshot)


def _history(session: Session, name: tuple[str, ...]) -> IcebergHistory | None:
    found = datasets.load_table(session, name)
    return IcebergHistory(found[0], partial(_rows, session)) if found else None


def _rows(session: Session, query: str) -> list[dict[str, object]]:
    return list(map(json.loads, session.jvm.sql(query).toJSON().collectAsList()))


def is_compaction(relation: Jvm) -> bool:
    """Return whether this is Iceberg's private catalog, to which a compaction writes files."""
    catalog = relation.catalog()
    return bool(catalog.isDefined()) and simple_name(catalog.get()) in _COMPACTION_CATALOGS


PROCEDURE_COMMANDS = {"Call": _call, "CreateOrReplaceBranch": _branch_command}
