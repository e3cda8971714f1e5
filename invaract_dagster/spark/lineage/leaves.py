"""Builds the trace of each kind of leaf in a plan."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from invaract_dagster.spark.lineage.flow import CONSTANT, Flow, Read, scanned
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.writes.model import Column, ObservedDataset

_GENERATORS = frozenset({"EmptyRelation", "OneRowRelation", "Range"})
_LOCATING_OPTIONS = frozenset({"dbtable", "driver", "password", "path", "paths", "url", "user"})
GENERATING_STREAMS = frozenset({"rate", "rate-micro-batch"})
LOCAL_ROWS = "local rows"
_DATABASE_QUERY = "a query that a database runs"
_TRANSPOSED = "a transposed table, which Spark computes on the driver"
RDD = "an RDD, or a checkpoint made before the guard was opened"


def scan(dataset: ObservedDataset, columns: Sequence[Column], options: Iterable[str] = ()) -> Trace:
    """Trace a scan. `options` are the names of its reader's options."""
    read = Read(dataset)
    flows = [scanned(read, (column.name,), column.type) for column in columns]
    # A reader that parses text depends on its options even where the job has just removed them.
    is_parsed = dataset.name_source is not None or dataset.schema_is_asserted
    has_options = not _LOCATING_OPTIONS.issuperset(map(str.lower, options))
    return Trace(flows, {read: None}, has_reader_options=is_parsed or has_options)


def built_in(kind: str, width: int, has_no_rows: Callable[[], bool]) -> Trace | None:
    """Trace a leaf whose rows Spark generates or holds itself; return None for any other."""
    if kind in _GENERATORS:
        return generated(width)
    if kind in ("LocalRelation", "CommandResult"):
        return local_rows(width, is_empty=kind == "LocalRelation" and has_no_rows())
    if kind == "ResolvedInlineTable":
        # VALUES that ask the clock. They are not called local rows, as fingerprints hash the words.
        return replace(unnamed_source(kind, width), may_hide_reads=False)
    return opaque(_TRANSPOSED, width) if kind == "Transpose" else None


def generated(width: int) -> Trace:
    return Trace([CONSTANT] * width)


def checkpoint(earlier: Trace, width: int) -> Trace:
    """Trace a checkpoint, given the trace of the plan that it was made from."""
    if not earlier.untraced and len(earlier.flows) != width:
        return opaque(RDD, width)
    trace = generated(width) if earlier.untraced else Trace(earlier.flows, plan=earlier.plan)
    trace.include(earlier)
    trace.is_empty, trace.checkpoint_depth = earlier.is_empty, earlier.checkpoint_depth + 1
    return trace


def local_rows(width: int, *, is_empty: bool) -> Trace:
    """Trace rows from the driver. Even an empty list may be the result of reading a dataset."""
    trace = opaque(LOCAL_ROWS, width)
    trace.is_empty = is_empty
    return trace


def unnamed_source(kind: str, width: int) -> Trace:
    return opaque(f"a query or a source that names no location ({kind})", width)


def database_query(address: str, width: int) -> Trace:
    trace = opaque(_DATABASE_QUERY, width)
    trace.queried_databases[address] = None
    return trace


def opaque(description: str, width: int) -> Trace:
    return Trace(
        [Flow(opaque=frozenset([description]))] * width,
        opaque_sources={description: None},
        may_hide_reads=description != LOCAL_ROWS,
    )
