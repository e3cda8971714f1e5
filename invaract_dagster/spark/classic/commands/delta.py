"""Describes the commands that Delta Lake substitutes for Spark's, from SQL and `DeltaTable`."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from invaract_dagster.plan.clauses import MATCHES, Clause, RowOperation
from invaract_dagster.spark.classic.commands.clauses import JvmClauses
from invaract_dagster.spark.classic.commands.query_writes import (
    Describe,
    fitting_of_insert,
    query_write,
)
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
from invaract_dagster.writes.model import Column, ObservedWrite


def _row_change(
    operation: RowOperation, read_clauses: Callable[[Jvm, Sequence[Column]], JvmClauses]
) -> Describe:
    def describe(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
        scan, metadata = _scan(command), _metadata(command)
        target = datasets.v1_relation(session, scan.relation(), scala.optional(scan.catalogTable()))
        assert target is not None, "a Delta table has a path"
        schema, plans = metadata.schema(), [command.target()]
        if operation == "merge":
            schema = scala.optional(command.migratedSchema()) or schema
            plans.append(command.source())
        columns = scala.schema_columns(schema)
        write = row_change_write(
            session,
            operation,
            target,
            columns,
            partition_keys=scala.texts(metadata.partitionColumns()),
            command=command,
            read_clauses=lambda statement: read_clauses(statement, columns),
            plans=plans,
        )
        is_evolved = operation == "merge" and command.migratedSchema().isDefined()
        yield with_merge_drift(write, metadata.schema().fieldNames()) if is_evolved else write

    return describe


def _scan(command: Jvm) -> Jvm:
    return command.target().collectLeaves().head()


def _metadata(command: Jvm) -> Jvm:
    return _scan(command).relation().location().deltaLog().unsafeVolatileSnapshot().metadata()


def _merge(command: Jvm, columns: Sequence[Column]) -> JvmClauses:
    target, actions = command.target(), []
    for match in MATCHES:
        for clause in read_expressions(getattr(command, f"{match}Clauses")()):
            values = [
                part.children[0] for part in clause.children if part.kind == "DeltaMergeAction"
            ]
            condition = next(
                (part for part in clause.children if part.kind != "DeltaMergeAction"), None
            )
            row = _row([column.name for column in columns], values) if values else None
            actions.append(Clause(row, match, condition))
    return JvmClauses(
        read_tree(target),
        read_expressions(target.output()),
        read_tree(command.condition()),
        actions,
        source=read_tree(command.source()),
        generated_columns=_generated_columns(command),
    )


def _update(command: Jvm, _: Sequence[Column]) -> JvmClauses:
    target = command.target()
    output = read_expressions(target.output())
    row = _row([column["name"] for column in output], read_expressions(command.updateExpressions()))
    return JvmClauses(
        read_tree(target),
        output,
        _where(command),
        [Clause(row)],
        generated_columns=_generated_columns(command),
    )


def _generated_columns(command: Jvm) -> frozenset[str]:
    fields = json.loads(_metadata(command).schemaString())["fields"]
    return frozenset(own["name"] for own in fields if GENERATION_EXPRESSION in own["metadata"])


def _delete(command: Jvm, _: Sequence[Column]) -> JvmClauses:
    return JvmClauses(read_tree(command.target()), (), _where(command))


def _where(command: Jvm) -> JvmNode | None:
    condition = scala.optional(command.condition())
    return None if condition is None else read_tree(condition)


def _row(names: list[str], values: list[JvmNode]) -> dict[str, JvmNode]:
    return dict(zip(names, values, strict=True))


def _replace_by_key(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    """Describe an `insertInto` with `replaceUsing` or `replaceOn`."""
    table, settings = command.deltaTable(), command.writeCmd().options()
    condition = scala.optional(settings.replaceOn())
    old = v2_table(session, table)
    yield query_write(
        session,
        datasets.v2_storage(session, table, {}),
        command.query(),
        "overwrite",
        into=replace(old.schema, casts=True) if old else None,
        partition_keys=old.partition_keys if old else None,
        target_exists=old is not None,
        **fitting_of_insert(session, command),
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
    "DeleteCommand": _row_change("delete", _delete),
    "DeltaInsertReplaceOnOrUsingCommand": _replace_by_key,
    "MergeIntoCommand": _row_change("merge", _merge),
    "RestoreTableCommand": _refused,
    "TruncateDeltaTableCommand": _truncate,
    "UpdateCommand": _row_change("update", _update),
}
