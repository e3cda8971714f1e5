"""Builds the metadata that a person reads on a materialization."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import dagster as dg

from invaract_dagster.contract.locations import is_pattern
from invaract_dagster.contract.types import NUMERIC
from invaract_dagster.orchestration import markdown
from invaract_dagster.orchestration.binding.matching import key_for_location
from invaract_dagster.orchestration.binding.model import Binding
from invaract_dagster.orchestration.event_log.attempts import has_nothing_to_write, sandbox_metadata
from invaract_dagster.orchestration.event_log.logic_changes import LOGIC_KEY
from invaract_dagster.text import counted, first_few, quoted_list
from invaract_dagster.verify import Report, Verdict, Violation
from invaract_dagster.verify.context import CheckContext
from invaract_dagster.writes.model import ColumnLineage

_HEADER = ("Column", "Comes from")
_MOST_NAMED = 5
# In characters, what the table's two cells add to the width of their text.
_PADDING = 3


def materialization_metadata(
    binding: Binding,
    reports: Sequence[Report],
    given: Mapping[str, Any],
    logic: Mapping[str, Any],
    is_one_of_many: bool,
) -> dict[str, Any]:
    """Return the metadata that the asset gave, after the verdict, size and lineage of its writes.

    Dagster shows an event's entries in this order. `logic` is a `LogicTracker`'s metadata. The
    verdict ends with its summary, since an asset's Overview can cut off an entry of plain text.
    `is_one_of_many` says that the same writes stand behind other partitions' materializations.
    """
    landed = binding.landed_writes(reports)
    verdict = _verdict(binding, reports, is_idle=has_nothing_to_write(given))
    if LOGIC_KEY in logic:
        verdict.append(f"Logic: {logic[LOGIC_KEY].text}")
    return {
        "invaract/verdict": dg.MetadataValue.md(markdown.narrow_paragraphs(*verdict)),
        **_statistics_metadata(binding, landed, is_one_of_many),
        **_lineage_metadata(binding, landed),
        **given,
        **sandbox_metadata(),
        **logic,
    }


def _statistics_metadata(
    binding: Binding, landed: Sequence[Report], is_one_of_many: bool
) -> dict[str, int | str]:
    """Return the totals of these writes, and the table's version after the last of them.

    A total is left out unless every write reported its share, and where it is that of a whole
    range of partitions. Writes to stand-ins have none.
    """
    if not landed or any(each.write.on_stand_ins for each in landed):
        return {}
    shares = () if is_one_of_many else [each.statistics for each in landed]
    rows, last = _total([each.row_count for each in shares]), landed[-1].statistics
    found = {
        "dagster/row_count": rows if _is_whole_asset(binding, landed) else None,
        "invaract/rows_written": rows,
        "invaract/bytes_written": _total([each.bytes_written for each in shares]),
        "invaract/delta_version": last.delta_version,
        # The UI would round a number of this size.
        "invaract/iceberg_snapshot_id": last.iceberg_snapshot_id and str(last.iceberg_snapshot_id),
    }
    return {key: value for key, value in found.items() if value is not None}


def _total(counts: Sequence[int | None]) -> int | None:
    return sum(filter(None, counts)) if counts and None not in counts else None


def _is_whole_asset(binding: Binding, landed: Sequence[Report]) -> bool:
    """Return whether the rows written are all that the asset holds, as `row_count` means."""
    write = landed[0].write
    return (
        len(landed) == 1
        and write.save_mode == "overwrite"
        and not write.is_partial_overwrite
        and not (binding.partitions_def or is_pattern(binding.output.location))
    )


def _verdict(binding: Binding, reports: Sequence[Report], is_idle: bool) -> list[str]:
    """Return paragraphs on the writes behind a materialization: the verdict, its reason and fix."""
    contract, output = binding.contract.reference, binding.output.name
    if violations := [each for report in reports for each in report.main_violations]:
        count = counted(len(violations), "violation")
        return [f"Materialized in warn mode, with {count} of {contract}.", *_explain(violations)]
    if warnings := [each for report in reports for each in report.write_warnings]:
        count = counted(len(warnings), "warning")
        return [f"Materialized with {count} from {contract}.", *_explain(warnings)]
    own = [each for each in reports if binding.owns(each)]
    if not own and is_idle:
        return [f"Nothing to write to the output '{output}' of {contract}."]
    if not own:
        return [
            f"Not verified: no write to the output '{output}' of {contract} was observed.",
            "The check contract_output has the fix.",
        ]
    verdict = f"Materialized with no violation of {contract} in {counted(len(own), 'write')}."
    roles = (role for report in own for role in report.roles)
    contradicted = {role.dataset: None for role in roles if role.verdict is Verdict.CONTRADICTS}
    unproven = {each.message for report in own for each in report.unproven}
    caveats = []
    if binding.unconfirmed_writes(own):
        caveats.append("Not known to have landed: see contract_output.")
    if contradicted:
        caveats.append(f"Role contradicted by {quoted_list(contradicted)}: see contract_roles.")
    if unproven:
        caveats.append(f"Unproven: {counted(len(unproven), 'fact')}, listed in the checks.")
    return [verdict, *caveats]


def _explain(violations: Sequence[Violation]) -> list[str]:
    first = violations[0]
    return [f"{first.type}: {first.message}", f"Fix: {first.remediation}"]


def _lineage_metadata(binding: Binding, reports: Sequence[Report]) -> dict[str, Any]:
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
        report, output = self._report, self._report.declared_output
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
        context, names = self._context, []
        for read, inputs in zip(context.write.reads, context.inputs_by_read, strict=True):
            names += [each.name for each in inputs] or [read.location]
        return list(dict.fromkeys(names))


def _table(rows: Sequence[tuple[str, str]]) -> dg.MarkdownMetadataValue:
    """Return the table, padded to open in a dialog if the asset's Overview would cut it off."""
    table = markdown.markdown_table(_HEADER, rows)
    width = sum(max(map(len, cells)) for cells in zip(_HEADER, *rows, strict=True)) + _PADDING
    is_cut_off = width > markdown.OVERVIEW_WIDTH
    return dg.MetadataValue.md(table.ljust(markdown.LINKED_LENGTH) if is_cut_off else table)


def _column_dep(binding: Binding, source: str) -> dg.TableColumnDep:
    """Split `input name.column` into an asset and a column. Either half may have dots."""
    keys = binding.input_keys
    if name := max((each for each in keys if source.startswith(f"{each}.")), key=len, default=""):
        return dg.TableColumnDep(keys[name], source[len(name) + 1 :])
    location, _, column = source.rpartition(".")
    return dg.TableColumnDep(key_for_location(location), column)
