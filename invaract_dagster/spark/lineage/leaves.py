"""The traces that a plan starts from."""

from collections.abc import Sequence

from invaract_dagster.spark.lineage.flow import CONSTANT, Flow, Read, scanned
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.writes.model import Column, ObservedDataset

GENERATORS = frozenset({"EmptyRelation", "OneRowRelation", "Range"})
GENERATING_STREAMS = frozenset({"rate", "rate-micro-batch"})
LOCAL_ROWS = "local rows"
DATABASE_QUERY = "a query that a database runs"
TRANSPOSED = "a transposed table, which Spark computes on the driver"
RDD = "an RDD, or a checkpoint made before the guard was opened"


def scan(dataset: ObservedDataset, columns: Sequence[Column]) -> Trace:
    read = Read(dataset)
    return Trace([scanned(read, (column.name,), column.type) for column in columns], {read: None})


def generated(width: int) -> Trace:
    return Trace([CONSTANT] * width)


def recalled(earlier: Trace, width: int) -> Trace:
    """A checkpoint, given the trace of the plan that it was made from."""
    if not earlier.untraced and len(earlier.flows) != width:
        return opaque(RDD, width)
    trace = generated(width) if earlier.untraced else Trace(earlier.flows)
    trace.include(earlier)
    trace.is_empty = earlier.is_empty
    return trace


def local_rows(width: int, *, is_empty: bool) -> Trace:
    """Rows from the driver. Even where there are none, they may be what it took from a dataset."""
    trace = opaque(LOCAL_ROWS, width)
    trace.is_empty = is_empty
    return trace


def nameless(kind: str, width: int) -> Trace:
    return opaque(f"a query or a source that names no location ({kind})", width)


def database_query(address: str, width: int) -> Trace:
    trace = opaque(DATABASE_QUERY, width)
    trace.queried_databases[address] = None
    return trace


def opaque(description: str, width: int) -> Trace:
    return Trace(
        [Flow(opaque=frozenset([description]))] * width,
        opaque_sources={description: None},
        may_hide_reads=description != LOCAL_ROWS,
    )
