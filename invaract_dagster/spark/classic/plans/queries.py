"""Traces a query whose plan is in the JVM."""

from collections.abc import Sequence

from invaract_dagster.garbage_collection import without_collections
from invaract_dagster.plan.lineage.operators import trace_plan, trace_reads
from invaract_dagster.plan.lineage.trace import Trace
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.operators import JvmLowering
from invaract_dagster.spark.classic.plans.plan_json import read_leaves, read_query


@without_collections()
def trace_query(session: Session, plan: Jvm) -> Trace:
    """Trace a query. If its lineage cannot be traced, the result still lists its reads, and why."""
    lowering = JvmLowering(session)
    try:
        trace = trace_plan(lowering.lower(read_query(plan)))
    except Exception as error:
        trace = trace_leaves(session, [plan], error)
    trace.name_origins += lowering.names.name_origins()
    return trace


def trace_dataset(dataset: Jvm) -> Trace:
    return trace_query(Session(dataset.sparkSession()), dataset.queryExecution().analyzed())


def trace_leaves(session: Session, plans: Sequence[Jvm], cause: Exception) -> Trace:
    """List what some plans read, when `cause` has kept them from being lowered whole."""
    return trace_reads(map(JvmLowering(session).lower, map(read_leaves, plans)), cause)
