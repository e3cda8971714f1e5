"""Describes the dataset of each known transform. Add a new one to `source_of` or `sink_of`."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.options.value_provider import StaticValueProvider

from invaract_dagster.beam import schemas
from invaract_dagster.beam.schemas import Columns
from invaract_dagster.contract.model import CsvOptions
from invaract_dagster.writes.model import ObservedCatalog, ObservedDataset, SaveMode

_READS_FILES = re.compile(r"Read(All)?From(Parquet|Avro|Text|TFRecord)\w*")
Step = Any
"""An `AppliedPTransform`: one use of a transform in a pipeline."""
# Lines of text are as often CSV or JSON, parsed by the next step.
_OTHER_FORMATS = {"text": ("csv", "json")}
_FILE_SINKS: dict[str, tuple[str, Callable[[Any], Columns]]] = {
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
class StepSource:
    dataset: ObservedDataset | None = None
    opaque: str | None = None
    may_hide_reads: bool = False


@dataclass(frozen=True)
class StepSink:
    target: ObservedDataset = field(default_factory=ObservedDataset)
    save_mode: SaveMode | None = None
    unverifiable: str | None = None
    """Why it cannot be verified, worded to follow the step's name."""


def source_of(step: Step) -> StepSource | None:
    kind, transform = kind_of(step), step.transform
    if kind == "Create":
        return StepSource(opaque="local rows")
    if kind == "ReadFromBigQuery":
        return _bigquery_source(step)
    if kind == "ReadViaPandas":
        return _pandas_source(transform._reader, _stated_columns(step))
    if kind == "_ReadFromPandas":
        return _pandas_source(transform, None)
    if kind in ("MatchFiles", "MatchAll"):
        return _file_source(step, _patterns(step, getattr(transform, "_file_pattern", None)), None)
    if reader := _READS_FILES.fullmatch(kind):
        source = getattr(transform, "_source", None)
        pattern = getattr(source, "_pattern", getattr(transform, "_file_pattern", None))
        return _file_source(step, _patterns(step, pattern), reader[2].lower())
    return None


def sink_of(step: Step) -> StepSink | None:
    kind, transform = kind_of(step), step.transform
    if kind in _FILE_SINKS:
        return _file_sink(transform._sink, *_FILE_SINKS[kind])
    if kind == "WriteToBigQuery":
        return _bigquery_sink(step)
    if kind == "WriteViaPandas":
        (writer,) = (part for part in step.parts if kind_of(part) == "_WriteToPandas")
        return _pandas_sink(writer.transform, schemas.row_columns(step.inputs[0].element_type))
    if kind == "_WriteToPandas":
        return _pandas_sink(transform, None)
    # These may write although a later step goes on with what they return.
    if kind.startswith("Write") or kind.endswith("ExternalTransform"):
        is_read = not any(getattr(value, "producer", None) for value in step.inputs)
        return None if is_read else StepSink(unverifiable="is no known write")
    return None


def _patterns(step: Step, own: object) -> list[str | None]:
    """Return a read's file patterns. Those of a `ReadAll` are known only if a Create feeds it."""
    if own is not None:
        return [_fixed_text(own)]
    producer = step.inputs[0].producer
    while producer is not None and kind_of(producer) != "Create":
        producer = producer.parent
    return [_fixed_text(value) for value in producer.transform.values] if producer else [None]


def _file_source(step: Step, patterns: list[str | None], file_format: str | None) -> StepSource:
    paths = [pattern for pattern in patterns if pattern]
    if not paths or len(paths) < len(patterns):
        return _computed_source(step)
    # Of a read of some columns, the others may be there or not.
    is_partial = getattr(getattr(step.transform, "_source", None), "_columns", None)
    columns = None if is_partial else _stated_columns(step)
    return StepSource(_file_dataset(paths, file_format, columns))


def _pandas_source(reader: Any, columns: Columns) -> StepSource:
    file_format, options = reader.reader.__name__.removeprefix("read_"), reader.kwargs
    header = options.get("header", "infer")
    has_header = not options.get("names") if header == "infer" else header is not None
    csv = _csv_options(options, has_header=has_header) if file_format == "csv" else None
    stated = None if options.get("usecols") else columns
    return StepSource(_file_dataset([reader.path], file_format, stated, csv))


def _bigquery_source(step: Step) -> StepSource:
    given = dict(zip(("table", "dataset", "project"), step.transform._args, strict=False))
    given |= step.transform._kwargs
    table = _table_reference(given.get("table"), given.get("dataset"), given.get("project"))
    if table is None:
        return _computed_source(step)
    columns = None if given.get("selected_fields") else _stated_columns(step)
    return StepSource(_bigquery_table(step, table, columns))


