"""Checks the rows of one write, with a query that runs first or inside the write itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from invaract_dagster.contract.constraints import FieldConstraint
from invaract_dagster.contract.types import NUMERIC, name_fold
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.places import quoted
from invaract_dagster.spark.row_checks.conditions import StoredValue, breaking_condition
from invaract_dagster.spark.row_checks.repeatability import unrepeatable_part
from invaract_dagster.writes.model import Column, ObservedWrite
from invaract_dagster.writes.rows import CheckEnded, RowCheck, UncheckableRowsError

# The number of the partition is added as the query runs, so no plan's text matches this.
_STOPPED = "invaract-dagster stopped this write: a row breaks its check {} in partition "
_STOPPED_PATTERN = re.compile(_STOPPED.format(r"(\d+)") + r"\d")

WriteEnded = Callable[[str], None]
"""Takes the text of the error that a write ended with, which is empty if there was none."""


class RowSource(Protocol):
    """A write's query, as classic Spark or Spark Connect holds it."""

    @property
    def columns(self) -> Sequence[Column]:
        """The query's own columns."""

    def steps(self) -> Iterable[str]:
        """Name the query's operators and functions."""

    def aggregate(self, names: Sequence[str], expression: str) -> Callable[[], str]:
        """Plan an aggregate over the columns, under these names. Calling the result runs it."""

    def replace_column(
        self, write: ObservedWrite, name: str, expression: str, ended: WriteEnded
    ) -> bool:
        """Have the write compute a column so, if failing halfway would leave its target whole.

        Return whether it will. `ended` is then called once the statement has ended in any way.
        """


@dataclass(frozen=True)
class QueryRows:
    """A query's rows, with how the target takes them."""

    source: RowSource
    names: Sequence[str] | None = None
    """The target's column for each of the query's, where they do not go by name."""
    constants: Mapping[str, str] = field(default_factory=dict)
    """The SQL of the value that a PARTITION clause gives to each of its columns."""
    by_position: bool = False
    """Whether the fields of a struct have yet to be matched to the table's, by their order."""


@dataclass(frozen=True)
class SparkRows:
    """The `WrittenRows` of a Spark write. `write` is as Spark described it, unredacted."""

    rows: QueryRows
    write: ObservedWrite
    trace: Trace

    def check(self, constraints: Sequence[FieldConstraint]) -> RowCheck:
        # A query may have two columns of one name, where they go by position.
        names = [f"column_{at}" for at in range(len(self.rows.source.columns))]
        conditions = self._conditions(constraints, names)
        counts = ", ".join(f"string(count_if({it}))" for it in conditions.values())
        run = self.rows.source.aggregate(names, f"concat_ws(',', {counts})") if counts else None
        return RowCheck(
            tuple(conditions),
            count_bad_rows=lambda: list(map(int, run().split(","))) if run else [],
            unrepeatable_part=lambda: unrepeatable_part(self.rows.source.steps(), self.trace),
            add_to_write=partial(self._add_to_write, tuple(conditions)),
        )

    def _add_to_write(self, constraints: Sequence[FieldConstraint], ended: CheckEnded) -> bool:
        """Make one column raise an error in a bad row, and leave its other values as they are.

        Naming the partition makes the expression one that Spark never moves below a limit.
        """
        columns = self.rows.source.columns
        if len({it.name.lower() for it in columns}) < len(columns):
            return False
        conditions = self._conditions(constraints, [it.name for it in columns])
        branches = " ".join(
            f"WHEN {it} THEN raise_error(concat('{_STOPPED.format(at)}', spark_partition_id()))"
            for at, it in enumerate(conditions.values())
        )
        name = min(
            reversed(columns),
            key=lambda it: (self.write.is_partition_key(it.name), it.type.name not in NUMERIC),
        ).name

        def with_broken(error: str) -> None:
            found = _STOPPED_PATTERN.search(error)
            ended(constraints[int(found[1])] if found else None)

        expression = f"coalesce(CASE {branches} END, {quoted([name])})"
        return self.rows.source.replace_column(self.write, name, expression, with_broken)

    def _conditions(
        self, constraints: Sequence[FieldConstraint], names: Sequence[str]
    ) -> dict[FieldConstraint, str]:
        fold, rows = name_fold(self.write.case_sensitive), self.rows
        written = self.write.target.columns or ()
        positions = {fold(it.name): at for at, it in enumerate(written)}
        targets = rows.names or [it.name for it in rows.source.columns]
        given = {fold(it): at for at, it in enumerate(targets)}
        constants = {fold(name): sql for name, sql in rows.constants.items()}

        def column(name: str) -> StoredValue | None:
            if (position := positions.get(key := fold(name))) is None:
                return None
            stored = written[position].type
            absent = StoredValue("NULL", stored, stored, fold).null()
            if (at := given.get(key)) is not None:
                own = rows.source.columns[at].type
                value = StoredValue(quoted([names[at]]), own, stored, fold, rows.by_position)
            elif key in constants:
                value = StoredValue(f"({constants[key]})", absent.given, stored, fold)
            elif any(it.always_null for it in self.trace.flows[position:][:1]):
                return absent
            else:
                raise UncheckableRowsError(
                    f"the table fills in '{name}' itself, so its values are not in the query",
                    f"Have the job write '{name}', or remove its constraints from the contract.",
                )
            if stored.name == "string" and self.write.stores_empty_text_as_null(name):
                return StoredValue(f"nullif({value.scalar}, '')", stored, stored, fold)
            return value

        found = {it: breaking_condition(it, column) for it in constraints}
        return {constraint: sql for constraint, sql in found.items() if sql is not None}
