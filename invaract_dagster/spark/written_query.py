"""Answers the guard's questions about the query of a Spark write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from invaract_dagster.contract.constraints import FieldConstraint
from invaract_dagster.contract.types import name_fold
from invaract_dagster.spark.fingerprints.written import fingerprints_of
from invaract_dagster.spark.lineage.emptiness import is_empty_given
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.proofs.verdicts import WrittenColumn, prove
from invaract_dagster.writes.fingerprints import Fingerprints
from invaract_dagster.writes.model import (
    Column,
    ConstraintResult,
    DeclaredInput,
    IdentifyRead,
    ObservedDataset,
)
from invaract_dagster.writes.rows import WrittenRows


@dataclass(frozen=True, eq=False)
class SparkQuery:
    """The `WrittenQuery` of classic Spark and of Spark Connect."""

    trace: Trace
    columns: tuple[Column, ...]
    """The columns as the target will hold them."""
    case_sensitive: bool
    rows: WrittenRows | None = None

    def positions(self) -> list[int | None]:
        """Return where each written column stands among the plan's, or None if it is not there."""
        if self.trace.query_columns is None:
            return list(range(len(self.columns)))
        fold = name_fold(self.case_sensitive)
        by_name = {fold(it.name): at for at, it in enumerate(self.trace.query_columns)}
        return [by_name.get(fold(column.name)) for column in self.columns]

    def fingerprints(self, identify: IdentifyRead) -> Fingerprints | None:
        if self.trace.plan is None:
            return None
        positions = dict(zip((it.name for it in self.columns), self.positions(), strict=True))
        return fingerprints_of(self.trace.plan, positions, identify)

    def is_empty_given(self, is_empty: Callable[[ObservedDataset], bool]) -> bool:
        return self.trace.plan is not None and is_empty_given(self.trace.plan, is_empty)

    def prove(
        self, constraints: Sequence[FieldConstraint], input_of: DeclaredInput
    ) -> list[ConstraintResult]:
        own = self.trace.query_columns or self.columns
        written = [
            WrittenColumn(column, at, None if at is None else own[at].type)
            for column, at in zip(self.columns, self.positions(), strict=True)
        ]
        return prove(self.trace, written, constraints, input_of, name_fold(self.case_sensitive))
