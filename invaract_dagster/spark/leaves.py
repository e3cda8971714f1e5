"""Builds each kind of leaf in a Spark plan."""

from collections.abc import Callable, Iterable, Sequence

from invaract_dagster.plan.expressions import ColumnRef
from invaract_dagster.plan.lineage.trace import Trace
from invaract_dagster.plan.operators import CheckpointNode, RowsNode, ScanNode
from invaract_dagster.spark.catalyst import Form
from invaract_dagster.writes.model import Column, ObservedDataset

GENERATING_STREAMS = frozenset({"rate", "rate-micro-batch"})
LOCAL_ROWS = "local rows"
_LOCATING_OPTIONS = frozenset({"dbtable", "driver", "password", "path", "paths", "url", "user"})

Output = Sequence[ColumnRef]


def scan(
    output: Output, dataset: ObservedDataset, columns: Sequence[Column], options: Iterable[str] = ()
) -> ScanNode:
    """Build a scan. `options` are the names of its reader's options."""
    # A reader that parses text depends on its options even where the job has just removed them.
    is_parsed = dataset.name_source is not None or dataset.schema_is_asserted
    has_options = not _LOCATING_OPTIONS.issuperset(map(str.lower, options))
    return ScanNode(output, dataset, columns, has_reader_options=is_parsed or has_options)


def built_in(output: Output, form: Form, has_no_rows: Callable[[], bool]) -> RowsNode | None:
    """Build a leaf whose rows Spark generates or holds itself. Return None for any other."""
    if form in ("generated_rows", "range"):
        return RowsNode(output)
    if form in ("inline_table", "local_relation", "local_rows"):
        return local_rows(output, is_empty=form == "local_relation" and has_no_rows())
    if form == "transposed":
        return _unseen_source(output, "a transposed table, which Spark computes on the driver")
    return None


def local_rows(output: Output, *, is_empty: bool) -> RowsNode:
    """Build rows from the driver. Even an empty list may be the result of reading a dataset."""
    return RowsNode(output, LOCAL_ROWS, is_empty=is_empty)


def checkpoint(output: Output, earlier: Trace) -> CheckpointNode | RowsNode:
    """Build a checkpoint, given the trace of the plan that it was made from."""
    is_alike = earlier.untraced or len(earlier.flows) == len(output)
    return CheckpointNode(output, earlier) if is_alike else rdd(output)


def rdd(output: Output) -> RowsNode:
    origin = "an RDD, or a checkpoint made before the guard was opened"
    return RowsNode(output, origin, may_hide_reads=True)


def unnamed_source(output: Output, kind: str) -> RowsNode:
    return _unseen_source(output, f"a query or a source that names no location ({kind})")


def database_query(output: Output, address: str) -> RowsNode:
    return _unseen_source(output, "a query that a database runs", address)


def _unseen_source(output: Output, origin: str, database: str | None = None) -> RowsNode:
    return RowsNode(output, origin, may_hide_reads=True, may_apply_filters=True, database=database)