def _computed_source(step: Step) -> StepSource:
    where = f"the step '{step.full_label}', which reads a query or a computed location"
    return StepSource(opaque=where, may_hide_reads=True)


def _stated_columns(step: Step) -> Columns:
    outputs = list(step.outputs.values())
    return schemas.row_columns(outputs[0].element_type) if len(outputs) == 1 else None


def _file_sink(sink: Any, file_format: str, columns_of: Callable[[Any], Columns]) -> StepSink:
    prefix, suffix = _fixed_text(sink.file_path_prefix), _fixed_text(sink.file_name_suffix)
    if prefix is None or suffix is None:
        return StepSink(unverifiable=_COMPUTED)
    path = prefix if sink.shard_name_template else prefix + suffix
    return StepSink(_file_dataset([path], file_format, columns_of(getattr(sink, "_schema", None))))


def _pandas_sink(writer: Any, columns: Columns) -> StepSink:
    file_format, options = writer.writer.removeprefix("to_"), writer.kwargs
    has_header = bool(options.get("header", True))
    csv = _csv_options(options, has_header=has_header) if file_format == "csv" else None
    is_reshaped = options.get("columns") or not isinstance(options.get("header", True), bool)
    stated = None if is_reshaped else columns
    return StepSink(_file_dataset([writer.path], file_format, stated, csv))


def _bigquery_sink(step: Step) -> StepSink:
    transform = step.transform
    if (table := _table_reference(transform.table_reference)) is None:
        return StepSink(unverifiable=_COMPUTED)
    if isinstance(transform.schema, dict):
        columns: Columns = schemas.bigquery_columns(transform.schema)
    else:
        columns = None if transform.schema else schemas.row_columns(step.inputs[0].element_type)
    mode = _DISPOSITIONS[transform.write_disposition]
    return StepSink(_bigquery_table(step, table, columns), mode)


def kind_of(step: Step) -> str:
    """Return the name of the transform's class, if that class is Beam's own and not a user's."""
    transform_class = type(step.transform)
    for base in transform_class.__mro__:
        if base.__module__.startswith("apache_beam."):
            # A subclass that expands in its own way is a composite like any other.
            return base.__name__ if base.expand is transform_class.expand else ""  # type: ignore[attr-defined]
    return ""


def _fixed_text(value: object) -> str | None:
    """Return a value as text, or None if it is only known once the pipeline runs."""
    if isinstance(value, StaticValueProvider):
        value = value.get()
    return os.fspath(value) if isinstance(value, str | os.PathLike) else None


def _file_dataset(
    paths: list[str], file_format: str | None, columns: Columns, csv: CsvOptions | None = None
) -> ObservedDataset:
    return ObservedDataset(
        paths=tuple(path if "://" in path else os.path.abspath(path) for path in paths),  # noqa: PTH100
        is_sharded=True,
        format=file_format,
        other_formats=_OTHER_FORMATS.get(file_format or "", ()),
        columns=columns,
        csv=csv,
    )


def _csv_options(options: Mapping[str, Any], *, has_header: bool) -> CsvOptions:
    return CsvOptions(
        delimiter=options.get("sep") or options.get("delimiter") or ",",
        header=has_header,
        encoding=options.get("encoding") or "UTF-8",
        quote=options.get("quotechar", '"'),
        escape=options.get("escapechar"),
        null_value=options.get("na_rep"),
    )


def _bigquery_table(step: Step, reference: Any, columns: Columns) -> ObservedDataset:
    options = step.inputs[0].pipeline.options.view_as(GoogleCloudOptions)
    # `orders$20260101` is one partition of `orders`.
    name = (reference.projectId or options.project, reference.datasetId, reference.tableId)
    return ObservedDataset(
        table=tuple(part.partition("$")[0] for part in name if part),
        format="bigquery",
        catalog=ObservedCatalog(technologies=("bigquery",)),
        columns=columns,
    )


def _table_reference(table: object, dataset: str | None = None, project: str | None = None) -> Any:
    """Parse a BigQuery table's name, or return None if it is only known once the pipeline runs."""
    from apache_beam.io.gcp.bigquery_tools import parse_table_reference

    if hasattr(table, "tableId"):
        return table
    name = _fixed_text(table)
    return parse_table_reference(name, dataset, project) if name else None
