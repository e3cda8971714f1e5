"""Describes the commands that Delta Lake substitutes for Spark's, from SQL and `DeltaTable`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from invaract_dagster.plan.clauses import MATCHES, Clause, RowOperation
from invaract_dagster.spark.classic.commands import query_writes
from invaract_dagster.spark.classic.commands.clauses import JvmClauses, ReadClauses
from invaract_dagster.spark.classic.commands.query_writes import Describe
from invaract_dagster.spark.classic.commands.row_changes import row_change_write
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.plan_json import JvmNode, read_expressions, read_tree
from invaract_dagster.spark.classic.tables import datasets
from invaract_dagster.spark.classic.tables.existing import GENERATION_EXPRESSION, v2_table
from invaract_dagster.spark.condition_text import parse_condition
from invaract_dagster.spark.overwrites import SELECTED_ROWS, extent_by_condition
from invaract_dagster.spark.table_schema import with_merge_drift
from invaract_dagster.spark.writes import removal, unverifiable_change
from invaract_dagster.writes.model import ObservedWrite


def _row_change(
    operation: RowOperation, read: ReadClauses, session: Session, command: Jvm
) -> Iterator[ObservedWrite]:
    scan, metadata = _scan(command), _metadata(command)
    target = datasets.v1_relation(session, scan.relation(), scala.optional(scan.catalogTable()))
    assert target is not None, "a Delta table has a path"
    plans, evolved = [command.target()], None
    if operation == "merge":
        evolved = scala.optional(command.migratedSchema())
        plans.append(command.source())
    columns = scala.schema_columns(evolved or metadata.schema())
    keys = scala.texts(metadata.partitionColumns())
    write = row_change_write(session, command, operation, read, target, columns, keys, plans)
    yield with_merge_drift(write, metadata.schema().fieldNames()) if evolved else write


def _scan(command: Jvm) -> Jvm:
    return command.target().collectLeaves().head()


def _metadata(command: Jvm) -> Jvm:
    return _scan(command).relation().location().deltaLog().unsafeVolatileSnapshot().metadata()


def _merge(command: Jvm, names: Sequence[str]) -> JvmClauses:
    target, actions = command.target(), []
    for match in MATCHES:
        for clause in read_expressions(getattr(command, f"{match}Clauses")()):
            parts = clause.children
            values = [part.children[0] for part in parts if part.kind == "DeltaMergeAction"]
            condition = next((part for part in parts if part.kind != "DeltaMergeAction"), None)
            row = dict(zip(names, values, strict=True)) if values else None
            actions.append(Clause(row, match, condition))
    scan, columns = read_tree(target), read_expressions(target.output())
    on, source = read_tree(command.condition()), read_tree(command.source())
    return JvmClauses(scan, columns, on, actions, source, _generated_columns(command))


def _update(command: Jvm, _: Sequence[str]) -> JvmClauses:
    target = command.target()
    output = read_expressions(target.output())
    values = read_expressions(command.updateExpressions())
    actions = [Clause(dict(zip((column["name"] for column in output), values, strict=True)))]
    generated = _generated_columns(command)
    return JvmClauses(read_tree(target), output, _where(command), actions, None, generated)


def _generated_columns(command: Jvm) -> frozenset[str]:
    fields = json.loads(_metadata(command).schemaString())["fields"]
    return frozenset(own["name"] for own in fields if GENERATION_EXPRESSION in own["metadata"])


def _delete(command: Jvm, _: Sequence[str]) -> JvmClauses:
    return JvmClauses(read_tree(command.target()), (), _where(command))


def _where(command: Jvm) -> JvmNode | None:
    condition = scala.optional(command.condition())
    return None if condition is None else read_tree(condition)


def _replace_by_key(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    """Describe an `insertInto` with `replaceUsing` or `replaceOn`."""
    table, settings = command.deltaTable(), command.writeCmd().options()
    condition = scala.optional(settings.replaceOn())
    old = v2_table(session, table)
    yield query_writes.query_write(
        session,
        datasets.v2_storage(session, table, {}),
        command.query(),
        "overwrite",
        into=replace(old.schema, casts=True) if old else None,
        partition_keys=old.partition_keys if old else None,
        target_exists=old is not None,
        **query_writes.fitting_of_insert(session, command),
        options=scala.options_of(settings.options()),
        **(extent_by_condition(parse_condition(condition)) if condition else SELECTED_ROWS),
    )


def _create(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    """Refuse CLONE. CREATE TABLE LIKE, which has no query, passes."""
    if (query := scala.optional(command.query())) is not None:
        yield unverifiable_change(session, simple_name(query))


def _truncate(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    if table := datasets.v2_existing(session, command.child()):
        yield removal(session, "truncate", table)


def _refused(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    yield unverifiable_change(session, simple_name(command))


DELTA_COMMANDS: dict[str, Describe] = {
    "ConvertToDeltaCommand": _refused,
    "CreateDeltaTableCommand": _create,
    "DeleteCommand": partial(_row_change, "delete", _delete),
    "DeltaInsertReplaceOnOrUsingCommand": _replace_by_key,
    "MergeIntoCommand": partial(_row_change, "merge", _merge),
    "RestoreTableCommand": _refused,
    "TruncateDeltaTableCommand": _truncate,
    "UpdateCommand": partial(_row_change, "update", _update),
}
