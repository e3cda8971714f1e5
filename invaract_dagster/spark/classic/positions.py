"""Which of a query's columns an insert by position puts into which of the table's."""

from invaract_dagster.spark.classic.jvm import Jvm, optional, simple_name
from invaract_dagster.spark.classic.plan_json import read_expressions
from invaract_dagster.spark.classic.session import Session
from invaract_dagster.spark.table_schema import misplaced_columns


def misplaced_by_insert(session: Session, command: Jvm) -> tuple[tuple[str, str], ...]:
    """Find the columns that land under another column's name, each with that name.

    Spark has renamed them by now, in projections that it put on top of the job's own query.
    """
    query, added = command.query(), []
    while _is_added_by_spark(query, command):
        added.append(read_expressions(query.projectList()))
        query = query.child()
    if not added:
        return ()
    own_names = {column.id: column["name"] for column in read_expressions(query.output())}
    for projection in reversed(added):
        for column in projection:
            used = (it.id for it in column.descendants() if it.kind == "AttributeReference")
            if name := own_names.get(next(used, -1)):
                own_names[column.id] = name
    landed = added[0]
    return misplaced_columns(
        ((own_names[it.id], it["name"]) for it in landed if it.id in own_names),
        (it["name"] for it in landed),
        case_sensitive=session.facts.case_sensitive,
    )


def _is_added_by_spark(plan: Jvm, command: Jvm) -> bool:
    """A DataFrame's own plan was analyzed earlier, and a SELECT has its own place in the text."""
    if simple_name(plan) != "Project" or plan.analyzed():
        return False
    return optional(plan.origin().startIndex()) in (None, optional(command.origin().startIndex()))
