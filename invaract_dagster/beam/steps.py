"""What reads and writes have in common: telling a step's kind, and where it points."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.options.value_provider import StaticValueProvider

from invaract_dagster.contract.model import CsvOptions
from invaract_dagster.writes.model import Column, ObservedCatalog, ObservedDataset

Step = Any
"""An `AppliedPTransform`: one use of a transform in a pipeline."""

# Lines of text are as often CSV or JSON, parsed by the next step.
_ALSO = {"text": ("csv", "json")}


def kind_of(step: Step) -> str:
    """The name of the transform's class, if that class is Beam's own and not a user's."""
    transform_class = type(step.transform)
    for each in transform_class.__mro__:
        if each.__module__.startswith("apache_beam."):
            # A subclass that expands in its own way is a composite like any other.
            return each.__name__ if each.expand is transform_class.expand else ""  # type: ignore[attr-defined]
    return ""


def is_a(step: Step, *kinds: str) -> bool:
    return kind_of(step) in kinds


def fixed_text(value: object) -> str | None:
    """None for what is only known once the pipeline runs."""
    if isinstance(value, StaticValueProvider):
        value = value.get()
    return os.fspath(value) if isinstance(value, str | os.PathLike) else None


def files(
    paths: list[str],
    file_format: str | None,
    columns: tuple[Column, ...] | None = None,
    csv: CsvOptions | None = None,
) -> ObservedDataset:
    return ObservedDataset(
        paths=tuple(path if "://" in path else os.path.abspath(path) for path in paths),  # noqa: PTH100
        is_sharded=True,
        format=file_format,
        other_formats=_ALSO.get(file_format or "", ()),
        columns=columns,
        csv=csv,
    )


def pandas_csv_options(options: Mapping[str, Any], *, has_header: bool) -> CsvOptions:
    return CsvOptions(
        delimiter=options.get("sep") or options.get("delimiter") or ",",
        header=has_header,
        encoding=options.get("encoding") or "UTF-8",
        quote=options.get("quotechar", '"'),
        escape=options.get("escapechar"),
        null_value=options.get("na_rep"),
    )


def bigquery_table(
    step: Step, reference: Any, columns: tuple[Column, ...] | None
) -> ObservedDataset:
    options = step.inputs[0].pipeline.options.view_as(GoogleCloudOptions)
    # `orders$20260101` is one partition of `orders`.
    name = (reference.projectId or options.project, reference.datasetId, reference.tableId)
    return ObservedDataset(
        table=tuple(part.partition("$")[0] for part in name if part),
        format="bigquery",
        catalog=ObservedCatalog(technologies=("bigquery",)),
        columns=columns,
    )


def table_reference(table: object, dataset: str | None = None, project: str | None = None) -> Any:
    """None for a table that a function or a runtime parameter names."""
    from apache_beam.io.gcp.bigquery_tools import parse_table_reference

    if hasattr(table, "tableId"):
        return table
    name = fixed_text(table)
    return parse_table_reference(name, dataset, project) if name else None
