"""The writes that are known, each as the dataset that it writes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from invaract_dagster.beam import schemas, steps
from invaract_dagster.beam.steps import Step, fixed_text, kind_of
from invaract_dagster.writes.model import Column, ObservedDataset, SaveMode

_Columns = tuple[Column, ...] | None

_FILE_SINKS: dict[str, tuple[str, Callable[[Any], _Columns]]] = {
    "WriteToAvro": ("avro", schemas.avro_columns),
    "WriteToParquet": ("parquet", schemas.arrow_columns),
    "WriteToParquetBatched": ("parquet", schemas.arrow_columns),
    "WriteToText": ("text", lambda _: None),
    "WriteToTFRecord": ("tfrecord", lambda _: None),
}
_DISPOSITIONS: Mapping[str, SaveMode] = {
    "WRITE_APPEND": "append",
    "WRITE_TRUNCATE": "overwrite",
    "WRITE_EMPTY": "error",
}
_COMPUTED = "computes its destination as it runs"


@dataclass(frozen=True)
class Sink:
    target: ObservedDataset = field(default_factory=ObservedDataset)
    save_mode: SaveMode | None = None
    doubt: str | None = None
    """Why it cannot be verified, worded to follow the step's name."""


def sink_of(step: Step) -> Sink | None:
    kind, transform = kind_of(step), step.transform
    if kind in _FILE_SINKS:
        return _files(transform._sink, *_FILE_SINKS[kind])
    if kind == "WriteToBigQuery":
        return _bigquery(step)
    if kind == "WriteViaPandas":
        (writer,) = (part for part in step.parts if kind_of(part) == "_WriteToPandas")
        return _pandas(writer.transform, schemas.row_columns(step.inputs[0].element_type))
    if kind == "_WriteToPandas":
        return _pandas(transform, None)
    # These may write although a later step goes on with what they return.
    if kind.startswith("Write") or kind.endswith("ExternalTransform"):
        is_read = not any(getattr(value, "producer", None) for value in step.inputs)
        return None if is_read else Sink(doubt="is no known write")
    return None


def _files(sink: Any, file_format: str, columns_of: Callable[[Any], _Columns]) -> Sink:
    prefix, suffix = fixed_text(sink.file_path_prefix), fixed_text(sink.file_name_suffix)
    if prefix is None or suffix is None:
        return Sink(doubt=_COMPUTED)
    path = prefix if sink.shard_name_template else prefix + suffix
    return Sink(steps.files([path], file_format, columns_of(getattr(sink, "_schema", None))))


def _pandas(writer: Any, columns: _Columns) -> Sink:
    file_format, options = writer.writer.removeprefix("to_"), writer.kwargs
    has_header = bool(options.get("header", True))
    csv = steps.pandas_csv_options(options, has_header=has_header) if file_format == "csv" else None
    is_reshaped = options.get("columns") or not isinstance(options.get("header", True), bool)
    return Sink(steps.files([writer.path], file_format, None if is_reshaped else columns, csv))


def _bigquery(step: Step) -> Sink:
    transform = step.transform
    if (table := steps.table_reference(transform.table_reference)) is None:
        return Sink(doubt=_COMPUTED)
    if isinstance(transform.schema, dict):
        columns: _Columns = schemas.bigquery_columns(transform.schema)
    else:
        columns = None if transform.schema else schemas.row_columns(step.inputs[0].element_type)
    mode = _DISPOSITIONS[transform.write_disposition]
    return Sink(steps.bigquery_table(step, table, columns), mode)
