"""Recovers the clauses of MERGE, UPDATE and DELETE on a V2 table, such as Iceberg's.

By the time that a plan is checked, Spark has turned the statement into a query that yields whole
files (`ReplaceData`, copy-on-write) or changed rows (`WriteDelta`, merge-on-read).
"""

from collections.abc import Iterator, Sequence

from invaract_dagster.plan.clauses import MATCHES, Clause, RowOperation
from invaract_dagster.plan.operators import UntraceablePlanError
from invaract_dagster.spark.classic.commands.clauses import JvmClauses, ReadClauses
from invaract_dagster.spark.classic.commands.row_changes import row_change_write
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.objects import Jvm, java_class, simple_name
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.plan_json import JvmNode, read_expressions, read_tree
from invaract_dagster.spark.classic.tables import datasets
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite

_ROW_OPERATION, _DELETE = "__row_operation", "1"


def rewritten(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    operation, read = _REWRITES[command.operation().command().toString()]
    yield _describe(session, command, command.originalTable(), operation, read)


def delete_from(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    """Describe a DELETE that the table carries out by itself."""
    yield _describe(session, command, command.table().collectLeaves().head(), "delete", _delete)


def insert_only_merge(session: Session, command: Jvm) -> Iterator[ObservedWrite]:
    yield _describe(session, command, command.table(), "merge", _insert_only)


def is_insert_only_merge(append: Jvm) -> bool:
    """Return whether an append is a rewritten MERGE that only inserts.

    Only such a MERGE joins with the very columns that it writes: a read gets new column ids.
    """
    below = append.query().children()
    if below.size() != 1 or simple_name(join := below.head()) != "Join":
        return False
    return bool(
        join.joinType().sql() == "LEFT ANTI"
        and join.right().outputSet().subsetOf(append.table().outputSet())
    )


def _describe(
    session: Session, command: Jvm, relation: Jvm, operation: RowOperation, read: ReadClauses
) -> ObservedWrite:
    table = relation.table()
    columns = scala.schema_columns(table.schema())
    target = datasets.v2_relation(session, relation, relation.options()) or ObservedDataset()
    keys, plans = datasets.v2_partition_keys(table.partitioning()), [command.children().head()]
    return row_change_write(session, command, operation, read, target, columns, keys, plans)


def _delete(command: Jvm, _: Sequence[str]) -> JvmClauses:
    scan = _leftmost_path(read_tree(command.children().head()))[-1]
    return JvmClauses(scan, (), read_tree(command.condition()))


def _update(command: Jvm, names: Sequence[str]) -> JvmClauses:
    path = _leftmost_path(read_tree(command.query()))
    assigning = _first(path[::-1], "Project", "Expand")
    if assigning.kind == "Expand":
        rows = _written_rows(assigning.listed("output"), assigning.rows("projections"), names)
    else:
        rows = _projected_row(assigning, names)
    if simple_name(command) == "ReplaceData":
        rows = [{name: _where_matched(value) for name, value in row.items()} for row in rows]
    actions = [Clause(row) for row in rows]
    return JvmClauses(path[-1], path[-1].listed("output"), read_tree(command.condition()), actions)


def _where_matched(column: JvmNode) -> JvmNode:
    """Return `new` from `IF(condition, new, old) AS name`, as copy-on-write spells each column."""
    return _first(column.children, "If").children[1]


def _merge(command: Jvm, names: Sequence[str]) -> JvmClauses:
    path = _leftmost_path(read_tree(command.query()))
    actions = _instructions(_first(path, "MergeRows"), names)
    join, scan = _first(path, "Join"), path[-1]
    return JvmClauses(scan, scan.listed("output"), _condition_of(join), actions, join.children[1])


def _insert_only(command: Jvm, names: Sequence[str]) -> JvmClauses:
    query = command.query()
    top = read_tree(query)
    join = _first(top.children, "Join")
    source, target = join.children
    if top.kind == "MergeRows":
        actions = _instructions(top, names)
    else:
        (row,), condition = _projected_row(top, names), None
        tag = _own_filter_tag(query)
        if source.kind == "Filter" and query.child().left().getTagValue(tag).isEmpty():
            source, condition = source.children[0], source["condition"]
        actions = [Clause(row, "notMatched", condition)]
    target_columns = read_expressions(query.child().right().output())
    return JvmClauses(target, target_columns, _condition_of(join), actions, source)


def mark_merged_dataframe(plan: Jvm) -> None:
    """Tag a source DataFrame's own filter, with a tag that survives analysis.

    Spark turns a lone clause's condition into a filter too, and the two must be told apart.
    """
    if simple_name(plan) == "Filter":
        plan.setTagValue(_own_filter_tag(plan), True)


def _own_filter_tag(beside: Jvm) -> Jvm:
    tags = java_class("org.apache.spark.sql.catalyst.trees.TreeNodeTag", beside)
    return tags("invaract_own_filter")


def _instructions(merge: JvmNode, names: Sequence[str]) -> list[Clause[JvmNode]]:
    """Read the clauses of a `MergeRows`. An update may be spelled as a deletion and a new row."""
    output, clauses = merge.listed("output"), []
    for match in MATCHES:
        for instruction in merge[f"{match}Instructions"]:
            condition, *values = instruction.children
            rows = [values[at : at + len(output)] for at in range(0, len(values), len(output))]
            written = next(iter(_written_rows(output, rows, names)), None)
            clauses.append(Clause(written, match, condition))
    return clauses


def _projected_row(project: JvmNode, names: Sequence[str]) -> list[dict[str, JvmNode]]:
    values = project.listed("projectList")
    return _written_rows(values, [values], names)


def _condition_of(join: JvmNode) -> JvmNode | None:
    return join["condition"] if join.fields.get("condition") else None


def _written_rows(
    output: list[JvmNode], rows: list[list[JvmNode]], names: Sequence[str]
) -> list[dict[str, JvmNode]]:
    """Return the table's own columns of each row, skipping rows that only mark a deletion."""
    named = (dict(zip((column["name"] for column in output), row, strict=True)) for row in rows)
    return [{name: row[name] for name in names} for row in named if not _is_deletion(row)]


def _is_deletion(row: dict[str, JvmNode]) -> bool:
    return _ROW_OPERATION in row and row[_ROW_OPERATION].fields.get("value") == _DELETE


def _leftmost_path(plan: JvmNode) -> list[JvmNode]:
    """Return the operators from the top down to the target's scan, which is always leftmost."""
    path = [plan]
    while path[-1].children:
        path.append(path[-1].children[0])
    return path


def _first(nodes: Sequence[JvmNode], *kinds: str) -> JvmNode:
    for node in nodes:
        if node.kind in kinds:
            return node
    raise UntraceablePlanError(f"Spark planned this statement without the usual {kinds[0]}")


_REWRITES: dict[str, tuple[RowOperation, ReadClauses]] = {
    "DELETE": ("delete", _delete),
    "MERGE": ("merge", _merge),
    "UPDATE": ("update", _update),
}
