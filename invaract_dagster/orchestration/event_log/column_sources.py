"""Tells, on a materialization, where each written column comes from."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import dagster as dg

from invaract_dagster.contract.types import NUMERIC
from invaract_dagster.orchestration.binding.matching import key_for_location
from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.markdown import LINKED_LENGTH, OVERVIEW_WIDTH, markdown_table
from invaract_dagster.text import first_few
from invaract_dagster.verify import Report
from invaract_dagster.verify.context import CheckContext
from invaract_dagster.writes.model import ColumnLineage

_HEADER = ("Column", "Comes from")
_MOST_NAMED = 5
# In characters, what the table's two cells add to the width of their text.
_PADDING = 3


def lineage_metadata(binding: Binding, reports: Sequence[Report]) -> dict[str, Any]:
    """Return column lineage, and the same as a table, since open-source Dagster draws none."""
    sources: dict[str, dict[str, None]] = {}
    last_write: dict[str, _WrittenColumns] = {}
    for report in reports:
        written = _WrittenColumns(report)
        for column, names in report.column_lineage.items():
            sources.setdefault(column, {}).update(dict.fromkeys(names))
            last_write[column] = written
    if not sources:
        return {}
    deps = {
        column: list(dict.fromkeys(_column_dep(binding, name) for name in names))
        for column, names in sources.items()
    }
    rows = [
        (column, ", ".join(names) or last_write[column].unproven_origin(column))
        for column, names in sources.items()
    ]
    return {"dagster/column_lineage": dg.TableColumnLineage(deps), "invaract/columns": _table(rows)}


class _WrittenColumns:
    """Describes the columns of one write that no input's column is proven to reach."""

    def __init__(self, report: Report) -> None:
        self._report = report

    def unproven_origin(self, column: str) -> str:
        context = self._context
        lineage = self._lineage.get(column)
        if lineage is None:
            why = context.write.unknown("lineage")
            return f"unknown: {why.reason if why else 'its lineage was not traced'}"
        if lineage.always_null:
            return "always null"
        possible = chain.from_iterable(map(context.column_names, lineage.possible_sources))
        if names := list(dict.fromkeys([*possible, *lineage.opaque_sources])):
            return f"possibly {first_few(names, _MOST_NAMED)}"
        # Lineage follows columns, and `count(*)` uses none, so it looks the same as a constant.
        shape = context.write.shape
        if column in self._numeric and self._inputs and (shape is None or shape.groupings):
            inputs = first_few(self._inputs, _MOST_NAMED)
            return f"the rows of {inputs} if it is a count; otherwise constant or generated"
        return "no input's column: constant or generated"

    @cached_property
    def _context(self) -> CheckContext:
        report = self._report
        output = next(
            (each for each in report.contract.outputs if each.name == report.output), None
        )
        context = CheckContext(report.contract, report.write, report.options, output)
        return context.with_declared_views()

    @cached_property
    def _lineage(self) -> dict[str, ColumnLineage]:
        return {each.name: each for each in self._context.write.lineage or ()}

    @cached_property
    def _numeric(self) -> set[str]:
        columns = self._report.write.target.columns or ()
        return {each.name for each in columns if each.type.name in NUMERIC}

    @cached_property
    def _inputs(self) -> list[str]:
        """The names of the inputs that the write reads. An undeclared one goes by its location."""
        names: list[str] = []
        for read, inputs in zip(
            self._context.write.reads, self._context.inputs_by_read, strict=True
        ):
            names += [each.name for each in inputs] or [read.location]
        return list(dict.fromkeys(names))


def _table(rows: Sequence[tuple[str, str]]) -> dg.MarkdownMetadataValue:
    """Return the table, padded to open in a dialog if the asset's Overview would cut it off."""
    table = markdown_table(_HEADER, rows)
    width = sum(max(map(len, cells)) for cells in zip(_HEADER, *rows, strict=True)) + _PADDING
    return dg.MetadataValue.md(table.ljust(LINKED_LENGTH) if width > OVERVIEW_WIDTH else table)


def _column_dep(binding: Binding, source: str) -> dg.TableColumnDep:
    """Split `input name.column` into an asset and a column. Either half may have dots."""
    keys = binding.input_keys
    if name := max((each for each in keys if source.startswith(f"{each}.")), key=len, default=""):
        return dg.TableColumnDep(keys[name], source[len(name) + 1 :])
    location, _, column = source.rpartition(".")
    return dg.TableColumnDep(key_for_location(location), column)
