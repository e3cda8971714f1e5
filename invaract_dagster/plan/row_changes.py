"""Summarizes and traces a MERGE, an UPDATE or a DELETE, from its clauses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Literal

from invaract_dagster.plan import operators as nodes
from invaract_dagster.plan.clauses import Clause, Clauses, RowOperation
from invaract_dagster.plan.conditions import column_names, required_equalities
from invaract_dagster.plan.expressions import ColumnRef, Expression, FunctionCall, boolean
from invaract_dagster.plan.lineage.flow import CONSTANT, Flow, one_of
from invaract_dagster.plan.lineage.operators import trace_values
from invaract_dagster.plan.lineage.trace import Trace
from invaract_dagster.plan.operators import NamedValue, Operator
from invaract_dagster.plan.tautologies import is_always_true
from invaract_dagster.writes.model import MergeClause, RowChange


def row_change_of(
    operation: RowOperation, clauses: Clauses, flows: Sequence[Mapping[str, Flow]] = ()
) -> RowChange:
    """Summarize the clauses. `flows` has what each one assigns, once that has been traced."""
    if operation == "merge":
        pairs = zip_longest(clauses.actions, flows)
        described = (_merge_clause(clauses, clause, assigned or {}) for clause, assigned in pairs)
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


def _merge_clause(
    clauses: Clauses, clause: Clause[Expression], flows: Mapping[str, Flow]
) -> MergeClause:
    if clause.row is None:
        return MergeClause(action="delete", is_unconditional=_takes_any_row(clauses, clause))
    nulls = tuple(_null_paths(flows.items()))
    if clause.match == "notMatched":
        return MergeClause(action="insert", null_columns=nulls)
    changed = clauses.changed_columns(clause)
    return MergeClause(action="update", assigned_columns=changed, null_columns=nulls)


def _takes_any_row(clauses: Clauses, clause: Clause[Expression]) -> bool:
    """Return whether nothing about a row of the target keeps a clause of a MERGE from taking it."""
    conditions = [clause.condition]
    if clause.match == "matched":
        conditions += [clauses.condition, clauses.target_filter]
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


def trace_clauses(clauses: Clauses, names: Sequence[str]) -> tuple[Trace, list[dict[str, Flow]]]:
    """Trace a statement on a table with these columns. Also return what each clause assigns."""
    rows = [dict(clauses.assignments(clause)) for clause in clauses.actions]
    tested = [clauses.condition, *(clause.condition for clause in clauses.actions)]
    conditions = list(filter(None, tested))
    values = [*conditions, *(value for row in rows for value in row.values())]
    trace = trace_values(_as_query(clauses, names), _sides(clauses), values)
    flows = iter(trace.flows[len(conditions) :])
    by_clause = [dict(zip(row, flows, strict=False)) for row in rows]
    assigned = ([row[name] for row in by_clause if name in row] for name in names)
    trace.flows = [one_of(options) if options else CONSTANT for options in assigned]
    return trace, by_clause


def _sides(clauses: Clauses) -> list[Operator]:
    return [clauses.target, clauses.source] if clauses.source else [clauses.target]


def _as_query(clauses: Clauses, names: Sequence[str]) -> nodes.MergeNode:
    """Express the statement as the query of the rows that it updates or inserts."""
    own: dict[str, Expression] = {column.name: column for column in clauses.target_columns}
    unknown = FunctionCall("", [], label="filled by the table")
    queries: list[Operator] = []
    selections: list[tuple[Literal["write", "delete"], Operator]] = []
    for clause in clauses.actions or [Clause(None)]:
        rows = nodes.FilterNode(_matching_rows(clauses, clause), clause.condition or boolean(True))
        selections.append(("delete" if clause.row is None else "write", rows))
        # An engine may add clauses that only copy the rows which the statement leaves alone.
        if any(clauses.assignments(clause)):
            values = {**({} if clause.match == "notMatched" else own), **(clause.row or {})}
            values |= dict.fromkeys(clauses.generated_columns, unknown)
            columns = (ColumnRef(-number, name) for number, name in enumerate(names, 1))
            named = [NamedValue(column, values.get(column.name, unknown)) for column in columns]
            queries.append(nodes.ProjectNode(rows, named))
    return nodes.MergeNode(queries, selections)


def _matching_rows(clauses: Clauses, clause: Clause[Expression]) -> Operator:
    sides, condition = _sides(clauses), clauses.condition or boolean(True)
    if clauses.source is None:
        return nodes.FilterNode(clauses.target, condition)
    if clause.match == "matched":
        return nodes.JoinNode(sides, "inner", condition)
    return nodes.JoinNode(sides[::-1] if clause.match == "notMatched" else sides, "anti", condition)
