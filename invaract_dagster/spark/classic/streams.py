"""Streaming writes. Starting one makes folders and tables, so it is judged at the writer."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import copy_context
from typing import Any

from invaract_dagster.spark import places
from invaract_dagster.spark.classic import datasets
from invaract_dagster.spark.classic.calls import own_calls
from invaract_dagster.spark.classic.change import query_write
from invaract_dagster.spark.classic.checkpoints import CHECKPOINTS
from invaract_dagster.spark.classic.existing_tables import ExistingTable, delta_table_at, v2_table
from invaract_dagster.spark.classic.jvm import Jvm, private_value, schema_columns
from invaract_dagster.spark.classic.queries import trace_query
from invaract_dagster.spark.classic.session import Session
from invaract_dagster.spark.classic.writers import Writer
from invaract_dagster.spark.overwrites import WHOLE_TABLE
from invaract_dagster.spark.table_schema import replaces_schema
from invaract_dagster.spark.writes import SINKS_WITH_NO_LOCATION, unverifiable
from invaract_dagster.writes.model import ObservedDataset, ObservedWrite, SaveMode


def stream_start(writer: Writer, path: str | None) -> Iterator[ObservedWrite]:
    provider, session = writer.provider, writer.session
    # Its batches are written by ordinary writers, which are judged one by one.
    if provider == "foreachBatch":
        return
    if provider.lower() in SINKS_WITH_NO_LOCATION:
        yield unverifiable(
            session,
            f"the stream goes to a {provider} sink, which names no path or table",
            "Write it to a declared output, directly or in foreachBatch; or outside the guard.",
        )
        return
    options = {**writer.options, **({"path": path} if path else {})}
    target = places.from_options(session, provider, options)
    old = delta_table_at(session, target)
    keys = writer.partition_keys or (old.partition_keys if old else ())
    yield _stream(writer, target, keys, old)


def stream_to_table(writer: Writer, table: str) -> Iterator[ObservedWrite]:
    name = writer.session.resolve_name(table)
    if listed := writer.existing_table(name):
        target, existing = listed
        keys = datasets.v2_partition_keys(list(existing.partitioning()))
        yield _stream(writer, target, keys, v2_table(writer.session, existing))
    else:
        target = writer.new_table(name)
        yield _stream(writer, target, writer.partition_keys, delta_table_at(writer.session, target))


def _stream(
    writer: Writer,
    target: ObservedDataset | None,
    keys: tuple[str, ...],
    old: ExistingTable | None,
) -> ObservedWrite:
    is_complete = private_value(writer.jvm, "outputMode").toString() == "Complete"
    mode: SaveMode = "overwrite" if is_complete else "append"
    schema = old.schema if old else None
    if old and target and target.format == "delta":
        is_replaced = replaces_schema(mode, writer.options)
        schema = None if is_replaced else old.schema_for_stream(writer.session, writer.options)
    return query_write(
        writer.session,
        target,
        writer.query,
        mode,
        columns=schema_columns(writer.dataset.schema()),
        into=schema,
        partition_keys=keys,
        **({**WHOLE_TABLE, "target_exists": True} if old else {}),
    )


class TracedBatches:
    """Wraps a `foreachBatch` function. Spark hands it bare RDDs, on a thread of Spark's own."""

    def __init__(self, function: Any, stream: Jvm) -> None:
        self.Java = function.Java
        self._function = function
        self._trace = trace_query(
            Session(stream.sparkSession()), stream.queryExecution().analyzed()
        )
        self._context = copy_context()

    def call(self, batch: Jvm, batch_id: int) -> None:
        with own_calls():
            CHECKPOINTS.remember(batch, self._trace)
        self._context.copy().run(self._function.call, batch, batch_id)
