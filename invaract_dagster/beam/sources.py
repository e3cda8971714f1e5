"""The reads that are known, each as the dataset that it reads."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from invaract_dagster.beam import steps
from invaract_dagster.beam.schemas import row_columns
from invaract_dagster.beam.steps import Step, fixed_text, kind_of
from invaract_dagster.writes.model import Column, ObservedDataset

_READS_FILES = re.compile(r"Read(All)?From(Parquet|Avro|Text|TFRecord)\w*")


@dataclass(frozen=True)
class Source:
    dataset: ObservedDataset | None = None
    opaque: str | None = None
    may_hide_reads: bool = False


def source_of(step: Step) -> Source | None:
    kind, transform = kind_of(step), step.transform
    if kind == "Create":
        return Source(opaque="local rows")
    if kind == "ReadFromBigQuery":
        return _bigquery(step)
    if kind == "ReadViaPandas":
        return _pandas(transform._reader, _stated_columns(step))
    if kind == "_ReadFromPandas":
        return _pandas(transform, None)
    if kind in ("MatchFiles", "MatchAll"):
        return _files(step, _patterns(step, getattr(transform, "_file_pattern", None)), None)
    if reader := _READS_FILES.fullmatch(kind):
        source = getattr(transform, "_source", None)
        pattern = getattr(source, "_pattern", getattr(transform, "_file_pattern", None))
        return _files(step, _patterns(step, pattern), reader[2].lower())
    return None


def _patterns(step: Step, own: object) -> list[str | None]:
    """A `ReadAll` gets its patterns as data, which is known if it comes straight from a Create."""
    if own is not None:
        return [fixed_text(own)]
    producer = step.inputs[0].producer
    while producer is not None and kind_of(producer) != "Create":
        producer = producer.parent
    return [fixed_text(value) for value in producer.transform.values] if producer else [None]


def _files(step: Step, patterns: list[str | None], file_format: str | None) -> Source:
    paths = [pattern for pattern in patterns if pattern]
    if not paths or len(paths) < len(patterns):
        return _computed(step)
    # Of a read of some columns, the others may be there or not.
    is_partial = getattr(getattr(step.transform, "_source", None), "_columns", None)
    return Source(steps.files(paths, file_format, None if is_partial else _stated_columns(step)))


def _pandas(reader: Any, columns: tuple[Column, ...] | None) -> Source:
    file_format, options = reader.reader.__name__.removeprefix("read_"), reader.kwargs
    header = options.get("header", "infer")
    has_header = not options.get("names") if header == "infer" else header is not None
    csv = steps.pandas_csv_options(options, has_header=has_header) if file_format == "csv" else None
    stated = None if options.get("usecols") else columns
    return Source(steps.files([reader.path], file_format, stated, csv))


def _bigquery(step: Step) -> Source:
    given = dict(zip(("table", "dataset", "project"), step.transform._args, strict=False))
    given |= step.transform._kwargs
    table = steps.table_reference(given.get("table"), given.get("dataset"), given.get("project"))
    if table is None:
        return _computed(step)
    columns = None if given.get("selected_fields") else _stated_columns(step)
    return Source(steps.bigquery_table(step, table, columns))


def _computed(step: Step) -> Source:
    where = f"the step '{step.full_label}', which reads a query or a computed location"
    return Source(opaque=where, may_hide_reads=True)


def _stated_columns(step: Step) -> tuple[Column, ...] | None:
    outputs = list(step.outputs.values())
    return row_columns(outputs[0].element_type) if len(outputs) == 1 else None
