"""Describes MERGE, UPDATE and DELETE from their clauses, whichever table format planned them."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from invaract_dagster.spark.classic.commands.changed_row_source import ChangedRowSource
from invaract_dagster.spark.classic.commands.changed_rows import filtered_target
from invaract_dagster.spark.classic.commands.clauses import Clause, Clauses, RowOperation
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.queries import JvmPlanSource
from invaract_dagster.spark.lineage.conditions import column_names, required_equalities
from invaract_dagster.spark.lineage.flow import CONSTANT, Flow, one_of
from invaract_dagster.spark.lineage.operators import trace_plan
from invaract_dagster.spark.lineage.tautologies import is_always_true
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.spark.replaced_rows import by_condition
from invaract_dagster.spark.row_checks.rows import QueryRows
from invaract_dagster.spark.writes import traced_write
from invaract_dagster.writes.model import (
    Column,
    MergeClause,
    ObservedDataset,
    ObservedWrite,
    RowChange,
)

_log = logging.getLogger("invaract_dagster")
_TRUE = PlanNode("Literal", {"value": "true", "dataType": "boolean"})


def row_change_write(
    session: Session,
    operation: RowOperation,
    target: ObservedDataset,
    columns: Sequence[Column],
    *,
    partition_keys: tuple[str, ...],
    command: Jvm,
    read_clauses: Callable[[Jvm], Clauses],
    plans: list[Jvm],
) -> ObservedWrite:
    """Describe the statement. If its clauses cannot be read, list what `plans` read, and why."""
    source, change = JvmPlanSource(session), RowChange(only_inserts=False)
    selection = None
    try:
        clauses = read_clauses(command)
        selection = partial(by_condition, clauses.condition or _TRUE)
        change = _row_change(operation, clauses)
        trace, flows = _trace(clauses, columns, source)
        change = _row_change(operation, clauses, flows)
    except Exception as error:
        _log.debug("could not trace a %s", operation, exc_info=True)
        trace = source.reads_only(plans, error)
    names = [column.name for column in columns]
    return traced_write(
        session,
        target,
        columns,
        trace,
        None,
        QueryRows(ChangedRowSource(session, command, read_clauses, names)),
        selection,
        operation=operation,
        row_change=change,
        partition_keys=partition_keys,
    )


def _row_change(
    operation: RowOperation, clauses: Clauses, flows: Sequence[Mapping[str, Flow]] = ()
) -> RowChange:
    """Summarize the clauses. `flows` has what each one assigns, once that has been traced."""
    if operation == "merge":
        pairs = zip_longest(clauses.actions, flows)
        described = (_merge_clause(clauses, clause, each or {}) for clause, each in pairs)
        return RowChange(
            matched_on=_matched_on(clauses),
            clauses=tuple(described),
            only_inserts=all(clause.match == "notMatched" for clause in clauses.actions),
        )
    has_condition = not is_always_true(clauses.condition)
    if operation == "delete":
        return RowChange(has_condition=has_condition, only_inserts=False)
    assigned = (name for clause in clauses.actions for name in clauses.changed_columns(clause))
    return RowChange(
        assigned_columns=tuple(assigned), has_condition=has_condition, only_inserts=False
    )


def _merge_clause(clauses: Clauses, clause: Clause, flows: Mapping[str, Flow]) -> MergeClause:
    if clause.row is None:
        return MergeClause(action="delete", is_unconditional=_takes_any_row(clauses, clause))
    nulls = tuple(_null_paths(flows.items()))
    if clause.match == "notMatched":
        return MergeClause(action="insert", null_columns=nulls)
    changed = clauses.changed_columns(clause)
    return MergeClause(action="update", assigned_columns=changed, null_columns=nulls)


def _takes_any_row(clauses: Clauses, clause: Clause) -> bool:
    """Return whether nothing about a row of the target keeps a clause of a MERGE from taking it."""
    conditions = [clause.condition]
    if clause.match == "matched":
        conditions += [clauses.condition, filtered_target(clauses).fields.get("condition")]
    of_target = {column.id for column in clauses.target_columns}
    return all(is_always_true(condition, of_target) for condition in conditions)


def _null_paths(flows: Iterable[tuple[str, Flow]]) -> Iterator[tuple[str, ...]]:
    for name, flow in flows:
        if flow.always_null:
            yield (name,)
        else:
            yield from ((name, *path) for path in _null_paths(flow.members or ()))


def _matched_on(clauses: Clauses) -> tuple[str, ...]:
    of_target = {column.id for column in clauses.target_columns}
    pairs = required_equalities(clauses.condition)
    across = (pair for pair in pairs if (pair[0].id in of_target) != (pair[1].id in of_target))
    return column_names(column for pair in across for column in pair)


def _trace(
    clauses: Clauses, columns: Sequence[Column], source: JvmPlanSource
) -> tuple[Trace, list[dict[str, Flow]]]:
    """Trace the whole statement, and also give the flows that each clause assigns."""
    rows = [dict(clauses.assignments(clause)) for clause in clauses.actions]
    # A DELETE assigns nothing, and an operator needs a column.
    values = [value for row in rows for value in row.values()] or [_TRUE]
    trace = trace_plan(_as_one_operator(clauses, values), source)
    # These clauses change the most rows when the source has none.
    if any(
        clause.match == "notMatchedBySource" and (clause.row is None or row)
        for clause, row in zip(clauses.actions, rows, strict=True)
    ):
        trace.is_empty = False
    flows = iter(trace.flows)
    by_clause = [dict(zip(row, flows, strict=False)) for row in rows]
    assigned = ([row[it.name] for row in by_clause if it.name in row] for it in columns)
    trace.flows = [one_of(each) if each else CONSTANT for each in assigned]
    if trace.plan:
        trace.plan = replace(trace.plan, root=_as_written_rows(clauses, columns))
    return trace, by_clause


def _as_written_rows(clauses: Clauses, columns: Sequence[Column]) -> PlanNode:
    """Express the statement as the query of the rows that it updates or inserts.

    Its `clauses` has the rows that each clause selects, those that are deleted included.
    """
    own = {column["name"]: column for column in clauses.target_columns}
    on, unknown = clauses.condition or _TRUE, PlanNode("FilledByTable")
    queries, selections = [], []
    for clause in clauses.actions or [Clause(None)]:
        sides = [clauses.target, *filter(None, [clauses.source])]
        if clauses.source is None:
            rows = PlanNode("Filter", {"condition": on}, sides)
        elif clause.match == "matched":
            rows = PlanNode("Join", {"joinType": "Inner", "condition": on}, sides)
        else:
            sides = sides[::-1] if clause.match == "notMatched" else sides
            rows = PlanNode("Join", {"joinType": "LeftAnti", "condition": on}, sides)
        kept = PlanNode("Filter", {"condition": clause.condition or _TRUE}, [rows])
        selections.append(("delete" if clause.row is None else "write", kept))
        # Spark adds clauses that only copy the rows which the statement leaves alone.
        if not any(clauses.assignments(clause)):
            continue
        values = {**({} if clause.match == "notMatched" else own), **(clause.row or {})}
        values |= dict.fromkeys(clauses.generated_columns, unknown)
        named = [
            PlanNode(
                "Alias", {"name": it.name, "exprId": {"id": -at}}, [values.get(it.name, unknown)]
            )
            for at, it in enumerate(columns, 1)
        ]
        queries.append(PlanNode("Project", {"projectList": named}, [kept]))
    return PlanNode("Union", {"clauses": selections}, queries)


def _as_one_operator(clauses: Clauses, values: list[PlanNode]) -> PlanNode:
    """Express the statement as a `MergeRows`, which lineage counts as neither join nor filter."""
    conditions = [clauses.condition or _TRUE, *(it.condition or _TRUE for it in clauses.actions)]
    keep = PlanNode("Keep", children=[PlanNode("And", children=conditions), *values])
    ids = range(-len(values), 0)
    fields = {
        "output": [PlanNode("AttributeReference", {"exprId": {"id": each}}) for each in ids],
        "matchedInstructions": [keep],
        "notMatchedInstructions": [],
        "notMatchedBySourceInstructions": [],
    }
    return PlanNode("MergeRows", fields, [clauses.target, *filter(None, [clauses.source])])
